"""Content-addressed files under JEV_HOME, and their garbage collection."""

import fcntl
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sandbox.errors import StorageError
from sandbox.locks import try_lock
from sandbox.workspace import child_process
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.folder import OPEN_FOLDER, opened, remove_tree, storing
from sandbox.workspace.snapshot import Content, Entry, Snapshot, digest

Kind = Literal["baselines", "snapshots", "blobs", "checkouts"]


class Collected(NamedTuple):
    """How many of each were removed."""

    stages: int
    baselines: int
    snapshots: int
    blobs: int


class Lease:
    """A private folder that counts as live while this object, in this process, holds its lock."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700)
        self.folder = folder
        self._lock = (folder / "lock").open("wb", buffering=0)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def release(self, files: int = 0) -> None:
        """Remove the folder; if it holds many `files`, in the background."""
        with self._lock, suppress(OSError):  # what stays behind is `collect`'s to remove
            if files < child_process.MANY:
                remove_tree(str(self.folder))
            else:
                child_process.detach(remove_tree, str(self.folder), holding=self._lock)


class BlobStore:
    def __init__(self, home: Path) -> None:
        self.home = home

    def folder(self, kind: Kind | Literal["stages", "journals", "turns"]) -> Path:
        folder = self.home / kind
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def path(self, kind: Kind, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", name):
            raise StorageError(f"{name!r} is not the id of one of the store's {kind}.")
        return self.home / kind / name

    @contextmanager
    def writing(self, how: int = fcntl.LOCK_SH) -> Iterator[None]:
        """Keeps `collect`, which locks exclusively, from removing what is being reused."""
        with storing(self.home), opened(self.home, OPEN_FOLDER) as home:
            fcntl.flock(home, how)
            yield

    def lease(self) -> Lease:
        with self.writing():
            return Lease(self.folder("stages") / uuid.uuid4().hex)

    def renew(self, kind: Kind, name: str) -> bool:
        """Mark something as in use. False if the store does not have it."""
        with self.writing(), suppress(FileNotFoundError):
            os.utime(self.path(kind, name))
            return True
        return False

    def put(self, kind: Kind, data: bytes) -> str:
        name = digest(data)
        with self.writing():
            path = self.folder(kind) / name
            # A power cut can leave a short file under the right name.
            if not self.renew(kind, name) or path.stat().st_size != len(data):
                self.write(path, data)
        return name

    def get(self, kind: Kind, name: str) -> bytes:
        path = self.path(kind, name)
        with storing(self.home), suppress(FileNotFoundError):
            if digest(data := path.read_bytes()) == name:
                return data
        raise StorageError(f"{path} is missing or damaged, so its run cannot continue.")

    def keep(self, content: Content) -> Entry:
        return Entry(self.put("blobs", content.data), content.mode)

    def content(self, baseline: Baseline, snapshot: Snapshot, path: str) -> Content | None:
        if not (entry := baseline.entry(path, snapshot)):
            return None
        data = self.get("blobs", entry.sha256) if path in snapshot else baseline.read(path)
        return Content(data or b"", entry.mode)

    def write(self, path: Path, data: bytes) -> None:
        draft = path.with_name(f"{uuid.uuid4().hex}.draft")
        with storing(self.home):
            try:
                draft.write_bytes(data)
                draft.rename(path)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise

    def collect(
        self, keep_baselines: Iterable[str], keep_snapshots: Iterable[str], *, grace: float = 60
    ) -> Collected:
        """Remove dead stages, and all that is not kept, in use, or newer than `grace` seconds."""
        snapshots = set(keep_snapshots)
        with self.writing(fcntl.LOCK_EX):
            for path in self.folder("snapshots").iterdir():
                if path.name in snapshots:
                    self.get("snapshots", path.name)  # if damaged, its blobs would look unused
            # Whatever a live stage uses, it has written or renewed since it was made.
            stages = {stage: _live_since(stage) for stage in self.folder("stages").iterdir()}
            cutoff = min([time.time() - grace, *filter(None, stages.values())])
            old_baselines = self._unused("baselines", set(keep_baselines), cutoff)
            old_snapshots = self._unused("snapshots", snapshots, cutoff)
            blobs: set[str] = set()
            for path in set(self.folder("snapshots").iterdir()) - old_snapshots:
                with suppress(ValueError):  # a draft, or damaged and needed by no run
                    entries = Snapshot.from_json(path.read_bytes()).values()
                    blobs.update(entry.sha256 for entry in entries if entry)
            old_blobs = self._unused("blobs", blobs, cutoff)
            for path in old_snapshots | old_blobs | self._unused("checkouts", set(), cutoff):
                path.unlink()
            dead = [stage for stage, since in stages.items() if since is None]
            # Moved first, so that a kill cannot leave half a baseline under its name.
            trash = [
                path.rename(self.folder("stages") / uuid.uuid4().hex) for path in old_baselines
            ]
            for folder in dead + trash:
                with suppress(OSError):  # a closed sandbox may be removing it this moment
                    remove_tree(str(folder))
        return Collected(len(dead), len(old_baselines), len(old_snapshots), len(old_blobs))

    def _unused(self, kind: Kind, keep: set[str], cutoff: float) -> set[Path]:
        paths = self.folder(kind).iterdir()
        return {path for path in paths if path.name not in keep and path.stat().st_mtime < cutoff}


def _live_since(stage: Path) -> float | None:
    with suppress(FileNotFoundError, NotADirectoryError), (stage / "lock").open("rb") as lock:
        if not try_lock(lock, fcntl.LOCK_SH):
            return os.fstat(lock.fileno()).st_mtime
    return None
