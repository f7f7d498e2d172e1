"""A run's tests: on the baseline, in the working sandbox, and in verification. Each is an event."""

from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.eventlog.events import Printed, Purpose, Tested
from harness.eventlog.executor import Call
from harness.eventlog.patches import moved_onto, name
from harness.eventlog.record import decode, encode
from harness.eventlog.report import Report, Standing
from harness.plugins import objection
from harness.verify import holdout
from harness.verify.baseline import survey
from harness.verify.build_files import changed_build_files
from harness.verify.judge import judge, passing
from harness.verify.originals import split
from harness.verify.suite import Suite
from harness.verify.verdict import FINDINGS, Verdict, Verifier
from sandbox import Policy, Sandbox
from sandbox.workspace import Reconciled, Snapshot

if TYPE_CHECKING:
    from harness.agent.context import Bench

_TAIL = 1000


class Tail:
    """Shows watchers the end of some output as it comes."""

    def __init__(self, call: Call) -> None:
        self._call, self._end = call, b""

    def __call__(self, chunk: bytes) -> None:
        self._end = (self._end + chunk)[-_TAIL:]
        text = self._end.decode(errors="replace")
        # The first word may be the end of a secret, which would no longer be recognised.
        self._call.latest = Printed(text.split(None, 1)[-1] if len(self._end) == _TAIL else text)


def suite_of(bench: "Bench", origin: Sandbox, call: Call) -> Suite:
    task = bench.state.task
    return Suite(
        bench.test_command or "false",
        origin,
        lambda snapshot: bench.started(origin.fresh(snapshot), call),
        task.suite_timeout,
        task.test_timeout,
        task.since,
        # A report is compared with the baseline's logged one, so ids must be redacted alike.
        redact=lambda report: decode(Report, bench.log.redactor.scrub_json(encode(report))),
        on_output=Tail(call),
        known=bench.reports,
    )


def on_baseline(bench: "Bench", call: Call) -> Tested:
    working, suite = bench.box, suite_of(bench, bench.box, call)
    held_out = _held_out(bench, suite)
    with suite.fresh(Snapshot()) if working.snapshot else nullcontext(working) as box:
        before = survey(suite, box, bench.state.task.only)
    if held_out:  # so that no model is paid for work that they cannot judge
        holdout.on_baseline(suite, held_out, before.report)
    return Tested("baseline", "", **vars(before), baseline=working.baseline.id)


def in_progress(bench: "Bench", call: Call) -> Tested:
    """The working sandbox's own result. It guides the model, and proves nothing."""
    box, suite = bench.box, suite_of(bench, bench.box, call)
    before = bench.state.before.standing if bench.state.before else None
    earlier = before.report if before else None
    report = suite.run(box, earlier=earlier)
    edited = split(box, box.snapshot, suite.command, earlier).edited
    excused = before.excused if before else ()
    reasons = judge(earlier, report, edited_tests=edited, excused=excused).reasons
    return _tested("tool", box, Verdict(report, reasons, edited_tests=edited))


def verify(bench: "Bench", call: Call, before: Standing) -> Tested:
    suite = suite_of(bench, bench.box, call)
    return _verify("verification", bench, suite, before, bench.box.snapshot)


def recheck(bench: "Bench", call: Call, now: Reconciled) -> Tested:
    """Verify on a checkout that has moved. Only what was excused before may fail there."""
    state = bench.state
    origin = bench.sandbox(state.task.workspace, bench.policy, baseline=now.baseline)
    with call.holding(bench.shared.exec_slot()), bench.started(origin, call):
        suite = suite_of(bench, origin, call)
        report = suite.run_on(Snapshot())
        before = state.before.standing if state.before else Standing(report, False)
        mended = passing(before.report, report, before.old)
        before = replace(before, report=report, old=tuple(t for t in before.old if t not in mended))
        tested = _verify("recheck", bench, suite, before, now.snapshot)
    if tested.findings and not state.findings:
        tested = replace(tested, passed=False, reasons=(*tested.reasons, str(tested.findings[0])))
    call.record(tested)
    if now.merged and tested.passed and (first := state.verification):
        call.record(
            moved_onto(now),
            Tested("baseline", "", **vars(before), baseline=now.baseline.id),
            replace(tested, purpose="verification", fixed=first.fixed, findings=first.findings),
        )
    return tested


def objections(bench: "Bench", box: Sandbox) -> list[str]:
    """What the plugins' verifiers have against the files in a fresh sandbox."""
    return list(filter(None, (objection(check, box) for check in bench.hooks.verifiers)))


def _verify(
    purpose: Purpose, bench: "Bench", suite: Suite, before: Standing, patch: Snapshot
) -> Tested:
    editable, again = bench.state.task.editable_tests, purpose == "recheck"
    with suite.fresh(patch) as box:
        verdict = Verifier(suite, before, editable, _held_out(bench, suite), again).verify(box)
        reasons = (*verdict.reasons, *objections(bench, box))
        build = changed_build_files(bench.state.task, bench.files, box.baseline, patch)
        findings = (*build[:FINDINGS], *verdict.findings)
        return _tested(purpose, box, replace(verdict, reasons=reasons, findings=findings))


def _held_out(bench: "Bench", suite: Suite) -> Snapshot:
    task = bench.state.task
    if not task.holdout:
        return Snapshot()
    return holdout.held_out(suite, task.holdout, Policy.from_json(task.policy))


def _tested(purpose: Purpose, box: Sandbox, verdict: Verdict) -> Tested:
    snapshot, passed = name(box.snapshot), not verdict.reasons
    return Tested(purpose, snapshot, passed=passed, baseline=box.baseline.id, **vars(verdict))
