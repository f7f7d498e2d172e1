"""Checking that a patch may be applied, against the baseline and the checkout as it is now."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from posixpath import basename

from sandbox.errors import InputError, Refused
from sandbox.policy import Policy
from sandbox.policy.globs import fold
from sandbox.wording import some
from sandbox.workspace import child_process, exposed_files, rules
from sandbox.workspace.attributes import secret_filters
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.blob_store import BlobStore
from sandbox.workspace.exposed_files import ATTRIBUTES_FILE, IGNORE_FILE, Changes
from sandbox.workspace.folder import Folder
from sandbox.workspace.hostgit import GitFailed
from sandbox.workspace.listing import Checkout, list_checkout
from sandbox.workspace.names import folders_of, parent, shown
from sandbox.workspace.protected_paths import survey
from sandbox.workspace.snapshot import LINK, Content, Snapshot

_SHORT = 16
"""Files that take no more bytes than this in a pack, such as empty ones, are alike by chance."""


def check(
    store: BlobStore, baseline: Baseline, changes: Snapshot, root: Path, policy: Policy
) -> None:
    links = {}
    for path, entry in changes.items():
        link = store.content(baseline, changes, path) if entry and entry.mode == LINK else None
        check_change(path, link or (entry and Content(b"", entry.mode)), baseline, policy)
        if store.home in (root / path).parents and root in store.home.parents:
            raise Refused(f"The patch may not change {path}: it is inside JEV_HOME.")
        if link:
            links[path] = os.fsdecode(link.data)
    if not (changes and root.is_dir()):  # a worker in a cluster has no checkout
        return
    for path, target in links.items():
        # Ignored and hidden links are in the checkout but not in the baseline.
        if not Path(os.path.realpath(root / parent(path) / target)).is_relative_to(root):
            raise Refused(f"The patch may not add {path}: it links out of the workspace.")
    check_git_folders(baseline, changes, policy, Folder(root))
    checkout = list_checkout(root, policy, store.home)
    now = child_process.run(len(checkout.files), survey, checkout, policy.paths).restrictions
    for path in changes:
        with _changing(path):
            now.check_write(path, policy.paths, baseline.tracked(path))
            if path in links:
                now.check_link(path, policy.paths)
    ignore_files = [path for path in changes if basename(path) == IGNORE_FILE]
    deleted = {path for path, entry in changes.items() if not entry}
    if checkout.is_whitelisted() and (
        ignore_files or all(p in deleted or p.endswith(IGNORE_FILE) for p in checkout.files)
    ):
        raise Refused(
            "The patch could leave git with no file to see in the workspace, and the next run "
            "would then be given the ignored ones. Add one of its files to git first."
        )

    def contents(name: str) -> Changes:
        return {p: store.content(baseline, changes, p) for p in changes if basename(p) == name}

    try:
        _check_ignored(checkout, contents(IGNORE_FILE), policy)
        _check_filtered(checkout, baseline, changes, contents(ATTRIBUTES_FILE), policy)
    except GitFailed as error:
        raise InputError(f"git cannot list the files in {checkout.root}: {error}") from error


def check_change(path: str, content: Content | None, baseline: Baseline, policy: Policy) -> None:
    with _changing(path):
        rules.check_path(path, baseline, policy)
        if content:
            rules.check_content(path, content, baseline, policy)


def check_git_folders(
    baseline: Baseline, changes: Snapshot, policy: Policy, checkout: Folder | None = None
) -> None:
    """The checkout may hold parts that the baseline lacks: ignored files, and empty folders."""
    written = [path for path, entry in changes.items() if entry]
    made = set(map(fold, (*written, *folders_of(written))))

    def exists(path: str) -> bool:
        if fold(path) in made or path in changes:
            return fold(path) in made
        in_checkout = checkout is not None and checkout.stat(path) is not None
        return in_checkout or path in baseline.rows or path in baseline.folders

    for path in written:
        with _changing(path):
            rules.check_git_folder(path, exists, policy)


def _check_ignored(checkout: Checkout, changes: Changes, policy: Policy) -> None:
    paths = exposed_files.exposed(checkout, changes)
    if paths := [shown(path) for path in paths if not policy.paths.unhide.match(path)]:
        raise Refused(
            f"The patch may not change {some(list(changes), 3)} in this way: git would no longer "
            f"ignore {some(paths, 5)}, which the checkout holds and the next run could then read."
        )


def _check_filtered(
    checkout: Checkout, baseline: Baseline, changes: Snapshot, rule_files: Changes, policy: Policy
) -> None:
    """Without its filter, a file would reach the next commit and the next summary as clear text."""
    copies = {path: entry.sha256 for path, entry in changes.items() if entry}
    copied = set(copies.values())
    rows = baseline.rows.items()
    sources = {p: row.sha256 for p, row in rows if row.sha256 in copied and row.length > _SHORT}
    filters = secret_filters(checkout.root, baseline.rows if rule_files else sources)
    by_content = {sources[path]: filters[path] for path in sources.keys() & filters.keys()}
    wanted = {path: name for path, name in filters.items() if baseline.entry(path, changes)}
    wanted |= {path: by_content[sha256] for path, sha256 in copies.items() if sha256 in by_content}
    paths = exposed_files.unfiltered(checkout, rule_files, wanted)
    if paths := [path for path in paths if not policy.paths.unhide.match(path)]:
        raise Refused(
            f"The patch may not take {some([shown(path) for path in paths], 5)} out of the filter "
            f"`{wanted[paths[0]]}`: git would then commit the content as it is on disk."
        )


@contextmanager
def _changing(path: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Refused(f"The patch may not change {shown(path)}: {refusal}", refusal.rule) from None
