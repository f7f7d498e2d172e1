"""One run's log: replaying it, and appending to it as its only writer."""

import hashlib
import json
import logging
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from harness.eventlog.record import Event, Record, RolledBack, decode, encode
from harness.eventlog.secrets import RunFiles
from harness.eventlog.state import RunState
from harness.eventlog.store import EventReader, EventStore, RunRow
from sandbox.errors import InputError, StorageError
from sandbox.secrets import Redactor

CHECKPOINT_EVERY = 500  # records


class State(Protocol):
    @property
    def seq(self) -> int: ...
    @property
    def phase(self) -> str: ...
    @property
    def outcome(self) -> str | None: ...
    def overview(self) -> dict[str, Any]: ...


S = TypeVar("S", bound=State)


@dataclass(frozen=True)
class Fold(Generic[S]):
    """How one kind of run turns its records into state."""

    kind: str
    shape: type[S]
    begin: Callable[[Record], S]
    reduce: Callable[[S, Record], S]
    rewind: Callable[[S, S], S] | None = None

    def replay(self, store: EventReader, run: RunRow, upto: int = sys.maxsize) -> S:
        """The state after record `upto`: the last checkpoint, and the records since."""
        if run.kind != self.kind:
            raise InputError(f"This is for {self.kind} runs, and {run.id} is of kind {run.kind}.")
        state: S | None = None
        if saved := store.checkpoint(run.id, upto):
            with suppress(StorageError):  # only a cache: the log has it all
                state = decode(self.shape, saved)
        for record in store.records(run, after=state.seq if state else 0):
            if record.seq > upto:
                break
            state = self.advance(store, run, state, record)
        if state is None:
            raise InputError(f"Run {run.id} has no event {upto}.")
        return state

    def advance(self, store: EventReader, run: RunRow, state: S | None, record: Record) -> S:
        if state is None:
            return self.begin(record)
        if isinstance(record.event, RolledBack) and self.rewind:
            state = self.rewind(state, self.replay(store, run, record.event.to))
        return self.reduce(state, record)


class Log(Generic[S]):
    """Holds the run's lease from its making until `close`. For one thread at a time."""

    state: S

    def __init__(
        self,
        store: EventStore,
        fold: Fold[S],
        run: RunRow,
        first: Event | None = None,
        patience: float = 0.5,
        redactor: Redactor | None = None,
    ) -> None:
        """Open a run, or with `first` make it."""
        self.store, self.run, self._fold = store, run, fold
        self.folder = store.folder(run.id)
        self.redactor = redactor or Redactor()
        self._files = RunFiles(store.home, self.redactor)
        self.listeners: list[Callable[[Record, S], object]] = []
        self._kept: set[str] = set()
        self._texts: deque[tuple[str, str]] = deque()  # kept, and not yet stored
        self._published = 0
        self.closed = False
        self._lease = store.lease(run.id, patience)
        try:
            if first is None:
                self.state = fold.replay(store, run)
                self._follow(self.state)
            else:
                self.run = replace(run, title=json.loads(self.redactor.scrub(encode(run.title))))
                self._append(None, (first,))
        except BaseException:
            self._lease.close()
            raise

    def record(self, *events: Event) -> None:
        """Append events, all or none. The state is folded from what was stored, without secrets."""
        self._append(self.state, events)

    def keep(self, value: object) -> str:
        """Store a large JSON value once, with the next record, and name it. For any thread."""
        text = encode(value)
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        if name not in self._kept:
            self._kept.add(name)
            self._texts.append((name, self.redactor.scrub_json(text)))
        return name

    def publish(self) -> None:
        """Bring `state.json` up to date. It is only a convenience, so failing to is no error."""
        if self._published != self.state.seq:
            self._published = self.state.seq
            with suppress(OSError):
                draft = self.folder / "state.json.new"
                draft.write_text(encode(self.state.overview()))
                draft.replace(self.folder / "state.json")

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.publish()
            self._lease.close()

    def _follow(self, state: S) -> None:
        if isinstance(state, RunState):
            self._files.follow(state.baseline, state.snapshot)

    def _append(self, state: S | None, events: tuple[Event, ...]) -> None:
        start = state.seq if state else 0
        now = time.time()
        stored, states = [], []
        for seq, event in enumerate(events, start + 1):
            text = encode(event)
            if (clean := self.redactor.scrub_json(text)) != text:
                event = decode(type(event), clean)
            record = Record(self.run.id, self.run.trace_id, seq, now, event)
            state = self._fold.advance(self.store, self.run, state, record)
            self._follow(state)  # the next event may show a key that this one brought
            stored.append((record, clean))
            states.append(state)
        if state is None or not stored:
            return
        # A checkpoint after each rollback keeps replay from recursing through all earlier ones.
        due = state.seq // CHECKPOINT_EVERY > start // CHECKPOINT_EVERY
        checkpoint = encode(state) if due or isinstance(events[0], RolledBack) else None
        self.run = replace(self.run, updated=now, phase=state.phase, outcome=state.outcome)
        texts = self._texts.copy()
        self.store.append(self.run, stored, dict(texts), checkpoint)
        for _ in texts:
            self._texts.popleft()
        self.state = state
        for listener in self.listeners:
            for (record, _), after in zip(stored, states, strict=True):
                try:
                    listener(record, after)
                except Exception as error:  # watching a run must not be able to break it
                    logging.getLogger(__name__).warning("An event listener failed: %r", error)
