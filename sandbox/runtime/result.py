"""`CommandResult`, and the clipping of a command's output to its head and tail."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reverted:
    path: str
    reason: str


@dataclass(frozen=True)
class CommandResult:
    exit_code: int  # 128 + N if signal N ended it
    stdout: str = ""
    stderr: str = ""
    raw_stdout: bytes = field(default=b"", repr=False)
    raw_stderr: bytes = field(default=b"", repr=False)
    timed_out: bool = False
    interrupted: bool = False
    truncated: bool = False
    seconds: float = 0.0
    limit: str | None = None  # a sentence on which limit was hit
    reverted: tuple[Reverted, ...] = ()
    changed: tuple[str, ...] = ()
    left_running: bool = False  # it exited before all that it started, so the rest was killed


class Clip:
    """Keeps the head and the tail of a stream: `cap` bytes in all, however much is added."""

    def __init__(self, cap: int) -> None:
        self._tail_size = cap // 2
        self._head_size = cap - self._tail_size
        self._head = bytearray()
        self._tail = bytearray()
        self.omitted = 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._tail_size) > 0:
            del self._tail[:excess]
            self.omitted += excess

    def __bytes__(self) -> bytes:
        gap = b"\n[... %d bytes omitted ...]\n" % self.omitted if self.omitted else b""
        return b"".join((self._head, gap, self._tail))
