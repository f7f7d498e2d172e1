"""COMPLETING: check the plan, verify baseline + patch in a fresh sandbox, and apply."""

from dataclasses import replace
from functools import partial

from harness.agent.context import Bench
from harness.agent.phases.move import Move, acted, for_review, stop
from harness.agent.token_budget import TokenBudget
from harness.agent.tools.planning import check_step
from harness.agent.tools.tool import Output, Use
from harness.eventlog.events import Applied, Changed, Status, Stopped
from harness.eventlog.executor import Call
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import name, snapshot_of
from harness.eventlog.state import RunState
from harness.machine.agent import Signal
from harness.verify import tester
from harness.verify.briefing import told
from harness.verify.build_files import changed_build_files
from harness.verify.landing import land, land_unverified
from harness.verify.verdict import FINDINGS
from sandbox.errors import Conflict, Refused
from sandbox.wording import trim

_FAILED = "Verification failed in a fresh sandbox."
_KEPT = "needs_review: the patch is kept."
_FLAGGED = """\
The tests pass, but the patch cannot be accepted as it is:
{}
Fix the real cause and take these out. If the patch is right as it is, call finish again, \
and a person will review it."""


def complete(state: RunState, bench: Bench, call: Call) -> Move:
    box = bench.box
    with call.holding(bench.shared.exec_slot()):
        box.rescan()
        if name(box.snapshot) != state.snapshot:
            call.record(Changed(name(box.snapshot)))
        use = Use(bench.state, bench, box, call, TokenBudget.of(state, bench))
        if fault := _close_steps(use) or _verify(use):
            return Move(Signal.REJECTED, (acted(bench.state, Output(fault, Status.FAILED)),))
    state = bench.state
    asked = not (state.task.one_action and state.pending[0].automatic)
    if not state.snapshot and box.policy.has_write_paths and asked:
        return _end(state, Outcome.FAILED, "The run finished without changing any file.")
    return deliver(state, bench, call)


def _close_steps(use: Use) -> str | None:
    while step := use.bench.state.step:
        output = check_step(replace(use, state=use.bench.state), step, "")
        if output.status is not Status.OK:
            return output.text
        use.call.record(*output.events)
    return None


def _verify(use: Use) -> str | None:
    """What the model must hear about its patch, if anything."""
    bench, state, box = use.bench, use.bench.state, use.box
    try:
        bench.files.check(box.baseline, box.snapshot, state.task.workspace, box.policy)
    except Refused as refusal:
        return str(refusal)
    if state.findings:  # it has heard, and stands by the patch
        return None
    if not (state.task.verify and state.before):
        if not bench.hooks.verifiers:
            return None
        with bench.started(box.fresh(), use.call) as fresh:
            objections = tester.objections(bench, fresh)
        return "\n".join([_FAILED, *objections]) if objections else None
    tested = tester.verify(bench, use.call, state.before.standing)
    use.call.record(tested)
    if not tested.passed:
        return f"{_FAILED}\n{told(tested, state.before, use.room.output)}"
    if tested.findings and not state.task.one_action:
        return _FLAGGED.format(trim("\n".join(map(str, tested.findings)), use.room.output))
    return None


def deliver(state: RunState, bench: Bench, call: Call | None = None) -> Move:
    """End a run whose patch has passed its checks, and apply the patch if that is wanted.

    Without a `call` there is no sandbox, so a checkout that has moved is a conflict.
    """
    task = state.task
    if not task.verify:
        if review := _review_unverified(state, bench):
            return review
        outcome, reason = Outcome.UNVERIFIED, "The task has no `verify`."
    elif not state.snapshot:
        outcome, reason = Outcome.NOTHING_TO_FIX, "The tests pass, and no file was changed."
    elif state.findings:
        return for_review(state).after(acted(state, Output(_KEPT)))
    else:
        outcome, reason = Outcome.VERIFIED, "The patch passed in a fresh sandbox."
    if not (state.snapshot and (bool(task.verify) if task.apply is None else task.apply)):
        return _end(state, outcome, reason)
    try:
        applied = _apply(state, bench, call)
    except Conflict as conflict:  # `finish` stays due, for the resume
        return stop(Outcome.CONFLICT, str(conflict), conflict.paths)
    except Refused as refusal:
        return _end(state, Outcome.FAILED, str(refusal))
    return _end(state, outcome, reason).after(applied)


def _review_unverified(state: RunState, bench: Bench) -> Move | None:
    """No test will judge this patch, but it may still change what runs outside the sandbox."""
    if not (state.baseline and state.snapshot):
        return None
    baseline, patch = bench.files.baseline(state.baseline), snapshot_of(state, bench.files)
    if not (findings := changed_build_files(state.task, bench.files, baseline, patch)):
        return None
    reason = "The patch changes how the project is set up, so a person must look at it."
    stopped = Stopped(Outcome.NEEDS_REVIEW, reason, findings=findings[:FINDINGS])
    return Move(Signal.PASSED, (acted(state, Output(_KEPT)), stopped))


def _apply(state: RunState, bench: Bench, call: Call | None) -> Applied:
    turn = bench.files.turn(state.task.workspace)
    commit = call.commit if call else lambda: None
    with call.holding(turn) if call else turn:
        if state.task.verify:
            recheck = partial(tester.recheck, bench, call) if call else None
            return land(bench.log, bench.files, recheck, commit)
        commit()
        return land_unverified(bench.log, bench.files, call.record if call else bench.log.record)


def _end(state: RunState, outcome: Outcome, reason: str) -> Move:
    output = Output(f"{outcome}: {reason}", Status.FAILED if outcome.exit_code else Status.OK)
    return stop(outcome, reason).after(acted(state, output))
