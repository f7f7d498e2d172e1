"""Removing old runs, and the files and images that nothing needs. Safe beside live runs."""

import time
from contextlib import closing, suppress

from harness.eventlog.events import Changed, Interrupted, Staged
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import Busy, EventStore, RunRow
from sandbox import environment
from sandbox.environment import agents, download_cache
from sandbox.errors import EngineError
from sandbox.runtime import engine
from sandbox.workspace import Store
from sandbox.workspace.folder import remove_tree


def collect(store: EventStore, older_than: float, unapplied: bool) -> dict[str, int]:
    """Returns how many of each thing went. `older_than` is in seconds."""
    files = Store(store.home)
    files.recover()
    removed = 0
    baselines: set[str] = set()
    snapshots: set[str] = set()
    for run in store.runs():
        if run.updated < time.time() - older_than and _remove(store, run, unapplied):
            removed += 1
            continue
        for record in store.records(run, kinds=[Staged.kind, Changed.kind, Interrupted.kind]):
            if isinstance(record.event, Staged):
                baselines.add(record.event.baseline)
            if isinstance(record.event, Staged | Changed) and record.event.snapshot:
                snapshots.add(record.event.snapshot)
    counts = {"runs": removed} | files.collect(baselines, snapshots)._asdict()
    counts["caches"] = download_cache.collect(store.home, older_than=older_than)
    counts["agents"] = agents.collect(store.home, older_than=older_than)
    with suppress(EngineError):  # without an engine there are no containers to look after
        counts["containers"] = engine.sweep()
        counts["images"] = len(environment.collect(store.home, older_than=older_than))
    return counts


def _remove(store: EventStore, run: RunRow, unapplied: bool) -> bool:
    with suppress(Busy), closing(store.lease(run.id, patience=0)):
        if unapplied or _is_spent(store, run):
            store.delete(run.id)
            remove_tree(str(store.folder(run.id)))  # an agent chose the modes of its state
            return True
    return False


def _is_spent(store: EventStore, run: RunRow) -> bool:
    """Whether nothing of the run could still be wanted."""
    if run.kind != AGENT_RUN.kind:
        return run.outcome == "finished"
    state = AGENT_RUN.replay(store, run)
    return state.applied or not (state.snapshot or state.partial or state.approval)
