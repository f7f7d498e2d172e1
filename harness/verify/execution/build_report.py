"""Building one Report from a test command's result and its runners' reports. No I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.eventlog.report import FAILING, SKIPPING, TRACE, TRACED, Failure, Report, TestStatus
from harness.task.testfiles import is_test_file
from harness.verify.runners.file_tree import Tree
from harness.verify.runners.runner import Case, Results
from sandbox.wording import trim

_WORST_LAST: tuple[TestStatus, ...] = ("unrun", "passed", "xfail", "skipped", "error", "failed")
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_NO_PACKAGE = re.compile(r"Cannot find (?:module|package) '([\w@][^'\n]*)'")
_ADVICE = "Declare it in the project's manifest, or give `setup:` or `--image`."
_OUT_OF_TIME = "The suite reached its time limit, which --suite-timeout or `timeouts.suite` sets."


def combine(run: Report, results: Mapping[str, Results], owed: Sequence[str], tree: Tree) -> Report:
    """`results` are by runner. `owed` names the runners that the command plainly starts."""
    if any(each.cases and not each.checks for name, each in results.items() if name != "junit"):
        # `$JEV_JUNIT` would hold the same tests again, under other ids.
        results = {name: each for name, each in results.items() if name != "junit"}
        owed = [name for name in owed if name != "junit"]
    report = _tallied(run, results, tree) if results else run
    problems = [each.problem for each in results.values()]
    if results and run.timed_out:
        problems.insert(0, _OUT_OF_TIME)
    if unrun := sum(outcome == "unrun" for outcome in report.tests.values()):
        problems.append(f"The test report is short: {unrun} collected tests have no result.")
    # A compiler error also leaves no report, and that is an ordinary failure.
    silent = [name for name in owed if name not in results]
    if silent and (not run.exit_code or ("pytest" in silent and not results)):
        problems.append("The test runner wrote no report.")
    if results and not (report.tests or report.checks or report.exit_code):
        problems.append("The test report lists no tests.")
    broken = _missing(report, tree) or next((r.broken for r in results.values() if r.broken), None)
    if not broken and silent == ["pytest"] and run.exit_code and not (results or run.timed_out):
        broken = f"pytest did not start: {trim(run.output.strip(), 500)}"
    return replace(
        report,
        problem=next(filter(None, problems), None),
        broken=broken,
        places=tree.places(run.output) if report.exit_code else (),
    )


def _tallied(run: Report, results: Mapping[str, Results], tree: Tree) -> Report:
    cases = [case for each in results.values() for case in each.cases]
    tests: dict[str, TestStatus] = {t: "unrun" for each in results.values() for t in each.collected}
    failures: dict[str, Failure] = {}
    for case in cases:
        tests[case.id] = max(tests.get(case.id, "unrun"), case.outcome, key=_WORST_LAST.index)
        if case.outcome in FAILING and case.id not in failures:
            trace = trim(case.trace.strip(), TRACE) if len(failures) < TRACED else ""
            places = tree.places(case.places[:TRACE]) or tree.places(trace)[::-1]
            message = (case.message or trace)[:500]
            failures[case.id] = Failure(case.id, message, trace, places, case.kind == "collection")
    red = [each for each in results.values() if any(c.outcome in FAILING for c in each.cases)]
    return replace(
        run,
        exit_code=run.exit_code or next((each.withheld for each in red if each.withheld), 0),
        script_failed=bool(run.exit_code) and all(each.withheld for each in red),
        method="junit",
        runner=" ".join(results),
        tests=tests,
        checks=tuple(dict.fromkeys(name for each in results.values() for name in each.checks)),
        failures=tuple(failures.values()),
        dodged=tuple(dict.fromkeys(case.id for case in cases if _skipped_by_patch(case, tree))),
        slowest=max((case.seconds for case in cases if case.outcome == "passed"), default=0.0),
    )


def _skipped_by_patch(case: Case, tree: Tree) -> bool:
    if case.outcome not in SKIPPING:
        return False
    origin = tree.places(case.places[:TRACE])[:1]
    return any(place.path in tree.changed and not is_test_file(place.path) for place in origin)


def _missing(report: Report, tree: Tree) -> str | None:
    """The module, package or program that the environment lacks."""
    if report.timed_out or not report.exit_code:
        return None
    errors = "\n".join(failure.message for failure in report.failures)
    if report.runner != "pytest":
        errors += report.output
    for module in list(dict.fromkeys(_NO_MODULE.findall(errors)))[:20]:
        if module == "pytest" or not tree.could_mean(module):
            return f"The Python module {module!r} is not installed. {_ADVICE}"
    if package := _NO_PACKAGE.search(errors):
        return f"The package {package[1]!r} is not installed. {_ADVICE}"
    if report.exit_code in (126, 127) and (report.script_failed or not report.tests):
        ending = trim(report.output.strip(), 500)
        return f"The test command could not be started: {ending}\n{_ADVICE}"
    return None
