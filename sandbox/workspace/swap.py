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
from sandbox.workspace.access import Access, access_to, from_json
from sandbox.workspace.folder import OPEN_FOLDER, Folder, create_at, remove_tree, storing
from sandbox.workspace.names import ancestors, folders_of, parent, shown, within
from sandbox.workspace.parent_folders import Parents, folders_around
from sandbox.workspace.snapshot import LINK, PLAIN, Content, Entry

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
    """One atomic change to a checkout. The caller holds `locked(checkout)`."""

    def __init__(
        self, checkout: Path, changes: Changes, folders: Mapping[str, Access], journal: Path
    ) -> None:
        """`folders` are those around the changes, as they are before the swap."""
        found = checkout.stat()
        self._checkout = Folder(checkout, None if os.geteuid() else (found.st_uid, found.st_gid))
        self.checkout, self.changes = checkout, changes
        self._steps = [_Step(n, path, *changes[path]) for n, path in enumerate(changes)]
        self._journal = journal
        self._work = f".jevbox-{journal.stem}"
        self.parents = Parents(self._checkout, folders, f"{self._work}-new")

    @classmethod
    def plan(cls, checkout: Path, changes: Changes, journals: Path) -> "Swap":
        """Leave out what is done already, and raise Conflict for what somebody else changed."""
        with storing(checkout):
            found = {path: Folder(checkout).entry(path) for path in changes}
            if stale := [path for path, entry in found.items() if entry not in changes[path]]:
                raise _conflict(stale)
            pending = {path: pair for path, pair in changes.items() if found[path] != pair[1]}
            folders = folders_around(Folder(checkout), pending)
        return cls(checkout, pending, folders, journals / f"{uuid.uuid4().hex}.json")

    @classmethod
    def resume(cls, journal: Path) -> "Swap":
        try:
            checkout, changes, *folders = json.loads(journal.read_bytes())
        except ValueError as error:
            raise StorageError(f"The apply journal {journal} is damaged. Remove it.") from error
        pairs = {p: (a and Entry(*a), b and Entry(*b)) for p, (a, b) in changes.items()}
        found, wanted = map(from_json, folders or ({}, {}))  # older journals name no folders
        swap = cls(Path(checkout), pairs, found, journal)
        swap.parents.wanted = wanted
        return swap

    @contextmanager
    def drafted(
        self,
        read: Callable[[str], bytes],
        access: Mapping[str, Access],
        twins: Mapping[str, str],
        keep: Callable[[Path, bytes], None],
    ) -> Iterator[dict[str, Access]]:
        """Prepare the new files, yield the access that they got, and then swap them in.

        `read` gives a path's new content, and `keep` writes the journal atomically. A file or
        folder with no `access` gets what a new one would. A path in `twins` becomes a hard link
        to the one that it names.
        """
        self.parents.wanted = {path: each for path, each in access.items() if each.is_folder}
        record = [self._checkout.root, self.changes, self.parents.found, self.parents.wanted]
        keep(self._journal, json.dumps(record).encode())
        _sync(self._journal)
        with storing(self.checkout):
            try:
                self.parents.unlock()
                yield self._draft(read, access, twins)
                self._exchange()
                self._commit()
            finally:
                self.settle()

    def settle(self) -> None:
        """Go back unless the swap was committed, then tidy up. Safe to repeat."""
        if self._checkout.is_folder(self._work):
            self._go_back()
            self._commit()
        remove_tree(str(self.checkout / f"{self._work}-done"))
        self.parents.lock()
        self._journal.unlink(missing_ok=True)

    def _draft(
        self, read: Callable[[str], bytes], access: Mapping[str, Access], twins: Mapping[str, str]
    ) -> dict[str, Access]:
        self._checkout.put(f"{self._work}/.gitignore", Content(b"*\n", PLAIN))
        slots: dict[str, str] = {}
        stand_ins: dict[str, str] = {}
        with self._checkout.beside(f"{self._work}/") as (work, _):
            # Private files pass through here, outside the folders that kept them private.
            os.fchmod(work, stat.S_IMODE(os.fstat(work).st_mode) & ~0o077)
            for number, path, _, after in self._steps:
                if not after:
                    continue
                slot = slots[path] = self._slot(number, "new")
                if path in twins and self._link(slots.get(twins[path], twins[path]), slot):
                    continue
                if parent(path) not in stand_ins:
                    stand_ins[parent(path)] = self._slot(number, "in")
                    self.parents.stand_in(path, stand_ins[parent(path)])
                with self._checkout.beside(f"{stand_ins[parent(path)]}/file") as (at, name):
                    create_at(at, name, Content(read(path), after.mode), self.parents.owner_in(at))
                    if path in access and access[path].suits(after.mode):
                        access[path].grant(at, name)
                    os.rename(name, self.checkout / slot, src_dir_fd=at)
                if after.mode != LINK:
                    _sync(self.checkout / slot)
        given = access_to(self._checkout, slots.values())
        return {path: given[slot] for path, slot in slots.items()}

    def _link(self, twin: str, slot: str) -> bool:
        with suppress(OSError), self._checkout.beside(twin) as (at, name):
            os.utime(name, dir_fd=at, follow_symlinks=False)  # or a build would miss the change
            os.link(name, self.checkout / slot, src_dir_fd=at, follow_symlinks=False)
            return True
        return False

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
                    self._place(self._slot(number, "new"), path)
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.ELOOP):
                    raise _conflict([path]) from error
                raise
        self.parents.arrange(folders_of(step.path for step in self._steps if not step.after))

    def _go_back(self) -> None:
        for number, path, before, after in self._steps:
            reached = not before or self._checkout.stat(self._slot(number, "old"))
            if after and reached and self._checkout.entry(path) == after:
                self._checkout.remove(path)
        self.parents.restore(folders_of(self.changes))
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
            self.parents.prune(each for each in self.parents.found if within(each, path))
        self.parents.make(ancestors(path))
        source = self.checkout / slot
        with self._checkout.beside(path) as (at, name):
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
