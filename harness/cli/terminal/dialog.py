"""A question on a raw terminal, which only a person who has had time to see it can answer."""

import time
from collections.abc import Callable, Iterator, Sequence

from harness.cli.output import is_dumb
from harness.cli.terminal.device import Device, size
from harness.cli.terminal.escapes import Splitter, without_sequences

PAUSE = 0.7  # seconds without a key, before which keys were meant for something else
_TICK = 0.05
_LONGEST_ANSWER = 500
_YES, _NO = ("y", "yes"), ("n", "no")


class Withdrawn(Exception):
    """No answer is wanted any more, or the terminal has closed."""


class Interrupted(Exception):
    """The person pressed Ctrl-C."""


class Dialog:
    """Draws from the cursor down, never more than a screenful, and can take that away again."""

    def __init__(self, device: Device, wanted: Callable[[], bool]) -> None:
        self._device, self._wanted = device, wanted
        self._splitter = Splitter()
        self._keys = self._typed()
        self._drawn = 0  # rows above the cursor's

    def agrees(self, lines: Sequence[str], question: str) -> bool:
        """`lines` are plain text. A yes counts only once all of them have been on the screen."""
        rows, columns = size()
        wrapped = [row for line in lines for row in _wrapped(line, columns - 1)]
        room = max(1, rows - 2)
        for start in range(0, len(wrapped) or 1, room):
            self.erase()
            self._show(wrapped[start : start + room])
            if not start:
                self._await_pause()
            if (left := len(wrapped) - start - room) > 0:
                more = self.line(f"{left} more lines. Enter shows them, and n refuses")
                if more.lower() in _NO:
                    return False
        while (word := self.line(f"{question} [y/n]").lower()) not in _YES + _NO:
            pass
        return word in _YES

    def line(self, prompt: str) -> str:
        """One typed line, on the dialog's last row."""
        typed = ""
        while True:
            *_, shown = _wrapped(f"{prompt}: {typed}", size()[1] - 1)
            self._device.write(f"\r{shown}" if is_dumb() else f"\r\x1b[1m{shown}\x1b[0m\x1b[K")
            key = next(self._keys)
            if key in "\r\n":
                return typed.strip()
            if key in "\x7f\b":
                typed = typed[:-1]
            elif key == "\x15":
                typed = ""
            elif key.isprintable():
                typed = (typed + key)[:_LONGEST_ANSWER]

    def erase(self) -> None:
        up = f"\x1b[{self._drawn}A" if self._drawn else ""
        self._device.write("\r\n" if is_dumb() else f"\r{up}\x1b[J")
        self._drawn = 0

    def _show(self, rows: Sequence[str]) -> None:
        self._device.write("".join(f"{row}\r\n" for row in rows))
        self._drawn += len(rows)

    def _await_pause(self) -> None:
        quiet_since = time.monotonic()
        while time.monotonic() < quiet_since + PAUSE:
            if self._read() or self._device.unsent:
                quiet_since = time.monotonic()

    def _typed(self) -> Iterator[str]:
        while True:
            yield from self._read()

    def _read(self) -> str:
        """Keys. The terminal's replies are left out: a program can ask for one that ends in y."""
        data = self._device.exchange(_TICK)
        if self._device.closed or not self._wanted():
            raise Withdrawn
        if b"\x03" in data:
            raise Interrupted
        if data == b"\x1b":  # the Escape key, which must not swallow the next one
            return ""
        return without_sequences(self._splitter.feed(data))


def _wrapped(line: str, width: int) -> list[str]:
    """Rows that continue a quoted line are quoted too, so that none can pass for our own."""
    from rich.cells import chop_cells

    head, bar, quoted = line.partition("│ ")
    if not bar or head.strip():
        return chop_cells(line, max(2, width)) or [""]
    return [head + bar + row for row in chop_cells(quoted, max(2, width - len(head + bar))) or [""]]
