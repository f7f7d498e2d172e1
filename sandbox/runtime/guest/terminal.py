"""Starting a command on a pseudo-terminal."""

from __future__ import annotations

import fcntl
import os
import struct
import termios

from .process import Process, fork

_IUTF8 = 0o40000  # backspace erases a whole character


class Terminal(Process):
    """A program whose controlling terminal is a new pty. All its output comes as `stdout`."""

    ends_input = False

    def __init__(
        self, path: str, argv: list[str], env: dict[str, str], size: tuple[int, int]
    ) -> None:
        # We keep their end open too, or ours would fail whenever no program has it open.
        self.stdout, self._theirs = os.openpty()
        self.stderr = self.feed = -1
        try:
            self.feed = os.dup(self.stdout)
            modes = termios.tcgetattr(self._theirs)
            termios.tcsetattr(self._theirs, termios.TCSANOW, [modes[0] | _IUTF8, *modes[1:]])
            self.resize(*size)
            streams = dict.fromkeys((0, 1, 2), self._theirs)
            self.pid = fork(path, argv, env, streams, lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        except BaseException:
            self.close()
            raise

    def resize(self, rows: int, columns: int) -> None:
        try:
            fcntl.ioctl(self.stdout, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        except OSError:  # it has been hung up
            pass

    def hang_up(self, stream: bytes) -> None:
        self.end_feed()
        super().hang_up(stream)

    def close(self) -> None:
        self.end_feed()
        os.close(self.stdout)
        os.close(self._theirs)
