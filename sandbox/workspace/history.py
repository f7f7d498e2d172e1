"""An earlier commit of the checkout, as a snapshot on a baseline. The host's git only reads."""

import os
from pathlib import Path

from sandbox.policy import Policy
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.hostgit import GitFailed, git, read_blobs
from sandbox.workspace.names import ancestors, is_inside
from sandbox.workspace.snapshot import EXECUTABLE, LINK, PLAIN, Content, Entry, Snapshot
from sandbox.workspace.store import Store


def resolve(checkout: Path, ref: str) -> str | None:
    """The id of the commit that `ref` names, if there is one."""
    try:
        name = git(checkout, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except (GitFailed, ValueError):
        return None
    return name.decode().strip()


def snapshot_at(
    store: Store,
    baseline: Baseline,
    checkout: Path,
    policy: Policy,
    commit: str | None,
    code: tuple[str, ...],
) -> Snapshot | None:
    """The snapshot that turns the baseline into a commit, or None if git lacks the commit.

    The default is HEAD in a changed checkout, else HEAD~. `code` holds source files' suffixes.
    """
    try:
        changes = _changes(baseline, checkout, policy, commit or "HEAD")
        # A log or a patch that lies about, untracked, does not make a checkout a changed one.
        edited = (entry or baseline.tracked(p) or p.endswith(code) for p, entry in changes.items())
        if not (commit or any(edited)):
            changes = _changes(baseline, checkout, policy, "HEAD~")
        wanted = {path: entry for path, entry in changes.items() if entry}
        contents = read_blobs(checkout, [oid for _, oid in wanted.values()])
        files: dict[str, Entry | None] = dict.fromkeys(changes)
        for (path, (mode, _)), data in zip(wanted.items(), contents, strict=True):
            files[path] = store.keep(Content(data, mode))
    except GitFailed:
        return None
    return Snapshot(files)


def _changes(
    baseline: Baseline, checkout: Path, policy: Policy, commit: str
) -> dict[str, tuple[int, str] | None]:
    """What would have to be written or deleted to make the baseline that commit."""
    tree: dict[str, tuple[int, str]] = {}  # mode and object id, by path
    for line in filter(None, os.fsdecode(git(checkout, "ls-tree", "-rz", commit)).split("\0")):
        facts, _, path = line.partition("\t")
        mode, _, oid = facts.split()
        tree[path] = int(mode, 8), oid
    submodules = {path for path, (mode, _) in tree.items() if mode not in (PLAIN, EXECUTABLE, LINK)}
    changes: dict[str, tuple[int, str] | None] = {
        path: None
        for path, row in baseline.rows.items()
        if path not in tree and row.origin != "ignored" and submodules.isdisjoint(ancestors(path))
    }
    absent = set(baseline.restrictions.absent)
    for path, entry in tree.items():
        row = baseline.rows.get(path)
        same = row is not None and (row.mode, row.oid) == entry
        if same or path in submodules or path in absent or baseline.restrictions.hides(path):
            continue
        if is_inside(path) and policy.readable(path, True):
            changes[path] = entry
    return changes
