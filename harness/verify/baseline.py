"""Running the tests before any patch, to learn which failures are old, flaky or to be fixed."""

from collections.abc import Sequence
from dataclasses import replace

from harness.eventlog.report import Report, Standing
from harness.task.testfiles import CODE
from harness.verify.command import NoSuchTests
from harness.verify.flakiness import at_times, repeat
from harness.verify.judge import named, scopes
from harness.verify.lacks import lacks
from harness.verify.runners.runner import Selection
from harness.verify.suite import Suite
from sandbox import Sandbox
from sandbox.wording import some
from sandbox.workspace.inner_history import Commit, commits_since


def survey(
    suite: Suite, box: Sandbox, only: Sequence[str] = (), spared: Sequence[str] = ()
) -> Standing:
    """Run the tests in `box`, which holds the baseline.

    `only` names the failures to fix. Unless it names them, those that are `spared` may stay.
    """
    standing = _standing(suite, box, only, spared)
    history = () if standing.passed else suite.origin.history
    commits = commits_since(box.baseline, history, suite.since, CODE)
    return replace(standing, commits=tuple(map(_described, commits)))


def _described(commit: Commit) -> str:
    files = [some([path[-100:] for path in commit.paths], 6)] if commit.paths else []
    files += [f"{commit.others} deleted or hidden"] if commit.others else []
    return f"{commit.id[:7]} {some([commit.subject[:100]])} (files: {'; '.join(files)})"


def _standing(suite: Suite, box: Sandbox, only: Sequence[str], spared: Sequence[str]) -> Standing:
    report = suite.run(box)
    lacking = lacks(report)
    if report.problem or report.timed_out or (report.broken and not lacking):
        return Standing(report, False)
    chosen = _chosen(report, only) if only else None
    if not report.failing:
        return Standing(report, report.green or at_times(suite, box, lambda run: run.green))

    spared = [test for test in spared if test in report.tests]
    if chosen is None:
        then = _at_last_good(suite, report, bool(lacking))
        old = tuple(dict.fromkeys([*_failing_in_both(report, then), *spared]))
        report = with_usual_skips(report, then, old)
    else:
        old = _others(report, chosen)
    hopeless = tuple(test for test in old if test in lacking)
    only_those = len(hopeless) == len(report.failing)
    if report.broken and (only_those or len(hopeless) < len(lacking)):
        return Standing(report, False)
    report = replace(report, broken=None)
    if only_those and chosen is None:
        why = f"Those that fail do so at the last good commit too: {lacking[hopeless[0]]}"
        report, hopeless = replace(report, broken=why), ()

    target = _others(report, old)
    flaky, entangled = repeat(suite, box, report, target)
    if chosen is None and len(flaky) == len(target):  # no failure is new, so all are to be fixed
        old = (*hopeless, *spared)
        target = _others(report, old)
        more, entangled = repeat(suite, box, report, _others(report, (*flaky, *old)))
        flaky += more
    passed = len(flaky) == len(target) and not report.script_failed
    return Standing(report, passed, flaky, old, entangled)


def _others(report: Report, tests: Sequence[str]) -> tuple[str, ...]:
    taken = set(tests)
    return tuple(test for test in report.failing if test not in taken)


def _chosen(report: Report, only: Sequence[str]) -> list[str]:
    """A name is an id, a folder, file or class that holds tests, or the end of an id."""
    chosen = []
    for name in only:
        name = name.strip().removeprefix("./").removesuffix("/")
        holders = set(scopes(name))  # a file that does not load stands for the tests in it
        found = [
            test
            for test in report.tests
            if test in holders
            or any(part == name or part.endswith(f"::{name}") for part in (test, *scopes(test)))
        ]
        if not found and name != ".":
            known = f"These fail: {named(report.failing)}" if report.failing else "None fails."
            raise NoSuchTests(f"--only {name} names no test that the command reports. {known}")
        chosen += found
    return chosen


def _at_last_good(suite: Suite, report: Report, may_lack: bool) -> Report | None:
    """A run that has the results of the failing tests there, if they are needed and can be had."""
    if len(report.failures) == 1 and not (report.failures[0].collection or may_lack):
        return None  # it is the target either way
    if not suite.last_good:
        return None
    then = suite.run_on(suite.last_good, Selection(report.failing), earlier=report)
    if then.failing:  # perhaps only for want of the tests that run before them
        then = suite.run_on(suite.last_good, earlier=report)
    return None if then.problem or then.timed_out else then


def with_usual_skips(report: Report, then: Report | None, old: Sequence[str]) -> Report:
    """A bug in a fixture also stops tests that would have skipped themselves, and may do so again.

    They count as skipped only while some other failure is left for a patch to fix.
    """
    errors = (test for test in report.failing if report.tests[test] == "error")
    usual = [test for test in errors if then and then.tests.get(test) == "skipped"]
    if not (usual and _others(report, (*old, *usual))):
        return report
    return replace(report.without(usual), tests={**report.tests, **dict.fromkeys(usual, "skipped")})


def _failing_in_both(report: Report, then: Report | None) -> tuple[str, ...]:
    """The tests that failed then too, even those that now cannot be loaded."""
    failing = set(report.failing)

    def wanted(test: str) -> bool:
        return test in failing or (
            test not in report.tests and not failing.isdisjoint(scopes(test))
        )

    return tuple(filter(wanted, then.failing)) if then else ()
