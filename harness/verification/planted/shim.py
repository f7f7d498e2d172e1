"""What every hook written in Python shares. Planted as `jev_shim.py` in the rig's folder.

`JEV_RIG` names that folder for as long as no hook has taken charge of a process.
"""

from __future__ import annotations

import os

FOLDER = __file__.rpartition("/")[0]


def on_duty() -> bool:
    return os.environ.get("JEV_RIG") == FOLDER


def stand_down() -> None:
    """Put the environment back, so that a tool which the tests start is not taken for the tests."""
    os.environ.pop("JEV_RIG", None)
    for name in ("PATH", "PYTHONPATH"):
        entries = os.environ.get(name, "").split(":")
        rest = [entry for entry in entries if not entry.startswith(FOLDER)]
        if not rest:
            del os.environ[name]
        elif rest != entries:
            os.environ[name] = ":".join(rest)
