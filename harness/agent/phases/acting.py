"""ACTING: carry out the action that is due, and log what it changed."""

import time

from harness.agent.context import Bench
from harness.agent.phases.move import Move, acted
from harness.agent.phases.parsing import arguments
from harness.agent.token_budget import TokenBudget
from harness.agent.tools.tool import Output, Use
from harness.eventlog.events import Changed, Status
from harness.eventlog.executor import Call
from harness.eventlog.patches import name
from harness.eventlog.state import RunState
from harness.machine.agent import Signal
from sandbox.errors import Conflict, FileError, InputError, Refused


def act(state: RunState, bench: Bench, call: Call) -> Move:
    action, box = state.pending[0], bench.box
    use = Use(state, bench, box, call, TokenBudget.of(state, bench))
    with call.holding(bench.shared.exec_slot()):
        began = time.monotonic()
        try:
            output = bench.tools[action.tool].function(use, arguments(action, bench))
        except Refused as refusal:
            output = Output(f"Refused: {refusal}", Status.REFUSED, rule=refusal.rule)
        except Conflict as conflict:
            output = Output(str(conflict), Status.CONFLICT)
        except (FileError, InputError) as error:
            output = Output(str(error), Status.FAILED)
    snapshot = name(box.snapshot)
    changed = (Changed(snapshot),) if snapshot != state.snapshot else ()
    result = acted(state, output, snapshot, time.monotonic() - began)
    return Move(Signal.ACTED, (*changed, *output.events, result))
