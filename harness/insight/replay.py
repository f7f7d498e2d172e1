"""Replaying the log of a run of any kind: an agent run, or an instance of a flow."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.eventlog.events import ApprovalAsked, Created, Hooked
from harness.eventlog.log import Fold
from harness.eventlog.record import Record
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore, RunRow
from harness.flow.state import FLOW_RUN, FlowState
from harness.machine.agent import Phase
from harness.task.definition import Task

AnyState = RunState | FlowState

FOLDS: dict[str, Fold[Any]] = {AGENT_RUN.kind: AGENT_RUN, FLOW_RUN.kind: FLOW_RUN}


def state_of(store: EventStore, run: RunRow, upto: int = sys.maxsize) -> AnyState:
    state: AnyState = FOLDS[run.kind].replay(store, run, upto)
    return state


def task_of(store: EventStore, run: RunRow) -> Task | None:
    """The task that a run began with, without a fold. A flow's instance has none."""
    first = next(store.records(run, kinds=[Created.kind]), None)
    return first.event.task if first and isinstance(first.event, Created) else None


def hooked_calls(store: EventStore, state: AnyState) -> list[Hooked]:
    """The verdicts on the calls of an agent in the sandbox, which its run's state does not keep."""
    if not (isinstance(state, RunState) and state.task.agent):
        return []
    records = store.records(store.find(state.run_id), kinds=[Hooked.kind])
    return [r.event for r in records if isinstance(r.event, Hooked) and r.seq <= state.seq]


def is_call(event: Hooked) -> bool:
    """Whether the agent proposed it. An audit and a question about a host are logged alike."""
    return not event.reverted and event.action.tool != "connect"


def question(state: AnyState, live: bool) -> ApprovalAsked | None:
    """What a person can answer now. The question of an agent in the sandbox dies with it."""
    if isinstance(state, RunState) and (live or not state.task.agent):
        return state.approval
    return None


def changed_files(state: RunState, home: Path | None = None) -> list[str]:
    from sandbox.workspace import Store

    return list(Store(home).snapshot(state.snapshot)) if state.snapshot else []


def awaits_its_agent(state: AnyState) -> bool:
    """Whether a run is between an outside agent's calls: no process or clock runs then."""
    outside = isinstance(state, RunState) and state.task.driver == "outside"
    return outside and state.phase in (Phase.IDLE, Phase.THINKING)


def is_on_the_clock(state: AnyState) -> bool:
    """Whether the time since the last event counts as work, given that a process holds the run."""
    return not (state.outcome or awaits_its_agent(state))


def overview(store: EventStore, run: RunRow) -> dict[str, Any]:
    """A run as `status --json` and the HTTP service show it."""
    state, live = state_of(store, run), store.is_live(run.id)
    shown = state.overview()
    if isinstance(state, RunState):
        shown["changed_files"] = changed_files(state, store.home)
        shown["needs_approval"] = question(state, live) is not None
    return shown | {"kind": run.kind, "live": live}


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


def standing(state: AnyState, live: bool) -> str:
    """A run's outcome, or while it has none, whether it works or waits for an answer."""
    if state.outcome or not live:
        return state.outcome or "not running"
    return "asking" if question(state, live) else "running"


def row_standing(store: EventStore, run: RunRow) -> str:
    if run.outcome or not store.is_live(run.id):
        return run.outcome or "not running"
    return standing(state_of(store, run), live=True)
