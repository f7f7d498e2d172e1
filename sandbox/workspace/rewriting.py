"""Choosing what the sandbox sees of each commit, by undoing commits on the baseline's files.

Only the baseline's own paths ever appear. A file whose earlier version may not be shown is held:
it stays as it is in all older commits, whose messages say so.
"""

import hashlib
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from sandbox.policy import Policy
from sandbox.workspace.attributes import UNSET, attributes, filters
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.commit_log import CommitLog, Logged, Version
from sandbox.workspace.folder import Folder
from sandbox.workspace.hostgit import git
from sandbox.workspace.listing import Source
from sandbox.workspace.names import ancestors, is_inside, shown
from sandbox.workspace.private_files import private_texts
from sandbox.workspace.screening import Screen
from sandbox.workspace.snapshot import LINK, Content

MAX_COMMITS = 50
MAX_VERSION = 256 << 10
MAX_BYTES = 2 << 20
"""Of earlier versions in all. The newest come first, as with `MAX_PATHS`."""
MAX_PATHS = 200
MAX_HIDDEN = 8 << 20
"""With more hidden bytes than this to compare old text with, there is no history."""
_LEAST = 4 << 10  # what a smaller file counts as, which bounds their number too

_JEVBOX = b"jevbox <jevbox@localhost>"
_SUBMODULE = 0o160000
_MESSAGE = 4000  # bytes
_NAMED = 10


class Step(NamedTuple):
    """A commit as the sandbox will have it."""

    commit: Logged
    """Its id is empty if the checkout has no such commit."""
    paths: list[str]
    others: int
    """How many more paths it changes, which may not be named."""
    before: dict[str, Content | None]


