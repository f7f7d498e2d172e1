"""Opening a run of any kind."""

import sys
import time
from collections.abc import Iterator
from typing import Any

from harness.eventlog.log import Fold
from harness.eventlog.record import Record
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore, RunRow
from harness.flow.state import FLOW_RUN, WAITING, FlowState
from harness.machine.agent import Phase

AnyState = RunState | FlowState

FOLDS: dict[str, Fold[Any]] = {AGENT_RUN.kind: AGENT_RUN, FLOW_RUN.kind: FLOW_RUN}


def state_of(store: EventStore, run: RunRow, upto: int = sys.maxsize) -> AnyState:
    state: AnyState = FOLDS[run.kind].replay(store, run, upto)
    return state


def awaits_its_agent(state: AnyState) -> bool:
    """Between an outside agent's calls, no process need hold the run, and no clock runs."""
    outside = isinstance(state, RunState) and state.task.driver == "outside"
    return outside and state.phase in (Phase.IDLE, Phase.THINKING)


def is_on_the_clock(state: AnyState) -> bool:
    """Whether the time since the last event counts as work, given that a process holds the run."""
    return not (state.outcome or awaits_its_agent(state))


def touched(store: EventStore, name: str) -> RunRow:
    """Find a run. If it is a flow's instance that waits past its deadline, that fires first."""
    run = store.find(name)
    if run.kind == FLOW_RUN.kind and run.outcome == WAITING:  # a killed one would redo its work
        due = FLOW_RUN.replay(store, run).due
        if due and due <= time.time():
            from harness.flow.instances import FlowResources, touch
            from harness.insight import tracing

            touch(store, run, lambda definition: FlowResources(definition, tracing.attach))
    return store.find(run.id)


def overview(store: EventStore, run: RunRow) -> dict[str, Any]:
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


def standing(outcome: str | None, live: bool) -> str:
    return outcome or ("running" if live else "not running")


def row_standing(store: EventStore, run: RunRow) -> str:
    return standing(run.outcome, not run.outcome and store.is_live(run.id))
