"""Which tests a repeat or a probe runs."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from . import settings

ACTIVE = settings.SELECTED is not None
_SELECTED = settings.SELECTED or set()
FILES = {test.partition("::")[0] for test in _SELECTED}


def wants_file(path: str) -> bool:
    return not ACTIVE or path in FILES or not _SELECTED.isdisjoint(_scopes(path))


def reaches_into(scope: str) -> bool:
    """Whether a selected test is in this file or folder."""
    return any(scope in _scopes(file) for file in FILES)


def chosen(tests: Iterable[str]) -> set[str]:
    """Those of the collected tests that are to run."""
    tests = set(tests)
    if not ACTIVE:
        return tests
    # The id of a case may hold an address or a random value. Its function is then run whole.
    wanted = _SELECTED | {test.partition("[")[0] for test in _SELECTED - tests if test[-1:] == "]"}
    # A subtest cannot run without its test.
    wanted |= {test.partition("::subtest ")[0] for test in _SELECTED}
    return {test for test in tests if not wanted.isdisjoint(_scopes(test))}


def allow_twice(method: Any) -> None:
    """Hypothesis objects to a method that is called on a second instance of its class."""
    method = getattr(method, "__func__", method)
    if usual := getattr(method, "_hypothesis_internal_use_settings", None):
        checks = list(sys.modules["hypothesis"].HealthCheck)
        method._hypothesis_internal_use_settings = type(usual)(usual, suppress_health_check=checks)


def _scopes(test: str) -> Iterator[str]:
    """The test's id, and that of each function, class, file and folder around it."""
    yield from (test, ".")
    function = test.partition("[")[0]
    for separator in ("::", "/"):
        parts = function.split(separator)
        yield from (separator.join(parts[: end + 1]) for end in range(len(parts)))
