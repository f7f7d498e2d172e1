"""Replaying the log of a run of any kind: an agent run, or an instance of a flow."""

import sys
import time
from collections.abc import Iterator
from typing import Any

from harness.eventlog.log import Fold
from harness.eventlog.record import Record
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore, RunRow
from harness.flow.state import FLOW_RUN, FlowState
from harness.machine.agent import Phase

AnyState = RunState | FlowState

FOLDS: dict[str, Fold[Any]] = {AGENT_RUN.kind: AGENT_RUN, FLOW_RUN.kind: FLOW_RUN}


def state_of(store: EventStore, run: RunRow, upto: int = sys.maxsize) -> AnyState:
    state: AnyState = FOLDS[run.kind].replay(store, run, upto)
    return state


def awaits_its_agent(state: AnyState) -> bool:
    """Whether a run is between an outside agent's calls: no process or clock runs then."""
    outside = isinstance(state, RunState) and state.task.driver == "outside"
    return outside and state.phase in (Phase.IDLE, Phase.THINKING)


def is_on_the_clock(state: AnyState) -> bool:
    """Whether the time since the last event counts as work, given that a process holds the run."""
    return not (state.outcome or awaits_its_agent(state))


def overview(store: EventStore, run: RunRow) -> dict[str, Any]:
    """A run as `status --json` and the HTTP service show it."""
    state = state_of(store, run)
    shown = state.overview()
    if isinstance(state, RunState):
        from sandbox.workspace import Store

        changed = Store(store.home).snapshot(state.snapshot) if state.snapshot else ()
        shown["changed_files"] = list(changed)
    return shown | {"kind": run.kind, "live": store.is_live(run.id)}


def replayed(
    store: EventStore, run: RunRow, state: AnyState | None = None
) -> Iterator[tuple[Record, AnyState]]:
    """Each record since `state`, with the state after it."""
    for record in store.records(run, after=state.seq if state else 0):
        after: AnyState = FOLDS[run.kind].advance(store, run, state, record)
        yield record, after
        state = after


def followed(store: EventStore, run: RunRow, after: int = 0) -> Iterator[Record]:
    """Each record after this one as it comes, until no process is working on the run."""
    while True:
        live = store.is_live(run.id)  # first, so that its last events are not missed
        for record in store.records(run, after):
            after = record.seq
            yield record
        if not live:
            return
        time.sleep(0.1)


def standing(outcome: str | None, live: bool) -> str:
    """A run's outcome, or while it has none, whether a process is working on it."""
    return outcome or ("running" if live else "not running")


def row_standing(store: EventStore, run: RunRow) -> str:
    return standing(run.outcome, not run.outcome and store.is_live(run.id))
