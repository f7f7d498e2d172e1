"""Test results in words, for a model."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate

from harness.eventlog.events import Purpose, Tested
from harness.eventlog.report import OUTPUT, TRACE, TRACED, Failure, Report
from harness.verify.judge import NAMED, named
from sandbox.wording import trim

REPORT_NAMES: Mapping[Purpose, str] = {  # by which `read_event_log` gives the latest of each
    "baseline": "baseline",
    "tool": "tests",
    "verification": "verification",
    "recheck": "verification",
}
_FURTHER_CASES = 2  # of a test that is listed already. More get only their names
_TIGHT = 3000  # characters, in which a traceback is worth more than a full list of names
_COUNTED = len("\n... and 100000 more")
_RUNNER_FRAMES = re.compile(r"(?m)^\S*/site-packages/(?:_pytest|pluggy)/.*\n(?:    .*\n)*")
_KEPT = (
    f"A report keeps {TRACE} characters of each of its first {TRACED} tracebacks, and {OUTPUT} of "
    "the output. For more, run the test with run_command."
)


def brief(
    report: Report, limit: int = 6000, purpose: Purpose = "baseline", recall: bool = True
) -> str:
    """What a model is shown, in at most `limit` characters. With `recall`, it has that tool."""
    head = "\n".join(filter(None, [f"Tests: {report.summary}.", report.broken, report.problem]))
    if report.green:
        return head[:limit]
    if report.failures and limit < _TIGHT:
        return f"{head}\n{_first_failures(report.failures, limit, limit - len(head))}"[:limit]
    rest = _rest(purpose, recall)
    room = limit - len(head) - len(rest) - 1
    if report.failures:
        body = _failures(report.failures, room)
        # The head start is only a summary, so it is enough that it names every failure.
        wanted = (f.id if purpose == "baseline" else _traced(f).strip() for f in report.failures)
        is_whole = all(each in body for each in wanted)
    else:
        body = trim(report.output.strip(), room)
        is_whole = body == report.output.strip()
    is_whole = is_whole and "\n[...]\n" not in body
    return f"{head}\n{body.rstrip()}{'' if is_whole else rest}"[:limit]


def told(tested: Tested, before: Tested | None, limit: int, recall: bool = True) -> str:
    """A run of the tests with the patch, and what is held against it."""
    failures = briefed(tested.report, before, limit, tested.purpose, recall)
    return "\n".join([*_objections(tested), failures])


def briefed(
    report: Report,
    before: Tested | None,
    limit: int,
    purpose: Purpose = "baseline",
    recall: bool = True,
) -> str:
    """The failures that are the model's to fix."""
    old = set(before.old if before else ()).intersection(report.failing)
    if not old:
        return brief(report, limit, purpose, recall)
    rest = report.without(old)
    text = f"Tests: {rest.summary}."
    if rest.failures or rest.script_failed:
        text = brief(rest, limit, purpose, recall)
    text += f"\nThese failed before, and may stay as they are: {named(sorted(old))}"
    more = _rest(purpose, recall)
    return text + more if len(old) > NAMED and more not in text else text


def in_full(tested: Tested) -> str:
    """All that the log holds of a run of the tests: the names, the tracebacks and the output."""
    report = tested.report
    parts = [*_objections(tested), *map(str, tested.findings), f"Tests: {report.summary}."]
    parts += filter(None, (report.broken, report.problem, _KEPT))
    parts += map(_named, report.failures)
    parts += (_traced(failure) for failure in report.failures if failure.trace)
    return "\n".join([*parts, f"The output of `{report.command}`:", report.output])


def _rest(purpose: Purpose, recall: bool) -> str:
    if not recall:
        return "\n[shortened. Run the tests to see it all]"
    return f'\n[shortened. For the whole report: read_event_log(output="{REPORT_NAMES[purpose]}")]'


def _objections(tested: Tested) -> list[str]:
    return [*tested.reasons, *([str(tested.report.stale)] if tested.report.stale else [])]


def _by_test(failures: Sequence[Failure]) -> tuple[list[Failure], int]:
    """Each test's first case before any further ones, and how many tests there are."""
    firsts = set({f.id.partition("[")[0]: f.id for f in reversed(failures)}.values())
    return sorted(failures, key=lambda failure: failure.id not in firsts), len(firsts)


def _first_failures(failures: Sequence[Failure], limit: int, room: int) -> str:
    """Tracebacks in three quarters of `limit`, then a few more failures with their messages."""
    ordered, tests = _by_test(failures)
    traced = max(1, min(tests, limit // 1000))
    parts = [trim(_traced(failure), limit * 3 // 4 // traced) for failure in ordered[:traced]]
    parts += map(_named, ordered[traced : tests + _FURTHER_CASES])
    ends = accumulate(len(part) + 1 for part in parts)
    shown = [part for part, end in zip(parts, ends, strict=True) if end <= room - _COUNTED]
    more = len(ordered) - len(shown)
    return "\n".join([*shown, f"... and {more} more" if more else ""]).rstrip()


def _failures(failures: Sequence[Failure], room: int) -> str:
    """A few tracebacks, then the names of the others. Names may take half of the room."""
    # One bug often fails many cases of one test, or many tests with one message.
    ordered, tests = _by_test(failures)
    causes = {f.message: f.id for f in reversed(ordered[:tests])}
    most = max(1, min(tests, max(4, room // 3000), room // 1000))
    traced = sorted(ordered[:tests], key=lambda f: causes[f.message] != f.id)[:most]
    others = [failure for failure in ordered if failure not in traced]

    names = [f"FAILED {failure.id[:240]}" for failure in others]
    share = (room - min(len("\n".join(names)) + 1, room // 2)) // len(traced) - 1
    parts = [trim(_traced(failure), share) for failure in traced]
    room -= len("\n".join(parts)) + len(f"\n... and {len(others)} more")
    spare = room - sum(len(name) + 1 for name in names)
    for index, (failure, name) in enumerate(zip(others, names, strict=True)):
        line, explained = _named(failure), index < tests - len(traced) + _FURTHER_CASES
        if explained and 0 <= len(line) - len(name) <= spare:
            name, spare = line, spare - len(line) + len(name)
        if (room := room - len(name) - 1) < 0:
            parts.append(f"... and {len(others) - index} more")
            break
        parts.append(name)
    return "\n".join(parts)


def _named(failure: Failure) -> str:
    message = failure.message.strip().partition("\n")[0]
    return f"FAILED {failure.id}: {message[:160]}"


def _traced(failure: Failure) -> str:
    return f"\nFAILED {failure.id}\n{_RUNNER_FRAMES.sub('', failure.trace) or failure.message}\n"
