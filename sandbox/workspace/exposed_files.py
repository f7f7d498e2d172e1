"""Finding the files that a patch would stop git from ignoring, or from encrypting by a filter.

Git itself decides, on a model of the tree.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from sandbox.workspace.folder import Folder
from sandbox.workspace.listing import Checkout, Repository
from sandbox.workspace.names import folders_of, join, within
from sandbox.workspace.snapshot import LINK, PLAIN, Content

IGNORE_FILE = ".gitignore"
ATTRIBUTES_FILE = ".gitattributes"

Changes = Mapping[str, Content | None]
_T = TypeVar("_T")


def exposed(checkout: Checkout, changes: Changes) -> list[str]:
    """What git ignores now and would not once these ignore files are changed."""
    found: list[str] = []
    for repository in checkout.repositories:
        place = _place(repository, checkout)
        if own := _inside(place, changes):
            found += (join(place, path) for path in _exposed(repository, own))
    return sorted(
        path
        for path in found
        if path not in checkout.files
        and not path.endswith((".pyc", f"/{IGNORE_FILE}"))
        and not (checkout.home and within(path, checkout.home))
    )


def unfiltered(checkout: Checkout, changes: Changes, wanted: Mapping[str, str]) -> list[str]:
    """The paths that would lack their `wanted` filter once these attribute files are changed."""
    found: dict[str, str] = {}
    for repository in checkout.repositories:  # an inner one comes later, and has the last word
        place = _place(repository, checkout)
        paths = {join(repository.prefix, p): join(place, p) for p in _inside(place, wanted)}
        if paths:
            with _model(repository, ATTRIBUTES_FILE, paths, _inside(place, changes)) as model:
                asked = b"".join(os.fsencode(path) + b"\0" for path in paths)
                answer = model.git("check-attr", "-z", "--stdin", "filter", stdin=asked)
            found.update(zip(paths.values(), os.fsdecode(answer).split("\0")[2::3], strict=True))
    return sorted(path for path in wanted if found[path] != wanted[path])


def _place(repository: Repository, checkout: Checkout) -> str:
    return "/".join(repository.folder.relative_to(checkout.root).parts)


def _inside(place: str, by_path: Mapping[str, _T]) -> dict[str, _T]:
    return {p[len(place) :].lstrip("/"): each for p, each in by_path.items() if within(p, place)}


def _exposed(repository: Repository, changes: Changes) -> Iterator[str]:
    listed = repository.ls_files("--others", "--ignored", "--exclude-standard")
    if not listed:
        return
    ignored = {join(repository.prefix, path.rstrip("/")): path for path in listed}
    with _model(repository, IGNORE_FILE, ignored, changes) as model:
        for path, given in ignored.items():
            if given.endswith("/"):  # a repository, which git lists as one entry
                Folder(model.top).make(path)
        # Without the `./`, git would read a leading colon as pathspec magic.
        asked = b"".join(b"./%s\0" % os.fsencode(path) for path in ignored)
        answer = model.git("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
    still = {path.removeprefix("./") for path in os.fsdecode(answer).split("\0")}
    yield from (given.rstrip("/") for path, given in ignored.items() if path not in still)


@contextmanager
def _model(
    repository: Repository, name: str, paths: Iterable[str], changes: Changes
) -> Iterator[Repository]:
    """The repository on a tree of only the changed or real files called `name` above `paths`."""
    real = Folder(repository.top)
    changed = {join(repository.prefix, path): new for path, new in changes.items()}
    with tempfile.TemporaryDirectory(prefix="jevbox-model-") as top:
        for file in (join(folder, name) for folder in ("", *folders_of(paths))):
            content = changed[file] if file in changed else real.read(file)
            if content and content.mode != LINK:  # git follows no link to such a file
                Folder(top).put(file, content)
            elif file in changed:  # or git would read the index's copy
                Folder(top).put(file, Content(b"", PLAIN))
        yield repository._replace(folder=Path(top), top=Path(top))
