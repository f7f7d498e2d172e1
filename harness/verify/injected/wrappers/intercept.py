"""Injected as `jev_linters`. Finds a linter that Python starts, however that Python was found.

Every Python process calls `intercept` as it starts, so nothing is imported for it.
"""

from __future__ import annotations

import os
import sys

_LINTERS = ("ruff", "mypy", "flake8", "pyright")


def intercept() -> None:
    first, *arguments = getattr(sys, "argv", None) or [""]
    if first != "-m" and first.rpartition("/")[2] not in _LINTERS:
        return
    with open("/proc/self/cmdline", "rb") as file:  # sys.argv does not name the module yet
        words = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
    own = words[: len(words) - len(arguments)]
    tool = own[-1].rpartition("-m" if first == "-m" else "/")[2] if own else ""
    if tool in _LINTERS:
        start = f"{__file__.rpartition('/')[0]}/jev_injected/wrappers/start.py"
        python = sys.executable
        os.execv(python, [python, "-IS", start, tool, python, *own, "--", *arguments])
