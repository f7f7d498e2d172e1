"""pytest's node ids as seen from the workspace's root, wherever pytest's own root is."""

from __future__ import annotations

import posixpath

from .settings import WORKSPACE

_root = "."
_paths: dict[str, str] = {}  # filled in during collection, before a test can mock `os.path`


def start_from(root: str) -> None:
    global _root
    _root = posixpath.relpath(root, WORKSPACE)
    _paths.clear()


def identify(nodeid: str) -> str:
    path, separator, rest = nodeid.partition("::")
    if path not in _paths:
        _paths[path] = posixpath.normpath(posixpath.join(_root, path))
    return _paths[path] + separator + rest
