"""A project's files, wherever they are: in a folder, or in the store with a patch laid over them.

Both kinds follow a link only while it stays inside the project.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sandbox.workspace.snapshot import LINK

if TYPE_CHECKING:
    from sandbox.workspace import Baseline, Snapshot, Store

MAX_BYTES = 64 << 20
_MOST_LINKS, _LONGEST_PATH = 40, 4096  # as in Linux


class Tree(Protocol):
    def is_file(self, name: str) -> bool: ...

    def read(self, name: str) -> bytes:
        """The file's content. It is empty if the file is missing, unreadable or too large."""

    def digest(self, name: str) -> str | None: ...

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of the folder's own folders, and of all else in it. A link has none."""


class FolderTree:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def is_file(self, name: str) -> bool:
        path = self.root / name
        try:
            return path.is_file() and path.resolve().is_relative_to(self.root)
        except OSError:
            return False

    def read(self, name: str) -> bytes:
        try:
            if not self.is_file(name) or (self.root / name).stat().st_size > MAX_BYTES:
                return b""
            return (self.root / name).read_bytes()
        except OSError:
            return b""

    def digest(self, name: str) -> str | None:
        if not self.is_file(name) or not os.access(self.root / name, os.R_OK):
            return None
        with (self.root / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        path = self.root / folder
        try:
            entries = [] if path.is_symlink() else list(os.scandir(path))
        except (OSError, ValueError):  # a manifest may name a folder with a NUL in it
            entries = []
        folders = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False)}
        return sorted(folders), sorted({entry.name for entry in entries} - folders)


class StoredTree:
    """The files as they would be if the snapshot were applied to the baseline."""

    def __init__(self, store: Store, baseline: Baseline, snapshot: Snapshot) -> None:
        self._store, self._baseline, self._snapshot = store, baseline, snapshot
        merged = {**baseline.entries, **snapshot}
        self.entries = {path: entry for path, entry in merged.items() if entry}
        self._folders: dict[str, set[str]] = defaultdict(set)
        self._files: dict[str, list[str]] = defaultdict(list)
        for path in self.entries:
            folder, _, name = path.rpartition("/")
            self._files[folder].append(name)
        for folder in list(self._files):
            while folder:
                folder, _, name = folder.rpartition("/")
                self._folders[folder].add(name)

    def route(self, name: str) -> list[str]:
        """The links that a name leads through, then where it ends: `/` if that is outside."""
        links: list[str] = []
        here, ahead = "", name.split("/")
        outside = name.startswith("/") or len(name) > _LONGEST_PATH
        while ahead and not outside:
            part = ahead.pop(0)
            if part == "..":
                outside, here = not here, posixpath.dirname(here)
            elif part not in ("", "."):
                here = posixpath.join(here, part)
                if (entry := self.entries.get(here)) and entry.mode == LINK:
                    target = os.fsdecode(self._content(here))
                    links.append(here)
                    outside = target.startswith("/") or len(links) > _MOST_LINKS
                    here, ahead = posixpath.dirname(here), target.split("/") + ahead
        return [*links, "/" if outside else here]

    def is_file(self, name: str) -> bool:
        return self.route(name)[-1] in self.entries

    def is_folder(self, name: str) -> bool:
        path = self.route(name)[-1]
        return path in self._files or path in self._folders

    def read(self, name: str) -> bytes:
        content = self._content(self.route(name)[-1])
        return content if len(content) <= MAX_BYTES else b""

    def digest(self, name: str) -> str | None:
        entry = self.entries.get(self.route(name)[-1])
        return entry.sha256 if entry else None

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        *links, path = self.route(folder)
        if posixpath.normpath(folder) in links:
            return [], []
        return sorted(self._folders.get(path, ())), sorted(self._files.get(path, ()))

    def _content(self, path: str) -> bytes:
        return self._store.read(self._baseline, self._snapshot, path) or b""
