"""Showing watchers what a running command prints."""

from collections.abc import Callable

from harness.eventlog.events import Printed
from harness.eventlog.executor import Call

_TAIL = 1000


def setting_up(call: Call) -> Callable[[str], None]:
    """A listener that shows watchers what a set-up is at."""

    def show(text: str) -> None:
        call.latest = Printed(text, setup=True)

    return show


class Tail:
    """Shows watchers the end of some output as it comes."""

    def __init__(self, call: Call) -> None:
        self._call, self._end = call, b""

    def __call__(self, chunk: bytes) -> None:
        # Without its NULs, a secret in UTF-16 is recognised and redacted like any other.
        self._end = (self._end + chunk.replace(b"\0", b""))[-_TAIL:]
        text = self._end.decode(errors="replace")
        # The first word may be the end of a secret, which would no longer be recognised.
        self._call.latest = Printed(text.split(None, 1)[-1] if len(self._end) == _TAIL else text)
