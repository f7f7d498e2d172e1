"""The SQLite store that all runs under one JEV_HOME share."""

import fcntl
import json
import os
import secrets
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from harness.eventlog.record import Record, decode, decode_event, encode
from harness.eventlog.sqlite import integrity, lock
from harness.eventlog.store import Answer, EventStore, Lease, RunRow, storage
from sandbox.errors import InputError, StorageError
from sandbox.home import jev_home

FORMAT = 2
_PAGE = 500
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, trace_id TEXT NOT NULL, kind TEXT NOT NULL, title TEXT NOT NULL,
    created REAL NOT NULL, updated REAL NOT NULL, phase TEXT NOT NULL, outcome TEXT, key TEXT);
CREATE INDEX IF NOT EXISTS runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE TABLE IF NOT EXISTS events (
    run TEXT NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, key TEXT,
    data TEXT NOT NULL, PRIMARY KEY (run, seq));
CREATE INDEX IF NOT EXISTS events_by_key ON events (run, key, seq) WHERE key IS NOT NULL;
CREATE TABLE IF NOT EXISTS texts (
    run TEXT NOT NULL, id TEXT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (run, id));
CREATE TABLE IF NOT EXISTS checkpoints (
    run TEXT NOT NULL, seq INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (run, seq));
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Starts each checkpoint. An older jevbox may still be running, and writing its own shape of state.
_STAMP = f"{FORMAT}:"


