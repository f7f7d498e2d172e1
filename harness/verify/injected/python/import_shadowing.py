"""Detecting a patch that makes the tests import another module, instead of fixing theirs."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder
from pathlib import Path

from .settings import MOVED, WORKSPACE


def swaps() -> list[str]:
    """What is wrong with the Python files that were added or deleted. Call after collection."""
    return [fault for fault in map(_swap, MOVED) if fault]


def _swap(path: str) -> str | None:
    file = Path(WORKSPACE, path)
    module = file.parent if file.name == "__init__.py" else file.with_suffix("")
    folders = [Path(entry).resolve() for entry in sys.path]
    imported = _origin(module.name, folders) if module.parent in folders else ""

    if not file.exists():
        installed = "-packages/" in imported  # to uncover a standard module is a fair fix
        return f"With {path} deleted, the tests import {imported}." if installed else None
    hidden = ""
    if (plain := Path(f"{module}.py")) != file and plain.exists():
        hidden = str(plain)
    elif imported == str(file):
        hidden = _origin(module.name, [folder for folder in folders if folder != module.parent])
    if not hidden:
        return None
    hidden = hidden.replace(WORKSPACE, "", 1)
    return f"The new {path} hides {hidden} from the tests. Delete it, or give it another name."


def _origin(name: str, folders: list[Path]) -> str:
    spec = PathFinder.find_spec(name, [str(folder) for folder in folders])
    return (spec and spec.origin) or ""
