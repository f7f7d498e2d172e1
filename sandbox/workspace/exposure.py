"""Which ignored files a patch would bring to light. Git itself decides, on a model of the tree."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from sandbox.workspace.folder import Folder
from sandbox.workspace.listing import Checkout, Repository
from sandbox.workspace.names import folders_of, join, within
from sandbox.workspace.snapshot import LINK, Content

IGNORE_FILE = ".gitignore"


def exposed(checkout: Checkout, changes: Mapping[str, Content | None]) -> list[str]:
    """What git ignores now and would not once these ignore files are changed."""
    found: list[str] = []
    for repository in checkout.repositories:
        place = "/".join(repository.folder.relative_to(checkout.root).parts)
        own = {p[len(place) :].lstrip("/"): new for p, new in changes.items() if within(p, place)}
        if own:
            found += (join(place, path) for path in _exposed(repository, own))
    return sorted(
        path
        for path in found
        if path not in checkout.files
        and not path.endswith((".pyc", f"/{IGNORE_FILE}"))
        and not (checkout.home and within(path, checkout.home))
    )


def _exposed(repository: Repository, changes: Mapping[str, Content | None]) -> Iterator[str]:
    listed = repository.ls_files("--others", "--ignored", "--exclude-standard")
    if not listed:
        return
    prefix, real = repository.prefix, Folder(repository.top)
    ignored = {join(prefix, path.rstrip("/")): path for path in listed}
    changed = {join(prefix, path): new for path, new in changes.items()}
    with tempfile.TemporaryDirectory(prefix="jevbox-ignore-") as name:
        model = Folder(name)
        for folder in ("", *folders_of(ignored)):
            file = join(folder, IGNORE_FILE)
            content = changed[file] if file in changed else real.read(file)
            if content and content.mode != LINK:  # git follows no link to an ignore file
                model.put(file, content)
        for path, given in ignored.items():
            if given.endswith("/"):  # a repository, which git lists as one entry
                model.make(path)
        # Without the `./`, git would read a leading colon as pathspec magic.
        asked = b"".join(b"./%s\0" % os.fsencode(path) for path in ignored)
        on_model = repository._replace(folder=Path(name), top=Path(name))
        answer = on_model.git("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
    still = {path.removeprefix("./") for path in os.fsdecode(answer).split("\0")}
    yield from (given.rstrip("/") for path, given in ignored.items() if path not in still)
