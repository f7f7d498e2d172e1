"""Watching a stage with inotify, to learn which files were touched without scanning it."""

import ctypes
import io
import os
import select
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

from sandbox.workspace.names import join, within

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _IGNORED, _DONT_FOLLOW, _IS_DIR = 0x100, 0x200, 0x8000, 0x2000000, 0x40000000
# A write through mmap raises no _MODIFY, but it does end in _CLOSE_WRITE.
_WATCHED = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")
_MOST_READS = 128  # a running command can fill the queue as fast as we read it


class Noticed(NamedTuple):
    """What happened since the last `drain`."""

    touched: set[str]
    complete: bool  # no other file can have changed
    unlinked: set[str]  # those of `touched` that were deleted at some point, and not just renamed
    named: set[str]  # those that were made, deleted or renamed, and not just written
    folders: set[str] | None
    """Any other change is in these, or was made through a hard link. None if it may be anywhere."""


class Notifier:
    """An inotify queue. If that is missing or out of watches, it answers "look at everything"."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: dict[int, str] = {}
        # PyDLL keeps the GIL through a call, which matters when there are thousands to make.
        self._libc = ctypes.PyDLL(None)
        start = getattr(self._libc, "inotify_init1", None)
        descriptor = start(os.O_NONBLOCK | os.O_CLOEXEC) if start else -1
        self._queue = io.FileIO(descriptor) if descriptor >= 0 else None

    def watch(self, folder: str, at: int | None = None) -> None:
        """Watch a folder. Only if it is open, as `at`, may commands be running."""
        if self._queue:
            path = os.fsencode(f"{self._root}/{folder}" if at is None else f"/proc/self/fd/{at}/.")
            watch = self._libc.inotify_add_watch(
                self._queue.fileno(), path, _WATCHED | _DONT_FOLLOW
            )
            if watch < 0:
                self.close()
            self._folders[watch] = folder

    def has_news(self) -> bool | None:
        """Whether anything has happened since the last `drain`. None if that cannot be known."""
        if not self._queue:
            return None
        poll = select.poll()
        poll.register(self._queue, select.POLLIN)
        return bool(poll.poll(0))

    def drain(self) -> Noticed:
        touched: set[str] = set()
        unlinked: set[str] = set()
        named: set[str] = set()
        new: set[str] = set()
        moving: set[int] = set()
        folders: set[str] = set()
        complete = located = self._queue is not None
        for watch, mask, cookie, name in self._events():
            # An overflow has no name. A new or moved folder had no watch when it was filled.
            if not name or mask & _IS_DIR or watch not in self._folders:
                complete = False
                if watch not in self._folders:
                    located = False
                elif not mask & _IGNORED:
                    folder = self._folders[watch]
                    folders.add(join(folder, name) if name else folder)
                continue
            touched.add(path := join(self._folders[watch], name))
            if mask & (_CREATE | _DELETE | _MOVED_FROM | _MOVED_TO):
                named.add(path)
            if mask & _DELETE:
                unlinked.add(path)
            if within(path, ".git"):  # a mount of its own, which no hard link can cross
                continue
            # A name that came and went may have been a hard link, and a write through that is
            # not reported under the file's own name.
            if mask & (_DELETE | _MOVED_TO) and path in new:
                complete = False
            if mask & _MOVED_FROM and path in new:
                new.remove(path)
                moving.add(cookie)
            if mask & _CREATE or (mask & _MOVED_TO and cookie in moving):
                new.add(path)
        return Noticed(touched, complete, unlinked, named, folders if located else None)

    def close(self) -> None:
        queue, self._queue = self._queue, None
        if queue:  # the kernel takes tens of milliseconds over this
            threading.Thread(target=queue.close, daemon=True).start()

    def _events(self) -> Iterator[tuple[int, int, int, str]]:
        for _ in range(_MOST_READS):
            if not (self._queue and (data := self._queue.read(1 << 16))):
                return
            end = 0
            while end < len(data):
                watch, mask, cookie, length = _EVENT.unpack_from(data, end)
                end += _EVENT.size + length
                yield watch, mask, cookie, os.fsdecode(data[end - length : end].rstrip(b"\0"))
        yield -1, 0, 0, ""  # as an overflow is told
