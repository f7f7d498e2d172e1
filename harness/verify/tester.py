"""A run's tests: on the baseline, in the working sandbox, and in verification. Each is an event."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness import plugins
from harness.eventlog.events import Purpose, Tested
from harness.eventlog.executor import Call
from harness.eventlog.log import Log
from harness.eventlog.patches import moved_onto, name
from harness.eventlog.progress import Tail
from harness.eventlog.record import decode, encode
from harness.eventlog.report import FINDINGS, Report, Standing
from harness.eventlog.state import RunState
from harness.sandboxes import Sandboxes
from harness.task.additions import detected
from harness.verify import checks, holdout
from harness.verify.baseline import with_usual_skips
from harness.verify.build_files import changed_build_files
from harness.verify.command import joined
from harness.verify.judge import judge, named, passing
from harness.verify.original_tests.split_patch import split
from harness.verify.suite import Suite
from harness.verify.verdict import Verdict, Verifier
from sandbox import Policy, Sandbox
from sandbox.workspace import Reconciled, Snapshot


@dataclass(frozen=True)
class Tester:
    log: Log[RunState]
    sandboxes: Sandboxes
    verifiers: Sequence[plugins.Verifier]
    _reports: dict[tuple[str, str], Report] = field(default_factory=dict)  # kept out of the log

    @property
    def command(self) -> str | None:
        """The tests, and once the baseline has been tested, the checks that count."""
        return self._tests and joined(self._tests, self._checks)

    @property
    def _checks(self) -> tuple[str, ...]:
        before = self.log.state.before
        return tuple(map(self.log.redactor.restore, before.checks)) if before else ()

    @cached_property
    def _tests(self) -> str | None:
        """The task's `verify`, or else the project's own test command."""
        task = self.log.state.task
        if task.verify:
            return self.log.redactor.restore(task.verify)
        return str(project.test_command) if (project := detected(task)) else None

    def on_baseline(self, call: Call, aside: bool = False) -> Tested:
        """`aside` is for a working sandbox that is busy, and whose output is being watched."""
        working, task = self.sandboxes.box, self.log.state.task
        suite = self._suite(working, call)
        if aside:
            suite.on_output = None
        held_out = self._held_out(suite)
        # No snapshot says all that an agent's sandbox holds: its state folders outlast a run.
        used = working.snapshot or task.agent
        with suite.fresh(Snapshot()) if used else nullcontext(working) as box:
            commands = tuple(map(self.log.redactor.restore, task.checks))
            before = checks.survey_with(commands, suite, box, task)
        if held_out:  # so that no model is paid for work that they cannot judge
            holdout.on_baseline(suite, held_out, before.report)
        if not used:
            working.reset_services()  # for the first command, which may run the tests by itself
        return Tested("baseline", "", **vars(before), baseline=working.baseline.id)

    def in_progress(self, call: Call) -> Tested:
        """Run the tests in the working sandbox. That guides the model, and proves nothing."""
        box, before = self.sandboxes.box, self.log.state.before
        suite = self._suite(box, call)
        earlier, excused = (before.report, before.standing.excused) if before else (None, ())
        report = suite.run(box, earlier=earlier)
        edited = split(box, box.snapshot, suite.command, earlier).edited
        reasons = judge(earlier, report, edited_tests=edited, excused=excused).reasons
        return _tested("tool", box, Verdict(report, reasons, edited_tests=edited))

    def verify(self, call: Call, before: Standing) -> Tested:
        """Verify the working sandbox's patch in a fresh one."""
        box = self.sandboxes.box
        return self._verify("verification", self._suite(box, call), before, box.snapshot)

    def recheck(self, call: Call, now: Reconciled) -> Tested:
        """Verify on a checkout that has moved. Only what was excused before may fail there."""
        state = self.log.state
        origin = self.sandboxes.build(state.task.workspace, baseline=now.baseline)
        with self.sandboxes.started(origin, call):
            suite = self._suite(origin, call)
            report = suite.run_on(Snapshot())
            before = state.before.standing if state.before else Standing(report, False)
            report = with_usual_skips(report, before.report, before.old)
            fixed = passing(before.report, report, before.old)
            old = tuple(test for test in before.old if test not in fixed)
            before = replace(before, report=report, old=old)
            tested = self._verify("recheck", suite, before, now.snapshot)
        # A person has accepted the first verdict's findings, but not that its fixes are lost.
        first = state.verification
        due = set(report.failing).intersection(first.fixed if first and state.task.tolerant else ())
        if tested.passed and (lost := sorted(due - passing(report, tested.report, due))):
            tested = replace(tested, passed=False, reasons=(f"No longer fixed: {named(lost)}",))
        elif tested.findings and not state.findings:
            reasons = (*tested.reasons, str(tested.findings[0]))
            tested = replace(tested, passed=False, reasons=reasons)
        call.record(tested)
        if now.merged and tested.passed and first:
            call.record(
                moved_onto(now),
                Tested("baseline", "", **vars(before), baseline=now.baseline.id),
                replace(tested, purpose="verification", fixed=first.fixed, findings=first.findings),
            )
        return tested

    def objections(self, box: Sandbox) -> list[str]:
        """What the plugins' verifiers have against the files in a fresh sandbox."""
        found = []
        for check in self.verifiers:
            box.reset_services()
            found.append(plugins.objection(check, box))
        return list(filter(None, found))

    def _suite(self, origin: Sandbox, call: Call) -> Suite:
        task = self.log.state.task
        return Suite(
            self._tests or "false",
            origin,
            lambda snapshot: self.sandboxes.started(origin.fresh(snapshot), call),
            task.suite_timeout,
            task.test_timeout,
            task.since,
            # A report is compared with the baseline's logged one, so ids must be redacted alike.
            redact=lambda report: decode(Report, self.log.redactor.scrub_json(encode(report))),
            on_output=Tail(call),
            known=self._reports,
            checks=self._checks,
        )

    def _verify(self, purpose: Purpose, suite: Suite, before: Standing, patch: Snapshot) -> Tested:
        task, again = self.log.state.task, purpose == "recheck"
        with suite.fresh(patch) as box:
            held_out = self._held_out(suite)
            tolerant = task.tolerant and bool(patch)  # no patch, so nothing to review
            verifier = Verifier(suite, before, task.editable_tests, held_out, again, tolerant)
            verdict = verifier.verify(box)
            reasons = (*verdict.reasons, *self.objections(box))
            build = changed_build_files(task, self.sandboxes.files, box.baseline, patch)
            findings = (*build[:FINDINGS], *verdict.findings)
            return _tested(purpose, box, replace(verdict, reasons=reasons, findings=findings))

    def _held_out(self, suite: Suite) -> Snapshot:
        task = self.log.state.task
        if not task.holdout:
            return Snapshot()
        return holdout.held_out(suite, task.holdout, Policy.from_json(task.policy))


def _tested(purpose: Purpose, box: Sandbox, verdict: Verdict) -> Tested:
    snapshot, passed = name(box.snapshot), not verdict.reasons
    return Tested(purpose, snapshot, passed=passed, baseline=box.baseline.id, **vars(verdict))
