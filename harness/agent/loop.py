"""One step of the agent loop: do the current state's work under its deadline, then move on."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from harness.agent.bench import Bench
from harness.agent.phases.acting import act
from harness.agent.phases.completing import complete
from harness.agent.phases.move import Move, acted, fault, stop
from harness.agent.phases.observing import observe
from harness.agent.phases.parsing import parse
from harness.agent.phases.starting import start
from harness.agent.phases.thinking import think
from harness.agent.tools.tool import Output
from harness.machine.agent import Phase, Signal
from harness.state.engine import Call, Cancelled, Overdue
from harness.state.events import Status
from harness.state.outcome import Outcome
from harness.state.run import RunState
from harness.verification.suite import NoSuchTests
from sandbox.errors import JevboxError, SandboxLost, StorageError

Work = Callable[[RunState, Bench, Call], Move]

WORK: Mapping[str, Work] = {
    Phase.STARTING: start,
    Phase.THINKING: think,
    Phase.PARSING: parse,
    Phase.ACTING: act,
    Phase.OBSERVING: observe,
    Phase.COMPLETING: complete,
}

# Commands and model calls end themselves at the deadline. This much later, the engine steps in.
GRACE = 10


def step(bench: Bench, work: Work | None = None) -> None:
    state = bench.state
    seconds = state.deadline or bench.engine.machine.deadlines[state.phase]
    try:
        move = bench.engine.perform(
            partial(work or WORK[state.phase], state, bench), seconds + GRACE
        )
    except StorageError:
        bench.discard()  # nothing more can be logged, so the run stays where its log ends
        raise
    except Exception as error:
        bench.discard()
        move = _recover(bench.state, error, seconds)
    bench.engine.fire(move.signal, *move.events, deadline=move.deadline)


def _recover(state: RunState, error: Exception, seconds: float) -> Move:
    """The sandbox is gone by now, and with it whatever the interrupted work had done."""
    match error:
        case Cancelled():
            return stop(Outcome.CANCELLED, "Cancelled.")
        case SandboxLost():
            return fault(state, str(error), Signal.RESTART)
        case Overdue() if state.phase == Phase.ACTING:
            text = f"Timed out after {seconds:g} s. Its changes were undone."
            return Move(Signal.RESTART, (acted(state, Output(text, Status.TIMED_OUT)),))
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
