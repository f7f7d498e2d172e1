"""Setting and reading all that a file has besides its times: mode, owner, ACLs and attributes."""

import os
import stat
import struct
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
IS_ROOT = os.geteuid() == 0
_CHANGING = "rename link unlink rmdir mkdir chmod fchmod chown setxattr removexattr"


class Facts(NamedTuple):
    mode: int
    owner: tuple
    attributes: dict
    data: bytes | None = None
    links: int = 1


def acl(user, bits=6, group=0, others=0):
    """An ACL that names one user, as the kernel stores it."""
    anyone = 2**32 - 1
    entries = [(1, 7, anyone), (2, bits, user), (4, group, anyone), (16, bits | group, anyone)]
    packed = (struct.pack("<HHI", *entry) for entry in (*entries, (32, others, anyone)))
    return struct.pack("<I", 2) + b"".join(packed)


def needs_acls(folder):
    try:
        os.setxattr(folder, "user.probe", b"")
        os.removexattr(folder, "user.probe")
    except OSError:
        pytest.skip("this file system has no extended attributes")


def facts(path):
    found = path.lstat()
    names = os.listxattr(path, follow_symlinks=False)
    attributes = {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
    known = Facts(stat.S_IMODE(found.st_mode), (found.st_uid, found.st_gid), attributes)
    if stat.S_ISDIR(found.st_mode):
        return known
    data = b"-> " + os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    return known._replace(data=data, links=found.st_nlink)


def all_facts(root):
    """Of the root, and of every file, link and folder in it but `.git`."""
    found = {"": facts(root)}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *files)):
            found[path.relative_to(root).as_posix()] = facts(path)
    return found


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """Like a kill: after so many changes to the disk, every further one fails, clean-up too."""

    def mortal(call):
        def attempt(*args, **options):
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise Killed
            return call(*args, **options)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        for name in _CHANGING.split():
            patch.setattr(os, name, mortal(getattr(os, name)))
        yield
