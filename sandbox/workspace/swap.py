"""Compare-and-swap of many files in the checkout: all of them or none, even if we are killed.

New contents are written to a work folder in the checkout first. Then each old file is moved into
that folder and compared there, where no editor can reach it, and the new one takes its place.
Renaming the work folder commits. Until then, the journal and the work folder suffice to go back,
and going back needs no disk space.
"""

import errno
import fcntl
import json
import os
import stat
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import Conflict, InputError, StorageError
from sandbox.wording import some
from sandbox.workspace.access import Access, access_to
from sandbox.workspace.folder import OPEN_FOLDER, Folder, create_at, remove_tree, storing
from sandbox.workspace.names import ancestors, folders_of, shown
from sandbox.workspace.snapshot import EXECUTABLE, LINK, PLAIN, Content, Entry

Changes = Mapping[str, tuple[Entry | None, Entry | None]]
"""For each path, what must be there and what is to replace it."""

_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


class _Step(NamedTuple):
    number: int  # names its files in the work folder
    path: str
    before: Entry | None
    after: Entry | None


@contextmanager
def locked(checkout: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    """The lock is on the folder itself, so it also holds between different JEV_HOMEs.

    A thread that has it may take it again.
    """
    if checkout in _held.get():
        yield
        return
    try:
        folder = os.open(checkout, OPEN_FOLDER)
    except OSError as error:
        raise InputError(f"Cannot open the workspace {checkout}: {error.strerror}.") from error
    holding = _held.set((*_held.get(), checkout))
    try:
        with suppress(OSError):  # NFS cannot lock a folder; each swap still compares
            fcntl.flock(folder, how)
        yield
    finally:
        _held.reset(holding)
        os.close(folder)


class Swap:
    """The caller holds `locked(checkout)`."""

    def __init__(self, checkout: Path, changes: Changes, journal: Path) -> None:
        found = checkout.stat()
        self._checkout = Folder(checkout, None if os.geteuid() else (found.st_uid, found.st_gid))
        self._changes = changes
        self._steps = [_Step(n, path, *changes[path]) for n, path in enumerate(changes)]
        self._journal = journal
        self._work = f".jevbox-{journal.stem}"
        self.former: Mapping[str, Access] = {}
        """For the files and folders that this swap brings back, the access that they had."""

    @classmethod
    def plan(cls, checkout: Path, changes: Changes, journals: Path) -> "Swap":
        """Leave out what is done already, and raise Conflict for what somebody else changed."""
        with storing(checkout):
            found = {path: Folder(checkout).entry(path) for path in changes}
        if stale := [path for path, entry in found.items() if entry not in changes[path]]:
            raise _conflict(stale)
        pending = {path: pair for path, pair in changes.items() if found[path] != pair[1]}
        return cls(checkout, pending, journals / f"{uuid.uuid4().hex}.json")

    @classmethod
    def resume(cls, journal: Path) -> "Swap":
        try:
            checkout, changes = json.loads(journal.read_bytes())
        except ValueError as error:
            raise StorageError(f"The apply journal {journal} is damaged. Remove it.") from error
        pairs = {p: (a and Entry(*a), b and Entry(*b)) for p, (a, b) in changes.items()}
        return cls(Path(checkout), pairs, journal)

    @property
    def checkout(self) -> Path:
        return Path(self._checkout.root)

    def at_risk(self) -> dict[str, Access]:
        """The access to each file and folder that this swap may take away."""
        going = [p for p, (_, after) in self._changes.items() if not after or after.mode == LINK]
        return access_to(self._checkout, [*going, *folders_of(going)])

    def run(self, read: Callable[[str], bytes], keep: Callable[[Path, bytes], None]) -> None:
        """`read` gives a path's new content; `keep` writes the journal atomically."""
        if not self._changes:
            return
        keep(self._journal, json.dumps([self._checkout.root, self._changes]).encode())
        _sync(self._journal)
        with storing(self.checkout):
            try:
                self._draft(read)
                self._exchange()
                self._commit()
            finally:
                self.settle()

    def settle(self) -> None:
        """Go back unless the swap was committed, then tidy up. Safe to repeat."""
        undone = self._checkout.is_folder(self._work)
        if undone:
            self._go_back()
        gone = [step.path for step in self._steps if not (step.before if undone else step.after)]
        for folder in sorted(folders_of(gone), reverse=True):
            self._checkout.remove_if_empty(folder)
        with suppress(FileNotFoundError):
            self._commit()
        remove_tree(str(self.checkout / f"{self._work}-done"))
        self._journal.unlink(missing_ok=True)

    def _draft(self, read: Callable[[str], bytes]) -> None:
        self._checkout.put(f"{self._work}/.gitignore", Content(b"*\n", PLAIN))
        known = (*self.former.items(), *access_to(self._checkout, self._changes).items())
        files = {path: access for path, access in known if stat.S_ISREG(access.st_mode)}
        with self._checkout.beside(f"{self._work}/") as (work, _):
            # Private files pass through here, outside the folders that kept them private.
            os.fchmod(work, stat.S_IMODE(os.fstat(work).st_mode) & ~0o077)
            for number, path, _, after in self._steps:
                if not after:
                    continue
                name = f"{number}.new"
                create_at(work, name, Content(read(path), after.mode), self._checkout.owner)
                if after.mode != LINK:
                    _sync(self.checkout / self._slot(number, "new"))
                    if path in files:
                        files[path].grant(work, name, executable=after.mode == EXECUTABLE)

    def _exchange(self) -> None:
        # Deletions go first: they free the names that turn from file to folder or back.
        for number, path, before, after in sorted(self._steps, key=lambda s: bool(s.after)):
            try:
                if before:
                    with self._checkout.beside(path) as (at, name):
                        os.rename(name, self.checkout / self._slot(number, "old"), src_dir_fd=at)
                    if self._checkout.entry(self._slot(number, "old")) != before:
                        raise _conflict([path])
                if after:
                    self._bring_back_folders(path)
                    self._place(self._slot(number, "new"), path)
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.ELOOP):
                    raise _conflict([path]) from error
                raise

    def _bring_back_folders(self, path: str) -> None:
        for folder in sorted(ancestors(path)):
            access = self.former.get(folder)
            if access and stat.S_ISDIR(access.st_mode) and not self._checkout.stat(folder):
                self._checkout.make(folder)
                with self._checkout.beside(folder) as (at, name):
                    access.grant(at, name, executable=True)

    def _go_back(self) -> None:
        for number, path, before, after in self._steps:
            reached = not before or self._checkout.stat(self._slot(number, "old"))
            if after and reached and self._checkout.entry(path) == after:
                self._checkout.remove(path)
        for number, path, before, _ in self._steps:
            old = self._slot(number, "old")
            if self._checkout.stat(old):
                try:
                    self._place(old, path)
                except (FileExistsError, NotADirectoryError):
                    # The user has written here since. Theirs stays, and so does an edit we moved.
                    if self._checkout.entry(old) not in (before, self._checkout.entry(path)):
                        self._place(old, f"{path.replace('/', '_')[-200:]}{self._work}")

    def _commit(self) -> None:
        (self.checkout / self._work).rename(self.checkout / f"{self._work}-done")

    def _slot(self, number: int, side: str) -> str:
        return f"{self._work}/{number}.{side}"

    def _place(self, slot: str, path: str) -> None:
        """Move a file out of the work folder, never over another file."""
        if self._checkout.is_folder(path):
            for folder in sorted(folders_of(self._changes) | {path}, reverse=True):
                if path in (folder, *ancestors(folder)):
                    self._checkout.remove_if_empty(folder)
        source = self.checkout / slot
        with self._checkout.beside(path, create=True) as (at, name):
            try:
                os.link(source, name, dst_dir_fd=at, follow_symlinks=False)
            except OSError as error:  # some file systems have no hard links
                if self._checkout.stat(path):
                    raise FileExistsError(errno.EEXIST, error.strerror) from error
                os.rename(source, name, dst_dir_fd=at)
            else:
                source.unlink()


def _sync(path: Path) -> None:
    """Or a power cut could leave an empty file in the place of the user's."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _conflict(paths: list[str]) -> Conflict:
    names = some(sorted(map(shown, paths)))
    return Conflict(f"The checkout has other changes to {names}; nothing was written.", paths)
