"""Access to a folder whose contents are not trusted: no link is followed, no FIFO is opened."""

import errno
import os
import stat
import uuid
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from sandbox.errors import FileError, StorageError
from sandbox.workspace.names import shown
from sandbox.workspace.snapshot import EXECUTABLE, LINK, Content, Entry, git_mode

Owner = tuple[int, int]
"""A user and group id. Only root can hand files over, so elsewhere the owner is None."""

MAX_FILE = 1 << 30
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_DEEPEST = 32
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Folder:
    """Reaches each path one name at a time, so that a link on the way counts as "not there"."""

    def __init__(self, root: str | os.PathLike[str], owner: Owner | None = None) -> None:
        self.root = os.fspath(root)
        self.owner = owner

    @contextmanager
    def beside(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `path`, and the name in it."""
        *steps, name = path.split("/")
        at = os.open(self.root, OPEN_FOLDER)
        try:
            for step in steps:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, dir_fd=at)
                        if self.owner:
                            os.chown(step, *self.owner, dir_fd=at, follow_symlinks=False)
                outer, at = at, os.open(step, OPEN_FOLDER, dir_fd=at)
                os.close(outer)
            yield at, name or "."
        finally:
            os.close(at)

    @contextmanager
    def open(self, folder: str) -> Iterator[int]:
        with self.beside(f"{folder}/" if folder else "") as (at, _):
            yield at

    def stat(self, path: str) -> os.stat_result | None:
        if not path:  # it may be too closed to open
            return os.lstat(self.root + "/")
        with ignoring(_ABSENT), self.beside(path) as (at, name):
            return os.lstat(name, dir_fd=at)
        return None

    def is_folder(self, path: str) -> bool:
        found = self.stat(path)
        return found is not None and stat.S_ISDIR(found.st_mode)

    def read(self, path: str) -> Content | None:
        """A file or a link's target. None for anything else, or nothing."""
        with ignoring(_ABSENT), self.beside(path) as (at, name):
            return read_at(at, name, path)
        return None

    def entry(self, path: str) -> Entry | None:
        content = self.read(path)
        return content.entry() if content else None

    def chmod(self, path: str, bits: int, *, folder: bool = False) -> None:
        """Set the mode of a plain file, or else of a `folder`. Anything else is left alone."""
        kind = stat.S_IFDIR if folder else stat.S_IFREG
        if not path:  # it may be too closed to open
            _chmod_at(None, self.root, bits, kind)
            return
        with ignoring(_ABSENT), self.beside(path) as (at, name):
            _chmod_at(at, name, bits, kind)

    def make(self, folder: str) -> None:
        with self.beside(folder + "/", create=True):
            pass

    def put(self, path: str, content: Content) -> None:
        """Write over whatever is at `path`. A failed write leaves what was there."""
        with self.beside(path, create=True) as (at, name):
            draft = f".{uuid.uuid4().hex}"
            try:
                create_at(at, draft, content, self.owner)
                if self.is_folder(path):
                    self.remove(path)
                os.rename(draft, name, src_dir_fd=at, dst_dir_fd=at)
            except BaseException:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=at)
                raise

    def remove(self, path: str) -> None:
        with ignoring(_ABSENT), self.beside(path) as (at, name):
            if stat.S_ISDIR(os.lstat(name, dir_fd=at).st_mode):
                remove_tree(name, at)
            else:
                os.unlink(name, dir_fd=at)

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError), self.beside(folder) as (at, name):
            os.rmdir(name, dir_fd=at)


@contextmanager
def opened(path: str | Path, flags: int, at: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, flags, dir_fd=at)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read_at(at: int, name: str, path: str) -> Content | None:
    found = os.lstat(name, dir_fd=at)
    mode = git_mode(found.st_mode)
    if mode is None:
        return None
    if mode == LINK:
        return Content(os.readlink(os.fsencode(name), dir_fd=at), LINK)
    # The flags cover a swap for a link or FIFO since the lstat.
    file = os.open(name, OPEN_FILE, dir_fd=at)
    try:
        found = os.fstat(file)
        if not stat.S_ISREG(found.st_mode):
            return None
        parts: list[bytes] = []
        size = 0
        while max(size, found.st_size) <= MAX_FILE:  # it may grow for as long as we read
            if not (part := os.read(file, max(found.st_size, 4096))):
                return Content(b"".join(parts), mode)
            parts.append(part)
            size += len(part)
    finally:
        os.close(file)
    raise FileError(f"{shown(path)} is larger than {MAX_FILE >> 30} GiB. Hide or ignore it.")


def _chmod_at(at: int | None, name: str, bits: int, kind: int) -> None:
    """A plain `chmod` would follow a link that has taken the name since we looked."""
    if not hasattr(os, "O_PATH"):  # not Linux
        os.chmod(name, bits, dir_fd=at, follow_symlinks=False)
        return
    with opened(name, os.O_PATH | os.O_NOFOLLOW, at) as held:
        if stat.S_IFMT(os.fstat(held).st_mode) == kind:
            Path(f"/proc/self/fd/{held}").chmod(bits)


def create_at(at: int, name: str, content: Content, owner: Owner | None) -> os.stat_result:
    """Make a new file or link. Fails if the name is taken."""
    if content.mode == LINK:
        os.symlink(content.data, name, dir_fd=at)
        if owner:
            os.chown(name, *owner, dir_fd=at, follow_symlinks=False)
        return os.lstat(name, dir_fd=at)
    bits = 0o777 if content.mode == EXECUTABLE else 0o666
    file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, bits, dir_fd=at)
    try:
        rest = memoryview(content.data)
        while rest:
            rest = rest[os.write(file, rest) :]
        if owner:
            os.fchown(file, *owner)
        return os.fstat(file)
    finally:
        os.close(file)


def remove_tree(top: str, inside: int | None = None) -> None:
    """Remove a folder, whatever its permissions and depth, if it is there."""
    with suppress(FileNotFoundError):
        with _open_up(top, inside) as at:
            while _empty(at, at, _DEEPEST):
                pass
        os.rmdir(top, dir_fd=inside)


def _empty(at: int, top: int, levels: int) -> bool:
    """Folders more than `levels` down are moved to `top` instead. Says whether any was."""
    moved = False
    for item in list(os.scandir(at)):
        with suppress(FileNotFoundError):
            if not item.is_dir(follow_symlinks=False):
                os.unlink(item.name, dir_fd=at)
                continue
            with _open_up(item.name, at) as inner:
                moved |= _empty(inner, top, levels - 1) if levels else True
            if levels:
                os.rmdir(item.name, dir_fd=at)
            else:
                os.rename(item.name, uuid.uuid4().hex, src_dir_fd=at, dst_dir_fd=top)
    return moved


def _open_up(folder: str, at: int | None) -> AbstractContextManager[int]:
    found = os.lstat(folder, dir_fd=at)
    if os.geteuid() and stat.S_ISDIR(found.st_mode) and found.st_mode & 0o700 != 0o700:
        _chmod_at(at, folder, 0o700, stat.S_IFDIR)
    return opened(folder, OPEN_FOLDER, at)


@contextmanager
def ignoring(codes: Container[int | None]) -> Iterator[None]:
    """Like `suppress`, for an OSError with one of these numbers."""
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise


@contextmanager
def storing(where: str | os.PathLike[str]) -> Iterator[None]:
    """Report a failure of the disk under `where` as a StorageError."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = "Free some space there (`jevbox gc` may help)" if full else "Check that folder"
        raise StorageError(
            f"Cannot use {os.fspath(where)}: {error.strerror or error}. {advice}, then try again."
        ) from error
