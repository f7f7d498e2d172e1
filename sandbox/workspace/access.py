"""Reading and restoring a file's mode, owner and ACL, which a snapshot does not hold."""

import errno
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sandbox.workspace.folder import OPEN_FILE, Folder, ignoring, opened

ACL = "system.posix_acl_access"
_SET_ID = stat.S_ISUID | stat.S_ISGID
_BOUND_TO_CONTENT = ("security.capability", "security.ima", "security.evm")
_NOT_OURS_TO_SET = (errno.EPERM, errno.EACCES, errno.ENOTSUP)


class Access(NamedTuple):
    """The mode, owner and extended attributes of a file, link or folder. ACLs are attributes."""

    st_mode: int
    uid: int
    gid: int
    attributes: Mapping[str, str] | None = None  # values in hex; None if they were not recorded

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.st_mode)

    def suits(self, mode: int) -> bool:
        """Whether this belongs to the same kind of thing as `mode` does: a file, or a link."""
        return stat.S_IFMT(self.st_mode) == stat.S_IFMT(mode)

    def for_other_content(self, mode: int) -> "Access":
        """This access with the executable bit of `mode`, and with no setuid bit or capability."""
        bits = self.st_mode & ~_SET_ID
        if stat.S_ISREG(mode) and (mode ^ bits) & stat.S_IXUSR:
            bits &= ~0o111
            bits |= (bits >> 2 & 0o011 | stat.S_IXUSR) if mode & stat.S_IXUSR else 0
        kept = self.attributes and {
            name: value for name, value in self.attributes.items() if name not in _BOUND_TO_CONTENT
        }
        return self._replace(st_mode=bits, attributes=kept)

    def grant(self, at: int, name: str) -> None:
        """Give this to something that we have just made, as far as this user may."""
        for uid in (-1, self.uid):
            with suppress(PermissionError):
                os.chown(name, uid, self.gid, dir_fd=at, follow_symlinks=False)
        if stat.S_ISLNK(self.st_mode):
            return
        with opened(name, OPEN_FILE, at) as file:
            if self.attributes is not None:
                _set_attributes(file, self.attributes)
            now, bits = os.fstat(file), stat.S_IMODE(self.st_mode)
            if now.st_gid != self.gid:  # another group must not gain what was meant for that one
                bits &= ~(stat.S_ISGID | 0o070) | (bits & 0o007) << 3
            if now.st_uid != self.uid:
                bits &= ~stat.S_ISUID
            if bits != stat.S_IMODE(now.st_mode):  # by a non-member, any chmod clears setgid
                os.fchmod(file, bits)


def access_to(folder: Folder, paths: Iterable[str]) -> dict[str, Access]:
    """The access to each of these paths that is a file, a link or a folder."""
    known = {}
    for path in paths:
        if not (found := folder.stat(path)):
            continue
        if stat.S_ISLNK(found.st_mode):
            known[path] = Access(found.st_mode, found.st_uid, found.st_gid)
        elif stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode):
            with folder.beside(path) as (at, name), opened(name, OPEN_FILE, at) as file:
                known[path] = Access(found.st_mode, found.st_uid, found.st_gid, _attributes(file))
    return known


def from_json(known: Mapping[str, list[Any]]) -> dict[str, Access]:
    return {path: Access(*each) for path, each in known.items()}


def _attributes(file: int) -> dict[str, str]:
    found = {}
    if hasattr(os, "listxattr"):  # Python has it on Linux only
        with ignoring(_NOT_OURS_TO_SET):
            for name in os.listxattr(file):
                with ignoring(_NOT_OURS_TO_SET):
                    found[name] = os.getxattr(file, name).hex()
    return found


def _set_attributes(file: int, wanted: Mapping[str, str]) -> None:
    inherited = _attributes(file)
    # The ACL comes last: it can take away the write permission that the others need.
    for name in sorted(inherited.keys() | wanted.keys(), key=lambda name: name == ACL):
        # Without its ACL, a file would give its group what the ACL's mask allows.
        with ignoring(() if name == ACL else _NOT_OURS_TO_SET):
            if name not in wanted:
                os.removexattr(file, name)
            elif wanted[name] != inherited.get(name):
                os.setxattr(file, name, bytes.fromhex(wanted[name]))
