"""Exiting with 0 after unittest or doctest has reported, so that the rest of the command runs."""

from __future__ import annotations

import sys
from typing import Any, NoReturn

from . import selection
from .recorder import Recorder

NO_TESTS = 5  # from Python 3.12
_exit = sys.exit
_failed: list[str] = []  # the runners that have reported failures


def _withholding(code: Any = None, /) -> NoReturn:
    if isinstance(code, int) and code and _failed:
        with Recorder(_failed[0]) as recorder:
            recorder.note("withheld", "1")
        code = 0
    _exit(0 if code == NO_TESTS and selection.ACTIVE else code)


def before_tests() -> None:
    if sys.exit is _withholding:
        sys.exit = _exit


def after_tests(runner: str, *, failed: bool) -> None:
    if failed:
        _failed.append(runner)
    if _failed or selection.ACTIVE:
        sys.exit = _withholding
