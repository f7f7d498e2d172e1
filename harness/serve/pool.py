"""The runs that a server holds open.

Each has a thread and a queue of its own, so calls on one run take turns and a slow run holds up no
other. A run is closed, container and lock, as soon as it stops, when it has been idle for a while,
and when another needs its place. The next call opens it again from its log.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from harness.eventlog.executor import Cancelled
from harness.eventlog.store import EventStore
from harness.insight import tracing
from harness.machine.agent import Phase
from harness.runs.run import ActiveRun
from harness.task.definition import Task
from sandbox.errors import EngineError, JevboxError
from sandbox.secrets import Redactor

T = TypeVar("T")

IDLE = 300  # seconds
CAPACITY = 16
_TICK = 0.2  # seconds between looks for a `jevbox cancel`


@dataclass(frozen=True)
class _Job:
    work: Callable[[ActiveRun], Any]
    answer: Future[Any] = field(default_factory=Future)


@dataclass(eq=False)
class _Seat:
    run_id: str
    jobs: deque[_Job] = field(default_factory=deque)
    placed: bool = False  # counts against the capacity
    run: ActiveRun | None = None
    idle_since: float | None = None


class Pool:
    def __init__(self, store: EventStore, idle: float = IDLE, capacity: int = CAPACITY) -> None:
        self.store, self._idle, self._capacity = store, idle, capacity
        self.closed = False
        self._seats: dict[str, _Seat] = {}
        self._kept: set[str] = set()  # the runs whose agents call here
        # Only its redactor knows the token-shaped text of a run's `verify`, or of a parked action.
        self._redactors: dict[str, Redactor] = {}
        self._changed = threading.Condition()

    def create(self, task: Task) -> ActiveRun:
        """Make a run, which the caller closes. The pool opens it again at the first call."""
        run = ActiveRun.create(task, self.store)
        self._redactors[run.id] = run.log.redactor
        return run

    def submit(self, run_id: str, work: Callable[[ActiveRun], T], keep: bool = True) -> Future[T]:
        """Have `work` called with the open run, after the work that is already queued for it.

        Until some call asks to `keep` it, a run is not held idle: its agent may be elsewhere.
        """
        job = _Job(work)
        with self._changed:
            if keep:
                self._kept.add(run_id)
            if run_id not in self._seats:
                seat = self._seats[run_id] = _Seat(run_id)
                threading.Thread(target=self._attend, args=(seat,), daemon=True).start()
            self._seats[run_id].jobs.append(job)
            self._changed.notify_all()
        return job.answer

    def held(self, run_id: str) -> ActiveRun | None:
        """The run, if it is open here. Only to look at: work on it goes through `submit`."""
        seat = self._seats.get(run_id)
        return seat.run if seat else None

    def close(self) -> None:
        """Cancel the runs that are working, and close them all. Every one can be resumed."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
            while self._seats:
                for seat in self._seats.values():
                    if (run := seat.run) and seat.idle_since is None:
                        run.request_cancel()
                self._changed.wait(_TICK)

    def _attend(self, seat: _Seat) -> None:
        while self._take_place(seat):
            try:
                try:
                    while job := self._next(seat):
                        self._do(seat, job)
                finally:
                    self._put_away(seat)
            except Exception as error:  # nobody else would answer the calls still in the queue
                logging.getLogger(__name__).warning("Run %s: %s", seat.run_id, error)

    def _take_place(self, seat: _Seat) -> bool:
        with self._changed:
            seat.placed, seat.idle_since = False, None
            self._changed.notify_all()
            if not seat.jobs:
                del self._seats[seat.run_id]
                return False
            self._changed.wait_for(lambda: self.closed or self._free > 0)
            seat.placed = True
            return True

    def _next(self, seat: _Seat) -> _Job | None:
        """None when it is time to give the place up."""
        began = time.monotonic()
        while True:
            with self._changed:
                if seat.jobs:
                    seat.idle_since = None
                    return seat.jobs.popleft()
                seat.idle_since = began
                tired = seat.run_id not in self._kept or time.monotonic() - began >= self._idle
                if not seat.run or self.closed or tired or self._must_make_room(seat):
                    return None
                self._changed.wait(_TICK)
            try:
                seat.run.poll()
            except Cancelled:
                return _Job(ActiveRun.cancel)

    def _do(self, seat: _Seat, job: _Job) -> None:
        if not job.answer.set_running_or_notify_cancel():
            return
        try:
            if self.closed:
                raise EngineError("The server is stopping. Call again once it is back.")
            run = seat.run = seat.run or self._open(seat.run_id)
            try:
                value = job.work(run)
            finally:
                if run.state.resting:  # before the answer, whose reader may go straight to the CLI
                    self._put_away(seat)
        except SystemExit:
            job.answer.set_exception(JevboxError("A plugin called sys.exit()."))
            self._put_away(seat)
        except Exception as error:
            job.answer.set_exception(error)
        else:
            job.answer.set_result(value)

    def _open(self, run_id: str) -> ActiveRun:
        run = ActiveRun.open(run_id, self.store, redactor=self._redactors.get(run_id))
        self._redactors[run_id] = run.log.redactor
        tracing.attach(run.log)
        return run

    def _put_away(self, seat: _Seat) -> None:
        run, seat.run = seat.run, None
        if run:
            run.close()
            if run.state.phase == Phase.FINISHED:
                del self._redactors[run.id]

    @property
    def _free(self) -> int:
        return self._capacity - sum(seat.placed for seat in self._seats.values())

    def _must_make_room(self, seat: _Seat) -> bool:
        """As many idle runs go as there are runs without a place, the longest idle first."""
        wanted = len(self._seats) - self._capacity
        idle = [each for each in self._seats.values() if each.idle_since is not None]
        return seat in sorted(idle, key=lambda each: each.idle_since or 0)[: max(0, wanted)]
