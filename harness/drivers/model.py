"""The driver of `jevbox run` and `fix`: the task's own model takes each THINKING turn."""

from harness.agent.context import Context, Driver
from harness.agent.move import Move
from harness.agent.phases.thinking import check_model
from harness.agent.prompt.briefing import head_start
from harness.drivers.next_turn import WARN_AT, next_turn
from harness.eventlog.events import Noted, Proposed
from harness.machine.agent import Signal
from harness.model import warm_up

_WARNING = (
    "You are going round in circles: your last actions gave nothing new, or undid one another. "
    "Try something different, or the run will end."
)
_EXPLAIN = (
    "The tests pass. If the fix is complete, call finish. As its summary, say in a few sentences "
    "what the cause was and what you changed: that goes into the pull request."
)


class ModelDriver(Driver):
    def check(self, context: Context) -> None:
        warm_up()  # litellm loads while the sandbox starts
        if not (context.state.pending or context.state.unparsed):
            check_model(context)

    def next_move(self, context: Context) -> Move:
        state, move = context.state, next_turn(context)
        if _owes_a_summary(context, move):
            return Move(Signal.THINK, () if state.explaining else (Noted(_EXPLAIN, explain=True),))
        if move.signal != Signal.THINK:
            return move
        if state.circling >= WARN_AT and state.warned is None:
            move = move.after(Noted(_WARNING, loop=True))
        if state.before and not state.before.passed and not state.briefing:
            move = move.after(head_start(state.before, context.box, context.budget))
        return move


def _owes_a_summary(context: Context, move: Move) -> bool:
    """Whether the harness is about to finish a fix for a model that could still sum it up."""
    state = context.state
    due = [action.tool for e in move.events if isinstance(e, Proposed) for action in e.actions]
    if not (state.task.fixing and move.signal == Signal.PARSE and due == ["finish"]):
        return False
    spent = context.shared.spent() or state.spent(state.task.budget)
    return not (spent or state.circling or state.malformed)
