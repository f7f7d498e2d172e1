"""The command line on a real pty, and the far end of it."""

import fcntl
import os
import pty
import select
import termios
import time
from contextlib import contextmanager, suppress

from tests.rig import launched

REPLIES = {b"\x1b[5n": b"\x1b[0n", b"\x1b[6n": b"\x1b[7;1R", b"\x1b[?2026$p": b"\x1b[?2026;2$y"}


class Emulator:
    """Reads what is drawn, and answers a few queries, each after `lag` seconds."""

    def __init__(self):
        self.far, self.near = pty.openpty()
        self.resize(24, 100)
        self.settings = termios.tcgetattr(self.near)
        self.process, self.lag, self.shown = None, 0, b""
        self._answered = self._seen = 0

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.far, (rows, columns))

    def type(self, keys):
        os.write(self.far, keys)

    def read(self, seconds=0.02):
        if not select.select([self.far], [], [], seconds)[0]:
            return False
        self.shown += os.read(self.far, 1 << 16)
        while due := [(at, q) for q in REPLIES if (at := self.shown.find(q, self._answered)) >= 0]:
            at, query = min(due)
            self._answered = at + 1
            time.sleep(self.lag)
            self.type(REPLIES[query])
        return True

    def expect(self, text):
        """Wait for text after that which was last expected. Gives what came between the two."""
        give_up = time.monotonic() + 120
        while (at := self.shown.find(text, self._seen)) < 0:
            alive = self.process.poll() is None and time.monotonic() < give_up
            assert self.read() or alive, self.shown[-2000:]
        between, self._seen = self.shown[self._seen : at], at + len(text)
        return between

    def finish(self):
        """The exit code, once the terminal is known to be as it was, with no input left over."""
        while self.read() or self.process.poll() is None:
            pass
        while self.read(0):
            pass
        assert termios.tcgetattr(self.near) == self.settings
        self.type(b"\n")
        assert os.read(self.near, 4096) == b"\n"
        return self.process.returncode

    def hang_up(self):
        far, self.far = self.far, -1
        os.close(far)


@contextmanager
def on_a_terminal(*words, env=None, **streams):
    terminal = Emulator()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.near) | streams
    try:
        with launched(
            *words,
            env={"TERM": "xterm-kitty", "COLORTERM": "24bit", "PYTHONUTF8": "1"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY),
            **streams,
        ) as terminal.process:
            yield terminal
    finally:
        for descriptor in (terminal.far, terminal.near):
            with suppress(OSError):
                os.close(descriptor)
