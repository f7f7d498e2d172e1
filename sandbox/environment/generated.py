"""Unpacking what a set-up left in /workspace. The archive comes from untrusted code."""

import os
import re
import shutil
import tarfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO

from sandbox.errors import EngineError

MAX_BYTES = 8 << 30
MAX_FILES = 500_000
UNTOUCHED = 1_000_000_000  # the modification time that files are given on their way in
# Copies of the project's own source, which would stand in for the staged code; and git's files.
_STALE = re.compile(
    r"(^|/)(\.git|__pycache__|\.tox|\.nox|\.pytest_cache)(/|$)|\.pyc$|^build/(lib|temp|bdist)[^/]*(/|$)",
    re.IGNORECASE,
)
_WORKSPACE = "/workspace"
_VENV_PYTHON = re.compile(r"/bin/python[\d.]*$")


def unpack(
    archive: IO[bytes], folder: Path, original: Collection[str] = (), place: str = _WORKSPACE
) -> None:
    """Write what set-up made in `place` into `folder`, dropping the archive's one top-level name.

    A file that it wrote again is kept too, for a later copy that lacks it: a version file may be
    committed in one checkout and ignored in the next. It is never laid over the project's own.
    """
    folder.mkdir()
    folder = folder.resolve()
    links: dict[Path, str] = {}
    size = 0
    with tarfile.open(fileobj=archive, mode="r|") as tar:
        for count, member in enumerate(tar):
            if (size := size + member.size) > MAX_BYTES or count > MAX_FILES:
                raise EngineError(
                    f"Set-up left more than {MAX_BYTES >> 30} GB or {MAX_FILES} files in "
                    f"{place}. Make `setup:` remove what the tests do not need."
                )
            name = _inside(member.name)
            if name in original and member.mtime == UNTOUCHED:
                continue
            if not name or member.isdir() or (place == _WORKSPACE and _STALE.search(name)):
                continue
            if any(str(parent) in original for parent in PurePosixPath(name).parents):
                continue  # set-up made a folder of what is a file or link in the project
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[path] = member.linkname
            elif member.isreg() and (content := tar.extractfile(member)):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
            elif member.islnk() and (twin := folder / _inside(member.linkname)).is_file():
                shutil.copy(twin, path)
    _link(folder, links, f"{place}/")


def _inside(name: str) -> str:
    parts = PurePosixPath(name).parts
    return "" if name.startswith("/") or ".." in parts else "/".join(parts[1:])


def _link(folder: Path, links: dict[Path, str], place: str) -> None:
    """Links come last, and never replace a folder, so nothing is ever written through one."""
    made = []
    for path, target in links.items():
        if target.startswith(place):
            target = os.path.relpath(folder / target.removeprefix(place), path.parent)
        if not os.path.lexists(path):
            path.symlink_to(target)
            made.append(path)
    # A virtual environment's interpreter is the one link out that is of use, in the container.
    leaving = [path for path in made if not Path(os.path.realpath(path)).is_relative_to(folder)]
    for path in leaving:
        if not _VENV_PYTHON.search(str(path)):
            path.unlink()


def listing(folder: Path) -> set[str]:
    """Every file and link under the folder."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in paths}


def outermost(paths: Collection[str], original: Collection[str]) -> tuple[str, ...]:
    """`node_modules` for all that is in it: each path's highest part that the project lacks."""
    known = {str(parent) for path in original for parent in PurePosixPath(path).parents} | {"."}
    found = set()
    for path in map(PurePosixPath, paths):
        if new := [str(part) for part in (path, *path.parents) if str(part) not in known]:
            found.add(new[-1])
    return tuple(sorted(found))
