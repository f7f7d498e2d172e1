"""Read-only views of a project's files: a folder, or a stored baseline plus a snapshot.

All kinds follow a link only while it stays inside the project.
"""

import hashlib
import os
import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol

from sandbox.workspace import Baseline, Snapshot, Store
from sandbox.workspace.snapshot import LINK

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
    def __init__(self, root: Path, readable: Callable[[str], bool] = lambda _: True) -> None:
        self.root, self._readable = root.resolve(), readable

    def is_file(self, name: str) -> bool:
        path = self.root / name
        try:
            return path.is_file() and self._readable(str(path.resolve().relative_to(self.root)))
        except (OSError, ValueError):  # such as a link out of the project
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

    def state(self, name: str) -> str:
        """Text that changes with a file's content, a link's target or the names in a folder."""
        path = self.root / name
        try:
            if path.is_symlink():
                return str(path.readlink())
            names = sorted(entry.name for entry in os.scandir(path))
            return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()
        except OSError:
            return self.digest(name) or ""


class ListedTree(ABC):
    """A project whose paths are all known, so that patterns can be matched against them."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = paths
        self._folders: dict[str, set[str]] = defaultdict(set)
        self._files: dict[str, list[str]] = defaultdict(list)
        for path in paths:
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
                if here in self.paths and (target := self._target(here)):
                    links.append(here)
                    outside = target.startswith("/") or len(links) > _MOST_LINKS
                    here, ahead = posixpath.dirname(here), target.split("/") + ahead
        return [*links, "/" if outside else here]

    def is_file(self, name: str) -> bool:
        return self.route(name)[-1] in self.paths

    def near(self, pattern: str) -> Collection[str]:
        """The paths to match a pattern against: none, if its folder is missing."""
        return self.paths if self.is_folder(posixpath.dirname(pattern.partition("*")[0])) else ()

    def is_folder(self, name: str) -> bool:
        path = self.route(name)[-1]
        return path in self._files or path in self._folders

    def read(self, name: str) -> bytes:
        content = self._content(path) if (path := self.route(name)[-1]) in self.paths else b""
        return content if len(content) <= MAX_BYTES else b""

    def digest(self, name: str) -> str | None:
        return self._digest(path) if (path := self.route(name)[-1]) in self.paths else None

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        *links, path = self.route(folder)
        if posixpath.normpath(folder) in links:
            return [], []
        return sorted(self._folders.get(path, ())), sorted(self._files.get(path, ()))

    @abstractmethod
    def _target(self, path: str) -> str | None:
        """None unless the path is a link."""

    @abstractmethod
    def _content(self, path: str) -> bytes: ...

    @abstractmethod
    def _digest(self, path: str) -> str | None: ...


class StoredTree(ListedTree):
    """The files under `prefix` as they would be if the snapshot were applied to the baseline."""

    def __init__(self, store: Store, baseline: Baseline, snapshot: Snapshot, prefix: str) -> None:
        self._store, self._baseline, self._snapshot = store, baseline, snapshot
        self._prefix = prefix
        self._entries = {
            path.removeprefix(prefix): entry
            for path, entry in {**baseline.entries, **snapshot}.items()
            if entry and path.startswith(prefix)
        }
        super().__init__(self._entries)

    def _target(self, path: str) -> str | None:
        return os.fsdecode(self._content(path)) if self._entries[path].mode == LINK else None

    def _content(self, path: str) -> bytes:
        return self._store.read(self._baseline, self._snapshot, self._prefix + path) or b""

    def _digest(self, path: str) -> str | None:
        return self._entries[path].sha256


class WatchedTree(ListedTree):
    """Some of a folder's files. `seen` has the state of each file and folder that was looked at."""

    def __init__(self, root: Path, paths: Collection[str]) -> None:
        super().__init__(paths)
        self._folder = FolderTree(root)
        self.seen: dict[str, str] = {}

    def route(self, name: str) -> list[str]:
        route = super().route(name)
        folder = route[-1].lstrip("/")
        while folder and folder not in self._files and folder not in self._folders:
            folder = posixpath.dirname(folder)
        self._see(folder)
        return route

    def _target(self, path: str) -> str | None:
        return self._see(path) if (self._folder.root / path).is_symlink() else None

    def _content(self, path: str) -> bytes:
        self._see(path)
        return self._folder.read(path)

    def _digest(self, path: str) -> str | None:
        return self._see(path)

    def _see(self, path: str) -> str:
        if path not in self.seen:
            self.seen[path] = self._folder.state(path)
        return self.seen[path]
