"""Making, unlocking and removing folders during an apply. A snapshot, like git, holds none.

Every method is safe to repeat, because recovery does not know how far a killed swap got.
"""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from sandbox.workspace.access import Access, access_to
from sandbox.workspace.folder import Folder, Owner
from sandbox.workspace.names import ancestors, folders_of, join


def folders_around(checkout: Folder, paths: Collection[str]) -> dict[str, Access]:
    """The folders that hold these paths, the root among them, and any that are in their way."""
    names = {"", *folders_of(paths)}
    for path in filter(checkout.is_folder, paths):
        walk = os.walk(f"{checkout.root}/{path}")
        names.update(os.path.relpath(folder, checkout.root) for folder, _, _ in walk)
    return {path: each for path, each in access_to(checkout, names).items() if each.is_folder}


class Parents:
    """A swap's folders: those `found` before it, and those `wanted` after it, even if empty."""

    def __init__(self, checkout: Folder, found: Mapping[str, Access], draft: str) -> None:
        """A new folder is named `draft` until it has its access."""
        self._checkout = checkout
        self._draft = draft
        self.found = found
        self.wanted: Mapping[str, Access] = {}

    def unlock(self) -> None:
        """Make read-only folders writable, for the length of the swap."""
        for path, access in self.found.items():
            self._chmod(path, access.st_mode, _unlocked(access).st_mode)

    def lock(self) -> None:
        for path, access in {**self.wanted, **self.found}.items():
            self._chmod(path, _unlocked(access).st_mode, access.st_mode)

    def make(self, folders: Iterable[str]) -> None:
        """Make those that are missing: as they were found, as they are wanted, or as mkdir does."""
        for path in sorted(filter(None, folders)):
            if self._checkout.is_folder(path):
                continue
            access = self.found.get(path) or self.wanted.get(path)
            with self._checkout.beside(path) as (at, name):
                bits = _unlocked(access).st_mode & 0o777 if access else 0o777
                os.mkdir(self._draft, bits, dir_fd=at)
                try:
                    if access:
                        _unlocked(access).grant(at, self._draft)
                    elif owner := self.owner_in(at):
                        os.chown(self._draft, *owner, dir_fd=at, follow_symlinks=False)
                    os.rename(self._draft, name, src_dir_fd=at, dst_dir_fd=at)
                except OSError:
                    os.rmdir(self._draft, dir_fd=at)
                    raise

    def arrange(self, emptied: Iterable[str]) -> None:
        """End a swap: remove the folders that it `emptied`, and leave those that are wanted."""
        self.prune(path for path in emptied if path not in self.wanted)
        self._make_where_possible(self.wanted)

    def restore(self, made: Iterable[str]) -> None:
        """Go back: remove the empty folders that the swap `made`, and bring back those it found."""
        new = {*made, *self.wanted} - self.found.keys()
        self.prune([*new, *(join(folder, self._draft) for folder in (*new, *self.found))])
        self._make_where_possible(self.found)

    def _make_where_possible(self, folders: Iterable[str]) -> None:
        for path in sorted(folders):
            with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
                self.make([path])

    def prune(self, folders: Iterable[str]) -> None:
        for path in sorted(folders, reverse=True):
            self._checkout.remove_if_empty(path)

    def stand_in(self, path: str, slot: str) -> None:
        """Make a folder at `slot` whose files inherit what a new file at `path` would.

        It is made in place and then moved, because only the kernel can hand on a setgid group
        that this user is not in.
        """
        above = [*ancestors(path), ""]
        nearest = next(folder for folder in above if folder in self.found)
        with self._checkout.beside(join(nearest, self._draft)) as (at, name):
            os.mkdir(name, dir_fd=at)
            os.rename(name, f"{self._checkout.root}/{slot}", src_dir_fd=at)
        planned = (self.wanted.get(folder) for folder in above[: above.index(nearest)])
        if access := next(filter(None, planned), None):
            with self._checkout.beside(slot) as (at, moved):
                _unlocked(access).grant(at, moved)

    def owner_in(self, at: int) -> Owner | None:
        """Whom root gives a new file to. A setgid folder has chosen the group already."""
        owner = self._checkout.owner
        return (owner[0], -1) if owner and os.fstat(at).st_mode & stat.S_ISGID else owner

    def _chmod(self, path: str, old: int, new: int) -> None:
        if old != new and (found := self._checkout.stat(path)) and found.st_mode == old:
            # Somebody else's folder may let us write through its group, or else the swap fails.
            with suppress(PermissionError), self._checkout.beside(path) as (at, name):
                os.chmod(name, stat.S_IMODE(new), dir_fd=at)


def _unlocked(access: Access) -> Access:
    return access._replace(st_mode=access.st_mode | stat.S_IWUSR)
