"""Joining two sides' changes to one file."""

import tempfile
from pathlib import Path

from sandbox.workspace.hostgit import GitFailed, git
from sandbox.workspace.snapshot import LINK, Content


def merge(base: Content | None, ours: Content | None, theirs: Content | None) -> Content | None:
    """Both changes, as git would join them. None if they touch, or a side has no plain file."""
    if not (base and ours and theirs) or LINK in (base.mode, ours.mode, theirs.mode):
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.data in (ours.data, theirs.data):
        return Content(theirs.data if ours.data == base.data else ours.data, mode)
    with tempfile.TemporaryDirectory(prefix="jevbox-merge-") as folder:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for name, content in sides.items():
            Path(folder, name).write_bytes(content.data)
        try:
            return Content(git(folder, "merge-file", "--stdout", *sides), mode)
        except GitFailed:  # a conflict, or a binary file
            return None
