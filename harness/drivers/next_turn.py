"""What comes between the turns of a model or an outside agent: budgets, attempts and loops."""

from harness.agent.context import Context
from harness.agent.move import Move, finish_green, for_review, propose, stop
from harness.agent.prompt.parts import protocol_of
from harness.eventlog.events import Retried
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import patch
from harness.eventlog.state import RunState
from harness.machine.agent import MAX_FAILURES, Signal
from sandbox.wording import trim

WARN_AT = 2  # actions in a row that gave nothing new
PATIENCE = 2  # more of them, after the warning
_AMOUNTS = {"tokens": "{:,} tokens", "cost": "${:g}", "seconds": "{:g} seconds"}


def next_turn(context: Context) -> Move:
    """Give the driver a THINKING turn, unless something else must come first or instead."""
    state = context.state
    if state.gave_up:
        return fail(context, state.gave_up)
    by_batch = context.shared.spent()
    spent = by_batch or spent_budget(state) or spent_turns(state) or _stuck(state)
    if tool := _automatic(state, ending=spent is not None):
        return propose(state, tool, automatic=True)
    return fail(context, spent, by_batch=bool(by_batch)) if spent else Move(Signal.THINK)


def _automatic(state: RunState, ending: bool) -> str | None:
    """The tool that the harness calls unasked, because small models forget to test and to finish.

    A fix is tested after each change, and finished once it passes. So is the work of a model on
    the text protocol, likely a small one, but only when it has nothing to add. Any other patch is
    verified just before its run would end.
    """
    tried = {result.action.tool for result in state.latest_results if result.action.automatic}
    rejected = state.verification and state.verification.snapshot == state.snapshot
    if not (state.snapshot and state.task.verify) or rejected or "finish" in tried:
        return None

    fixing = state.task.fixing
    helped = protocol_of(state) == "text" and state.before and not state.before.passed
    tested = state.tested if state.tested and state.tested.snapshot == state.snapshot else None
    if (fixing or helped) and not tested and "run_tests" not in tried:
        return "run_tests"

    passed = tested and tested.passed
    nothing_to_add = state.malformed or state.repeats
    done = passed if fixing else ending or (helped and passed and nothing_to_add)
    return "finish" if done else None


def spent_budget(state: RunState) -> str | None:
    """Which limit on the whole run is reached, if any is."""
    limits, spent = vars(state.task.budget), state.spent(state.task.budget)
    for name, amount in _AMOUNTS.items():
        if name in spent:
            return f"The budget of {amount.format(limits[name])} is spent."
    return None


def spent_turns(state: RunState) -> str | None:
    if "turns" not in state.spent(state.task.budget):
        return None
    turns = state.task.budget.turns
    return f"The budget of {turns} {'turn' if turns == 1 else 'turns'} is spent."


def _stuck(state: RunState) -> str | None:
    if state.malformed >= MAX_FAILURES:
        return f"The model's last {MAX_FAILURES} replies were malformed."
    if state.warned is not None and state.circling >= max(state.warned, WARN_AT) + PATIENCE:
        return "The model was in a loop, and stayed in it after a warning."
    return None


def fail(context: Context, reason: str, by_batch: bool = False) -> Move:
    """End the run, or begin its next attempt."""
    state = context.state
    if state.findings:
        return for_review(state)
    if state.has_left_green:
        return finish_green(state, reason)
    checked = state.checked
    why = " ".join([reason, *(checked.reasons if checked else ())])
    if state.attempt >= state.task.attempts or context.shared.spent() or spent_budget(state):
        return stop(Outcome.FAILED, why, by_batch=by_batch)
    tried = patch(state, context.files).decode(errors="replace")
    gist = f"{checked.report.summary}.\n" if checked else ""
    lesson = f"{gist}{trim(why, 500)}\n{trim(tried, 1500)}"
    return Move(Signal.RESTART, (Retried(lesson.strip()),))
