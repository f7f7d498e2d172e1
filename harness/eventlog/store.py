"""What the rest of jevbox asks of an event store. `harness.eventlog.open_store` gives one."""

import secrets
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from harness.eventlog.record import Record
from sandbox.errors import InputError, StorageError


class Busy(InputError):
    """Another process, or another handle in this one, is working on the run."""


@dataclass(frozen=True)
class RunRow:
    """What a list of runs shows without folding any log."""

    id: str
    trace_id: str
    kind: str
    title: str
    created: float
    updated: float
    phase: str = ""
    outcome: str | None = None
    key: str | None = None  # chosen by whoever made the run, to find it again

    @classmethod
    def new(cls, kind: str, title: str, key: str | None = None) -> "RunRow":
        now = time.time()
        return cls(secrets.token_hex(6), secrets.token_hex(16), kind, title, now, now, key=key)


@dataclass(frozen=True)
class Answer:
    """A person's answer to an agent that is running, and waits for it."""

    action_id: str
    approved: bool
    reason: str = ""


class EventReader(Protocol):
    def runs(self, limit: int = -1) -> list[RunRow]:
        """Newest first."""

    def find(self, name: str) -> RunRow:
        """The run with this id, the one that starts with it, or the newest for `last`."""

    def keyed(self, key: str) -> RunRow | None: ...

    def records(
        self, run: RunRow, after: int = 0, kinds: Collection[str] | None = None
    ) -> Iterator[Record]: ...

    def record_with_key(self, run: RunRow, key: str) -> Record | None: ...

    def texts(self, run_id: str, ids: Sequence[str]) -> list[Any]:
        """The JSON values, such as a prompt's messages, that an event names by id."""

    def checkpoint(self, run_id: str, upto: int) -> str | None: ...


class Lease(Protocol):
    """The right to be a run's one writer. It ends when its process dies."""

    def close(self) -> None: ...


class EventStore(EventReader, Protocol):
    """Safe to share between threads, and to open from any number of processes."""

    home: Path

    def folder(self, run_id: str) -> Path:
        """The local folder for a run's own files."""
        return self.home / "runs" / run_id

    def append(
        self,
        run: RunRow,
        records: Sequence[tuple[Record, str]],
        texts: Mapping[str, str],
        checkpoint: str | None = None,
    ) -> None:
        """Store records, each with its event as JSON, and the run's new row: all or nothing."""

    def lease(self, run_id: str, patience: float = 0.5) -> Lease:
        """Raises `Busy` if the run has another writer for that many seconds."""

    def request_cancel(self, run_id: str) -> None:
        """Ask the run's writer to stop, from any process."""

    def take_cancel(self, run_id: str) -> bool: ...

    def send_answer(self, run_id: str, answer: Answer) -> None:
        """Leave an answer for the run's writer, from any process."""

    def take_answer(self, run_id: str) -> Answer | None: ...
    def is_live(self, run_id: str) -> bool: ...
    def delete(self, run_id: str) -> None: ...
    def close(self) -> None: ...


@contextmanager
def storage(home: Path) -> Iterator[None]:
    """Turn an `OSError` into a `StorageError`."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot use the store in {home}: {error}. If the disk is full, make room; "
            "what was logged is safe, and `jevbox resume` continues from there."
        ) from error
