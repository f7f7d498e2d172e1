"""Skipping `coverage report` and the like when only a few tests run: they meet no threshold."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from . import selection
from .activation import around

_REPORTS = ("annotate", "combine", "html", "json", "lcov", "report", "xml")


@around(sys.modules["coverage.cmdline"].CoverageScript, "command_line")
def _command(real: Callable[..., Any], script: Any, argv: list[str]) -> Any:
    return 0 if selection.ACTIVE and argv and argv[0] in _REPORTS else real(script, argv)
