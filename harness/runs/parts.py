"""Part of a run's patch is a run of its own, so it has its own log, verdict, resume and undo."""

import secrets
from contextlib import closing, suppress
from dataclasses import replace

from harness.eventlog.events import Applied, Created, Staged, Stopped
from harness.eventlog.executor import Executor
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import snapshot_of
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore, RunRow
from harness.machine.agent import AGENT, Signal
from harness.runs.control import open_log
from harness.task.definition import Budget, Task
from harness.verify import landing
from sandbox.errors import InputError
from sandbox.workspace import Baseline, Reconciled, Snapshot, Store
from sandbox.workspace.names import ancestors

_KEY = "part-of"  # a part's key is KEY:RUN:RANDOM


def create_part(whole: Log[RunState], baseline: Baseline, part: Snapshot, verify: bool) -> str:
    """Log a run that holds `part`, and return its id. If no test is to judge it, it has ended."""
    _check_fits(baseline, part)
    task = _task_of_part(whole.state)
    key = f"{_KEY}:{whole_of(whole.run) or whole.run.id}:{secrets.token_hex(6)}"
    staged = Staged(baseline.id, Store(whole.store.home).save(part))
    row = RunRow.new(AGENT_RUN.kind, task.task_id, key)
    with closing(Log(whole.store, AGENT_RUN, row, Created(task))) as log:
        log.record(staged)
        if not (verify and task.verify):
            reason = "The tests were not run." if task.verify else "The task has no `verify`."
            executor = Executor(AGENT, log)
            executor.fire(Signal.START)
            executor.fire(Signal.PASSED, Stopped(Outcome.UNVERIFIED, reason))
    return row.id


def whole_of(run: RunRow) -> str | None:
    """The id of the run that this one is a part of. Parts do not nest."""
    kind, _, rest = (run.key or "").partition(":")
    return rest.partition(":")[0] if kind == _KEY else None


def parts_of(store: EventStore, run_id: str) -> list[RunRow]:
    """Newest first."""
    return [run for run in store.runs() if whole_of(run) == run_id]


def was_picked_over(store: EventStore, run_id: str) -> bool:
    """Whether any of its patch has gone in. What is not in now was taken out, or passed over."""
    return any(store.records(store.find(run_id), kinds=[Applied.kind])) or bool(
        parts_of(store, run_id)
    )


def applied_parts(whole: Log[RunState]) -> list[RunRow]:
    """The parts that are in the checkout. The latest to go in is first."""
    times = {part: _applied_at(whole.store, part) for part in parts_of(whole.store, whole.run.id)}
    return sorted(filter(times.get, times), key=times.__getitem__, reverse=True)


def unapplied(whole: Log[RunState]) -> Reconciled:
    """What the checkout still lacks of the run's patch.

    A merge can take a part's hunks for a clash among lines that repeat. So a file that only parts
    have changed is not merged, but simply gets the run's version.
    """
    files = Store(whole.store.home)
    now, patch = landing.reconcile(whole.state, files), snapshot_of(whole.state, files)
    original = files.baseline(whole.state.baseline or "")
    left = {path: original.entry(path) for path in (*now.conflicts, *now.merged)}
    ours = set()
    for row in reversed(applied_parts(whole) if left else []):
        part = AGENT_RUN.replay(whole.store, row)
        found = files.baseline(part.baseline or "")
        for path, entry in snapshot_of(part, files).items():
            if path in left and left[path] == found.entry(path):
                left[path] = entry
                ours.add(path)
    rest = {path: patch[path] for path in ours if left[path] == now.baseline.entry(path)}
    conflicts = tuple(path for path in now.conflicts if path not in rest)
    return now._replace(snapshot=Snapshot({**now.snapshot, **rest}), conflicts=conflicts)


def remaining(whole: Log[RunState]) -> list[str]:
    """The files with changes that are still to apply. Once parts leave none, the run is applied."""
    now = unapplied(whole)
    rest = sorted({*now.snapshot, *now.conflicts})
    if not (rest or whole.state.applied) and applied_parts(whole):
        whole.record(Applied())
    return rest


def undo(log: Log[RunState]) -> None:
    """Take out all that is in of a run's patch, whether it went in whole or in parts."""
    store, taken, since = log.store, applied_parts(log), _applied_at(log.store, log.run)
    # A run that was applied after one of its parts wrote nothing itself: see `remaining`.
    by_parts = taken and _applied_at(store, taken[-1]) < since
    for part in taken:
        with closing(open_log(store, part.id)) as own:
            landing.apply(own, undo=True)
    if by_parts:
        log.record(Applied(undone=True))
    elif since or not taken:
        landing.apply(log, undo=True)
    if since and (whole := whole_of(log.run)):
        with suppress(InputError), closing(open_log(store, whole)) as other:  # it may be gone
            if since < _applied_at(store, other.run):
                other.record(Applied(undone=True))


def _applied_at(store: EventStore, run: RunRow) -> float:
    """When the run's patch went into the checkout, or 0 if it is not there."""
    last = list(store.records(run, kinds=[Applied.kind]))[-1:]
    return last[0].at if last and last[0].event == Applied() else 0


def _check_fits(baseline: Baseline, part: Snapshot) -> None:
    """Where a file and a folder change places, the new one needs the old one gone."""
    files = {path for path in (*baseline.rows, *part) if baseline.entry(path, part)}
    for path in sorted(files):
        for holder in files.intersection(ancestors(path)):
            new, old = (path, holder) if path in part else (holder, path)
            raise InputError(f"{new} takes the place of {old}, so choose the deletion of that too.")


def _task_of_part(whole: RunState) -> Task:
    """The same policy and tests. A part need not do all that was asked, so red may stay red."""
    return replace(
        whole.task,
        goal=f"Apply part of the patch of run {whole.run_id}.",
        driver="patch",
        model=None,
        command=None,
        tty=False,
        agent=None,
        publish=(),
        input_size=0,
        plan=(),
        budget=Budget(),
        cost_chosen=False,
        attempts=1,
        fixing=False,
        tolerant=True,
        apply=True,
        label=None,
    )
