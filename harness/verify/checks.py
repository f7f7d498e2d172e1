"""Which of a project's linters and type checkers count beside its tests.

One that is red here may be green in the project's CI, under another version or with other packages.
So it counts only if it is green, or has a complaint that the last good commit did not.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.eventlog.report import Report, Standing
from harness.verify.baseline import survey
from harness.verify.suite import Suite
from sandbox import Sandbox
from sandbox.wording import trim

_OLD = "it has no complaint that is new since the last good commit"
_UNDATED = "it is red, and there is no earlier commit to tell whether that is new"


def joined(tests: str, checks: Iterable[str]) -> str:
    """A runner that has reported failures exits with 0, so each part runs."""
    parts = [tests, *checks]
    if len(parts) == 1:
        return tests
    return " && ".join(f"({part}\n)" if set(part) & set(";&|#\n") else part for part in parts)


def survey_with(
    checks: Sequence[str], suite: Suite, box: Sandbox, only: Sequence[str], *, fixing: bool
) -> Standing:
    """Survey the baseline, under the suite's tests and the checks that count."""
    reasons = {check: _why_not(replace(suite, command=check), box, only) for check in checks}

    def surveyed(*accepted: str) -> Standing:
        kept = tuple(check for check, why in reasons.items() if not why or why in accepted)
        left = (
            f"Left out `{check}`: {why}." for check, why in reasons.items() if check not in kept
        )
        standing = survey(replace(suite, command=joined(suite.command, kept)), box, only)
        return replace(standing, checks=kept, unchecked=tuple(left))

    standing = surveyed()
    if fixing and standing.passed and not only and _UNDATED in reasons.values():
        return surveyed(_UNDATED)  # nothing else can have made the build red
    return standing


def _why_not(check: Suite, box: Sandbox, only: Sequence[str]) -> str | None:
    report = check.run(box)
    if report.green:
        return None
    if not _has_only_complaints(report):
        last_line = trim(report.output.strip().rpartition("\n")[2], 200).rstrip(".")
        return f"it does not run here ({last_line or report.summary})"
    if any(name.partition("::")[0] in report.checks for name in only):
        return None
    if not check.last_good:
        return _UNDATED
    then = check.run_on(check.last_good)
    is_known = then.green or _has_only_complaints(then)
    return None if is_known and set(report.failing) - set(then.failing) else _OLD


def _has_only_complaints(report: Report) -> bool:
    return bool(report.failing) and not (report.problem or report.script_failed or report.timed_out)
