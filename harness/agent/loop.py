"""One step of the agent loop: do the current state's work under its deadline, then move on."""

import logging
from collections.abc import Mapping
from functools import partial

from harness.agent.context import Context, Work
from harness.agent.move import Move, acted, fault, stop
from harness.agent.phases.acting import act
from harness.agent.phases.completing import complete
from harness.agent.phases.observing import observe
from harness.agent.phases.parsing import parse
from harness.agent.phases.starting import start
from harness.agent.phases.thinking import think
from harness.agent.tools.tool import Output
from harness.eventlog.events import Changed, Interrupted, LeftOut, Status
from harness.eventlog.executor import Cancelled, Executor, Overdue
from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.machine.agent import GRACE, Phase, Signal
from harness.verify.command import NoSuchTests
from sandbox.errors import JevboxError, SandboxLost, StorageError

WORK: Mapping[str, Work] = {
    Phase.STARTING: start,
    Phase.THINKING: think,
    Phase.PARSING: parse,
    Phase.ACTING: act,
    Phase.OBSERVING: observe,
    Phase.COMPLETING: complete,
}


def step(executor: Executor[RunState], context: Context, work: Work | None = None) -> None:
    state = context.state
    seconds = state.deadline or executor.machine.deadlines[state.phase]
    work = work or context.driver.work(state) or WORK[state.phase]
    try:
        move = executor.perform(partial(work, state, context), seconds + GRACE)
    except StorageError:
        context.sandboxes.discard()  # nothing can be logged, so the run stays where its log ends
        raise
    except KeyboardInterrupt:  # in a program that leaves Ctrl-C to Python
        move = _recover(context, Cancelled(), seconds)
        executor.fire(move.signal, *move.events)
        raise
    except Exception as error:
        move = _recover(context, error, seconds)
    executor.fire(move.signal, *move.events, deadline=move.deadline)


def _recover(context: Context, error: Exception, seconds: float) -> Move:
    """End the sandbox of work that was cut short, and keep what an action had edited."""
    state = context.state
    acting = state.phase == Phase.ACTING
    found = context.sandboxes.salvage() if acting and not isinstance(error, SandboxLost) else None
    context.sandboxes.discard()
    edits = found.snapshot if found and found.snapshot != state.snapshot else None
    if acting and isinstance(error, Overdue):
        lost = "" if found else " Its changes were undone."
        output = Output(f"Timed out after {seconds:g} s.{lost}", Status.TIMED_OUT)
        move = Move(Signal.RESTART, (acted(state, output, edits),))
        move = move if edits is None else move.after(Changed(edits))
    else:
        move = _move_for(state, error, seconds)
        # An agent continues from its edits. Any other action is done again from its start.
        kept = Changed if state.task.agent else Interrupted
        move = move if edits is None else move.after(kept(edits))
    if found and found.left_out:
        return move.after(LeftOut.of(found.left_out))
    return move


def _move_for(state: RunState, error: Exception, seconds: float) -> Move:
    match error:
        case Cancelled():
            return stop(Outcome.CANCELLED, "Cancelled.", mid_work=True)
        case SandboxLost():
            return fault(state, str(error), Signal.RESTART)
        case Overdue():
            return fault(
                state, f"{state.phase} passed its deadline of {seconds:g} s.", Signal.RESTART
            )
        case NoSuchTests():
            return stop(Outcome.INVALID, str(error))
        case JevboxError():
            return stop(Outcome.ERROR, str(error))
    logging.getLogger(__name__).debug("Unexpected error", exc_info=error)
    return stop(Outcome.ERROR, f"A fault in jevbox: {error!r}. Resume with --debug to trace it.")