class Rewriter:
    def __init__(self, log: CommitLog, baseline: Baseline, source: Source, policy: Policy) -> None:
        self._log, self._baseline, self._source, self._policy = log, baseline, source, policy
        self._absent = set(baseline.restrictions.absent)
        self._present = {path for path, row in baseline.rows.items() if row.origin != "ignored"}
        self._cleared: dict[str, set[bytes]] = {}  # each file's lines that need no screening
        self._held: set[str] = set()
        self._converted: set[str] = set()  # unchanged, yet not the bytes that git has
        self._modes = self._setting("core.filemode")

    def steps(self) -> list[Step]:
        """The newest first. Empty if nothing can be shown."""
        if not (commits := self._log.commits(MAX_COMMITS)):
            return []
        files = self._log.files()
        commits.insert(0, self._uncommitted(commits[0], files))
        changed = dict.fromkeys(path for commit in commits for path in commit.before)
        gone = filter(is_inside, changed.keys() - self._present)
        hidden = {path for path in gone if not self._policy.readable(path, True)}
        plain = set(
            filter(self._is_open, islice(filter(self._baseline.tracked, changed), MAX_PATHS))
        )
        plain -= self._converted | filters(Path(self._source.checkout), plain).keys()
        self._held = changed.keys() - plain

        secret = {*_versions(commits, hidden), *(files[p].oid for p in hidden & files.keys())}
        wanted = [oid for oid in _versions(commits, plain) if oid not in secret]
        sizes = self._log.sizes([*secret, *wanted])
        outside = sorted(path[3:] for path in changed if path.startswith("../"))
        if not (screen := self._screen({o: sizes[o] for o in secret & sizes.keys()}, outside)):
            return []
        blobs = self._log.read(_affordable(wanted, sizes))
        steps = [step for commit in commits if (step := self._undo(commit, blobs, screen))]
        if self._present and not commits[-1].is_root:
            steps.append(Step(_own(commits[-1], b"Earlier history, left out\n"), [], 0, {}))
        return steps

    def _is_open(self, path: str) -> bool:
        """Whether a new file of this name would be copied into a sandbox."""
        baseline = self._baseline
        return (
            not (path in self._absent or path.endswith(".pyc"))
            and is_inside(path)
            and self._policy.readable(path, False)
            and not (baseline.ignore.ignores(path) or baseline.restrictions.hides(path))
        )

    def _uncommitted(self, head: Logged, files: dict[str, Version]) -> Logged:
        """From HEAD to the baseline. A submodule's files count as committed."""
        commit = _own(head, b"Uncommitted changes\n")
        submodules = {path for path, each in files.items() if each.mode == _SUBMODULE}
        for path in sorted(self._present):
            row, old = self._baseline.rows[path], files.get(path)
            if old != (row.mode, row.oid) and submodules.isdisjoint(ancestors(path)):
                commit.before[path] = old
        for path in self._only_converted({p: old for p, old in commit.before.items() if old}):
            del commit.before[path]
        for path in filter(self._is_open, files.keys() - self._present - submodules):
            commit.before[path] = files[path]
            commit.deleted.add(path)
        return commit

    def _only_converted(self, differing: dict[str, Version]) -> list[str]:
        """The files that differ from HEAD only as git has checked them out.

        No filter is run, so a file under one counts as unchanged.
        """
        found, checkout = [], Path(self._source.checkout)
        opaque = attributes(checkout, differing, ("filter", "ident", "working-tree-encoding"))
        links = bool(differing) and self._setting("core.symlinks")
        for path, old in differing.items():
            row = self._baseline.rows[path]
            is_opaque = set(opaque.get(path, {}).values()) - {UNSET}
            if row.oid != old.oid:
                if not (is_opaque or _oid_with_lf(self._baseline.read(path) or b"") == old.oid):
                    continue
                self._converted.add(path)
            if row.mode == old.mode or not (links if LINK in (row.mode, old.mode) else self._modes):
                found.append(path)
        return found

    def _setting(self, name: str) -> bool:
        asked = "config", "--type=bool", "--default=true", name
        return git(self._source.checkout, *asked, user_config=True).strip() == b"true"

    def _screen(self, sizes: dict[str, int], outside: list[str]) -> Screen | None:
        """From the private files, and the hidden ones as they were. None if those are too much."""
        tree, texts = Folder(self._source.checkout), []
        room = MAX_HIDDEN - sum(sizes.values())
        for path in self._source.hidden:
            found = tree.stat(path)
            room -= max(found.st_size if found else 0, _LEAST)
            if room >= 0 and (content := tree.read(path)):
                texts.append(content.data)
        if room < 0:
            return None
        more = (path for path in outside if self._policy.paths.hiding(path, False))
        texts += private_texts(self._source, self._baseline.ignore.prefix, self._present, more)
        return Screen([*texts, *self._log.read(sizes).values()])

    def _undo(self, commit: Logged, blobs: dict[str, bytes], screen: Screen) -> Step | None:
        paths = [path for path in commit.before if path in self._present]
        others = len(commit.before) - len(paths)
        before: dict[str, Content | None] = {}
        for path in paths:
            if not (old := commit.before[path]):
                before[path] = None
                self._present.remove(path)  # an older file of this name was another file
            elif old.oid in blobs and self._may_show(path, blobs[old.oid], screen):
                now = self._baseline.rows[path].mode
                mode = old.mode if self._modes or LINK in (old.mode, now) else now
                before[path] = Content(blobs[old.oid], mode)
            else:
                self._held.add(path)
        deletes = commit.deleted and others <= MAX_PATHS
        if not (paths or commit.is_root or (deletes and all(map(self._is_open, commit.before)))):
            return None
        held = [path for path in paths if path not in before]
        return Step(_screened(commit, screen, held, others), paths, others, before)

    def _may_show(self, path: str, data: bytes, screen: Screen) -> bool:
        if path in self._held or b"\0" in data:
            return False
        if path not in self._cleared:
            self._cleared[path] = set((self._baseline.read(path) or b"").splitlines())
        passes = screen.passes(data, path, self._cleared[path])
        self._cleared[path].update(data.splitlines())  # if they do not pass, the file is held
        return passes


def _oid_with_lf(data: bytes) -> str:
    data = data.replace(b"\r\n", b"\n")
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def _own(beside: Logged, message: bytes) -> Logged:
    return Logged("", False, _JEVBOX, beside.committed, beside.committed, message, {}, set())


def _versions(commits: list[Logged], paths: set[str]) -> list[str]:
    return [old.oid for each in commits for p, old in each.before.items() if old and p in paths]


def _affordable(oids: list[str], sizes: dict[str, int]) -> list[str]:
    small = [oid for oid in dict.fromkeys(oids) if oid in sizes and sizes[oid] <= MAX_VERSION]
    totals = accumulate(max(sizes[oid], _LEAST) for oid in small)
    return [oid for oid, total in zip(small, totals, strict=True) if total <= MAX_BYTES]


def _screened(commit: Logged, screen: Screen, held: list[str], others: int) -> Logged:
    """The commit with an author and a message that may be shown, and a note of what it lacks."""
    message = commit.message
    if others or held or commit.is_root or len(message) > _MESSAGE:
        message = message.partition(b"\n")[0]  # the rest may tell of what is left out
    message = screen.start_of(message).strip()[:_MESSAGE] or b"(message left out)"
    notes = [*map(shown, held[:_NAMED])]
    if more := others + len(held[_NAMED:]):
        notes.append(f"{more} other {'file' if more == 1 else 'files'}")
    if notes:
        message += f"\n\n[jevbox left out the changes to: {', '.join(notes)}]".encode()
    author = commit.author if screen.passes(commit.author) else _JEVBOX
    return commit._replace(author=author, message=message + b"\n")
