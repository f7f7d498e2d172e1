"""Test results in words, for a model."""

from harness.eventlog.events import Tested
from harness.eventlog.report import Report
from harness.verify.judge import named
from sandbox.wording import trim

_FURTHER_CASES = 2


def brief(report: Report, limit: int = 6000) -> str:
    """What a model is shown, in at most `limit` characters."""
    parts = [f"Tests: {report.summary}."]
    parts += [note for note in (report.broken, report.problem) if note]
    if report.green:
        return parts[0][:limit]
    if not report.failures:
        head = "\n".join(parts)
        return f"{head}\n{trim(report.output.strip(), limit - len(head) - 1)}"[:limit]

    # One bug often fails many cases of one test. Each test gets one trace at most.
    first = {failure.id.partition("[")[0]: failure for failure in reversed(report.failures)}
    ordered = sorted(report.failures, key=lambda f: first[f.id.partition("[")[0]] is not f)
    traced = max(1, min(len(first), 4, limit // 1000))
    listed = len(first) + _FURTHER_CASES
    share = limit * 3 // 4 // traced
    room = limit - len("\n".join(parts)) - len("\n... and 100000 more")
    for index, failure in enumerate(ordered):
        if index < traced:
            text = trim(f"\nFAILED {failure.id}\n{failure.trace or failure.message}\n", share)
        else:
            text = f"FAILED {failure.id}: {failure.message}".partition("\n")[0][:240]
        if index >= listed or (room := room - len(text) - 1) < 0:
            parts.append(f"... and {len(ordered) - index} more")
            break
        parts.append(text)
    return "\n".join(parts).rstrip()[:limit]


def told(tested: Tested, before: Tested | None, limit: int) -> str:
    """A run of the tests with the patch, and what is held against it."""
    stale = [str(tested.report.stale)] if tested.report.stale else []
    return "\n".join([*tested.reasons, *stale, briefed(tested.report, before, limit)])


def briefed(report: Report, before: Tested | None, limit: int) -> str:
    """The failures that are the model's to fix."""
    old = set(before.old if before else ()).intersection(report.failing)
    if not old:
        return brief(report, limit)
    rest = report.without(old)
    text = brief(rest, limit) if rest.failures or rest.script_failed else f"Tests: {rest.summary}."
    return f"{text}\nThese failed before, and may stay as they are: {named(sorted(old))}"
