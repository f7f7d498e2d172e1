"""The driver of `jevbox run` and `fix`: the task's own model takes each THINKING turn."""

from harness.agent.context import Context, Driver
from harness.agent.move import Move
from harness.agent.phases.thinking import check_model
from harness.agent.prompt.briefing import head_start
from harness.drivers.next_turn import WARN_AT, next_turn
from harness.eventlog.events import Noted
from harness.machine.agent import Signal
from harness.model import warm_up

_WARNING = (
    "You are going round in circles: your last actions gave nothing new, or undid one another. "
    "Try something different, or the run will end."
)


class ModelDriver(Driver):
    def check(self, context: Context) -> None:
        warm_up()  # litellm loads while the sandbox starts
        if not (context.state.pending or context.state.unparsed):
            check_model(context)

    def next_move(self, context: Context) -> Move:
        state, move = context.state, next_turn(context)
        if move.signal != Signal.THINK:
            return move
        if state.circling >= WARN_AT and state.warned is None:
            move = move.after(Noted(_WARNING, loop=True))
        if state.before and not state.before.passed and not state.briefing:
            move = move.after(head_start(state.before, context.box, context.budget))
        return move
