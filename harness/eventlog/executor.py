"""Drives a machine over a log. Agent runs and workflows both run on this.

A state's work runs on a thread of its own, and reports through one queue. The thread that called
`perform` is that queue's only consumer and the log's only writer, so it can hold the work to its
deadline whatever the work is stuck on, and drop what the work says afterwards.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from harness.eventlog.log import Log, S
from harness.eventlog.record import Dropped, Event, Moved, Queued
from harness.eventlog.threads import in_background
from harness.machine.table import Machine, Transition

T = TypeVar("T")

_TICK = 0.2  # seconds between looks at the mailbox, and between updates for watchers


class Overdue(Exception):
    """The work did not end by its deadline."""


class Cancelled(Exception):
    """The run was asked to stop, or this call is no longer the current one."""


@dataclass(eq=False)
class Call:
    """The handle through which one state's work logs events and learns that it is abandoned."""

    id: int
    phase: str
    due: float  # on the monotonic clock
    _queue: "SimpleQueue[_Message | None]"
    abandoned: threading.Event = field(default_factory=threading.Event)
    latest: Event | None = None  # progress; only the newest is logged, a few times a second
    committed: bool = False
    held: ExitStack = field(default_factory=ExitStack)  # its slots

    def commit(self) -> None:
        """Come before an effect that the log must not miss. From here on, a cancel has to wait."""
        self.committed = True
        self.record()

    def record(self, *events: Event) -> None:
        """Return once the events are durable. Raises `Cancelled` if it is too late for them."""
        logged: Future[None] = Future()
        self._queue.put(_Message(self, events, logged))
        while not self.abandoned.is_set():
            try:
                return logged.result(_TICK)
            except TimeoutError:
                continue
        raise Cancelled

    def extend(self, seconds: float) -> None:
        """Move the deadline to `seconds` from now, for work that has shown progress."""
        self.due = max(self.due, time.monotonic() + seconds)

    def post(self, event: Event) -> None:
        """Log something that happened beside the work, even once that is over. It does not wait."""
        self._queue.put(_Message(None, (event,)))

    @contextmanager
    def holding(self, slot: AbstractContextManager[object]) -> Iterator[None]:
        """Take a slot. The deadline stands still for as long as that takes."""
        due, self.due, began = self.due, math.inf, time.monotonic()
        with self.held.enter_context(ExitStack()) as held:
            held.enter_context(slot)
            waited = time.monotonic() - began
            self.due = due + waited
            if waited > _TICK or self.abandoned.is_set():
                self.record(Queued(waited))
            yield


@dataclass(frozen=True)
class _Message:
    call: Call | None
    events: tuple[Event, ...] = ()
    logged: Future[None] | None = None
    result: Future[Any] | None = None


class Executor(Generic[S]):
    def __init__(self, machine: Machine, log: Log[S]) -> None:
        self.machine, self.log = machine, log
        self._queue: SimpleQueue[_Message | None] = SimpleQueue()
        self._cancelled = False
        self._ticked = 0.0
        log.store.take_cancel(log.run.id)  # it was meant for an earlier writer

    def fire(
        self,
        signal: str,
        *events: Event,
        deadline: float | None = None,
        holds: Callable[[Transition], bool] = lambda _: False,
    ) -> None:
        """Log the events and the transition together. A signal that the table lacks raises."""
        source = self.log.state.phase
        target = self.machine.next(source, signal, holds).target
        deadline = deadline or self.machine.deadlines.get(target)
        self.log.record(*events, Moved(source, signal, target, deadline))

    def perform(self, work: Callable[[Call], T], deadline: float) -> T:
        """Return what the work returns, or raise what it raises, `Overdue` or `Cancelled`."""
        self.tick()
        state = self.log.state
        call = Call(state.seq, state.phase, time.monotonic() + deadline, self._queue)
        working = in_background(lambda: work(call))
        working.add_done_callback(lambda result: self._queue.put(_Message(call, result=result)))
        try:
            while (left := call.due - time.monotonic()) > 0:
                try:
                    message = self._queue.get(timeout=min(left, _TICK))
                except Empty:
                    message = None
                if message and message.call is call and message.result:
                    value: T = message.result.result()
                    return value
                if message:
                    self._take(message, call)
                self.tick(call)
            call.held.close()  # work that is stuck for good must not keep others from its slot
            raise Overdue
        finally:
            call.abandoned.set()

    def post(self, event: Event) -> None:
        """As `Call.post`, for work that belongs to no state."""
        self._queue.put(_Message(None, (event,)))

    def cancel(self) -> None:
        """Ask the work to stop. For any thread, and for signal handlers."""
        self._cancelled = True
        self._queue.put(None)

    def take_cancel(self) -> bool:
        """Whether a request to cancel is still to be met. The caller meets it."""
        if requested := self._cancelled:
            self._cancelled = False
        return requested

    def tick(self, call: Call | None = None) -> None:
        """Keep watchers informed, and raise `Cancelled` if the run was asked to stop."""
        if (now := time.monotonic()) - self._ticked >= _TICK:
            self._ticked = now
            if call and call.latest:
                latest, call.latest = call.latest, None
                self.log.record(latest)
            self.log.publish()
            if self.log.store.take_cancel(self.log.run.id):
                self._cancelled = True
        if not (call and call.committed) and self.take_cancel():
            raise Cancelled

    def _take(self, message: _Message, current: Call) -> None:
        if message.call in (None, current):
            self.log.record(*message.events)
            if message.logged:
                message.logged.set_result(None)
        elif message.call and message.result and not message.result.exception():
            self.log.record(Dropped(message.call.id, message.call.phase))
