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
class _Entry:
    run_id: str
    jobs: deque[_Job] = field(default_factory=deque)
    placed: bool = False  # counts against the capacity
    run: ActiveRun | None = None
    idle_since: float | None = None


class Pool:
    def __init__(self, store: EventStore, idle: float = IDLE, capacity: int = CAPACITY) -> None:
        self.store, self._idle, self._capacity = store, idle, capacity
        self.closed = False
        self._entries: dict[str, _Entry] = {}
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
            if run_id not in self._entries:
                entry = self._entries[run_id] = _Entry(run_id)
                threading.Thread(target=self._serve, args=(entry,), daemon=True).start()
            self._entries[run_id].jobs.append(job)
            self._changed.notify_all()
        return job.answer

    def held(self, run_id: str) -> ActiveRun | None:
        """The run, if it is open here. Only to look at: work on it goes through `submit`."""
        entry = self._entries.get(run_id)
        return entry.run if entry else None

    def close(self) -> None:
        """Cancel the runs that are working, and close them all. Every one can be resumed."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
            while self._entries:
                for entry in self._entries.values():
                    if (run := entry.run) and entry.idle_since is None:
                        run.request_cancel()
                self._changed.wait(_TICK)

    def _serve(self, entry: _Entry) -> None:
        while self._take_place(entry):
            try:
                try:
                    while job := self._next(entry):
                        self._do(entry, job)
                finally:
                    self._close_run(entry)
            except Exception as error:  # nobody else would answer the calls still in the queue
                logging.getLogger(__name__).warning("Run %s: %s", entry.run_id, error)

    def _take_place(self, entry: _Entry) -> bool:
        with self._changed:
            entry.placed, entry.idle_since = False, None
            self._changed.notify_all()
            if not entry.jobs:
                del self._entries[entry.run_id]
                return False
            self._changed.wait_for(lambda: self.closed or self._free > 0)
            entry.placed = True
            return True

    def _next(self, entry: _Entry) -> _Job | None:
        """None when it is time to give the place up."""
        began = time.monotonic()
        while True:
            with self._changed:
                if entry.jobs:
                    entry.idle_since = None
                    return entry.jobs.popleft()
                entry.idle_since = began
                expired = entry.run_id not in self._kept or time.monotonic() - began >= self._idle
                if not entry.run or self.closed or expired or self._must_make_room(entry):
                    return None
                self._changed.wait(_TICK)
            try:
                entry.run.poll()
            except Cancelled:
                return _Job(ActiveRun.cancel)

    def _do(self, entry: _Entry, job: _Job) -> None:
        if not job.answer.set_running_or_notify_cancel():
            return
        try:
            if self.closed:
                raise EngineError("The server is stopping. Call again once it is back.")
            run = entry.run = entry.run or self._open(entry.run_id)
            try:
                value = job.work(run)
            finally:
                if run.state.resting:  # before the answer, whose reader may go straight to the CLI
                    self._close_run(entry)
        except SystemExit:
            job.answer.set_exception(JevboxError("A plugin called sys.exit()."))
            self._close_run(entry)
        except Exception as error:
            job.answer.set_exception(error)
        else:
            job.answer.set_result(value)

    def _open(self, run_id: str) -> ActiveRun:
        run = ActiveRun.open(run_id, self.store, redactor=self._redactors.get(run_id))
        self._redactors[run_id] = run.log.redactor
        tracing.attach(run.log)
        return run

    def _close_run(self, entry: _Entry) -> None:
        run, entry.run = entry.run, None
        if run:
            run.close()
            if run.state.phase == Phase.FINISHED:
                del self._redactors[run.id]

    @property
    def _free(self) -> int:
        return self._capacity - sum(entry.placed for entry in self._entries.values())

    def _must_make_room(self, entry: _Entry) -> bool:
        """As many idle runs go as there are runs without a place, the longest idle first."""
        wanted = len(self._entries) - self._capacity
        idle = [each for each in self._entries.values() if each.idle_since is not None]
        return entry in sorted(idle, key=lambda each: each.idle_since or 0)[: max(0, wanted)]
