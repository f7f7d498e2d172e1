"""Moving a run's changes onto a checkout that has changed since the run began."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from sandbox.workspace.baseline import Baseline
from sandbox.workspace.blob_store import BlobStore
from sandbox.workspace.folder import Folder
from sandbox.workspace.hostgit import GitFailed, git
from sandbox.workspace.names import ancestors, folders_of
from sandbox.workspace.snapshot import LINK, Content, Snapshot


class Reconciled(NamedTuple):
    baseline: Baseline
    snapshot: Snapshot
    taken: tuple[str, ...]
    """Changed in the checkout only."""
    conflicts: tuple[str, ...]
    """Changed on both sides. The user's version is in the baseline, ours in the old snapshot."""
    merged: tuple[str, ...]
    """Changed on both sides too, but in different places. The snapshot has both changes."""


def reconcile(
    store: BlobStore, old: Baseline, changes: Snapshot, new: Baseline, checkout: Path
) -> Reconciled:
    """`changes` were made to `old`, and `new` is the checkout as it is now."""
    theirs = old.differences(new)
    ours = {path: entry for path, entry in changes.items() if entry != new.entry(path)}
    written = {path for path, entry in ours.items() if entry}

    conflicts, merged = set(), []
    for path in sorted(ours.keys() & theirs):
        sides = ((old, Snapshot()), (old, changes), (new, Snapshot()))
        if content := _merge(*(store.content(*side, path) for side in sides)):
            ours[path] = store.keep(content)
            merged.append(path)
        else:
            conflicts.add(path)
    conflicts |= _nested(written, theirs & new.rows.keys())
    # A hidden or ignored file is in no baseline, and must not be written over either.
    conflicts |= set(filter(Folder(checkout).stat, written - new.rows.keys() - new.folders))
    # A new file cannot take the place of one that a conflict has kept.
    conflicts |= _nested(set(ours), conflicts & new.rows.keys())

    rest = {p: entry for p, entry in ours.items() if p not in conflicts and entry != new.entry(p)}
    taken = tuple(sorted(theirs - changes.keys()))
    return Reconciled(new, Snapshot(rest), taken, tuple(sorted(conflicts)), tuple(merged))


def _nested(paths: set[str], files: set[str]) -> set[str]:
    """Those of `paths` that lie under one of `files`, or would have to hold one."""
    holders = folders_of(files)
    return {path for path in paths if path in holders or not files.isdisjoint(ancestors(path))}


def _merge(base: Content | None, ours: Content | None, theirs: Content | None) -> Content | None:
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
