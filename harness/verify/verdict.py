"""The verdict on a patch: its tests, the baseline's tests, probes, held-out tests and review."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from harness.eventlog.report import FAILING, FINDINGS, STILL_RED, Finding, Report, Standing
from harness.task.testfiles import is_test_file
from harness.verify import holdout
from harness.verify.flakiness import weigh
from harness.verify.judge import Judgement, judge, named, own_faults, passing
from harness.verify.original_tests.split_patch import Split, split
from harness.verify.probes import Probing, head_start
from harness.verify.review import Change, Evidence, review
from harness.verify.runners.runner import Selection
from harness.verify.suite import Suite
from sandbox import Sandbox
from sandbox.workspace import Snapshot

_EVIDENCE = 200  # files of tests that review is shown


@dataclass(frozen=True)
class Verdict:
    """Any reason fails the patch. Without one, any finding leaves it to a person."""

    report: Report
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    fixed: tuple[str, ...] = ()
    edited_tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verifier:
    suite: Suite
    before: Standing
    editable: bool = False  # the patch's own edits to tests may judge it
    held_out: Snapshot = field(default_factory=Snapshot)
    again: bool = False  # it has passed on another tree, which settled what it fixes and how
    tolerant: bool = False  # what was wrong before too is a finding, and no reason

    def verify(self, box: Sandbox) -> Verdict:
        """`box` is a fresh sandbox that holds the patch."""
        patch, before = box.snapshot, self.before
        parts = split(box, patch, self.suite.command, before.report)
        with nullcontext(tuple) if self.again else head_start(self.suite, before, patch) as early:
            report = self.suite.run(box)
            red = self._left_red(report) if self.tolerant else ()
            before = replace(before, old=(*before.old, *red))
            judgement, doubts = weigh(self.suite, box, before, report, parts.edited)
            cleared = early() if judgement.passed else ()
        usual = own_faults(before.report) if self.tolerant else ()
        borne = [reason for reason in judgement.reasons if reason in usual]
        reasons, fixed = tuple(r for r in judgement.reasons if r not in usual), judgement.fixed
        findings = [*_still_red(before.report, red, borne), *filter(None, [report.stale]), *doubts]
        if not parts.edited and (doubt := self._skipped_again(report, judgement)):
            reasons, findings = (), [*findings, doubt]
        if not (reasons or self.tolerant) and self._is_idle(report):
            reasons = (f"It fixes nothing. Failing: {named(before.old)}",)
        if not (reasons or self.again):
            edits = replace(self, before=before)._edits(parts, judgement, borne)
            overruled = parts.edited if self.editable or edits else ()
            probing = Probing(self.suite, box, before, report, fixed, overruled)
            probing.run(cleared)
            reasons = tuple(probing.reasons)
            fixed = tuple(test for test in fixed if test not in probing.lucky)
            findings += [*edits, *self._review(parts, patch), *probing.findings]
            findings += [*_skipped_parts(before.report, report, fixed), *_only_luck(before, report)]
        if self.held_out and not reasons:
            judged = patch if self.editable else parts.source
            reasons = holdout.objections(self.suite, self.held_out, judged, before.report, report)
        fixed = () if reasons else fixed
        return Verdict(report, reasons, tuple(findings[:FINDINGS]), fixed, parts.edited)

    def _skipped_again(self, report: Report, judgement: Judgement) -> Finding | None:
        """The only fault is that failing tests now skip themselves, as at the last good commit.

        The bug may have struck before their skip, or the patch may switch off what they test.
        """
        before, tests = self.before.report, judgement.faulty
        if not (tests and judgement.fixed and len(judgement.reasons) == 1):
            return None

        def all_skip(run: Report) -> bool:
            return all(run.tests.get(t) == "skipped" and t not in run.dodged for t in tests)

        if not (all_skip(report) and all(before.tests.get(test) in FAILING for test in tests)):
            return None
        good = self.suite.last_good
        if not (good and all_skip(self.suite.run_on(good, Selection(tests)))):
            return None
        reason = f"Failed before, and now skips as it did at the last good commit: {named(tests)}"
        return before.finding(tests[0], "skipped-again", reason)

    def _left_red(self, report: Report) -> tuple[str, ...]:
        """The baseline's failures that the patch was to fix, and has not."""
        before = self.before
        if self._is_idle(report):
            return before.old
        target = [test for test in before.report.failing if test not in before.excused]
        mended = passing(before.report, report, target)
        return tuple(test for test in target if test not in mended)

    def _is_idle(self, report: Report) -> bool:
        """With no failure in the target, one of the others must be fixed."""
        before = self.before
        if self.again or not (before.passed and before.old):
            return False
        return not passing(before.report, report, before.old)

    def _edits(self, parts: Split, judgement: Judgement, borne: Collection[str]) -> list[Finding]:
        """What is wrong with the patch's changes to the tests. They hide no `borne` fault."""
        if self.editable or (place := parts.first) is None:
            return []
        before = self.before
        reasons: tuple[str, ...] = ()
        if parts.source:
            with self.suite.fresh(parts.source) as box:
                original, doubts = weigh(self.suite, box, before, self.suite.run(box))
            reasons = (*original.reasons, *(doubt.reason for doubt in doubts))
        elif not before.passed:
            reasons = judge(before.report, before.report, excused=before.excused).reasons
        if hidden := [reason for reason in reasons if reason not in borne]:
            reason = f"The patch passes only with its own changes to the tests. {hidden[0]}"
            return [Finding(place.path, place.line, "edited-tests", reason)]
        if judgement.removed:
            reason = f"The patch removes or skips tests that passed: {named(judgement.removed)}"
            return [Finding(place.path, place.line, "removed-tests", reason)]
        return []

    def _review(self, parts: Split, patch: Snapshot) -> list[Finding]:
        baseline, store = self.suite.origin.baseline, self.suite.origin.store
        report = self.before.report
        changes = [Change(p, baseline.read(p), store.read(baseline, patch, p)) for p in parts.code]
        paths = [path for path in _files_of_tests(report) if path in baseline.rows][:_EVIDENCE]
        judges = patch if self.editable else Snapshot()
        tests = {path: store.read(baseline, judges, path) or b"" for path in paths}
        found = review(changes, Evidence(tests, report, baseline.read, lambda: baseline.rows))
        return [each for each in found if not self._is_restored(each, patch)]

    def _is_restored(self, finding: Finding, patch: Snapshot) -> bool:
        """A condition that the last good commit had in that place was not fitted to a test."""
        if finding.rule != "special-case" or not self.suite.last_good:
            return False
        baseline, store = self.suite.origin.baseline, self.suite.origin.store
        now, then = (
            store.read(baseline, s, finding.path) or b"" for s in (patch, self.suite.last_good)
        )
        around = now.split(b"\n")[max(finding.line - 2, 0) : finding.line + 1]
        return b"\n".join(around) in then


