"""The time limit for one test, kept with signals: it needs no package and no thread."""

from __future__ import annotations

import faulthandler
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from signal import ITIMER_REAL, ITIMER_VIRTUAL, SIGALRM, SIGVTALRM
from types import SimpleNamespace

from . import settings

TIMED_OUT = "Timed out: still running after"
AROUND_TESTS = max(settings.SECONDS, 30)  # imports and fixtures may be slower than any test
RINGS = 5
FEW_HANGS = 3
_real = SimpleNamespace(**vars(signal))
_hung: set[str] = set()


class Timeout(BaseException):
    """Not an `Exception`, which the loop that hangs may well catch."""

    __module__ = "builtins"  # so that messages leave out the hooks' name


def fail_test(message: str) -> None:
    raise Timeout(message)


def fail_fixture(message: str) -> None:
    """unittest survives only an `Exception` in a class's or a module's set-up."""
    raise TimeoutError(message)


@lru_cache(maxsize=None)  # noqa: UP033
def prepare() -> None:
    """Make the signal that ends an uninterruptible loop print where that loop is."""
    faulthandler.register(SIGVTALRM, file=os.dup(2), chain=True)


def _patience(function: str) -> float:
    # The run is red already once a case has hung, so its siblings get less time to do the same.
    # So does every test once a few have hung, or one loop would use up the whole suite's time.
    if function in _hung or len(_hung) >= FEW_HANGS:
        return min(settings.SECONDS, max(1, settings.SECONDS / 10))
    return settings.SECONDS


@contextmanager
def time_limit(fail: Callable[[str], object], test: str | None = None) -> Iterator[None]:
    """Call `fail`, which raises, when the time is up. If the code will not stop, end the process.

    The host then runs the tests again, with this one marked as failed. With no `test`, the limit
    is that for imports and fixtures.
    """
    function = test and test.partition("[")[0]
    seconds = _patience(function) if function else AROUND_TESTS
    rings = 0

    def ring(signum: int, frame: object) -> None:
        __tracebackhide__ = True
        nonlocal rings
        rings += 1
        if rings > RINGS:
            _real.raise_signal(SIGVTALRM)
        if function:
            _hung.add(function)
        fail(f"{TIMED_OUT} {seconds:g} s")

    try:
        # pytest-timeout uses the same timer. Where a project has set it, its choice stands.
        free = not _real.getitimer(ITIMER_REAL)[0]
        previous = free and _real.signal(SIGALRM, ring)
    except ValueError:  # not the main thread
        free = False
    if not free:
        yield
        return
    _real.setitimer(ITIMER_REAL, seconds, max(1.0, seconds / 10))
    # A loop in C never runs Python's handlers. This timer counts CPU time, and its signal kills.
    _real.setitimer(ITIMER_VIRTUAL, 2 * seconds + 1)
    try:
        yield
    finally:
        _real.setitimer(ITIMER_REAL, 0)
        _real.setitimer(ITIMER_VIRTUAL, 0)
        if previous is not None and _real.getsignal(SIGALRM) is ring:
            _real.signal(SIGALRM, previous)
