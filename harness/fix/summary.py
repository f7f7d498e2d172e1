"""A job as Markdown, for a CI page or a pull request. No I/O.

Whatever came from a model, a test, a path or a flag stands in a fenced block, where links, images,
HTML, mentions and closing keywords do nothing. Only jevbox's own words and numbers stand outside.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from harness.eventlog.events import Tested
from harness.eventlog.state import RunState
from harness.fix.job_report import JobReport
from sandbox.wording import trim

# With these, a summary stays within the 65,536 characters of a pull request's body.
_DIFF = 25_000
_BLOCK = 3_000
_ITEMS = 10
_METHODS = {"junit": "each test's result", "exit code": "the exit code alone"}
_WITHHELD = (
    "This checkout has files under a clean filter, such as git-crypt's. Their changes are left "
    "out, and so is all that the tests and the model wrote, because it may quote them."
)


def markdown(job: JobReport) -> str:
    return "\n\n".join(_parts(job)) + "\n"


def fenced(text: str, limit: int = _BLOCK, language: str = "text") -> str:
    # Some renderers count a fence only up to 255, so a longer run of backticks would close any.
    text = re.sub("`{21,}", "`" * 20 + "…", trim(text.strip("\n"), limit))
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _parts(job: JobReport) -> Iterator[str]:
    yield f"## jevbox: {job.outcome.replace('_', ' ')}"
    yield fenced(job.reason)
    if not (state := job.state):
        return
    if job.withheld is not None:
        yield _WITHHELD
    before, after = job.before, job.after
    yield from _section("Findings", map(str, state.findings))
    if before and not before.passed:
        failures = before.report.without(before.standing.excused).failures
        causes = [f"{failure.id}: {failure.message}" for failure in failures]
        yield from _section("Cause", _listed(causes) or [before.report.output])
    speaker = "agent" if state.task.agent else "model"
    yield from _section(f"In the {speaker}'s words", [_explanation(state)])
    if job.patch:
        yield "### Patch"
        yield fenced(job.patch.decode(errors="replace"), _DIFF, "diff")
    yield from _section("Changed, but not shown", _listed(job.withheld or ()))
    if before:
        yield from _section("Tests", [state.task.verify or "", *before.checks, *before.unchecked])
        yield _table(before, after)
        yield f"Judged by {_METHODS[(after or before).report.method]}."
        yield from _section("Fixed", _listed(job.fixed))
        yield from _section("Flaky, and not counted as fixed", _listed(before.flaky))
        yield from _section("Old failures, left as they are", _listed(state.still_red))
        yield from _section("Tests that were edited", _listed(after.edited_tests if after else ()))
        yield from _section("Why the patch does not pass", after.reasons if after else ())
    yield from _section("Refused", _listed(job.refusals))
    yield from _section("Refused connections", _listed(state.blocked))
    yield from _section("Published", (f"{k}: {v}" for k, v in job.published.items()))
    yield "### Cost"
    yield fenced(_cost(state, job.models))


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    if text := "\n".join(lines).strip():
        yield f"### {title}"
        yield fenced(text)


def _listed(items: Sequence[str]) -> list[str]:
    """The first few, a line each."""
    lines = [item.partition("\n")[0][:280] for item in items[:_ITEMS]]
    return [*lines, f"... and {len(items) - _ITEMS} more"] if items[_ITEMS:] else lines


def _table(before: Tested, after: Tested | None) -> str:
    now = after.report.summary if after else "not run"
    if after and after.purpose != "verification":
        now += " (in the model's own sandbox)"
    return f"| Before | After |\n|---|---|\n| {before.report.summary} | {now} |"


def _explanation(state: RunState) -> str:
    """A run that never got green, or had no budget left, has not been asked for a summary."""
    said = (turn.reply.prose for turn in reversed(state.recent) if turn.reply)
    return state.summary or next(filter(None, said), "")


def _cost(state: RunState, models: Sequence[str]) -> str:
    used = state.usage
    lines = [f"run {state.run_id}: {used.seconds:.0f} s"]
    if agent := state.task.agent:
        lines.append(f"agent: {agent.name}")
    else:
        models = [str(state.task.model_name)]
    if agent or state.task.driver == "model":
        price = "price unknown" if used.cost is None else f"${used.cost:.2f}"
        spent = f"turns: {used.turns}, attempts: {state.attempt}, tokens: {used.tokens:,}, {price}"
        lines += [*(f"model: {model}" for model in _listed(models)), spent]
    return "\n".join(lines)
