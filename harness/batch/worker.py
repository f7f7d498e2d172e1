"""The worker's side of a run: the ordinary agent loop on a copy, with each step reported home."""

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
from harness.batch.remote_run import HEARTBEAT, Orders, Shipment, Update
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
    """A `RemoteRun`, or a line to one."""

    def claim(self) -> Shipment | None: ...
    def baseline(self) -> Parcel: ...
    def report(self, report: Update) -> Orders: ...


def work(driver: Coordinator, home: Path | None = None) -> None:
    """Play a run from where the driver's log ends, until it rests or this worker is dismissed."""
    if (shipment := driver.claim()) is None:
        return
    warm_up()
    # A folder of its own, since a node may have the driver's JEV_HOME, which holds the real run.
    store = open_store(jev_home(home) / "worker")
    line = _Line(driver, shipment.claim)
    shared = Shared(partial(line.hold, "model"), partial(line.hold, "exec"), line, line.spent)
    with closing(store), line.beating(), _copy(shipment, driver, store) as log:
        hooks = load_plugins(log.state.task.plugins)
        hooks.listeners.clear()  # they listen to the driver's log
        run = ActiveRun(log, hooks, shared)
        line.follow(run)
        try:
            log.record(Queued(shipment.waited))
            run.run()
        finally:
            run.sandboxes.discard()
    engine.settle()
    if line.failure:
        raise line.failure


@contextmanager
def _copy(shipment: Shipment, driver: Coordinator, store: EventStore) -> Iterator[Log[RunState]]:
    """The run as the driver has it, except that its workspace is a copy and it never applies."""
    row, (first, *rest) = shipment.row, shipment.records
    if not isinstance(first.event, Created):
        raise StorageError(f"{row.id} is not an agent run.")
    workspace = _workspace(shipment, driver, Store(store.home))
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


def _workspace(shipment: Shipment, driver: Coordinator, files: Store) -> Path:
    """The baseline's files, to stand in for the checkout. `gc` removes them with the baseline."""
    if not files.has_baseline(shipment.baseline):
        received = files.receive(driver.baseline())
        if not received or received.id != shipment.baseline:
            raise StorageError(f"The baseline {shipment.baseline} was damaged on its way.")
    files.receive(shipment.snapshot)
    baseline = files.baseline(shipment.baseline)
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


class _Line(Throttle):
    """All that the worker tells the driver. As the run's throttle, it passes on each 429."""

    def __init__(self, driver: Coordinator, claim: int) -> None:
        super().__init__()
        self.failure: Exception | None = None
        self._driver, self._claim = driver, claim
        self._speaking = threading.RLock()
        self._orders = Orders()
        self._run: ActiveRun | None = None
        self._tickets = itertools.count(1)
        self._wants: dict[int, str] = {}
        self._events: list[Event] = []
        self._sent: set[str] = set()

    def follow(self, run: ActiveRun) -> None:
        self._run = run
        run.watch(lambda record, _: self._pass_on(run, record))

    def spent(self) -> str | None:
        return self._orders.spent

    def pause(self, seconds: float) -> None:
        self._tell(pause=seconds)

    @contextmanager
    def hold(self, kind: str) -> Iterator[None]:
        """One of the batch's slots."""
        ticket = next(self._tickets)
        self._wants[ticket] = kind
        try:
            while not (orders := self._tell(awaits=ticket)).granted:
                if orders.dismissed:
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

    def _tell(self, **news: Any) -> Orders:
        with self._speaking:
            if not self._orders.dismissed:
                try:
                    self._orders = self._driver.report(
                        Update(self._claim, self._wants.copy(), **news)
                    )
                except Exception as error:
                    self._give_up(error)
            orders = self._orders
        super().pause(orders.pause)
        if orders.dismissed and self._run:
            self._run.request_cancel()
        return orders

    def _give_up(self, error: Exception) -> None:
        """One report that went missing would make nonsense of all the later ones."""
        with self._speaking:
            self.failure, self._orders = error, Orders(dismissed=True)
