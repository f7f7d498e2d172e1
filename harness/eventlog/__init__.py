"""The event log: events, the state that is folded from them, and the store that keeps them."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.eventlog.store import EventStore


def open_store(home: str | os.PathLike[str] | None = None) -> "EventStore":
    """Open the store in `home`, which is by default JEV_HOME."""
    from harness.eventlog.sqlite.store import SqliteStore  # here, or `--help` would wait for it

    return SqliteStore(home)
