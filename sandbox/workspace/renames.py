"""Finding the file that each new one was moved or copied from, so that apply keeps its access.

A snapshot does not say, and a patch from outside need not, so this goes by content, as git does.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from posixpath import splitext

from sandbox.workspace.access import ACL, Access, access_to
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.folder import Folder
from sandbox.workspace.names import ancestors, folders_of, parent
from sandbox.workspace.similarity import HEAD, Index, fragments, lines, weight
from sandbox.workspace.snapshot import LINK, Entry, digest
from sandbox.workspace.swap import Changes

Pieces = Callable[[bytes], set[bytes]]

_READABLE = 0o044
_EMPTY = digest(b"")
_BUDGET = 16 << 20  # of private files, this much is searched for edited copies


class Renames:
    def __init__(
        self, checkout: Folder, baseline: Baseline, changes: Changes, read: Callable[[str], bytes]
    ) -> None:
        """`read` gives a path's new content. The checkout must still be as in the baseline."""
        self._checkout, self._baseline, self._read = checkout, baseline, read
        self._old = {path: old for path, (old, _) in changes.items() if old}
        self._new = {path: new for path, (_, new) in changes.items() if new}
        self._removed = {path for path in self._old if not self._is_edited(path)}
        self._access = cache(lambda path: access_to(checkout, [path]).get(path))
        self._private = self._find_private() if self._new else {}
        self._sources: dict[str, str] = {}
        self._match()

    def access(self) -> dict[str, Access]:
        """The access for each moved file, copy of a private file, and folder that they went in."""
        given = dict(self._folders())
        privileged = set(self._removed)
        for path, source in self._sources.items():
            if not (access := self._access(source)):
                continue
            entry = self._new[path]
            if source not in privileged or entry != self._old[source]:
                access = access.for_other_content(entry.mode)
            privileged.discard(source)
            # What a closed folder kept from others, the file must now keep from them itself.
            exposed = self._reach(path, access, given) & ~self._reach(source, access, {})
            if exposed and entry.mode != LINK:
                access = access._replace(st_mode=access.st_mode & ~(exposed | 0o007))
            given[path] = access
        return given

    def _is_edited(self, path: str) -> bool:
        old, new = self._old.get(path), self._new.get(path)
        return bool(old and new and (old.mode == LINK) == (new.mode == LINK))

    def _find_private(self) -> dict[str, tuple[int, int]]:
        """The read bits and size of each file that some may not read, the most private first."""

        @cache
        def let_through(folder: str) -> int:
            if not folder:
                return _READABLE
            searchable = os.lstat(f"{self._checkout.root}/{folder}").st_mode & 0o011
            return searchable << 2 & let_through(parent(folder))

        private = {}
        for path in self._baseline.rows:
            with suppress(OSError):
                found = os.lstat(f"{self._checkout.root}/{path}")
                bits = found.st_mode & let_through(parent(path))
                if bits != _READABLE and stat.S_ISREG(found.st_mode):
                    private[path] = bits, found.st_size
        return dict(sorted(private.items(), key=lambda item: item[1]))

    def _match(self) -> None:
        private = list(self._private)
        changed = [path for path in self._old if self._old[path].sha256 != self._content(path)]
        self._match_equal(sorted(changed, key=lambda path: self._private.get(path, (_READABLE,))))
        self._match_equal(path for path in private if self._baseline.rows[path].sha256 != _EMPTY)
        candidates = [path for path in self._left() if self._old[path].mode != LINK]
        budget = _BUDGET
        for path in private:
            if (budget := budget - min(self._private[path][1], HEAD)) < 0:
                break
            candidates.append(path)
        candidates = list(dict.fromkeys(candidates))
        self._match_similar(candidates, lines, partly=True)
        self._match_similar(candidates, fragments, partly=False)
        self._match_named(self._left())
        self._match_replaced(path for path in self._left() if path in self._private)
        for path, source in list(self._sources.items()):
            if self._is_edited(path) and not self._replaces_access(path, source):
                del self._sources[path]

    def _content(self, path: str) -> str | None:
        return self._new[path].sha256 if path in self._new else None

    def _left(self) -> list[str]:
        """The removed files that no new one is known to come from."""
        return sorted(self._removed - set(self._sources.values()))

    def _unmatched(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self._new.items() if path not in self._sources}

    def _match_equal(self, sources: Iterable[str]) -> None:
        """Among equal files, the likest path wins, and then the first."""
        known: dict[tuple[str, bool, str], str] = {}
        for source in sources:
            row = self._baseline.rows[source]
            for ending in (*_endings(source), ""):
                known.setdefault((row.sha256, row.mode == LINK, ending), source)
        for path, (sha256, mode) in self._unmatched().items():
            if self._is_edited(path) and sha256 in (_EMPTY, self._old[path].sha256):
                continue
            found = (known.get((sha256, mode == LINK, end)) for end in (*_endings(path), ""))
            match = next(filter(None, found), None)
            if match and (sha256 != _EMPTY or match in self._removed):
                self._sources[path] = match

    def _match_similar(self, sources: Collection[str], pieces: Pieces, *, partly: bool) -> None:
        """Two files match if they share half of the larger, or `partly`, half of the smaller."""
        index, sizes = Index(), {}
        for path, entry in self._unmatched().items() if sources else ():
            if entry.mode != LINK:
                sizes[path] = weight(own := pieces(self._read(path)))
                if self._is_edited(path):
                    own -= pieces(self._baseline.read(path) or b"")
                index.add(path, own)
        best: dict[str, float] = {}
        for source in sources if index else ():
            size = weight(theirs := pieces(self._baseline.read(source) or b""))
            for path, count in index.shared(theirs).items():
                small, large = sorted((size, sizes[path]))
                needed = small if partly and not self._is_edited(path) else large
                if 2 * count >= needed and count / large > best.get(path, 0):
                    best[path], self._sources[path] = count / large, source

    def _match_named(self, sources: Iterable[str]) -> None:
        """A file that was rewritten in the move is known by its name alone."""
        known = {ending: source for source in sources for ending in _endings(source)}
        for path, entry in self._unmatched().items():
            source = next(filter(None, map(known.get, _endings(path))), None)
            alike = source and (self._old[source].mode == LINK) == (entry.mode == LINK)
            if source and alike and not self._is_edited(path):
                self._sources[path] = source

    def _match_replaced(self, sources: Iterable[str]) -> None:
        """Renamed and rewritten, a private file is the one new file of its kind in its folder."""
        new = defaultdict[tuple[str, str], list[str]](list)
        for path, entry in self._unmatched().items():
            if path not in self._old and entry.mode != LINK:
                new[parent(path), splitext(path)[1]].append(path)
        for source in sources:
            if len(alike := new[parent(source), splitext(source)[1]]) == 1:
                self._sources.setdefault(alike[0], source)

    def _replaces_access(self, path: str, source: str) -> bool:
        """A file that is written over keeps its own access, unless the source's is narrower."""
        own, theirs = (self._private.get(each, (_READABLE,))[0] for each in (path, source))
        return bool(own & ~theirs) or (source in self._removed and not theirs & ~own)

    def _folders(self) -> Iterator[tuple[str, Access]]:
        """Each new folder that stands for an old one: all of that one's files went elsewhere."""
        gone = self._removed | set(self._sources.values())
        staying = folders_of(self._baseline.rows.keys() - gone) if self._sources else set()
        pairs: dict[str, list[Access]] = defaultdict(list)
        for path, source in self._sources.items():
            for new, old in zip(ancestors(path), ancestors(source), strict=False):
                if old in staying or ((there := self._access(new)) and there.is_folder):
                    break
                if (access := self._access(old)) and access.is_folder:
                    pairs[new].append(access)
        for folder, candidates in pairs.items():
            yield folder, min(candidates, key=lambda access: access.st_mode & 0o077)

    def _reach(self, path: str, file: Access, planned: Mapping[str, Access]) -> int:
        """The group's and others' bits of a file at `path` that its folders let anybody use."""
        bits = 0o077
        for name in ancestors(path):
            folder = planned.get(name) or self._access(name)
            if folder and folder.is_folder and not folder.st_mode & stat.S_IXOTH:
                same_group = folder.gid == file.gid and ACL not in (folder.attributes or ())
                bits &= 0o070 if same_group and folder.st_mode & stat.S_IXGRP else 0
        return bits


def _endings(path: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    names = path.split("/")
    return ["/".join(names[start:]) for start in range(len(names))]