class SqliteStore(EventStore):
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = jev_home(home)
        self._lock = threading.RLock()
        with self._alone():  # the switch to WAL does not wait for other processes
            path = self.home / integrity.DATABASE
            integrity.check_size(self.home)
            if not path.exists():
                path.touch(0o600)
            self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise StorageError(
                    f"{path} has format {found}, and this jevbox reads up to {FORMAT}. "
                    "Upgrade jevbox, or set JEV_HOME to another folder."
                )
            self._db.execute("PRAGMA synchronous = NORMAL")
            if found == 0:
                self._db.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)
            elif found < FORMAT:  # its events are migrated as they are read
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
            integrity.check(self.home, self._db)

    def runs(self, limit: int = -1) -> list[RunRow]:
        return self._rows("ORDER BY created DESC LIMIT ?", limit)

    def find(self, name: str) -> RunRow:
        name = name.strip()
        if name == "last":
            rows = self.runs(1)
        else:
            rows = self._rows("WHERE id >= ? AND id < ? LIMIT 5", name, name + "~") if name else []
        if not rows:
            raise InputError(f"There is no run {name!r} in {self.home}. `jevbox runs` lists them.")
        if len(rows) > 1:
            raise InputError(f"{name!r} could be {' or '.join(row.id for row in rows)}.")
        return rows[0]

    def keyed(self, key: str) -> RunRow | None:
        return next(iter(self._rows("WHERE key = ? ORDER BY created DESC LIMIT 1", key)), None)

    def records(
        self, run: RunRow, after: int = 0, kinds: Collection[str] | None = None
    ) -> Iterator[Record]:
        """Read a page at a time, so that a long log costs neither memory nor a long lock."""
        only = f"AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        clause = f"seq > ? {only} ORDER BY seq LIMIT {_PAGE}"
        while page := self._records(run, clause, after, *kinds or ()):
            yield from page
            after = page[-1].seq

    def record_with_key(self, run: RunRow, key: str) -> Record | None:
        return next(iter(self._records(run, "key = ? ORDER BY seq DESC LIMIT 1", key)), None)

    def texts(self, run_id: str, ids: Sequence[str]) -> list[Any]:
        sql = "SELECT data FROM texts WHERE run = ? AND id = ?"
        try:
            return [json.loads(self._query(sql, run_id, name)[0][0]) for name in ids]
        except (IndexError, ValueError) as error:
            raise StorageError(f"A stored prompt of run {run_id} is missing or damaged.") from error

    def checkpoint(self, run_id: str, upto: int) -> str | None:
        sql = "SELECT data FROM checkpoints WHERE run = ? AND seq <= ? ORDER BY seq DESC LIMIT 1"
        saved = (data for (data,) in self._query(sql, run_id, upto) if data.startswith(_STAMP))
        return next((data.removeprefix(_STAMP) for data in saved), None)

    def append(
        self,
        run: RunRow,
        records: Sequence[tuple[Record, str]],
        texts: Mapping[str, str],
        checkpoint: str | None = None,
    ) -> None:
        with self._guarded(), self._db as db:
            db.execute(
                "INSERT INTO runs VALUES (?,?,?,?,?,?,?,?,?) ON CONFLICT (id) DO UPDATE SET "
                "updated = excluded.updated, phase = excluded.phase, outcome = excluded.outcome",
                _storable(*vars(run).values()),
            )
            db.executemany(
                "INSERT INTO events VALUES (?,?,?,?,?,?)",
                [
                    (run.id, r.seq, r.at, r.event.kind, *_storable(r.event.key), data)
                    for r, data in records
                ],
            )
            db.executemany(
                "INSERT OR IGNORE INTO texts VALUES (?,?,?)",
                [(run.id, name, data) for name, data in texts.items()],
            )
            if checkpoint:
                row = run.id, records[-1][0].seq, _STAMP + checkpoint
                db.execute("INSERT INTO checkpoints VALUES (?,?,?)", row)
        integrity.note_head(self.home, run.id, records[-1][0].seq)

    def delete(self, run_id: str) -> None:
        with self._alone(), self._db as db:
            integrity.forget(self.home, run_id)
            for table in ("events", "texts", "checkpoints"):
                db.execute(f"DELETE FROM {table} WHERE run = ?", (run_id,))
            db.execute("DELETE FROM runs WHERE id = ?", (run_id,))

    def lease(self, run_id: str, patience: float = 0.5) -> Lease:
        with storage(self.home):
            return lock.take(self.folder(run_id), patience)

    def is_live(self, run_id: str) -> bool:
        return lock.is_live(self.folder(run_id))

    def request_cancel(self, run_id: str) -> None:
        (self.folder(run_id) / "cancel").touch()

    def take_cancel(self, run_id: str) -> bool:
        with suppress(FileNotFoundError):
            (self.folder(run_id) / "cancel").unlink()
            return True
        return False

    def send_answer(self, run_id: str, answer: Answer) -> None:
        draft = self.folder(run_id) / f"answer.{secrets.token_hex(4)}"
        with storage(self.home):
            draft.write_text(encode(answer))
            draft.replace(draft.with_suffix(""))

    def take_answer(self, run_id: str) -> Answer | None:
        left = self.folder(run_id) / "answer"
        with suppress(FileNotFoundError):
            return decode(Answer, left.replace(left.with_suffix(".taken")).read_text())
        return None

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _rows(self, clause: str, *values: object) -> list[RunRow]:
        return [RunRow(*row) for row in self._query(f"SELECT * FROM runs {clause}", *values)]

    def _records(self, run: RunRow, clause: str, *values: object) -> list[Record]:
        sql = f"SELECT seq, at, kind, data FROM events WHERE run = ? AND {clause}"
        return [
            Record(run.id, run.trace_id, seq, at, decode_event(kind, data))
            for seq, at, kind, data in self._query(sql, run.id, *values)
        ]

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(sql, _storable(*values)).fetchall()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock, storage(self.home):
            try:
                yield
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                    raise integrity.damaged(self.home, str(error)) from error
                raise OSError(error) from error

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep other processes from opening the store, and from deleting a run."""
        with self._guarded(), (self.home / "runs.lock").open("ab") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            yield


def _storable(*values: object) -> list[object]:
    """SQLite takes only valid Unicode, and a file's name need not be."""
    return [
        v.encode(errors="backslashreplace").decode() if isinstance(v, str) else v for v in values
    ]
