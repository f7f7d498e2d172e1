"""Detecting a file that was moved to an ignored or refused path, so that it is not just deleted.

A file that was renamed is known by its inode. A copy may be a move too, as `mv` between mounts
makes one, but builds, backups and logs also hold copies of files that are then honestly deleted.
"""

import stat
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from functools import cache
from posixpath import basename, splitext

from sandbox.workspace import similarity
from sandbox.workspace.folder import MAX_FILE, Folder
from sandbox.workspace.inventory import Inventory
from sandbox.workspace.names import ancestors, folders_of, parent, within
from sandbox.workspace.snapshot import digest


class Vanished:
    """The checkout's files that a command took away. `read` gives what one of them held."""

    def __init__(
        self, paths: Set[str], read: Callable[[str], bytes], tree: Folder, inventory: Inventory
    ) -> None:
        self._tree, self._seen = tree, inventory.seen
        self._renamed = {path: inventory.renamed[path] for path in inventory.renamed.keys() & paths}
        self._names = set(map(basename, paths))
        self._sizes: set[int] = set()
        self._equal: dict[str, list[str]] = defaultdict(list)
        self._weights: dict[str, int] = {}
        self._index = similarity.Index()
        for path in sorted(paths):
            self._sizes.add(len(data := read(path)))
            self._equal[_identity(path, data)].append(path)
            self._weights[path] = similarity.weight(lines := similarity.lines(data))
            self._index.add(path, lines)

    def renamed_to(self, left_out: Iterable[str]) -> dict[str, str]:
        """Each vanished file that is now one of `left_out`, by its inode."""
        by_inode = {inode: path for path, inode in self._renamed.items()}
        pairs = ((by_inode.get(self._seen[new].inode), new) for new in left_out)
        # The number of an inode that is freed is soon given to another file.
        return {old: new for old, new in pairs if old and old in self._sources(new)}

    def copied_to(self, left_out: Iterable[str], fresh: Set[str]) -> dict[str, str]:
        """Each vanished file that one of `left_out` seems to be. A backup beside it is not.

        Only a `fresh` one, which the last command touched, can be a renamed file that was edited.
        """
        found: dict[str, str] = {}
        for new in sorted(left_out):
            alike = self._seen[new].size in self._sizes or basename(new) in self._names
            if alike or (self._renamed and new in fresh):
                for old, equal in self._sources(new).items():
                    kept_name = basename(old) == basename(new)
                    if old in self._renamed or kept_name or (equal and not _is_backup(old, new)):
                        found.setdefault(old, new)
        return found

    def surviving_in(self, paths: Iterable[str]) -> set[str]:
        return {old for new in paths if new in self._seen for old in self._sources(new)}

    def _sources(self, path: str) -> dict[str, bool]:
        """The vanished files that share most of their lines with `path`, and if each equals it."""
        seen = self._seen[path]
        plain = stat.S_ISREG(seen.mode) and seen.mode & stat.S_IRUSR and seen.size <= MAX_FILE
        if not ((plain or stat.S_ISLNK(seen.mode)) and (content := self._tree.read(path))):
            return {}
        weight = similarity.weight(lines := similarity.lines(content.data))
        shared = self._index.shared(lines).items()
        alike = {old: False for old, both in shared if 2 * both > max(weight, self._weights[old])}
        return alike | dict.fromkeys(self._equal.get(_identity(path, content.data), ()), True)


def not_built(
    copies: Mapping[str, str], remaining: Set[str], made: Set[str], mounts: Collection[str]
) -> dict[str, str]:
    """The `copies` that no build seems to have made. `made` are all files that will not last.

    A build's copy lies among those of files that remain, or in a folder mostly of other output.
    The second is not enough between `mounts`, where a plain `mv` looks the same.
    """
    targets = set(copies.values())
    others, sources = sorted(made - targets), sorted(remaining)
    lead = Counter(folder for path in others for folder in ancestors(path))
    lead.subtract(folder for path in targets for folder in ancestors(path))
    lasting = folders_of((*remaining, *copies))

    @cache
    def outputs(folder: str) -> set[str]:
        return set(_stems(others, folder))

    @cache
    def mirrors(source: str, target: str) -> bool:
        return not outputs(target).isdisjoint(_stems(sources, source))

    def is_built(old: str, new: str) -> bool:
        crowded = any(lead[folder] > 1 for folder in ancestors(new) if folder not in lasting)
        one_mount = any(within(old, mount) and within(new, mount) for mount in mounts)
        return (crowded and one_mount) or mirrors(*_roots(old, new))

    return {old: new for old, new in copies.items() if not is_built(old, new)}


def _roots(old: str, new: str) -> tuple[str, str]:
    """The folders of two paths, less the names that both end in."""
    source, target = parent(old), parent(new)
    while source and target and basename(source) == basename(target):
        source, target = parent(source), parent(target)
    return source, target


def _stems(ordered: list[str], folder: str) -> Iterator[str]:
    """The paths under `folder`, from there and without their extensions."""
    if folder:  # "0" is the character after "/"
        ordered = ordered[bisect_left(ordered, f"{folder}/") : bisect_left(ordered, f"{folder}0")]
    return (splitext(path[len(folder) :].lstrip("/"))[0] for path in ordered)


def _is_backup(old: str, new: str) -> bool:
    return parent(old) == parent(new) and new.startswith(old)


def _identity(path: str, data: bytes) -> str:
    return digest(data) if data else basename(path)
