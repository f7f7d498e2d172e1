"""OBSERVING: continue with the action that is due, or ask the driver for the next."""

from harness.agent.context import Context
from harness.agent.move import Move
from harness.eventlog.executor import Call
from harness.eventlog.state import RunState
from harness.machine.agent import Signal


def observe(state: RunState, context: Context, _: Call) -> Move:
    if state.pending or state.unparsed:
        return Move(Signal.PARSE)
    return context.driver.next_move(context)
