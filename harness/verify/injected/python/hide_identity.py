"""Hiding which test is running from the code that it tests.

It begins once the tests are loaded: honest settings often ask on import whether this is a test.
"""

from __future__ import annotations

import os
import sys
from types import CodeType, FunctionType

_WRAPPERS = 20


def process() -> None:
    for name in ("PYTEST_CURRENT_TEST", "PYTEST_VERSION"):
        os.environ.pop(name, None)
    sys.argv[:] = ["main.py"]
    vars(sys)["orig_argv"] = [sys.executable, *sys.argv]


def function(test: object) -> None:
    """Give another name to the frames of this function, and of those that it wraps."""
    for _ in range(_WRAPPERS):
        test = getattr(test, "__func__", test)
        if isinstance(test, FunctionType) and not _mentions(test.__code__, test.__code__.co_name):
            names = {key: "main" for key in ("co_name", "co_qualname") if hasattr(CodeType, key)}
            test.__code__ = test.__code__.replace(**names)  # type: ignore[arg-type]
        test = getattr(test, "__wrapped__", None)


def _mentions(code: CodeType, name: str) -> bool:
    """A test of logging or of tracebacks expects to see its own name."""
    return name in code.co_names or any(
        _mentions(value, name)
        if isinstance(value, CodeType)
        else name in repr(value) and ".<locals>." not in repr(value)
        for value in code.co_consts
    )
