"""The terminal while a program in the sandbox has it. One thread does all its I/O."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from harness.cli.terminal.device import Device, size
from harness.cli.terminal.escapes import Filter
from harness.cli.terminal.modes import CLEAR, PLAIN
from sandbox import Sandbox
from sandbox.box.sandbox import Options

WAY_OUT = "To stop the run and keep its edits, press Ctrl-] three times within a second."

# Ctrl and a key: as a byte, in xterm's modifyOtherKeys, and in kitty's protocol (with any lock on).
_WITH_CTRL = rb"%c|\x1b\[27;5;%d~|\x1b\[%d(?::\d*)*;(?:5|69|133|197)(?::[12])?(?:;[\d:]*)?u"
_WAY_OUT_KEY, _CTRL_C, _CTRL_Z = (re.compile(_WITH_CTRL % (k & 0x1F, k, k)) for k in b"]cz")
# Images describe these terminals. Nearly all others can act as an xterm.
_COMMON_TERM = re.compile(r"(xterm|screen|tmux)(-256color)?|linux|vt100|vt220|dumb")
_TICK = 0.05  # seconds between looks at the size, and for a question
_STALL = 0.5  # seconds for which output waits on a terminal that takes none
_REDRAW = 0.3  # seconds for which a program is given a wrong size, to make it draw again
_SPARE_PRESSES = 1  # seconds after a Ctrl-C in which another is meant for the same program
_AHEAD, _MOST_HELD = 1 << 14, 4 << 20  # bytes


class Attachment:
    def __init__(self, box: Sandbox, cancel: Callable[[], None], *, may_suspend: bool) -> None:
        self._box, self._cancel, self._may_suspend = box, cancel, may_suspend
        self._device, self._filter = Device(), Filter()
        self._size, self._size_kept_until = size(), 0.0
        self._typed_early = b""  # while the sandbox was starting
        self._pressing_until = 0.0  # Ctrl-C
        self._presses: deque[float] = deque(maxlen=3)
        self._output = threading.Condition()  # guards the next four
        self._held = bytearray()
        self._taken = time.monotonic()  # when some of it last went to the terminal
        self._overflowed = False
        self.ending = False
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    @property
    def options(self) -> Options:
        term = os.environ.get("TERM", "")
        env = {"TERM": term if _COMMON_TERM.fullmatch(term) else "xterm-256color"}
        if os.environ.get("COLORTERM") in ("truecolor", "24bit"):
            env["COLORTERM"] = "truecolor"
        if os.environ.get("NO_COLOR"):
            env["NO_COLOR"] = "1"
        options: Options = {"terminal": self._size, "on_output": self._take_output, "env": env}
        if self._typed_early:
            options["stdin"] = self._typed_early
        return options

    def end(self) -> None:
        """Make `serve` return. For any thread."""
        with self._output:
            self._rouse()
            self.ending = True

    def serve(self, ready: Callable[[], None], between: Callable[[], None]) -> None:
        """Pass output, keys and sizes on until the end. `between` may use `covered`."""
        device = self._device
        try:
            with device:
                try:
                    self._typed_early = device.exchange(0)
                    ready()
                    while not (self.ending or device.closed):
                        self._pass_output()
                        self._pass_keys(device.exchange(_TICK, self._woken))
                        self._pass_size()
                        between()
                finally:
                    self._hand_back()
        finally:
            if not self.ending:  # nobody can see the program, or type to it
                self._cancel()
            self.end()
            os.close(self._woken)
            os.close(self._wake)

    @contextmanager
    def covered(self) -> Iterator[Device]:
        """Give a blank screen in the usual modes. The program's output is held meanwhile."""
        device, modes = self._device, self._filter.modes
        device.write(f"{modes.undo()}\x1b[?1049h{PLAIN}{CLEAR}")
        try:
            self._pass_keys(device.settle())
            yield device
        finally:
            device.write(f"\x1b[?1049l{modes.redo()}")
            if modes.alternate:  # the terminal has kept only the main screen
                self._redraw()

    def _take_output(self, chunk: bytes) -> None:
        """Slows the program to the terminal's pace, but a stuck terminal must not hold the run."""
        with self._output:
            while (
                len(self._held) > _AHEAD and (left := self._taken + _STALL - time.monotonic()) > 0
            ):
                self._output.wait(left)
            if self.ending or len(self._held) > _MOST_HELD:
                self._overflowed = True
            else:
                self._held += chunk
                self._rouse()

    def _rouse(self) -> None:
        if not self.ending:
            with suppress(BlockingIOError):
                os.write(self._wake, b".")

    def _pass_output(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._woken, 1 << 16)
        if self._device.unsent:
            return
        with self._output:
            chunk, self._taken = bytes(self._held[:_AHEAD]), time.monotonic()
            del self._held[:_AHEAD]
            self._output.notify_all()
            if self._held:
                self._rouse()
            elif self._overflowed:
                self._overflowed = False
                self._redraw()
        self._device.write(self._filter.feed(chunk))

    def _pass_keys(self, keys: bytes) -> None:
        if _CTRL_C.search(keys):
            self._pressing_until = time.monotonic() + _SPARE_PRESSES
        self._presses.extend(time.monotonic() for _ in _WAY_OUT_KEY.findall(keys))
        if len(self._presses) == 3 and self._presses[-1] - self._presses[0] <= 1:
            self._presses.clear()
            self._cancel()
        elif keys:
            self._box.send_keys(keys if self._may_suspend else _CTRL_Z.sub(b"", keys))

    def _pass_size(self) -> None:
        if time.monotonic() >= self._size_kept_until and (now := size()) != self._size:
            self._size = now
            self._box.resize(*now)

    def _redraw(self) -> None:
        """A program that draws only what has changed ignores a SIGWINCH with the same size."""
        rows, columns = size()
        self._size, self._size_kept_until = (rows, columns - 1), time.monotonic() + _REDRAW
        self._box.resize(*self._size)

    def _hand_back(self) -> None:
        with self._output:
            last = self._filter.feed(bytes(self._held))
        # A row of spaces wraps unless the cursor is at the start of a row.
        new_row = f"{' ' * size()[1]}\r\x1b[J"
        self._device.write(last + self._filter.modes.undo() + PLAIN + new_row)
        # People leave an interface by pressing Ctrl-C until it goes. One more would cancel the run.
        give_up = time.monotonic() + 3 * _SPARE_PRESSES
        while time.monotonic() < min(self._pressing_until, give_up) and not self._device.closed:
            self._pass_keys(self._device.exchange(_TICK))
