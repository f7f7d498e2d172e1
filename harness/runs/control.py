"""What a person can do to a run that is not running. Each is a few more records in its log."""

import time

from harness.eventlog.events import Acted, Action, Approved, Status, Stopped
from harness.eventlog.executor import CANCEL_FILE, Executor
from harness.eventlog.lock import is_live
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import RolledBack
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import RunStore
from harness.machine.agent import AGENT, Phase, Signal
from sandbox.errors import InputError


def open_log(store: RunStore, name: str) -> Log[RunState]:
    return Log(store, AGENT_RUN, store.find(name))


def approve(log: Log[RunState]) -> None:
    log.record(Approved(_awaited(log.state).id))


def reject(log: Log[RunState], reason: str = "") -> None:
    action, asked = _awaited(log.state), log.state.approval
    output = f"Refused: a person rejected it. {reason}".strip()
    rule = asked.rule if asked else None
    log.record(Acted(action, Status.REFUSED, output, action.id, log.state.step_id, rule))


def roll_back(log: Log[RunState], to: int) -> None:
    check_unapplied(log.state)
    check_event(log.state, to)
    stopped = Stopped(Outcome.WAITING, f"Rolled back to event {to}.")
    Executor(AGENT, log).fire(Signal.WAIT, RolledBack(to), stopped)


def cancel(log: Log[RunState]) -> None:
    if log.state.phase in (Phase.FINISHED, Phase.ERROR):
        raise InputError(f"Run {log.state.run_id} has already ended: {log.state.outcome}.")
    Executor(AGENT, log).fire(Signal.WAIT, Stopped(Outcome.CANCELLED, "Cancelled."))


def ask_to_stop(store: RunStore, run_id: str, patience: float = 60) -> bool:
    """Ask the process that is working on a run to cancel it. False if that is still to be done."""
    folder = store.folder(run_id)
    if not is_live(folder):
        return False
    (folder / CANCEL_FILE).touch()
    give_up = time.monotonic() + patience
    while is_live(folder) and time.monotonic() < give_up:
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


def _awaited(state: RunState) -> Action:
    if state.approval is None:
        raise InputError(f"Run {state.run_id} is not waiting for an approval.")
    check_unapplied(state)  # an answer sends the run on
    return state.approval.action
