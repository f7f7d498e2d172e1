"""How other processes reach an instance: its inbox of events, and its alarm.

Only the holder of a run's lock may write its log, so a sender leaves its event in the inbox and
then tries for the lock. A writer looks at the inbox once more after letting go of the lock.
Between them, one of the two always sees the event.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.eventlog.record import decode, encode
from harness.eventlog.store import EventStore, storage
from harness.flow.events import Received
from sandbox.secrets import Redactor

NOW = 0.0


class Inbox:
    """The events that wait for an instance, as numbered files, each of which appears whole."""

    def __init__(self, store: EventStore, run_id: str) -> None:
        self._home, self._folder = store.home, store.folder(run_id) / "inbox"

    def put(self, event: Received) -> None:
        with storage(self._home):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._folder, prefix=".") as draft:
                draft.write(Redactor().scrub(encode(event)))
                draft.flush()
                os.fsync(draft.fileno())
                while True:
                    with suppress(FileExistsError):  # another sender took that number
                        number = max(self._numbers(), default=0) + 1
                        return os.link(draft.name, self._folder / str(number))

    def take(self) -> Iterator[Received]:
        """Yield each event. It is removed when the next is asked for, and so is logged by then."""
        for number in self._numbers():
            path = self._folder / str(number)
            with storage(self._home):
                text = path.read_text()
            yield decode(Received, text)
            path.unlink()

    def find(self, key: str) -> Received | None:
        """Find a waiting event. Look here before the log, since events move that way."""
        with storage(self._home):
            for number in self._numbers():
                with suppress(FileNotFoundError):  # it has just been logged
                    event = decode(Received, (self._folder / str(number)).read_text())
                    if event.key == key:
                        return event
        return None

    def __bool__(self) -> bool:
        return bool(self._numbers())

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in _names(self._folder) if name.isdigit())


class Alarms:
    """When to wake each instance: empty files named by time and run, so that no log is opened.

    A writer keeps one set to NOW while it works, so that an instance whose process was killed is
    due as well. An alarm may be stale, but is never missing.
    """

    def __init__(self, store: EventStore) -> None:
        self._home, self._folder = store.home, store.home / "alarms"

    def set(self, run_id: str, when: float | None) -> None:
        if when is not None:
            with storage(self._home):
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._path(run_id, when).touch()

    def clear(self, run_id: str, when: float | None) -> None:
        if when is not None:
            self._path(run_id, when).unlink(missing_ok=True)

    def due(self) -> list[tuple[float, str]]:
        now, alarms = time.time(), (name.partition("_") for name in _names(self._folder))
        return sorted((float(at), run) for at, _, run in alarms if run and float(at) <= now)

    def _path(self, run_id: str, when: float) -> Path:
        return self._folder / f"{float(when)!r}_{run_id}"


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name[0].isdigit()]  # noqa: PTH208
    except FileNotFoundError:
        return []
