"""A pause after a provider's rate limit, shared by every run of a batch."""

import threading
import time

from harness.model.errors import ModelCancelled

POLL_SECONDS = 0.05  # a thread cannot wait on two things at once, so `cancel` is polled


class Throttle:
    """A shared pause that delays every call after any one is rate-limited."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resume_at = 0.0

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def paused_for(self) -> float:
        return max(0.0, self._resume_at - time.monotonic())


def sleep(seconds: float, cancel: threading.Event | None) -> None:
    """Wait, or raise ModelCancelled as soon as `cancel` is set."""
    if (cancel or threading.Event()).wait(seconds):
        raise ModelCancelled("the model call was cancelled")
