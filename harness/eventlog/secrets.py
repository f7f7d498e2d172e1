"""Keeps secrets out of the log, and so out of state and prompts."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from sandbox.errors import StorageError
from sandbox.secrets import Redactor
from sandbox.secrets.keys import BLOCK, sections


class RunFiles:
    """Gives a redactor each file that a run's sandbox holds, once, to learn its private keys."""

    def __init__(self, home: Path, redactor: Redactor) -> None:
        self._home, self._redactor = home, redactor
        self._latest: tuple[str | None, str | None] = None, None
        self._read: set[str] = set()  # hashes of contents

    def follow(self, baseline: str | None, snapshot: str | None) -> None:
        if baseline and baseline != self._latest[0]:
            self._redactor.learn_from(self._baseline(baseline))
        if snapshot and snapshot != self._latest[1]:
            self._redactor.learn_from(self._snapshot(snapshot))
        self._latest = baseline, snapshot

    # What is lost from the store is in no sandbox either, and must not keep a run from logging.
    def _baseline(self, name: str) -> Iterator[bytes]:
        from sandbox.workspace import Store

        with suppress(StorageError, OSError):
            baseline = Store(self._home).baseline(name)
            with baseline.open_pack() as pack:
                for path, row in baseline.rows.items():
                    if self._is_new(row.sha256):
                        yield from sections(baseline.blocks(pack, path, BLOCK))

    def _snapshot(self, name: str) -> Iterator[bytes]:
        from sandbox.workspace import Store

        with suppress(StorageError, OSError):
            files = Store(self._home)
            for entry in files.snapshot(name).values():
                if entry and self._is_new(entry.sha256):
                    with files.blob_store.path("blobs", entry.sha256).open("rb") as blob:
                        yield from sections(iter(partial(blob.read, BLOCK), b""))

    def _is_new(self, sha256: str) -> bool:
        is_new = sha256 not in self._read
        self._read.add(sha256)
        return is_new
