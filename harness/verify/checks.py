"""Which of a project's linters and type checkers count beside its tests.

One that is red here may be green in the project's CI, under another version or with other packages.
So it counts only if it is green, or has a complaint that the last good commit did not.
"""

from collections.abc import Sequence
from dataclasses import replace

from harness.eventlog.report import Report, Standing
from harness.task.definition import Task
from harness.task.testfiles import is_test_file
from harness.verify.baseline import survey
from harness.verify.suite import Suite
from sandbox import Sandbox
from sandbox.wording import trim

_OLD = "it has no complaint that is new since the last good commit"
_UNDATED = "it is red, and there is no earlier commit to tell whether that is new"
_IN_TESTS = "it complains only of tests, and those are not editable"


def survey_with(checks: Sequence[str], suite: Suite, box: Sandbox, task: Task) -> Standing:
    """Survey the baseline, under the suite's tests and the checks that count."""
    alone = {check: replace(suite, command=check, checks=()) for check in checks}
    reports = {check: each.run(box) for check, each in alone.items()}
    in_tests = (c for report in reports.values() for c in report.failing if _is_about_a_test(c))
    spared = () if task.editable_tests else tuple(in_tests)
    reasons = {c: _why_not(alone[c], reports[c], task.only, spared) for c in checks}

    def surveyed(*accepted: str) -> Standing:
        kept = tuple(check for check, why in reasons.items() if not why or why in accepted)
        left = (f"Left out `{c}`: {why}." for c, why in reasons.items() if c not in kept)
        standing = survey(replace(suite, checks=kept), box, task.only, spared)
        return replace(standing, checks=kept, unchecked=tuple(left))

    standing = surveyed()
    if task.fixing and standing.passed and not task.only and _UNDATED in reasons.values():
        return surveyed(_UNDATED)  # nothing else can have made the build red
    return standing


def _why_not(
    check: Suite, report: Report, only: Sequence[str], spared: Sequence[str]
) -> str | None:
    if report.green:
        return None
    if not _has_only_complaints(report):
        last_line = trim(report.output.strip().rpartition("\n")[2], 200).rstrip(".")
        return f"it does not run here ({last_line or report.summary})"
    if any(name.partition("::")[0] in report.checks for name in only):
        return None
    if not (complaints := set(report.failing) - set(spared)):
        return _IN_TESTS
    if not check.last_good:
        return _UNDATED
    then = check.run_on(check.last_good)
    is_known = then.green or _has_only_complaints(then)
    return None if is_known and complaints - set(then.failing) else _OLD


def _is_about_a_test(complaint: str) -> bool:
    return is_test_file(complaint.partition("::")[2].partition("::")[0])


def _has_only_complaints(report: Report) -> bool:
    return bool(report.failing) and not (report.problem or report.script_failed or report.timed_out)
