"""What comes between an agent's rounds: hand its patch in, send it back, or end the run."""

from harness.agent.context import Context
from harness.agent.move import Move, propose, stop
from harness.drivers.agent.prompts import objections, opening
from harness.drivers.next_turn import fail, spent_budget, spent_turns
from harness.eventlog.events import RUN_AGENT, Acted
from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.machine.agent import Phase

MOST_ROUNDS = 5  # unattended. A resume gives one more


def next_move(context: Context) -> Move:
    state = context.state
    last = state.latest_results[-1] if state.latest_results else None
    if last and _is_ready(state, last):
        return propose(state, "finish", automatic=True)
    by_batch = context.shared.spent()
    spent = by_batch or spent_budget(state) or spent_turns(state)
    if spent and (state.snapshot or not (last and last.ok)):
        return fail(context, spent, by_batch=bool(by_batch))
    if last is None:
        return _round(state, opening(state))
    if state.phase == Phase.STARTING:  # a person has resumed it
        return _round(state, objections(state, last) or opening(state))
    if last.action.tool == RUN_AGENT:
        return _in_vain(context, last)
    if state.calls[RUN_AGENT] >= MOST_ROUNDS and not state.task.interactive:
        return fail(context, f"The patch did not pass in {state.calls[RUN_AGENT]} rounds.")
    return _round(state, objections(state, last))


def _is_ready(state: RunState, last: Acted) -> bool:
    """Whether a round has left a patch to hand in. Only a fix can be complete if cut short."""
    if last.action.tool != RUN_AGENT or not state.snapshot:
        return False
    rejected = state.checked and not state.checked.passed
    return (last.ok or state.task.fixing) and not rejected


def _in_vain(context: Context, last: Acted) -> Move:
    state = context.state
    if not last.ok:
        return fail(context, last.problem)
    if state.snapshot:
        return fail(context, "The patch did not pass, and was left as it was.")
    if state.task.interactive or not context.box.policy.has_write_paths:
        return stop(Outcome.UNVERIFIED, "No file was changed.")
    return fail(context, "The agent ended without changing any file.")


def _round(state: RunState, prompt: str) -> Move:
    return propose(state, RUN_AGENT, automatic=True, prompt=prompt)
