"""One writer for each run. The kernel frees the lock when its process dies."""

import fcntl
import time
from pathlib import Path
from typing import BinaryIO

from harness.eventlog.store import Busy
from sandbox.locks import try_lock


def take(folder: Path, patience: float) -> BinaryIO:
    """Lock a run's folder until the file is closed. `patience` outlasts an `is_live` probe."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = (folder / "lock").open("ab")
    give_up = time.monotonic() + patience
    while not try_lock(file, fcntl.LOCK_EX):
        if time.monotonic() > give_up:
            file.close()
            raise Busy(
                f"Run {folder.name} is already being worked on. Follow it with "
                f"`jevbox watch {folder.name}`, or stop it with `jevbox cancel {folder.name}`."
            )
        time.sleep(0.01)
    return file


def is_live(folder: Path) -> bool:
    try:
        with (folder / "lock").open("rb") as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
