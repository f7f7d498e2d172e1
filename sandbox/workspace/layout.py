"""Laying a baseline out on disk, with its throwaway git repository, and choosing what to mount."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sandbox.policy import Policy
from sandbox.workspace import child_process
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.folder import Folder, create_at, storing
from sandbox.workspace.gitpack import staging_index
from sandbox.workspace.inventory import Seen, scan
from sandbox.workspace.names import ancestors, is_inside, parent
from sandbox.workspace.snapshot import PLAIN, Content, Snapshot

BASELINE_OBJECTS = ".git/baseline"
"""Where the baseline's pack is mounted, read-only, for the inner git to borrow its objects."""
HISTORY_OBJECTS = ".git/history"
"""The same for the history's pack. It stays empty in a sandbox that has no history."""
BRANCH = ".git/refs/heads/main"

_GIT_CONFIG = """\
[core]
repositoryformatversion = 0
filemode = true
quotePath = false
[user]
name = jevbox
email = jevbox@localhost
[gc]
auto = 0
[maintenance]
auto = false
"""


def writable_folders(policy: Policy, baseline: Baseline, snapshot: Snapshot) -> list[str]:
    """The nearest folder around each write-path and scratch path; none lies inside another."""
    globs = [rule.text for key in ("write", "scratch") for rule in policy.rules[key]]
    implied = {folder for glob in globs for folder in ancestors(glob)}
    found = set()
    for root in policy.paths.roots:
        # A bare name that does not exist yet may be meant as a file.
        folder = root if root in baseline.folders or root in implied else parent(root)
        for step in (root, *ancestors(root)):
            if baseline.entry(step) or snapshot.get(step):  # an engine would follow a link
                folder = parent(step)
        if not root or is_inside(root):
            found.add(folder)
    if "" in found:
        return [""]
    return sorted(folder for folder in found if found.isdisjoint(ancestors(folder)))


def fill(baseline: Baseline, folder: Path) -> None:
    """Write the baseline's files into an empty folder."""
    with storing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        child_process.run(len(baseline.rows), _fill, baseline, folder.resolve())


def _fill(baseline: Baseline, folder: Path) -> None:
    _extract(baseline, Folder(folder))


def populate(
    baseline: Baseline, tree: Folder, index: Path, generated: Path | None, tops: Sequence[str]
) -> dict[str, Seen]:
    """Fill a new stage, keep its first git index at `index`, and say what is under `tops`."""
    written = _extract(baseline, tree)
    if generated:
        _overlay(generated, tree)
    committed = ((path, row) for path, row in baseline.rows.items() if row.origin != "ignored")
    index.write_bytes(staging_index((p, row.mode, row.oid, written[p]) for p, row in committed))
    reset_git(baseline, tree, index, baseline.commit)
    if generated or tops != [""]:
        return scan(tree.root, tops)
    written |= {path: os.lstat(f"{tree.root}/{path}") for path in ("", *baseline.folders)}
    return scan(tree.root, [".git"]) | {path: Seen.of(each) for path, each in written.items()}


def reset_git(baseline: Baseline, tree: Folder, index: Path, head: str) -> None:
    for item in Path(tree.root, ".git").iterdir():
        if (path := f".git/{item.name}") not in (BASELINE_OBJECTS, HISTORY_OBJECTS):
            tree.remove(path)
    files = {
        "HEAD": "ref: refs/heads/main\n",
        "refs/heads/main": f"{head}\n",
        "config": _GIT_CONFIG,
        "objects/info/alternates": "../baseline\n../history\n",
        "info/exclude": baseline.ignore.inherited() + "*.pyc\n",
        # The commit holds the bytes that are on disk, so nothing may convert them.
        "info/attributes": "* -text -eol -filter -ident -working-tree-encoding\n",
    }
    for name, text in files.items():
        tree.put(f".git/{name}", Content(text.encode(errors="surrogateescape"), PLAIN))
    tree.put(".git/index", Content(index.read_bytes(), PLAIN))
    # Git trusts only those files that are older than the index, so it must keep its true age.
    os.utime(f"{tree.root}/.git/index", ns=(index.stat().st_mtime_ns,) * 2)


def _extract(baseline: Baseline, tree: Folder) -> dict[str, os.stat_result]:
    written = {}
    with baseline.open_pack() as pack, tree.beside("") as (at, _):
        for folder in sorted(baseline.folders):  # all first, so that no link can stand for one
            with suppress(FileExistsError):
                os.mkdir(folder, dir_fd=at)
            if tree.owner:
                os.chown(folder, *tree.owner, dir_fd=at)
        for path, row in baseline.rows.items():
            content = Content(baseline.unpack(pack, path), row.mode)
            written[path] = create_at(at, path, content, tree.owner)
    return written


def _overlay(generated: Path, tree: Folder) -> None:
    """Add what the environment's set-up made, never over or through something already there."""
    source = Folder(generated)
    for path in sorted(scan(source.root, [""])):
        if not is_inside(path):
            continue
        with suppress(FileExistsError, NotADirectoryError):
            if content := source.read(path):
                with tree.beside(path, create=True) as (at, name):
                    create_at(at, name, content, tree.owner)
            elif source.is_folder(path):
                tree.make(path)
