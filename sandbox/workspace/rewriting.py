"""Choosing what the sandbox sees of each commit, by undoing commits on the baseline's files.

Only the baseline's own paths ever appear. A file whose earlier version may not be shown is held:
it stays as it is in all older commits, whose messages say so.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import FileError
from sandbox.policy import Policy
from sandbox.workspace.attributes import filters
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.commit_log import CommitLog, Logged, Version
from sandbox.workspace.folder import Folder
from sandbox.workspace.listing import Source
from sandbox.workspace.names import ancestors, is_inside, shown
from sandbox.workspace.screening import Screen
from sandbox.workspace.snapshot import Content

MAX_COMMITS = 50
MAX_VERSION = 256 << 10
MAX_BYTES = 4 << 20
"""Of earlier versions in all, and again of the hidden files that they are compared with."""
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
        self._converted: set[str] = set()

    def steps(self) -> list[Step]:
        """The newest first. Empty if nothing can be shown."""
        if not (commits := self._log.commits(MAX_COMMITS)):
            return []
        files = self._log.files()
        commits.insert(0, self._uncommitted(commits[0], files))
        changed = {path for commit in commits for path in commit.before if is_inside(path)}
        hidden = {p for p in changed - self._present if not self._policy.readable(p, True)}
        plain = {path for path in changed if self._baseline.tracked(path) and self._is_open(path)}
        plain -= filters(Path(self._source.checkout), plain).keys()
        self._held = changed - plain

        wanted = [_versions([commit], plain) for commit in commits]
        secret = _versions(commits, hidden) | {files[p].oid for p in hidden & files.keys()}
        sizes = self._log.sizes(secret.union(*wanted))
        if not (screen := self._screen({oid: sizes[oid] for oid in secret & sizes.keys()})):
            return []
        wanted = list(_affordable([oids - secret for oids in wanted], sizes))
        blobs = self._log.read(set[str]().union(*wanted))
        commits = commits[: len(wanted)]
        steps = [step for commit in commits if (step := self._undo(commit, blobs, screen))]
        if self._present and not commits[-1].is_root:
            steps.append(Step(_own(commits[-1], b"Earlier history, left out\n"), [], 0, {}))
        return steps

    def _is_open(self, path: str) -> bool:
        """Whether a new file of this name would be copied into a sandbox."""
        baseline = self._baseline
        return (
            is_inside(path)
            and self._policy.readable(path, False)
            and not (path in self._absent or path.endswith(".pyc"))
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
        for path in filter(self._is_open, files.keys() - self._present - submodules):
            commit.before[path] = files[path]
            commit.deleted.add(path)
        return commit

    def _screen(self, sizes: dict[str, int]) -> Screen | None:
        """From the hidden files as they are, and as they were. None if they are too much."""
        tree, texts = Folder(self._source.checkout), []
        room = MAX_BYTES - sum(sizes.values())
        for path in self._source.hidden:
            with suppress(OSError, FileError):
                found = tree.stat(path)
                room -= max(found.st_size if found else 0, _LEAST)
                if room >= 0 and (content := tree.read(path)):
                    texts.append(content.data)
        return Screen([*texts, *self._log.read(sizes).values()]) if room >= 0 else None

    def _undo(self, commit: Logged, blobs: dict[str, bytes], screen: Screen) -> Step | None:
        paths = [path for path in commit.before if path in self._present]
        others = len(commit.before) - len(paths)
        before: dict[str, Content | None] = {}
        for path in paths:
            if not (old := commit.before[path]):
                before[path] = None
                self._present.remove(path)  # an older file of this name was another file
            elif old.oid in blobs and self._may_show(path, blobs[old.oid], screen):
                before[path] = Content(blobs[old.oid], old.mode)
            else:
                self._held.add(path)
        if not commit.id:
            paths = [path for path in paths if path not in self._converted]
        only_deletes = commit.deleted and all(map(self._is_open, commit.before))
        if not (paths or only_deletes or commit.is_root):
            return None
        held = [path for path in paths if path not in before]
        return Step(_screened(commit, screen, held, others), paths, others, before)

    def _may_show(self, path: str, data: bytes, screen: Screen) -> bool:
        if path in self._held or b"\0" in data:
            return False
        if path not in self._cleared:
            now = self._baseline.read(path) or b""
            if now != data and now == data.replace(b"\n", b"\r\n"):  # as git checks it out
                self._converted.add(path)
                return False
            self._cleared[path] = set(now.splitlines())
        new = set(data.splitlines()) - self._cleared[path]
        self._cleared[path] |= new  # if they do not pass, the file is held
        return screen.passes({line.strip() for line in new})


def _own(beside: Logged, message: bytes) -> Logged:
    return Logged("", False, _JEVBOX, beside.committed, beside.committed, message, {}, set())


def _versions(commits: Iterable[Logged], paths: set[str]) -> set[str]:
    return {old.oid for each in commits for p, old in each.before.items() if old and p in paths}


def _affordable(wanted: list[set[str]], sizes: dict[str, int]) -> Iterator[set[str]]:
    """The blobs to read for each commit, up to and with the commit that uses up the budget."""
    room = MAX_BYTES
    for oids in wanted:
        taken = set()
        for size, oid in sorted((sizes[oid], oid) for oid in oids & sizes.keys()):
            if size <= MAX_VERSION and (room := room - max(size, _LEAST)) >= 0:
                taken.add(oid)
        yield taken
        if room < 0:
            return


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
    author = commit.author if screen.passes({commit.author}) else _JEVBOX
    return commit._replace(author=author, message=message + b"\n")
