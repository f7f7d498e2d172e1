"""Hiding secrets that the policy's patterns miss: by content, and as copies, links or backups."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from sandbox.errors import FileError
from sandbox.policy.backups import originals
from sandbox.policy.paths import Paths
from sandbox.workspace.folder import Folder
from sandbox.workspace.ignore import Ignore
from sandbox.workspace.listing import Checkout
from sandbox.workspace.names import ancestors, folders_of, shown
from sandbox.workspace.protected_paths import Survey
from sandbox.workspace.restrictions import Restrictions, carries_over
from sandbox.workspace.snapshot import digest

Statuses = Mapping[str, os.stat_result | None]
Cleared = Callable[[], Mapping[str, str]]
"""Gives the sha256 of each file in which an earlier search found no secret."""

_TEST_DATA = {"test", "tests", "__tests__", "spec", "testdata", "fixtures", "__fixtures__"}
_QUICK = 1 << 16
"""So few bytes are quicker to search again than a large baseline is to load."""
_TRIVIAL = 4
"""Files with no more bytes than this, white space aside, are alike by chance."""


def hide(
    checkout: Checkout, paths: Paths, found: Survey, statuses: Statuses, cleared: Cleared
) -> Restrictions:
    """`statuses` covers the listed files and the survey's secrets."""
    hider = _Hider(checkout, paths, statuses)
    hider.git_folders(found.git_folders)
    needed_links = dict(hider.link_targets(found.restrictions))
    hider.contents(cleared)
    hider.copies(found.secrets)
    hider.backups()
    hider.fixtures(found.secrets)
    protected = {**needed_links, **found.restrictions.protected}
    return replace(
        found.restrictions, hidden=dict(sorted(hider.hidden.items())), protected=protected
    )


def _holds_secret(path: str, data: bytes) -> bool:
    from sandbox.secrets import holds_secret  # slow to import, and a clean checkout needs none

    return holds_secret(path, data)


class _Hider:
    def __init__(self, checkout: Checkout, paths: Paths, statuses: Statuses) -> None:
        self.hidden: dict[str, str] = {}
        self._checkout, self._paths, self._statuses = checkout, paths, statuses
        self._visible = {p: None for p in statuses if p in checkout.files and not self._wanted(p)}

    def git_folders(self, folders: list[str]) -> None:
        """They hold the remotes' passwords, and every hidden file that was ever committed."""
        if not folders:
            return
        tracked = folders_of(filter(self._tracked, self._checkout.files))
        private = {each for each in folders if each and each not in tracked}
        lifted = folders_of(self._checkout.files.keys() - self._visible.keys())
        for path in list(self._visible):
            if folder := min(private.intersection(ancestors(path)), key=len, default=None):
                del self._visible[path]
                self.hidden[path if folder in lifted else folder] = "It belongs to a git folder."

    def link_targets(self, restrictions: Restrictions) -> Iterator[tuple[str, str]]:
        """Yields the links that must stay for those to stay hidden, each with the reason."""
        for path in list(self._visible) if restrictions.routes else ():
            for alias in restrictions.links.aliases(path):
                rule = self._paths.hiding(alias.name, self._tracked(path))
                if rule and carries_over(rule, alias) and not self._paths.not_secret.match(path):
                    if self._is_plain(path):
                        self._hide(path, f"The hidden link {shown(alias.name)} leads to it.")
                        for link in alias.through:
                            yield link, "A file is hidden through this link."
                    break

    def contents(self, cleared: Cleared) -> None:
        untracked = [path for path in self._visible if not self._tracked(path)]
        size = sum(status.st_size for path in untracked if (status := self._statuses[path]))
        known = cleared() if size > _QUICK else {}
        for path in untracked:
            data = self._read(path)
            is_known = path in known and known[path] == digest(data)
            if data and not is_known and _holds_secret(path, data):
                self._hide(path, "It is untracked and holds a key or a password.")

    def copies(self, secrets: list[str]) -> None:
        """Only files of the same size are read and compared."""
        sizes = {status.st_size for path in self._visible if (status := self._statuses[path])}
        by_size: dict[int, list[str]] = {}
        by_inode: dict[tuple[int, int], str] = {}
        for path in (*secrets, *self.hidden):
            status = self._statuses.get(path)
            if status and status.st_size in sizes and not self._is_installed(path):
                by_size.setdefault(status.st_size, []).append(path)
                by_inode[status.st_dev, status.st_ino] = path

        @cache
        def digests(size: int) -> set[str]:
            contents = map(self._read, by_size[size])
            return {digest(data) for data in contents if len(data.strip()) > _TRIVIAL}

        for path in list(self._visible):
            if not (status := self._statuses[path]) or status.st_size not in by_size:
                continue
            same = by_inode.get((status.st_dev, status.st_ino))
            if same and (not self._tracked(path) or self._paths.hiding(same, True)):
                self._hide(path, "It is a hard link to a hidden file.")
            elif self._tracked(path) or self._paths.not_secret.match(path):
                continue
            elif digest(self._read(path)) in digests(status.st_size):
                self._hide(path, "It is a copy of a hidden file.")

    def backups(self) -> None:
        """Of ignored files too. The policy itself knows backups of what its patterns hide."""
        files = self._checkout.files
        for path in [each for each in self._visible if files[each] == "untracked"]:
            for original in originals(path):
                left_out = original not in files and self._paths.read.match(original)
                if original in self.hidden or (left_out and self._is_file(original)):
                    self._hide(path, f"It is a backup of {shown(original)}, which is left out.")

    def fixtures(self, secrets: list[str]) -> None:
        """The policy hides these already. They are named because tests will fail without them."""
        ignore = Ignore(self._checkout.rules, self._checkout.prefix)
        for path in secrets:
            is_fixture = not _TEST_DATA.isdisjoint(path.split("/")[:-1])
            if is_fixture and self._paths.readable(path, True) and not ignore.ignores(path):
                self._hide(path, "It is named like a secret, and `git add` has not tracked it.")

    def _hide(self, path: str, reason: str) -> None:
        self._visible.pop(path, None)
        self.hidden.setdefault(path, reason)

    def _wanted(self, path: str) -> bool:
        """Whether the policy asks for this file, whatever it holds."""
        rule = self._checkout.files[path] == "ignored" and self._paths.ignored.match(path)
        return bool(self._paths.unhide.match(path) or (rule and rule.text == path))

    def _tracked(self, path: str) -> bool:
        return self._checkout.files[path] == "tracked"

    def _is_installed(self, path: str) -> bool:
        """A virtual environment, even one called `.env`, holds copies of plain sources."""
        markers = (f"{each}/pyvenv.cfg" for each in ancestors(path))
        return any(self._paths.hiding(each, False) and self._is_file(each) for each in markers)

    def _is_plain(self, path: str) -> bool:
        status = self._statuses.get(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(self._checkout.root / path)  # noqa: PTH113 (Path's own may raise)

    def _read(self, path: str) -> bytes:
        """Empty for a link, and for one that the capture will fail to read."""
        if self._is_plain(path):
            with suppress(OSError, FileError):
                content = Folder(self._checkout.root).read(path)
                return content.data if content else b""
        return b""
