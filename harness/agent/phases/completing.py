"""COMPLETING: check the plan, verify baseline + patch in a fresh sandbox, and apply."""

from functools import partial

from harness.agent.context import Context
from harness.agent.move import Move, acted, for_review, stop
from harness.agent.tools import paging
from harness.agent.tools.planning import check_step
from harness.agent.tools.tool import Output
from harness.eventlog.events import Applied, Changed, Status, Tested
from harness.eventlog.executor import Call
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import name, snapshot_of
from harness.eventlog.report import FINDINGS, STILL_RED
from harness.eventlog.state import RunState
from harness.machine.agent import Signal
from harness.verify.feedback import told
from harness.verify.landing import land, land_unverified
from sandbox.errors import Conflict, Refused
from sandbox.workspace import Reconciled

_FAILED = "Verification failed in a fresh sandbox."
_KEPT = "needs_review: the patch is kept."
_FLAGGED = """\
The tests pass, but the patch cannot be accepted as it is:
{}
Fix the real cause and take these out. If the patch is right as it is, call finish again, \
and a person will review it."""


def complete(state: RunState, context: Context, call: Call) -> Move:
    box = context.box
    with call.holding(context.shared.exec_slot()):
        box.rescan()
        if name(box.snapshot) != state.snapshot:
            call.record(Changed(name(box.snapshot)))
        if state.task.verify and not state.before:
            call.record(context.tester.on_baseline(call))
        if fault := _close_steps(context, call) or _verify(context, call):
            return Move(Signal.REJECTED, (acted(context.state, Output(fault, Status.FAILED)),))
    state = context.state
    asked = not state.pending[0].automatic
    if not state.snapshot and box.policy.has_write_paths and asked:
        return _end(state, Outcome.FAILED, "The run finished without changing any file.")
    return deliver(state, context, call)


def _close_steps(context: Context, call: Call) -> str | None:
    while step := context.state.step:
        output = check_step(context.for_tool(call), step, "")
        if output.status is not Status.OK:
            return output.text
        call.record(*output.events)
    return None


def _verify(context: Context, call: Call) -> str | None:
    """What the model must hear about its patch, if anything."""
    state, box, limit = context.state, context.box, context.budget.output
    try:
        context.files.check(box.baseline, box.snapshot, state.task.workspace, box.policy)
    except Refused as refusal:
        return str(refusal)
    if state.findings:  # it has heard, and stands by the patch
        return None
    if not (state.task.verify and state.before):
        if not context.tester.verifiers:
            return None
        with context.sandboxes.started(box.fresh(), call) as fresh:
            objections = context.tester.objections(fresh)
        return "\n".join([_FAILED, *objections]) if objections else None
    tested = context.tester.verify(call, state.before.standing)
    call.record(tested)
    if not tested.passed:
        return f"{_FAILED}\n{told(tested, state.before, limit)}"
    found = "\n".join(str(each) for each in tested.findings if each.rule != STILL_RED)
    if found and not (state.task.one_action or state.task.interactive):
        return _FLAGGED.format(paging.cut(context.for_tool(call), found))
    return None


def deliver(state: RunState, context: Context, call: Call | None = None) -> Move:
    """End a run whose patch has passed its checks, and apply the patch if that is wanted.

    Without a `call` there is no sandbox, so a checkout that has moved is a conflict.
    """
    task = state.task
    if not task.verify:
        if review := _review_unverified(state, context):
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
        applied = _apply(state, context, call)
    except Conflict as conflict:  # `finish` stays due, for the resume
        return stop(Outcome.CONFLICT, str(conflict), conflicts=conflict.paths)
    except Refused as refusal:
        return _end(state, Outcome.FAILED, str(refusal))
    return _end(state, outcome, reason).after(applied)


def _review_unverified(state: RunState, context: Context) -> Move | None:
    """No test will judge this patch, but it may still change what runs outside the sandbox."""
    if not (state.baseline and state.snapshot):
        return None
    from harness.verify.build_files import changed_build_files  # slow to load

    baseline, patch = context.files.baseline(state.baseline), snapshot_of(state, context.files)
    if not (findings := changed_build_files(state.task, context.files, baseline, patch)):
        return None
    reason = "The patch changes how the project is set up, so a person must look at it."
    stopped = stop(Outcome.NEEDS_REVIEW, reason, findings=findings[:FINDINGS])
    return stopped.after(acted(state, Output(_KEPT)))


def _apply(state: RunState, context: Context, call: Call | None) -> Applied:
    log, files = context.log, context.files
    turn, verify = files.turn(state.task.workspace), state.task.verify
    if call is None:
        with turn:
            return land(log, files, None) if verify else land_unverified(log, files, log.record)
    with call.holding(turn):
        if verify:
            return land(log, files, partial(_recheck, context, call), call.commit)
        call.commit()
        return land_unverified(log, files, call.record)


def _recheck(context: Context, call: Call, now: Reconciled) -> Tested:
    with call.holding(context.shared.exec_slot()):
        return context.tester.recheck(call, now)


def _end(state: RunState, outcome: Outcome, reason: str) -> Move:
    output = Output(f"{outcome}: {reason}", Status.FAILED if outcome.exit_code else Status.OK)
    return stop(outcome, reason).after(acted(state, output))
