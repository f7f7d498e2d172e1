"""Noticing a baseline's pack or pack index that was cut short, without reading either whole."""

import os
from pathlib import Path

from sandbox.workspace.gitpack import PACK

_CHECKSUM = 20  # bytes of SHA-1


def is_whole(folder: Path) -> bool:
    """A pack ends with its checksum, and its index with that same checksum and then its own."""
    try:
        pack = _end(folder / f"{PACK}.pack", _CHECKSUM)
        index = _end(folder / f"{PACK}.idx", 2 * _CHECKSUM)
    except OSError:  # missing, or shorter than its checksums
        return False
    return pack == index[:_CHECKSUM]


def _end(path: Path, count: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(-count, os.SEEK_END)
        return file.read(count)
