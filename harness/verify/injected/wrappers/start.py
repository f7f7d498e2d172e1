"""The entry point of the wrappers: `start.py TOOL COMMAND... -- ARGUMENT...`.

COMMAND starts the real tool. These hooks are injected together, as `jev_injected.wrappers`.
"""

from __future__ import annotations

import sys
from importlib import import_module

# Cargo and Go start these in place of a test executable. Their COMMAND is a job's file.
_PARTS = ("libtest", "rustdoc", "gotest")


def main(tool: str, command: list[str], arguments: list[str]) -> int:
    from ..shim import is_active, real
    from .child import hand_over

    if tool not in _PARTS:
        command = [real(command[0]), *command[1:]]
        if not is_active() or "/" not in command[0]:
            hand_over([*command, *arguments])
    if tool in ("cargo", "go", *_PARTS):
        return int(import_module(f".{tool}", __package__).main(command, arguments))
    from .linters import lint

    return lint(tool, command, arguments)


if __name__ == "__main__":
    sys.path.insert(0, __file__.rsplit("/", 3)[0])
    end = sys.argv.index("--")
    start = import_module("jev_injected.wrappers.start")
    sys.exit(start.main(sys.argv[1], sys.argv[2:end], sys.argv[end + 1 :]))
