"""Reading the git attributes of a checkout's paths. This runs no filter."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from sandbox.errors import InputError
from sandbox.workspace.hostgit import GitFailed, empty_repository, git
from sandbox.workspace.names import parent

SET, UNSET = "set", "unset"


def attributes(
    checkout: Path, paths: Iterable[str], names: Sequence[str]
) -> dict[str, dict[str, str]]:
    """Each path's values for those of `names` that are specified, by the repository that holds it.

    A submodule has attributes of its own. Paths with none are left out.
    """

    @cache
    def holder(folder: str) -> str:
        is_top = not folder or os.path.lexists(checkout / folder / ".git")
        return folder and f"{folder}/" if is_top else holder(parent(folder))

    groups = defaultdict[str, list[str]](list)
    for path in paths:
        groups[holder(parent(path))].append(path)
    found = defaultdict[str, dict[str, str]](dict)
    for top, held in groups.items():
        asked = b"".join(os.fsencode(path.removeprefix(top)) + b"\0" for path in held)
        fields = os.fsdecode(_check(checkout / top, names, asked)).split("\0")[:-1]
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value != "unspecified":
                found[top + path][name] = value
    return dict(found)


def filters(checkout: Path, paths: Iterable[str]) -> dict[str, str]:
    """The name of the filter, such as git-crypt or lfs, of each of these paths that has one."""
    found = attributes(checkout, paths, ["filter"]).items()
    return {path: each["filter"] for path, each in found if each["filter"] != UNSET}


def secret_filters(checkout: Path, paths: Iterable[str]) -> dict[str, str]:
    """Like `filters`, less Git LFS, which hides nothing from a repository's readers."""
    return {path: name for path, name in filters(checkout, paths).items() if name != "lfs"}


def _check(folder: Path, names: Sequence[str], paths: bytes) -> bytes:
    command = ("check-attr", "-z", "--stdin", *names)
    try:
        return git(folder, *command, stdin=paths, user_config=True)
    except GitFailed as error:
        if "not a git repository" not in str(error):
            raise InputError(f"git cannot read the attributes in {folder}: {error}") from error
    with empty_repository() as empty:
        options = (f"--git-dir={empty}", "--work-tree=.")
        return git(folder, *options, *command, stdin=paths, user_config=True)
