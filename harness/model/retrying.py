"""Whether to try a failed call again, and after how long."""

import random

from harness.model.errors import ModelError, ModelTimeout, Transient, Unreachable
from harness.model.progress import Progress
from harness.model.throttle import Throttle

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0
_RETRIES, _UNREACHABLE_RETRIES = 5, 2


class Retries:
    """The failed attempts of one call. `allowed` is the user's limit on them, if there is one."""

    def __init__(self, allowed: int | None, throttle: Throttle | None) -> None:
        self._allowed = allowed
        self._throttle = throttle
        self._attempts = self._garbled = self._unreachable = 0

    def wait_after(self, fault: Transient, progress: Progress) -> float:
        """The seconds to wait before the next attempt. Raises if there is to be none."""
        self._attempts += 1
        left = progress.left()
        back_off = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(self._attempts - 1, 10))
        wait = back_off * random.uniform(0.75, 1)
        if fault.wait is not None:  # a server that keeps saying "now" is not taken at its word
            wait = fault.wait if self._attempts <= _RETRIES else max(wait, fault.wait)
        if self._throttle:
            if fault.status == 429:
                self._throttle.pause(min(wait, max(left, 0)))
            wait = max(wait, self._throttle.paused_for())
        outlasted = wait >= left and self._attempts > _RETRIES
        if self._used_up(fault, begun=progress.size > 0) or outlasted:
            raise ModelError(
                f"{fault}; gave up after attempt {self._attempts}, so try again later"
            ) from None
        if fault.wait and fault.wait >= left:
            raise ModelError(
                f"{fault}; it asks for a wait of {wait:.0f} s, so try again then"
            ) from None
        if wait >= left:
            raise ModelTimeout(f"{fault}; no time is left for another attempt") from None
        return wait

    def _used_up(self, fault: Transient, begun: bool) -> bool:
        """An outage costs only time. Other faults may be billed, or never pass, so they count."""
        if isinstance(fault, Unreachable):
            self._unreachable += 1
        elif begun or fault.status is None:
            self._garbled += 1
        if self._unreachable > _UNREACHABLE_RETRIES:
            return True
        return self._garbled > _RETRIES if self._allowed is None else self._attempts > self._allowed