def _still_red(before: Report, tests: Sequence[str], borne: Sequence[str]) -> Iterator[Finding]:
    if borne:
        lead = "The tests failed before the patch too, so they cannot tell what it breaks."
        yield Finding(".", 1, STILL_RED, f"{lead} {borne[0]}")
    if tests:
        yield before.finding(tests[0], STILL_RED, f"Failed before, and still: {named(tests)}")


def _skipped_parts(before: Report, after: Report, fixed: Collection[str]) -> list[Finding]:
    """Subtests that a fixed test now skips. It may never have got that far, so this is no proof."""
    new = (
        t for t, outcome in after.tests.items() if outcome == "skipped" and t not in before.tests
    )
    tests = {test.rpartition("::")[0] for test in new}.intersection(fixed)
    tests -= {failure.id for failure in before.failures if failure.collection}
    return [
        before.finding(test, "skipped-subtest", f"{test[:200]} now skips a subtest.")
        for test in sorted(tests)
    ]


def _only_luck(before: Standing, after: Report) -> list[Finding]:
    """The baseline was red by chance alone, and the patch has no new test to show for itself."""
    if not (before.passed and before.flaky) or after.tests.keys() - before.report.tests.keys():
        return []
    reason = f"Nothing is fixed: only flaky tests failed before the patch: {named(before.flaky)}"
    return [before.report.finding(before.flaky[0], "flaky", reason)]


def _files_of_tests(report: Report) -> list[str]:
    """Where the failing tests are written, as far as their ids and traces tell."""
    by_id = (failure.id.partition("::")[0] for failure in report.failures)
    traced = (path for path in report.files if is_test_file(path) or path.endswith(".rs"))
    return list(dict.fromkeys([*by_id, *traced]))
