"""A snapshot: how a tree differs from its baseline, as a map of path to hash and mode."""

import hashlib
import json
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

PLAIN, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000


class Entry(NamedTuple):
    """One file. A link's content is its target."""

    sha256: str
    mode: int


class File(NamedTuple):
    path: str
    data: bytes
    sha256: str


class Content(NamedTuple):
    data: bytes
    mode: int

    def entry(self) -> Entry:
        return Entry(digest(self.data), self.mode)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def git_mode(st_mode: int) -> int | None:
    """The mode that git would record, or None for what git cannot hold."""
    if stat.S_ISREG(st_mode):
        return EXECUTABLE if st_mode & stat.S_IXUSR else PLAIN
    return LINK if stat.S_ISLNK(st_mode) else None


class Snapshot(Mapping[str, Entry | None]):
    """Immutable and sorted by path. None marks a deleted file."""

    def __init__(self, changes: Mapping[str, Entry | None] | None = None) -> None:
        self._changes = dict(sorted((changes or {}).items()))

    def __getitem__(self, path: str) -> Entry | None:
        return self._changes[path]

    def __contains__(self, path: object) -> bool:
        return path in self._changes

    def __iter__(self) -> Iterator[str]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Snapshot({self._changes!r})"

    @cached_property
    def id(self) -> str:
        return digest(self.to_json())

    def differences(self, other: "Snapshot") -> tuple[str, ...]:
        return tuple(sorted({path for path, _ in self._changes.items() ^ other._changes.items()}))

    def to_json(self) -> bytes:
        return json.dumps(self._changes, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Snapshot":
        return cls({path: entry and Entry(*entry) for path, entry in json.loads(text).items()})
