"""How far a model call has come, and so how much time it has left."""

import math
import time
from collections.abc import Callable

from harness.model.errors import ModelError

MAX_REPLY_BYTES = 8 * 2**20
_TAIL_CHARACTERS = 400
_REPORT_SECONDS = 1.0


class Progress:
    """A deadline that content postpones. The event loop adds content, and the caller reads."""

    def __init__(
        self,
        timeout: float,
        limit: float | None = None,
        on_progress: Callable[[str], None] | None = None,
    ) -> None:
        self.timeout = timeout
        self.limit = math.inf if limit is None else limit
        self.size = 0  # of this attempt's reply so far, in characters
        self._on_progress = on_progress
        self._started = self._heard_at = self._reported_at = time.monotonic()
        self._tail = ""

    def begin_attempt(self) -> None:
        self.size, self._tail = 0, ""

    def add(self, text: str, shown: bool = True) -> None:
        """Count a piece of the reply. White space is no sign of life: servers pad with it."""
        self.size += len(text)
        check_size(self.size)
        if shown:
            self._tail = (self._tail + text)[-_TAIL_CHARACTERS:]
        if text.strip():
            self._heard_at = time.monotonic()

    def report(self) -> None:
        """Tell the caller of any sign of life, even one that adds nothing to show."""
        now, is_news = time.monotonic(), self._heard_at > self._reported_at
        if self._on_progress and is_news and now - self._reported_at >= _REPORT_SECONDS:
            self._reported_at = now
            self._on_progress(self._tail.encode(errors="replace").decode())

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def left(self) -> float:
        return min(self._heard_at + self.timeout, self._started + self.limit) - time.monotonic()


def check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise ModelError(
            f"the model's reply is over {MAX_REPLY_BYTES >> 20} MB; check that the base URL "
            "is a model server, or set max_tokens"
        )
