"""The worker's side of a run: the ordinary agent loop on a copy, with each step reported back."""

import itertools
import shutil
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from harness.agent.context import Shared
from harness.batch.remote_run import HEARTBEAT, Assignment, Instructions, Update
from harness.eventlog import open_store
from harness.eventlog.events import Asked, Changed, Created
from harness.eventlog.executor import Cancelled
from harness.eventlog.log import Log
from harness.eventlog.record import Event, Queued, Record, encode
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore
from harness.model import Throttle, warm_up
from harness.plugins import load_plugins
from harness.runs.run import ActiveRun
from sandbox.errors import StorageError
from sandbox.home import jev_home
from sandbox.runtime import engine
from sandbox.workspace import Parcel, Store
from sandbox.workspace.layout import fill


class Coordinator(Protocol):
    """A `RemoteRun`, or a proxy for one."""

    def claim(self) -> Assignment | None: ...
    def baseline(self) -> Parcel: ...
    def report(self, report: Update) -> Instructions: ...


def work(coordinator: Coordinator, home: Path | None = None) -> None:
    """Continue a run from the coordinator's log, until it rests or this worker is dismissed."""
    if (assignment := coordinator.claim()) is None:
        return
    warm_up()
    # A folder of its own, since a node may share the JEV_HOME that holds the real run.
    store = open_store(jev_home(home) / "worker")
    link = _CoordinatorLink(coordinator, assignment.claim)
    shared = Shared(partial(link.hold, "model"), partial(link.hold, "exec"), link, link.spent)
    with closing(store), link.beating(), _copy(assignment, coordinator, store) as log:
        hooks = load_plugins(log.state.task.plugins)
        hooks.listeners.clear()  # they listen to the coordinator's log
        run = ActiveRun(log, hooks, shared)
        link.follow(run)
        try:
            log.record(Queued(assignment.waited))
            run.run()
        finally:
            run.sandboxes.discard()
    engine.settle()
    if link.failure:
        raise link.failure


@contextmanager
def _copy(
    assignment: Assignment, coordinator: Coordinator, store: EventStore
) -> Iterator[Log[RunState]]:
    """The coordinator's run, except that its workspace is a copy and it never applies."""
    row, (first, *rest) = assignment.row, assignment.records
    if not isinstance(first.event, Created):
        raise StorageError(f"{row.id} is not an agent run.")
    workspace = _workspace(assignment, coordinator, Store(store.home))
    task = replace(first.event.task, workspace=str(workspace), apply=False)
    records = [replace(first, event=Created(task)), *rest]
    folder = store.folder(row.id)
    # An earlier claim on this machine is dismissed by now, and lets go at its next report.
    with closing(store.lease(row.id, patience=60)):
        store.delete(row.id)
        store.append(row, [(record, encode(record.event)) for record in records], {})
    with closing(Log(store, AGENT_RUN, row)) as log:
        try:
            yield log
        finally:
            store.delete(row.id)
            shutil.rmtree(folder, ignore_errors=True)


def _workspace(assignment: Assignment, coordinator: Coordinator, files: Store) -> Path:
    """The baseline's files, to stand in for the checkout. `gc` removes them with the baseline."""
    if not files.has_baseline(assignment.baseline):
        received = files.receive(coordinator.baseline())
        if not received or received.id != assignment.baseline:
            raise StorageError(f"The baseline {assignment.baseline} was damaged on its way.")
    files.receive(assignment.snapshot)
    baseline = files.baseline(assignment.baseline)
    tree = baseline.folder / "tree"
    if not tree.exists():
        lease = files.blob_store.lease()
        try:
            fill(baseline, lease.folder / "tree")
            with suppress(OSError):  # another run of this baseline was quicker
                (lease.folder / "tree").rename(tree)
        finally:
            lease.release()
    return tree


def _texts_named_by(events: tuple[Event, ...]) -> set[str]:
    asked = (event for event in events if isinstance(event, Asked))
    return {name for event in asked for name in (*event.messages, event.tools) if name}


class _CoordinatorLink(Throttle):
    """All that the worker tells the coordinator. As the run's throttle, it passes on each 429."""

    def __init__(self, coordinator: Coordinator, claim: int) -> None:
        super().__init__()
        self.failure: Exception | None = None
        self._coordinator, self._claim = coordinator, claim
        self._speaking = threading.RLock()
        self._instructions = Instructions()
        self._run: ActiveRun | None = None
        self._tickets = itertools.count(1)
        self._wants: dict[int, str] = {}
        self._events: list[Event] = []
        self._sent: set[str] = set()

    def follow(self, run: ActiveRun) -> None:
        self._run = run
        run.watch(lambda record, _: self._pass_on(run, record))

    def spent(self) -> str | None:
        return self._instructions.spent

    def pause(self, seconds: float) -> None:
        self._tell(pause=seconds)

    @contextmanager
    def hold(self, kind: str) -> Iterator[None]:
        """One of the batch's slots."""
        ticket = next(self._tickets)
        self._wants[ticket] = kind
        try:
            while not (instructions := self._tell(awaits=ticket)).granted:
                if instructions.dismissed:
                    raise Cancelled
            yield
        finally:
            del self._wants[ticket]
            self._tell()

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Show signs of life, and so hear of a dismissal, however long a step takes."""
        over = threading.Event()

        def beat() -> None:
            while not over.wait(HEARTBEAT):
                self._tell()

        threading.Thread(target=beat, name="jevbox-heartbeat", daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _pass_on(self, run: ActiveRun, record: Record) -> None:
        self._events.append(record.event)
        if record.seq < run.state.seq:
            return  # what was logged together is reported together
        events, self._events = tuple(self._events), []
        names = list(_texts_named_by(events) - self._sent)
        self._sent.update(names)
        changed = [e.snapshot for e in events if isinstance(e, Changed) and e.snapshot]
        try:
            texts = dict(zip(names, run.log.store.texts(run.id, names), strict=True))
            snapshots = run.sandboxes.files.export(None, changed) if changed else None
        except Exception as error:
            self._give_up(error)
        else:
            self._tell(events=events, texts=texts, snapshots=snapshots)

    def _tell(self, **news: Any) -> Instructions:
        with self._speaking:
            if not self._instructions.dismissed:
                try:
                    self._instructions = self._coordinator.report(
                        Update(self._claim, self._wants.copy(), **news)
                    )
                except Exception as error:
                    self._give_up(error)
            instructions = self._instructions
        super().pause(instructions.pause)
        if instructions.dismissed and self._run:
            self._run.request_cancel()
        return instructions

    def _give_up(self, error: Exception) -> None:
        """One report that went missing would make nonsense of all the later ones."""
        with self._speaking:
            self.failure, self._instructions = error, Instructions(dismissed=True)
