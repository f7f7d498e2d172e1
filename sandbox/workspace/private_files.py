"""Finding where a secret may have been moved to, apart from the workspace's hidden files.

What is read here is only compared with old text. It never reaches a sandbox.
"""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sandbox.workspace.listing import Repository, Source, git_folder_of

MAX_FILES = 2000
MAX_FILE = 64 << 10
MAX_BYTES = 2 << 20
_DEPTH = 2  # levels of an ignored folder
_NOT_PRIVATE = {".git", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}  # by what a folder holds
_INSTALLED = {"node_modules", "__pycache__"}


def private_texts(
    source: Source, prefix: str, shown: Container[str], more: Iterable[str]
) -> Iterator[bytes]:
    """The small text files that git does not track, here and in the main work tree.

    Also each `.env` above the workspace, and `more` paths from the top. `shown` are left out.
    """
    checkout, room = Path(source.checkout), MAX_BYTES
    top = checkout.parents[prefix.count("/")] if prefix else checkout
    main = Path(source.git_folder).resolve().parent
    named = [path for folder in checkout.parents for path in sorted(folder.glob(".env*"))]
    others = [path for tree in dict.fromkeys([top, main]) for path in _untracked(tree)]
    found = _files([*named, *(top / path for path in more), *others])
    unseen = (path for path in found if str(path).removeprefix(f"{checkout}/") not in shown)
    for path in islice(unseen, MAX_FILES):
        with suppress(FileNotFoundError, PermissionError):  # then it is none of this user's
            fits = path.is_file() and path.stat().st_size <= min(MAX_FILE, room)
            if fits and b"\0" not in (data := path.read_bytes()):
                room -= len(data)
                yield data


def _untracked(top: Path) -> list[Path]:
    """Ignored files too. A folder with nothing tracked is one entry."""
    if not (git_folder := git_folder_of(top)):
        return []
    return [top / p for p in Repository(top, top, git_folder).ls_files("--others", "--directory")]


def _files(paths: list[Path]) -> Iterator[Path]:
    """These paths, and then what is in those that are folders, level by level."""
    for _ in range(_DEPTH):
        yield from paths
        paths = [inner for path in paths for inner in _inside(path)]
    yield from paths


def _inside(folder: Path) -> list[Path]:
    with suppress(OSError):
        paths = [] if folder.name in _INSTALLED else sorted(folder.iterdir())
        if _NOT_PRIVATE.isdisjoint(path.name for path in paths):
            return paths[:MAX_FILES]
    return []
