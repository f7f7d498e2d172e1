"""ACTING: carry out the action that is due, and log what it changed."""

import time

from harness.agent.context import Context
from harness.agent.move import Move, acted
from harness.agent.phases.parsing import arguments
from harness.agent.tools import background
from harness.agent.tools.tool import Output
from harness.eventlog.events import Changed
from harness.eventlog.executor import Call
from harness.eventlog.patches import name
from harness.eventlog.state import RunState
from harness.machine.agent import Signal
from sandbox.errors import Conflict, FileError, InputError, Refused


def act(state: RunState, context: Context, call: Call) -> Move:
    action, box = state.pending[0], context.box
    scope = context.for_tool(call)
    gone = background.gone(state.background, box)
    with call.holding(context.shared.exec_slot()):
        began = time.monotonic()
        try:
            output = context.tools[action.tool].function(scope, arguments(action, context))
        except (Refused, Conflict, FileError, InputError) as error:
            output = Output.of(error)
    output = background.with_news(output, scope, gone)
    snapshot = name(box.snapshot)
    changed = (Changed(snapshot),) if snapshot != context.state.snapshot else ()
    result = acted(state, output, snapshot, time.monotonic() - began)
    return Move(Signal.ACTED, (*changed, *output.events, result))
