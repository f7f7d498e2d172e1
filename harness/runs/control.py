"""What a person can do to a run that is not running. Each is a few more records in its log."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness.eventlog.events import Acted, ApprovalAsked, Approved, Resumed, Status, Stopped
from harness.eventlog.executor import Executor
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import RolledBack
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import Answer, EventStore
from harness.machine.agent import AGENT, Phase, Signal
from harness.task.definition import Budget
from sandbox.errors import InputError


def open_log(store: EventStore, name: str) -> Log[RunState]:
    return Log(store, AGENT_RUN, store.find(name))


def resumption(
    state: RunState,
    budget: Budget | None,
    model: Mapping[str, Any] | None,
    cost_chosen: bool | None,
) -> Resumed:
    """The event that resumes a run. Raises if the run cannot continue in that way."""
    run = state.run_id
    if state.phase == Phase.FINISHED:
        raise InputError(
            f"Run {run} is finished. To continue from an earlier point, use "
            f"`jevbox rollback {run} --to N` first."
        )
    check_unapplied(state)
    if not state.can_resume:
        raise InputError(
            f"Run {run} cannot be resumed: an earlier jevbox did not log its "
            f"{state.task.driver}. Start it again."
        )
    if model and state.task.agent:
        raise InputError(
            f"Run {run} keeps its agent's model. For another, start a follow-up with --continue."
        )
    if cost_chosen is None:
        cost_chosen = state.task.cost_chosen or bool(budget and budget.cost)
    if cost_chosen and not state.task.cost_chosen and state.usage.cost is None:
        raise InputError(  # once logged, it would stop every later resume too
            f"Run {run} cannot be given a cost budget, because the price of an earlier "
            "reply is unknown. Use --max-tokens instead."
        )
    return Resumed(True, state.task.budget.under(budget) if budget else None, model, cost_chosen)


def approve(log: Log[RunState]) -> None:
    log.record(Approved(_awaited(log.state).action.id))


def reject(log: Log[RunState], reason: str = "") -> None:
    asked, why = _awaited(log.state), f"a person rejected it. {reason}".strip()
    action, step = asked.action, log.state.step_id
    acted = Acted(action, Status.REFUSED, f"Refused: {why}", action.id, step, asked.rule)
    log.record(replace(acted, problem=why.partition("\n")[0]))


def answer_live(store: EventStore, run_id: str, answer: Answer, patience: float = 10) -> None:
    """Answer the question of an agent in the sandbox, whose run is held by whoever started it."""
    store.send_answer(run_id, answer)
    give_up = time.monotonic() + patience
    waits = True
    while waits:
        waits = store.is_live(run_id) and time.monotonic() < give_up
        asked = AGENT_RUN.replay(store, store.find(run_id)).approval
        if not (asked and asked.action.id == answer.action_id):
            return
        time.sleep(0.05)
    raise InputError(f"Run {run_id} is no longer waiting. Continue it with: jevbox resume {run_id}")


def roll_back(log: Log[RunState], to: int) -> None:
    check_unapplied(log.state)
    check_event(log.state, to)
    stopped = Stopped(Outcome.WAITING, f"Rolled back to event {to}.")
    Executor(AGENT, log).fire(Signal.WAIT, RolledBack(to), stopped)


def cancel(log: Log[RunState]) -> None:
    if log.state.phase in (Phase.FINISHED, Phase.ERROR):
        raise InputError(f"Run {log.state.run_id} has already ended: {log.state.outcome}.")
    Executor(AGENT, log).fire(Signal.WAIT, Stopped(Outcome.CANCELLED, "Cancelled."))


def ask_to_stop(store: EventStore, run_id: str, patience: float = 60) -> bool:
    """Ask the process that is working on a run to cancel it. False if that is still to be done."""
    if not store.is_live(run_id):
        return False
    store.request_cancel(run_id)
    give_up = time.monotonic() + patience
    while store.is_live(run_id) and time.monotonic() < give_up:
        time.sleep(0.05)
    # The process may have let go for a reason of its own, and never seen the request.
    return store.find(run_id).outcome not in (None, Outcome.WAITING)


def check_event(state: RunState, seq: int) -> None:
    if not 1 <= seq <= state.seq:
        raise InputError(f"Run {state.run_id} has events 1 to {state.seq}; see `jevbox log`.")


def check_unapplied(state: RunState) -> None:
    if state.applied:
        raise InputError(
            f"The patch of run {state.run_id} is in the checkout. "
            f"Take it out first, with `jevbox apply {state.run_id} --undo`."
        )


def _awaited(state: RunState) -> ApprovalAsked:
    if state.approval is None or state.task.agent:
        raise InputError(f"Run {state.run_id} is not waiting for an approval.")
    check_unapplied(state)  # an answer sends the run on
    return state.approval
