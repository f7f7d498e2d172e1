"""Dropping the guest's privileges, setting its limits, and noticing when one is hit."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import resource

from . import wire

_PR_SET_DUMPABLE = 4
_CLONE_NEWUSER = 0x10000000
_COUNTERS = (  # cgroup v2, then v1
    (wire.MEMORY, "memory.events", b"oom_kill"),
    (wire.MEMORY, "memory/memory.oom_control", b"oom_kill"),
    (wire.PROCESSES, "pids.events", b"max"),
    (wire.PROCESSES, "pids/pids.events", b"max"),
)


def confine(user: tuple[int, int] | None, rlimits: dict[str, int]) -> None:
    libc = ctypes.CDLL(None)
    if user:
        _become(libc, *user)
    for name, value in rlimits.items():
        limit = getattr(resource, name)
        inherited = resource.getrlimit(limit)[1]
        lowest = value if inherited == resource.RLIM_INFINITY else min(value, inherited)
        resource.setrlimit(limit, (lowest, lowest))
    os.umask(0o022)
    # Commands share our user. This keeps them out of our memory and descriptors.
    if libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError("the guest cannot hide its descriptors")
    # The kernel drops every signal that PID 1 has no handler for, and commands inherit defaults.
    for number in range(1, 32):
        if number not in (_signal.SIGKILL, _signal.SIGSTOP):
            _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())


def _become(libc: ctypes.CDLL, uid: int, gid: int) -> None:
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    # RLIMIT_NPROC counts by user namespace. Without our own, all sandboxes share one count.
    libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    if libc.unshare(_CLONE_NEWUSER) == 0:
        maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        try:
            for name, text in maps.items():
                with open("/proc/self/" + name, "wb", buffering=0) as file:
                    file.write(text.encode())
        except OSError:  # AppArmor may forbid it; our user then only shows as `nobody`
            pass


class OomScore:
    """Within this block our score is the highest, so a command inherits it from its first instant.

    When memory runs out, the kernel then chooses a command and not the guest. Make it before
    `confine`, after which we cannot open our own files under /proc.
    """

    def __init__(self) -> None:
        try:
            self._file = os.open("/proc/self/oom_score_adj", os.O_RDWR)
            self._usual = os.read(self._file, 16)
        except OSError:
            self._file, self._usual = -1, b""
        if self._set(b"0"):  # we may have inherited the highest score, and be bound to keep it
            self._usual = b"0"

    def _set(self, score: bytes) -> bool:
        try:
            return os.write(self._file, score) > 0
        except OSError:
            return False

    def __enter__(self) -> None:
        self._set(b"1000")

    def __exit__(self, *_: object) -> None:
        self._set(self._usual)


class LimitCounters:
    """Tells which limits were hit since it was last asked."""

    def __init__(self) -> None:
        self._counters = []
        for word, name, key in _COUNTERS:
            try:
                self._counters.append((word, os.open("/sys/fs/cgroup/" + name, os.O_RDONLY), key))
            except OSError:
                continue
        self._seen: dict[bytes, bytes] = {}
        self.hit(failed=False)

    def hit(self, failed: bool) -> list[bytes]:
        words = []
        for word, descriptor, key in self._counters:
            fields = os.pread(descriptor, 512, 0).split()
            count = fields[fields.index(key) + 1] if key in fields else b"0"
            if count != self._seen.get(word, count):
                words.append(word)
            self._seen[word] = count
        for word, folder in ((wire.TMP_FULL, "/tmp"), (wire.HOME_FULL, wire.HOME)):
            if failed and os.statvfs(folder).f_bavail == 0:
                words.append(word)
        return words
