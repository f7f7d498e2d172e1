"""Passing a command's output on to one of our own streams."""

import io
import os
import select
import stat
import threading
from contextlib import suppress
from typing import TextIO

from harness.cli.output import discard, is_unread, plain

_POLL = 0.1  # seconds between looks at whether the command is being stopped


class Relay:
    """Writes output as it comes: as text to a terminal or a CI log, else byte for byte.

    Once the stream takes no more, a call raises `BrokenPipeError`, which closes the command's pipe.
    Once the command is being stopped, output that the reader has no room for is dropped.
    """

    def __init__(self, target: TextIO) -> None:
        self._target, self._held, self._stopping = target, b"", threading.Event()
        self.failure: OSError | None = None  # why output was lost, unless its reader just left
        self._may_block = False
        with suppress(io.UnsupportedOperation):  # a stream in memory
            self._may_block = not stat.S_ISREG(os.fstat(target.fileno()).st_mode)
        in_ci = {"GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD"} & os.environ.keys()
        self._as_text = target.isatty() or (bool(in_ci) and self._may_block)

    def __call__(self, stopping: threading.Event, chunk: bytes) -> None:
        self._stopping = stopping
        self._held += chunk
        # Whole lines are judged, so that nothing slips through by being split.
        whole_lines = self._as_text and len(self._held) < 1 << 16
        self._pass_on(self._held.rfind(b"\n") + 1 if whole_lines else len(self._held))

    def finish(self) -> None:
        """Write a last line that has no line break."""
        self._stopping = threading.Event()
        with suppress(BrokenPipeError):
            self._pass_on(len(self._held))

    def _pass_on(self, end: int) -> None:
        data, self._held = self._held[:end], self._held[end:]
        try:
            self._write(plain(data.decode(errors="replace")).encode() if self._as_text else data)
        except OSError as error:
            self.failure = None if is_unread(error) else error
            discard(self._target)
            raise BrokenPipeError from error

    def _write(self, data: bytes) -> None:
        if not self._may_block:
            self._target.buffer.write(data)
            self._target.flush()
            return
        unsent, descriptor = memoryview(data), self._target.fileno()
        while unsent:
            if select.select([], [descriptor], [], 0 if self._stopping.is_set() else _POLL)[1]:
                unsent = unsent[os.write(descriptor, unsent[: select.PIPE_BUF]) :]
            elif self._stopping.is_set():
                return
