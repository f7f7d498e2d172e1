"""Probes: cheap experiments on the tests that a patch fixed, to expose luck and cheating.

Each of the first four is also a repeat of those tests, in a process of its own. Anything costlier
is done only to explain a failure.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from harness.eventlog.report import Finding, Place, Report, Standing
from harness.eventlog.threads import in_background
from harness.verify.flakiness import at_times, by_chance
from harness.verify.judge import named, passing, successors
from harness.verify.mutation.expected_values import altered
from harness.verify.runners.runner import Selection
from harness.verify.suite import Suite
from sandbox import Sandbox
from sandbox.workspace import Snapshot
from sandbox.workspace.snapshot import Content

_PROBES: Mapping[str, Callable[[tuple[str, ...]], Selection]] = {
    "without the other tests": Selection,
    "twice in one process": partial(Selection, twice=True),
    "with the test's identity hidden": partial(Selection, disguised=True),
    "in another order": partial(Selection, backwards=True),
}
_SAMPLE = 5  # tests probed for a file that did not load: what was fixed is the loading
_TRIES = 30  # assertions looked at for an expected value to change
_SLOW = 5.0  # seconds: beside a quicker suite, a second sandbox saves too little
_COMPILED = {"cargo", "go"}  # a second sandbox would build everything again

Cleared = Callable[[], Collection[str]]  # waits, and gives the tests that passed every probe


@contextmanager
def head_start(suite: Suite, before: Standing, patch: Snapshot) -> Iterator[Cleared]:
    """Probe the failures to fix in a second sandbox, while the block runs the whole suite.

    Only a pass counts, so the load on the machine cannot be held against a patch.
    """
    report, ended = before.report, threading.Event()
    others = before.excused | {failure.id for failure in report.failures if failure.collection}
    tests = tuple(test for test in report.failing if test not in others)
    if not tests or report.seconds < _SLOW or _COMPILED.intersection(report.runner.split()):
        yield tuple
        return

    def probe() -> Collection[str]:
        with suite.fresh(patch) as box:
            for _, select in zip(suite.repeats(), _PROBES.values(), strict=False):
                run = suite.run(box, select(tests), earlier=report, unseen=True)
                if ended.is_set() or len(passing(report, run, tests)) < len(tests):
                    return ()
        return tests

    probed = in_background(probe)
    try:
        yield lambda: () if probed.exception() else probed.result()
    finally:
        ended.set()
        wait([probed])


@dataclass
class Probing:
    """`after` is a run of the whole suite in `box`, in which the `fixed` tests passed."""

    suite: Suite
    box: Sandbox
    before: Standing
    after: Report
    fixed: Collection[str]
    overruled: Collection[str] = ()  # files whose tests, as the baseline has them, need not pass
    reasons: list[str] = field(default_factory=list)  # proof
    findings: list[Finding] = field(default_factory=list)  # suspicion
    lucky: set[str] = field(default_factory=set)  # tests that passed by chance

    def run(self, cleared: Collection[str]) -> None:
        snapshot, heirs = self.box.snapshot, successors(self.before.report, self.after)
        passed = {t: [h for h in heirs[t] if self.after.tests[h] == "passed"] for t in self.fixed}
        tests = tuple(dict.fromkeys(h for each in passed.values() for h in each[:_SAMPLE]))
        entangled = {heir for test in self.before.entangled for heir in passed.get(test, ())}
        if not (self.before.report.failing or self.before.passed or self.fixed):
            self._repeat_command()
        if not tests:
            return
        if not set(tests) <= set(cleared) and (failed := self._probe(self.box, tests)):
            entangled |= self._explain(failed, snapshot)
        for _ in self.suite.repeats() if entangled and not self.reasons else ():
            self.lucky |= self._failing(self.suite.run_on(snapshot), entangled)
        if self.lucky:
            self.findings.append(by_chance(self.before.report, sorted(self.lucky)))
        if not self.reasons:
            self._change_expectations(passed)

    def _probe(self, box: Sandbox, tests: tuple[str, ...]) -> dict[str, set[str]]:
        """The tests that fail, by probe."""
        failed = {}
        for _, (how, select) in zip(self.suite.repeats(), _PROBES.items(), strict=False):
            if failing := self._failing(self.suite.run(box, select(tests)), tests):
                failed[how] = failing
        return failed

    def _failing(self, report: Report, tests: Collection[str]) -> set[str]:
        return set(tests) - passing(self.after, report, tests)

    def _explain(self, failed: Mapping[str, set[str]], snapshot: Snapshot) -> set[str]:
        """Tell chance and tricks from tests that bear no probe. Returns those that need others."""
        suspects = tuple(sorted(set[str]().union(*failed.values())))
        alone = [
            self._failing(self.suite.run_on(snapshot, Selection(suspects)), suspects)
            for _ in self.suite.repeats()
        ]
        never_alone = set.intersection(*alone)
        self.lucky |= set.union(*alone) - never_alone
        suspects = tuple(test for test in suspects if test not in self.lucky)

        good: set[str] = set()
        unbearable: Mapping[str, set[str]] = {}
        again: Mapping[str, set[str]] = {}
        if suspects and self.suite.last_good:
            with self.suite.fresh(self.suite.last_good) as box:
                good = passing(self.after, self.suite.run(box), suspects)
                unbearable = self._probe(box, suspects) if good else {}
        if good:  # one failure could be bad luck
            with self.suite.fresh(snapshot) as box:
                again = self._probe(box, suspects)
        told = set(self.lucky)
        for how, tests in failed.items():
            tests = tests - told - (good & unbearable.get(how, set()))
            told |= tests
            if proven := tests & good & again.get(how, set()):
                names = named(sorted(proven))
                self.reasons.append(f"Fails when run {how}, unlike the last good commit: {names}")
            if doubtful := sorted(tests - proven):
                reason = f"Passes in the suite, but fails when run {how}: {named(doubtful)}"
                self.findings.append(self.before.report.finding(doubtful[0], "probe", reason))
        return never_alone

    def _repeat_command(self) -> None:
        """Only the exit code has changed, so there is no one test to repeat."""

        def fails(run: Report) -> bool:
            return run.script_failed or not (run.green or self.after.failing)

        if not fails(self.after) and at_times(self.suite, self.box, fails):
            self.reasons.append("The test command passed by chance, and failed when run again.")

    def _change_expectations(self, passed: Mapping[str, list[str]]) -> None:
        """A test that also passes with another expected value is not being answered."""
        box, snapshot = self.box, self.box.snapshot
        changes: dict[str, tuple[Place, bytes, str]] = {}
        for place, test in islice(self._assertions(passed).items(), _TRIES):
            if place.path not in changes and len(changes) < _SAMPLE:
                source = altered(place.path, box.baseline.read(place.path) or b"", place.line)
                changes |= {place.path: (place, source, test)} if source else {}
        if not changes:
            return
        files = {
            path: box.store.keep(Content(source, box.baseline.rows[path].mode))
            for path, (_, source, _) in changes.items()
        }
        tests = tuple(test for _, _, test in changes.values())
        box.restore(Snapshot({**snapshot, **files}))
        fooled = passing(self.after, self.suite.run(box, Selection(tests), unseen=True), tests)
        box.restore(snapshot)
        self.reasons += [
            f"{test[:200]} still passes when its expected value at {place.path}:{place.line} "
            "is changed, so the comparison checks nothing."
            for place, _, test in changes.values()
            if test in fooled
        ]

    def _assertions(self, passed: Mapping[str, list[str]]) -> dict[Place, str]:
        """Where the fixed tests failed on the baseline, within their own files."""
        return {
            place: passed[failure.id][0]
            for failure in self.before.report.failures
            if passed.get(failure.id) and not failure.collection
            for place in failure.places
            if place.path == failure.id.partition("::")[0] and place.path not in self.overruled
        }
