"""The terminal in raw mode. Nothing here waits for ever, or raises once it has closed."""

import os
import select
import sys
import termios
import time
import tty
from contextlib import suppress
from typing import Any, Self

from harness.cli.output import is_dumb

_STDIN, _STDERR = 0, 2
_STATUS, _STATUS_REPLY = b"\x1b[5n", b"\x1b[0n"
_SILENCE = 1  # seconds after which a terminal is taken not to answer, or not to read
_LONGEST_WAIT = 5


class Device:
    """The terminal is raw while this is entered. For one thread at a time."""

    def __init__(self) -> None:
        self.closed = False
        self.unsent = bytearray()
        self._settings: list[Any] = []
        self._owed = 0  # replies to status queries, the program's included
        self._last = b""  # the end of the input, where half a reply may be

    def __enter__(self) -> Self:
        try:  # a descriptor of our own, since the shell shares the flags of the inherited one
            self._out = os.open(os.ttyname(_STDERR), os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError:  # as after `su`
            self._out = os.dup(_STDERR)
        try:
            self._settings = termios.tcgetattr(_STDIN)
            tty.setraw(_STDIN, termios.TCSANOW)
        except termios.error:
            self.closed = True
        return self

    def __exit__(self, *_: object) -> None:
        """What the terminal has sent or still owes is thrown away, or the shell would read it."""
        self.settle()
        os.close(self._out)
        if self._settings:
            with suppress(termios.error):
                termios.tcflush(_STDIN, termios.TCIFLUSH)
                termios.tcsetattr(_STDIN, termios.TCSANOW, self._settings)

    def write(self, text: str) -> None:
        """Queue text, for `exchange` to send."""
        data = text.encode(sys.stderr.encoding or "utf-8", "replace")
        self._owed += data.count(_STATUS)
        self.unsent += data

    def exchange(self, seconds: float, wake: int | None = None) -> bytes:
        """Wait until something can be sent or read, or `wake` can be read. Gives what was read."""
        readers = [_STDIN] if wake is None else [_STDIN, wake]
        readable, writable, _ = select.select(readers, [self._out] * bool(self.unsent), [], seconds)
        data = b""
        try:
            if writable:
                with suppress(BlockingIOError):
                    del self.unsent[: os.write(self._out, self.unsent)]
            if _STDIN in readable:
                data = os.read(_STDIN, 4096)
                self.closed = not data
        except OSError:
            self.closed = True
        recent = self._last + data
        self._owed = max(0, self._owed - recent.count(_STATUS_REPLY))
        self._last = recent[1 - len(_STATUS_REPLY) :]
        return data

    def settle(self) -> bytes:
        """Send all that is queued, and give the input up to the reply to the last query in it."""
        if not is_dumb():
            self.write(_STATUS.decode())  # a terminal answers in order
        received, began = b"", time.monotonic()
        active = began
        while (self.unsent or self._owed) and not self.closed:
            now, unsent = time.monotonic(), len(self.unsent)
            if now > min(active + _SILENCE, began + _LONGEST_WAIT):
                break
            received += (data := self.exchange(0.05))
            if data or len(self.unsent) < unsent:
                active = time.monotonic()
        self._owed = 0
        before, _, after = received.rpartition(_STATUS_REPLY)
        return before + after


def size() -> tuple[int, int]:
    """Rows and columns."""
    with suppress(OSError):
        columns, rows = os.get_terminal_size(_STDERR)
        if rows and columns:
            return rows, columns
    return 24, 80


def is_in_background() -> bool:
    """Whether the shell has the terminal, so that to use it would stop this whole process."""
    with suppress(OSError):
        return os.tcgetpgrp(_STDIN) != os.getpgrp()
    return False
