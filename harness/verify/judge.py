"""Whether a patch passes: the tests before it, against the tests after it. No I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from harness.eventlog.report import FAILING, SKIPPING, Report, TestStatus
from sandbox.wording import some

NAMED = 5  # tests named in one reason
_VALUE = re.compile(r"(?<!\w)(?<!#)(?=[a-f]*\d)\w+")  # a number, an address or part of an id
_WORST_FIRST: tuple[TestStatus, ...] = ("error", "failed", "unrun", "passed", "skipped", "xfail")


@dataclass(frozen=True)
class Judgement:
    reasons: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # tests that passed, and that edits took out or skipped
    faulty: tuple[str, ...] = ()  # the tests that the reasons are about

    @property
    def passed(self) -> bool:
        return not self.reasons


def judge(
    before: Report | None,
    after: Report,
    *,
    edited_tests: Collection[str] = (),
    excused: Collection[str] = (),
) -> Judgement:
    """`excused` tests may fail. With no `before`, only `after` is judged.

    A test that passed may vanish or be skipped if its file is among `edited_tests`.
    """
    earlier = before.tests if before else {}
    heirs = successors(before, after) if before else {}
    was = {heir: earlier[test] for test in earlier if len(heirs[test]) == 1 for heir in heirs[test]}
    pardoned = {*excused, *(heir for test in excused for heir in heirs.get(test, ()))}

    faults: dict[str, list[str]] = defaultdict(list)
    for test in after.failing:
        if test not in pardoned:
            faults[_failing_as(was.get(test))].append(test)
    for test in after.dodged:
        if test not in earlier:
            faults["Skipped by the patched code"].append(test)

    fixed, removed = [], []
    for test, outcome in earlier.items():
        counted = [t for t in heirs[test] if t not in excused] or heirs[test]
        now = _outcome(test, counted, after)
        if now == "passed" and outcome in FAILING and test not in excused:
            fixed.append(test)
        skipped = now in SKIPPING and (outcome != "unrun" or test in after.dodged)
        if outcome in SKIPPING or not (skipped or now is None):
            continue
        if outcome not in FAILING and _is_edited(test, edited_tests):
            removed.append(test)
        elif skipped:
            faults["Now skipped or expected to fail"].append(test)
        elif not _unreliable(after):
            faults["Vanished"].append(test)

    if after.failing and pardoned.issuperset(after.failing):
        after = replace(after, broken=None)  # what only these tests lack is no fault
    reasons = list(_about_the_run(before, after))
    reasons += [f"{fault}: {named(tests)}" for fault, tests in faults.items()]
    outcomes = {now for test, now in after.tests.items() if not after.is_complaint(test)}
    if not reasons and outcomes and "passed" not in outcomes:
        reasons.append("No test passed.")
    return Judgement(
        tuple(reasons),
        () if after.problem else tuple(fixed),
        tuple(removed),
        tuple(test for tests in faults.values() for test in tests),
    )


def own_faults(report: Report) -> tuple[str, ...]:
    """What can be held against a run as a whole, whichever of its tests fail."""
    return judge(report, report, excused=report.failing).reasons


def passing(before: Report, after: Report, tests: Collection[str]) -> set[str]:
    """Those of `before`'s tests that pass in `after`."""
    heirs = {} if _unreliable(after) else successors(before, after)
    return {t for t in tests if t in heirs and _outcome(t, heirs[t], after) == "passed"}


def successors(before: Report, after: Report) -> dict[str, list[str]]:
    """What each of `before`'s tests is in `after`. A file that did not load is now its tests."""
    tests = {test: now for test, now in after.tests.items() if not after.is_complaint(test)}
    renamed = _renamed(before.tests, tests)
    heirs = {test: [test] if test in after.tests else [] for test in before.tests}
    heirs |= {test: [heir] for test, heir in renamed.items()}
    unloaded = {f.id for f in before.failures if f.collection and not heirs.get(f.id)}
    if not unloaded:
        return heirs
    new = [test for test in after.tests if test not in before.tests]
    heirs |= {scope: [] for scope in unloaded}
    for test in new:
        for scope in unloaded.intersection(scopes(test)):
            heirs[scope].append(test)
    if "junit" in after.runner or "cargo" in after.runner:  # their ids need not say where they live
        heirs |= {scope: new for scope in unloaded if not heirs[scope]}
    return heirs


def scopes(test: str) -> Iterator[str]:
    """The workspace, then each folder, file, class and function that holds the test."""
    yield "."
    for index, character in enumerate(test):
        if character in "/[" or test.startswith("::", index):
            yield test[:index]


def _outcome(test: str, heirs: list[str], after: Report) -> TestStatus | None:
    if not heirs and after.is_complaint(test):
        return "passed"
    outcomes = {after.tests[heir] for heir in heirs}
    return next((outcome for outcome in _WORST_FIRST if outcome in outcomes), None)


def _is_edited(test: str, edited: Collection[str]) -> bool:
    """Only Python's ids are sure to name the file in which a test is written."""
    file = test.partition("::")[0]
    return file in edited if file.endswith(".py") else bool(edited)


def _unreliable(report: Report) -> bool:
    """Such a report fails as a whole, so listing every test that it lacks would only be noise."""
    return bool(report.timed_out or report.problem or (report.exit_code and not report.itemised))


def _about_the_run(before: Report | None, after: Report) -> Iterator[str]:
    if after.timed_out:
        yield "The tests did not finish in time."
    yield from (note for note in (after.problem, after.broken) if note)
    if after.timed_out or after.problem or after.broken:
        return
    if after.script_failed or (after.exit_code and not after.failing):
        yield f"The test command exited with {after.exit_code}."
    elif before and before.itemised and not after.itemised:
        yield "The tests wrote a report before the patch, and none after it."
    elif before and not after.failing and (gone := set(before.checks) - set(after.checks)):
        yield f"These checks ran before the patch, and not after it: {some(sorted(gone))}"


def _failing_as(earlier: TestStatus | None) -> str:
    if earlier in FAILING:
        return "Still failing"
    return "Passed before, failing now" if earlier == "passed" else "Failing"


def _renamed(before: Mapping[str, TestStatus], after: Mapping[str, TestStatus]) -> dict[str, str]:
    """Pair cases whose ids hold an address or a random value, in order, within each function.

    A function that lost a case has one left over, and that case has vanished.
    """
    new: dict[str, list[str]] = defaultdict(list)
    for test in reversed(list(after)):
        if test not in before:
            new[_family(test)].append(test)
    return {
        test: cases.pop() for test in before if test not in after and (cases := new[_family(test)])
    }


def _family(test: str) -> str:
    """What stays of an id from run to run. Only a name that is text can hold a value."""
    if test.endswith("]"):
        return test.partition("[")[0] + "["
    scope, _, name = test.rpartition("::")
    return test if name.isidentifier() or not scope else f"{scope}::{_VALUE.sub('0', name)}"


def named(tests: Collection[str]) -> str:
    return some([test[:200] for test in tests], NAMED)
