"""Whether a run would get one file of a checkout, for readers that need only a few."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from sandbox.policy import Policy
from sandbox.workspace.folder import Folder
from sandbox.workspace.hostgit import GitFailed
from sandbox.workspace.listing import Repository, enclosing, git_folder_of, list_checkout


def visibility(checkout: Path, policy: Policy, home: Path) -> Callable[[str], bool]:
    """The whole checkout is listed only if git's index lacks a file that is asked about."""

    @cache
    def tracked() -> Collection[str]:
        with suppress(GitFailed):
            if top := next(enclosing(checkout), None):
                return set(Repository(checkout, top, git_folder_of(top)).ls_files())
        return ()

    @cache
    def listed() -> Collection[str]:
        return list_checkout(checkout, policy, home).files

    @cache
    def is_visible(path: str) -> bool:
        if path in tracked():
            return policy.readable(path, tracked=True)
        if path not in listed() or not (content := Folder(checkout).read(path)):
            return False
        from sandbox.secrets import holds_secret  # slow to import

        return bool(policy.paths.unhide.match(path)) or not holds_secret(path, content.data)

    return is_visible
