"""The folders in JEV_HOME that keep each workspace's downloaded wheels between set-ups."""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sandbox.locks import try_lock
from sandbox.workspace.folder import opened

_FOLDER = "downloads"


class DownloadCache(NamedTuple):
    home: Path
    workspace: Path

    @contextmanager
    def held(self, indexes: str) -> Iterator[Path]:
        """The folder for this workspace and these index settings, which `collect` leaves alone."""
        from sandbox.environment.tracing.fingerprints import digest

        (root := self.home / _FOLDER).mkdir(mode=0o700, exist_ok=True)
        with opened(root, os.O_RDONLY) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            # One level down, so that the time of the folder above says when the cache was started.
            folder = root / digest([str(self.workspace.resolve()), indexes]) / "uv"
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
            yield folder


def collect(home: Path, *, older_than: float) -> int:
    """Remove the caches that were started so many seconds ago, and count them.

    A cache only grows, so use does not keep it. Nothing goes while a set-up holds one.
    """
    if not (root := home / _FOLDER).is_dir():
        return 0
    with opened(root, os.O_RDONLY) as lock:
        if not try_lock(lock, fcntl.LOCK_EX):
            return 0
        old = [each for each in root.iterdir() if each.stat().st_mtime <= time.time() - older_than]
        for folder in old:  # renamed first, since uv would install from half of a wheel
            shutil.rmtree(folder.rename(root / uuid.uuid4().hex), ignore_errors=True)
    return len(old)
