"""Tells a deletion from a move whose other half would not reach the patch."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from posixpath import basename, splitext

from sandbox.workspace.names import parent, within
from sandbox.workspace.snapshot import digest

_COMPARED = 1 << 20  # a larger file must be the same to count as a copy
_COMMON = 20  # a line that more deleted files share than this says nothing


class Deleted:
    """Deleted files, indexed by what they held."""

    def __init__(self, files: Iterable[tuple[str, bytes]]) -> None:
        self._same: dict[str, list[str]] = defaultdict(list)
        self._holders: dict[bytes, list[str]] = defaultdict(list)
        self._lengths: dict[str, int] = {}
        self.sizes: set[int] = set()
        for path, data in files:
            self._same[_identity(path, data)].append(path)
            self.sizes.add(len(data))
            lines = _lines(data)
            self._lengths[path] = len(lines)
            for line in lines:
                self._holders[line].append(path)

    def copies(self, files: Iterable[tuple[str, bytes]]) -> Mapping[str, str]:
        """Each deleted path that one of `files` equals, or shares most of its lines with."""
        found: dict[str, str] = {}
        for path, data in files:
            lines = _lines(data)
            holders = (self._holders.get(line, ()) for line in lines)
            shared = Counter(old for each in holders if len(each) <= _COMMON for old in each)
            for old, count in shared.items():
                if 2 * count > max(len(lines), self._lengths[old]):
                    found.setdefault(old, path)
            found |= dict.fromkeys(self._same.get(_identity(path, data), ()), path)
        return found


def moved(
    copies: Mapping[str, str], remaining: Collection[str], made: Collection[str]
) -> dict[str, str]:
    """The `copies` that are not among those `made` of `remaining` files, as a build's are."""

    @cache
    def mirrors(source: str, target: str) -> bool:
        stems = {_stem(path, target) for path in made if within(path, target) and path not in new}
        return any(_stem(path, source) in stems for path in remaining if within(path, source))

    new = set(copies.values())
    return {old: copy for old, copy in copies.items() if not mirrors(*_roots(old, copy))}


def _roots(old: str, new: str) -> tuple[str, str]:
    """The folders of two paths, less the names that both end in."""
    source, target = parent(old), parent(new)
    while source and target and basename(source) == basename(target):
        source, target = parent(source), parent(target)
    return source, target


def _stem(path: str, folder: str) -> str:
    return splitext(path[len(folder) :].lstrip("/"))[0]


def _identity(path: str, data: bytes) -> str:
    return digest(data) if data else basename(path)


def _lines(data: bytes) -> set[bytes]:
    return {*map(bytes.strip, data.splitlines())} - {b""} if len(data) <= _COMPARED else set()
