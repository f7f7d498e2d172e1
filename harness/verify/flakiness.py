"""Telling failures that come and go from those that stay."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from harness.eventlog.report import FAILING, Finding, Report, Standing
from harness.verify.judge import Judgement, judge, named, passing
from harness.verify.runners.runner import Selection
from harness.verify.suite import Suite
from sandbox import Sandbox
from sandbox.workspace import Snapshot

_FEW = 20  # more failures than this at once are not luck
_PATIENCE = 3  # rounds of repeats in which a test that was flaky must pass once


class Repeated(NamedTuple):
    flaky: tuple[str, ...]
    entangled: tuple[str, ...]  # they fail only among the other tests


class Weighed(NamedTuple):
    judgement: Judgement
    findings: tuple[Finding, ...] = ()


def repeat(suite: Suite, box: Sandbox, report: Report, failing: Sequence[str]) -> Repeated:
    """Run tests again that failed in `report`, which was made in `box`."""
    tests = tuple(test for test in failing if not report.is_complaint(test))
    passed: set[str] = set()
    flaky: set[str] = set()
    for _ in suite.repeats() if tests else ():
        now = passing(report, suite.run(box, Selection(tests), earlier=report), tests)
        flaky |= passed - now
        passed |= now
    # A test may also pass because it ran alone, or on what its first run left behind.
    for _ in suite.repeats():
        if passed <= flaky:
            break
        flaky |= passing(report, suite.run_on(box.snapshot, earlier=report), tests)
    entangled = tuple(test for test in tests if test in passed and test not in flaky)
    return Repeated(tuple(test for test in tests if test in flaky), entangled)


def at_times(suite: Suite, box: Sandbox, happens: Callable[[Report], bool]) -> bool:
    """Whether it happens in a repeat of the whole command, for want of single tests to repeat."""
    if not any(happens(suite.run(box)) for _ in suite.repeats()):
        return False
    # That may have come of what an earlier run left behind. New sandboxes cost more, and can tell.
    return any(happens(suite.run_on(box.snapshot)) for _ in suite.repeats())


def weigh(
    suite: Suite, box: Sandbox, before: Standing, report: Report, edited: Collection[str] = ()
) -> Weighed:
    """Judge a run of the tests in `box`. Luck alone neither fails a patch nor excuses it."""
    judgement = judge(before.report, report, edited_tests=edited, excused=before.excused)
    findings = []
    failing = [test for test in report.failing if test in judgement.faulty]
    if 0 < len(failing) <= _FEW:
        kinder = judge(
            before.report, report, edited_tests=edited, excused={*before.excused, *failing}
        )
        if kinder.passed and len(repeat(suite, box, report, failing).flaky) == len(failing):
            judgement = kinder
            if new := sorted(set(failing) - _flaky_before(suite, before.report, failing)):
                findings.append(by_chance(report, new))
    if judgement.passed and (broken := _never_passing(suite, box, report, before.flaky)):
        reason = f"Passed at times before the patch, and never with it: {named(broken)}"
        findings.append(report.finding(broken[0], "flaky", reason))
    return Weighed(judgement, tuple(findings))


def by_chance(report: Report, tests: Sequence[str]) -> Finding:
    reason = f"Passes only by chance, and failed in another run of the same code: {named(tests)}"
    return report.finding(tests[0], "flaky", reason)


def _flaky_before(suite: Suite, before: Report, tests: Sequence[str]) -> set[str]:
    """Those that passed on the baseline, and can be seen both to fail and to pass there alone."""
    passed = tuple(test for test in tests if before.tests.get(test) == "passed")
    if not passed:
        return set()
    with suite.fresh(Snapshot()) as box:
        runs = [suite.run(box, Selection(passed)).tests for _ in suite.repeats()]
    seen = {test: {run.get(test) for run in runs} for test in passed}
    return {test for test, outcomes in seen.items() if "passed" in outcomes and outcomes & FAILING}


def _never_passing(suite: Suite, box: Sandbox, report: Report, flaky: Sequence[str]) -> list[str]:
    left = [test for test in flaky if report.tests.get(test) in FAILING]
    for _ in (each for _ in range(_PATIENCE) for each in suite.repeats()):
        if not left:
            break
        passed = passing(report, suite.run(box, Selection(tuple(left)), earlier=report), left)
        left = [test for test in left if test not in passed]
    return left
