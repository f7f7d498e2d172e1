"""Stopping every process for a checkpoint, in an order that hides it from a job-control shell.

A parent is told that its child has stopped only if it asks while that is so. Hence parents stop
before their children, and continue after them.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import time

from .process import signal_each

_PATIENCE = 1.0  # seconds in all. A process can refuse to stay stopped, and the host allows for it
_STOPPED = (b"T", b"t")
_AT_REST = (*_STOPPED, b"Z", b"X")


def stop_all() -> list[int]:
    """Returns the processes that it stopped, parents first, and none that was suspended already."""
    deadline = time.monotonic() + _PATIENCE
    known = {"1"}
    stopped: list[int] = []
    while time.monotonic() < deadline:
        new = set(filter(str.isdigit, os.listdir("/proc"))) - known
        if not new:
            break
        known |= new
        parents = {int(pid): int(_status(pid)[1]) for pid in new}
        while parents:
            eldest = [pid for pid in parents if parents[pid] not in parents] or list(parents)
            running = [pid for pid in eldest if _status(str(pid))[0] not in _STOPPED]
            signal_each(running, _signal.SIGSTOP)
            stopped += running
            for pid in running:
                while not _is_at_rest(pid) and time.monotonic() < deadline:
                    time.sleep(0.00005)
            for pid in eldest:
                del parents[pid]
    return stopped


def _is_at_rest(pid: int) -> bool:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return True
    return all(_status(f"{pid}/task/{thread}")[0] in _AT_REST for thread in threads)


def _status(process: str) -> list[bytes]:
    """Its state, its parent, and more. One that has gone is dead and has no parent."""
    try:
        with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
            return file.read(512).rpartition(b")")[2].split(None, 2) or [b"X", b"0"]
    except OSError:
        return [b"X", b"0"]
