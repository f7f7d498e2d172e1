"""The message that says which resource limit a command hit."""

import re
import signal
from collections.abc import Collection

from sandbox.policy.rules import Limits
from sandbox.runtime.guest import wire

_FILE_SIZE = b"file-size"

# An rlimit leaves no count behind, only a program's own complaint.
_COMPLAINTS = {
    _FILE_SIZE: rb"File too large|File size limit exceeded",
    wire.MEMORY: rb"MemoryError|[Cc]annot allocate|[Oo]ut of memory|memory exhausted|bad_alloc",
    wire.PROCESSES: rb"fork: (retry: )?Resource temporarily|\[Errno 11\]|can't start new thread",
}


def limit_hit(
    limits: Limits, words: Collection[bytes], exit_code: int, stderr: bytes, *, cgroups: bool
) -> str | None:
    """A sentence on each limit that the guest's `words`, or a failure's last output, point to."""
    hit = set(words)
    if exit_code == 128 + signal.SIGXFSZ:
        hit.add(_FILE_SIZE)
    if exit_code:
        suspects = [_FILE_SIZE] if cgroups else _COMPLAINTS
        hit.update(word for word in suspects if re.search(_COMPLAINTS[word], stderr[-2000:]))
    if not hit:
        return None
    sentences = {
        wire.MEMORY: f"The command hit the memory limit of {_size(limits.memory)}.",
        wire.PROCESSES: f"The command hit the limit of {limits.processes} processes and threads.",
        _FILE_SIZE: f"The command hit the file size limit of {_size(limits.file_size)}.",
        wire.TMP_FULL: f"/tmp is full: its disk limit is {_size(limits.tmp)}.",
        wire.HOME_FULL: f"$HOME is full: its disk limit is {_size(limits.tmp)}.",
    }
    return " ".join(sentence for word, sentence in sentences.items() if word in hit) or None


def _size(count: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << shift:
            return f"{count / (1 << shift):.4g} {unit}"
    return f"{count} bytes"
