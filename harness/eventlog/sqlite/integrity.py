"""Noticing that the database has lost its end.

SQLite takes an empty file for a new database, and a write-ahead log that was cut short for one
whose last transactions were never committed. So two other files bear witness: `runs.head` names
the latest record of all, and each run's `state.json` names its own. Both are written after the
commit, so neither is ever ahead of a whole database.
"""

import json
import os
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

from sandbox.errors import StorageError
from sandbox.wording import some

DATABASE = "runs.db"
STATE_FILE = "state.json"
_HEAD = "runs.head"
_HEAD_SIZE = 96  # fixed, so that one write replaces all of it
_NO_RUN = "-"


def check_size(home: Path) -> None:
    """Come before SQLite opens the database: it would delete the log beside an empty one."""
    size = _size(home / DATABASE)
    if not size and _size(home / f"{DATABASE}-wal"):
        raise damaged(home, "it is empty")
    if size % 512:  # every page size is a multiple of this
        raise damaged(home, "it ends in the middle of a page")


def check(home: Path, db: sqlite3.Connection) -> None:
    """Raise `StorageError` if records are missing. One look-up, unless there is cause for doubt."""
    run, seq, size = _head(home) or (None, 0, 0)
    if run and _size(home / DATABASE) >= size and _length(db, run) >= seq:
        return
    if run:  # closing the database may pad it to its old size, which must not end the doubt
        note_head(home, run, seq, sys.maxsize)
    _check_pages(home, db)
    witnessed = {folder.name: _published(folder) for folder in home.glob("runs/*")}
    if run in witnessed:
        witnessed[run] = max(witnessed[run], seq)
    if short := sorted(name for name, last in witnessed.items() if _length(db, name) < last):
        raise StorageError(
            f"{home / DATABASE} is damaged: it or {DATABASE}-wal was cut short, as by a power cut "
            f"or a partial copy, and events of these runs are missing: {some(short)}. Restore both "
            f"files, or set JEV_HOME to another folder. To continue with what is left, remove "
            f"those runs' folders from {home / 'runs'}."
        )
    latest = db.execute("SELECT run, seq FROM events ORDER BY rowid DESC LIMIT 1").fetchone()
    note_head(home, *latest or (_NO_RUN, 0))


def note_head(home: Path, run: str, seq: int, size: int = 0) -> None:
    """Witness a record that has been committed. If this fails, an older witness still holds."""
    with suppress(OSError):
        line = f"{run} {seq} {size or _size(home / DATABASE)}".ljust(_HEAD_SIZE - 1) + "\n"
        head = os.open(home / _HEAD, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(head, line.encode())
        finally:
            os.close(head)


def forget(home: Path, run: str) -> None:
    """Withdraw the witnesses to a run that is about to be deleted."""
    (home / "runs" / run / STATE_FILE).unlink(missing_ok=True)
    if (head := _head(home)) and head[0] == run:
        (home / _HEAD).unlink()


def _check_pages(home: Path, db: sqlite3.Connection) -> None:
    (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise damaged(home, " ".join(verdict.split()))
    # A page past the file's end reads as zeros, which is well-formed as a long value's last page.
    for table in ("events", "texts"):
        sql = f"SELECT run FROM {table} WHERE substr(CAST(data AS BLOB), -1) = x'00' LIMIT 1"
        if row := db.execute(sql).fetchone():
            raise damaged(home, f"it was cut short, inside a record of run {row[0]}")


def _head(home: Path) -> tuple[str, int, int] | None:
    with suppress(FileNotFoundError, ValueError):
        text = (home / _HEAD).read_text()
        run, seq, size = text.split()
        if len(text) == _HEAD_SIZE:
            return run, int(seq), int(size)
    return None


def _published(folder: Path) -> int:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads((folder / STATE_FILE).read_bytes())["seq"])
    return 0


def _length(db: sqlite3.Connection, run: str) -> int:
    (last,) = db.execute("SELECT max(seq) FROM events WHERE run = ?", (run,)).fetchone()
    return last or 0


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def damaged(home: Path, how: str) -> StorageError:
    return StorageError(
        f"{home / DATABASE} is damaged: {how}. Restore it, or set JEV_HOME to another folder."
    )
