"""What every hook written in Python shares. Injected as `jev_shim.py` in the hooks' folder.

`JEV_HOOKS` names that folder for as long as no hook has taken charge of a process.
"""

from __future__ import annotations

import os

FOLDER = __file__.rpartition("/")[0]


def is_active() -> bool:
    return os.environ.get("JEV_HOOKS") == FOLDER


def deactivate() -> None:
    """Put the environment back, so that a tool which the tests start is not taken for the tests."""
    os.environ.pop("JEV_HOOKS", None)
    for name in ("PATH", "PYTHONPATH"):
        entries = os.environ.get(name, "").split(":")
        rest = [entry for entry in entries if not entry.startswith(FOLDER)]
        if not rest:
            del os.environ[name]
        elif rest != entries:
            os.environ[name] = ":".join(rest)


def real(program: str) -> str:
    """What a program's name would mean without the shims. A path, or a missing name, is kept."""
    folders = () if "/" in program else os.environ.get("PATH", "").split(":")
    paths = (f"{folder or '.'}/{program}" for folder in folders if not folder.startswith(FOLDER))
    return next((p for p in paths if os.path.isfile(p) and os.access(p, os.X_OK)), program)
