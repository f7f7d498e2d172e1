"""The coordinator's side of a run on another machine. Nothing here knows of Ray.

Only the coordinator, which is Ray's driver, writes the run's log or touches the checkout. A worker
claims the run, plays it on a copy, and reports each step before it takes the next. So whoever
claims it after that worker is lost continues from the last step reported.
"""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from typing import Any

from harness.agent.context import Context
from harness.agent.move import Move, stop
from harness.agent.phases.completing import deliver
from harness.agent.phases.starting import take_in
from harness.batch.scheduler import Batch
from harness.batch.slots import Place
from harness.eventlog.events import Asked, Faulted, Staged, Stopped
from harness.eventlog.executor import Call, Cancelled
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event, Record
from harness.eventlog.state import RunState
from harness.eventlog.store import RunRow
from harness.machine.agent import Phase, Signal
from harness.runs.run import ActiveRun
from sandbox.errors import InputError
from sandbox.workspace import Parcel

HEARTBEAT = 1.0  # seconds between the reports of a worker that has no news
SILENCE = 30.0  # a worker that is mute for this long loses its slots
_TICK = 0.2
_PASSED = (Outcome.VERIFIED, Outcome.UNVERIFIED)
_CLEAN_UP = 30.0  # how long a dismissed worker is given to remove its containers


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs but the baseline, which it may have already."""

    claim: int  # counts the workers that have had the run; only the latest is heard
    row: RunRow
    records: tuple[Record, ...]
    baseline: str
    snapshot: Parcel
    waited: float  # seconds since a worker last had the run


@dataclass(frozen=True)
class Update:
    claim: int
    wants: Mapping[int, str] = field(default_factory=dict)  # every slot held or awaited, by ticket
    awaits: int | None = None  # the answer may wait a moment for this ticket's slot
    events: tuple[Event, ...] = ()  # logged together
    texts: Mapping[str, Any] = field(default_factory=dict)  # those that the events first name
    snapshots: Parcel | None = None
    pause: float = 0  # the worker was rate-limited


@dataclass(frozen=True)
class Instructions:
    dismissed: bool = False
    granted: bool = False  # the awaited slot
    spent: str | None = None
    pause: float = 0


class RemoteRun:
    """Answers the workers of one run. For any thread."""

    def __init__(self, run: ActiveRun, batch: Batch) -> None:
        self._run, self._batch = run, batch
        self._lock = threading.Lock()
        self._claim = 0
        self._open = True
        self._heard = time.monotonic()
        self._places: dict[int, tuple[str, Place]] = {}  # by ticket, with the kind of slot
        self._names: dict[str, str] = {}  # the worker's name for a text, and this log's

    def claim(self) -> Assignment | None:
        """Hand the run over, unless it is at rest. Whoever had it before is dismissed."""
        with self._lock:
            log, state = self._run.log, self._run.state
            if not self._open or state.resting:
                return None
            self._hold({})
            if self._claim:
                log.record(Faulted("The worker was lost, and another continues.", counts=False))
            self._claim += 1
            waited, self._heard = time.monotonic() - self._heard, time.monotonic()
            snapshot = self._run.sandboxes.files.export(None, filter(None, [state.snapshot]))
            records = tuple(log.store.records(log.run))
            return Assignment(self._claim, log.run, records, state.baseline or "", snapshot, waited)

    def baseline(self) -> Parcel:
        return self._run.sandboxes.files.export(self._run.state.baseline)

    def report(self, report: Update) -> Instructions:
        with self._lock:
            if not self._open or self._run.state.resting or report.claim != self._claim:
                return Instructions(dismissed=True)
            self._heard = time.monotonic()
            self._batch.throttle.pause(report.pause)
            self._hold(report.wants)
            self._mirror(report)
            awaited = self._places.get(report.awaits or 0)
        granted = awaited is not None and self._granted(*awaited)
        spent, pause = self._batch.budget.spent(), self._batch.throttle.paused_for()
        return Instructions(granted=granted, spent=spent, pause=pause)

    def supervise(self, work: Future[Any]) -> None:
        """Return once `work`, with all its retries, is over, or the run is cancelled."""
        try:
            while wait([work], _TICK).not_done:
                with self._lock:
                    self._run.poll()
                    if time.monotonic() - self._heard > SILENCE:
                        self._hold({})
        except Cancelled:
            self._close(stop(Outcome.CANCELLED, "Cancelled."))
            if self._claim:
                wait([work], _CLEAN_UP)
        else:
            cause = str(work.exception() or "it left the run unfinished").strip().splitlines()[-1]
            self._close(stop(Outcome.ERROR, f"The worker failed: {cause}"))
        finally:
            self._close(None)

    def _close(self, otherwise: Move | None) -> None:
        with self._lock:
            self._open = False
            self._hold({})
            if otherwise and not self._run.state.resting:
                self._run.move(otherwise)

    def _hold(self, wants: Mapping[int, str]) -> None:
        """Stand in line for just these tickets, on the worker's behalf."""
        slots, owner = self._batch.slots, self._run.log.run.key
        for ticket in self._places.keys() - wants.keys():
            kind, place = self._places.pop(ticket)
            slots[kind].leave(place)
        for ticket in wants.keys() - self._places.keys():
            self._places[ticket] = wants[ticket], slots[wants[ticket]].join(owner)

    def _granted(self, kind: str, place: Place) -> bool:
        if not place.wait(_TICK):
            return False
        slots = self._batch.slots[kind]
        time.sleep(min(slots.paused_for(), _TICK))
        return not slots.paused_for()

    def _mirror(self, report: Update) -> None:
        """Add what the worker logged to the real log."""
        log, context = self._run.log, self._run.context
        if report.snapshots:
            context.files.receive(report.snapshots)
        self._names |= {name: log.keep(value) for name, value in report.texts.items()}
        if any(isinstance(event, Stopped) and event.outcome in _PASSED for event in report.events):
            self._run.move(deliver(log.state, context))  # the worker never touches the checkout
        else:
            log.record(*map(self._renamed, report.events))

    def _renamed(self, event: Event) -> Event:
        """A text is named before secrets are taken out of it, so a copy may get another name."""
        if not isinstance(event, Asked):
            return event
        messages = tuple(self._names[name] for name in event.messages)
        return replace(event, messages=messages, tools=event.tools and self._names[event.tools])


def execute(run: ActiveRun, batch: Batch, dispatch: Callable[[RemoteRun], Future[Any]]) -> None:
    """Have a worker carry out a run. `dispatch` has `worker.work` called with the `RemoteRun`."""
    if run.state.phase == Phase.IDLE:
        run.step()
    if not run.state.resting:
        run.perform(_capture)
    if not run.state.resting:
        remote = RemoteRun(run, batch)
        remote.supervise(dispatch(remote))


def _capture(state: RunState, context: Context, call: Call) -> Move:
    """The part of STARTING that reads the checkout."""
    if files := [name for name in state.task.plugins if name.startswith("/")]:
        raise InputError(
            f"The plugin {files[0]} is a file, which workers cannot read. "
            "Install it on every node, and name its entry point."
        )
    if agent := state.task.agent:
        raise InputError(
            f"{agent.name} cannot work on a cluster: its conversation would stay on the worker, "
            "where its questions reach nobody. Leave --ray out."
        )
    if state.task.holdout:
        raise InputError("Held-out tests stay in the checkout, which workers cannot read.")
    if conflict := take_in(state, context, call):
        return conflict
    if not state.baseline:
        baseline = context.files.capture(state.task.workspace, context.sandboxes.policy)
        call.record(Staged(baseline.id, ""))
    return Move(Signal.RESTART)
