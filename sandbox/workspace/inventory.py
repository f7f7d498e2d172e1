"""Tracking which files in a stage's writable folders have changed, and their size on disk."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from sandbox.workspace.folder import OPEN_FOLDER, Folder, opened
from sandbox.workspace.inotify import Notifier
from sandbox.workspace.names import ancestors, join

MAX_WALK = 2048
"""A folder with a longer path is not entered: its contents might lie past PATH_MAX."""
_BLOCK = 4096


class Seen(NamedTuple):
    mode: int
    inode: int
    links: int
    size: int
    ctime: int
    """Unlike the mtime, no command can set it back."""
    cost: int
    """Counts a sparse file in full, for that is what keeping it would take."""

    @classmethod
    def of(cls, found: os.stat_result) -> "Seen":
        cost = max(found.st_size, found.st_blocks * 512, _BLOCK)
        return cls(
            found.st_mode, found.st_ino, found.st_nlink, found.st_size, found.st_ctime_ns, cost
        )


Enter = Callable[[str, int], None]
"""Hears of each folder, with its descriptor, just before it is listed."""


def too_deep(path: str) -> bool:
    return len(os.fsencode(path)) > MAX_WALK


def free_space(folder: str) -> int:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize


def scan(root: str, tops: Sequence[str], enter: Enter | None = None) -> dict[str, Seen]:
    """Everything under `tops`. Closed folders are opened up."""

    def blocked(folder: str) -> None:
        if not too_deep(folder):
            raise OSError(f"cannot list {folder!r}")

    return dict(_walk(root, tops, blocked, enter, repair=True))


def _walk(
    root: str,
    tops: Sequence[str],
    blocked: Callable[[str], None],
    enter: Enter | None,
    *,
    repair: bool,
) -> Iterator[tuple[str, Seen]]:
    """Without `enter`, nothing may be running: folders are then opened by their whole paths."""
    tree = Folder(root)
    pending = [(top, found) for top in tops if (found := tree.stat(top))]
    while pending:
        folder, found = pending.pop()
        yield folder, Seen.of(found)
        if not stat.S_ISDIR(found.st_mode):
            continue
        if too_deep(folder):
            blocked(folder)
            continue
        if repair and found.st_mode & 0o700 != 0o700:
            tree.chmod(folder, stat.S_IMODE(found.st_mode) | 0o700, folder=True)
        try:
            with tree.open(folder) if enter else opened(f"{root}/{folder}", OPEN_FOLDER) as at:
                if enter:
                    enter(folder, at)
                for item in list(os.scandir(at)):
                    try:
                        inner = item.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    if stat.S_ISDIR(inner.st_mode):
                        pending.append((join(folder, item.name), inner))
                    else:
                        yield join(folder, item.name), Seen.of(inner)
        except OSError:
            blocked(folder)


def measure(root: str, tops: Sequence[str], blocked: Callable[[str], None]) -> int:
    """The cost of everything under `tops`, which commands may be changing."""
    return sum(each.cost for _, each in _walk(root, tops, blocked, lambda *_: None, repair=False))


def cost_of(places: Sequence[Path], blocked: Callable[[str], None] = lambda _: None) -> int:
    """The cost of files and folders outside the stage."""
    return sum(measure(str(place.parent), [place.name], blocked) for place in places)


def _is_hard_linked(seen: Seen) -> bool:
    return seen.links > 1 and not stat.S_ISDIR(seen.mode)


class Inventory:
    def __init__(self, root: str, tops: Sequence[str], seen: dict[str, Seen], clock: Path) -> None:
        self._root, self._tops, self._clock = root, tops, clock
        self.seen = seen
        self.cost = sum(each.cost for each in seen.values())
        self.renamed: dict[str, int] = {}
        """The inode that left each path without being seen deleted. The audit clears this."""
        self._notifier = Notifier(root)
        self._recent: set[str] = set()
        self._behind = False  # an update failed, and what it had been told is lost
        self.has_news = self._notifier.has_news
        self._watch(seen)
        self._notice(set(seen))

    def update(self, *, full: bool = False, live: bool = False) -> dict[str, int]:
        """Each path that may have changed since the last call, with its growth in bytes.

        It is `live` if a command may be changing the stage meanwhile. That is quicker, but can miss
        a write through a hard link that has gone, so a `full` update must follow in the end.
        """
        noticed = self._notifier.drain()
        full, touched = full or self._behind, noticed.touched
        if noticed.complete and not (full or touched):
            return {}
        self._behind = True
        now = None
        if live and noticed.folders is not None and not full:
            now = self._look_in(noticed.folders, touched)
            # A file that is still open reports its writes under a name that it may have lost.
            if any(p not in now and p not in self.seen for p in touched - noticed.named):
                now = None
        elif noticed.complete and not full:
            now = self._look_in(set(), touched)
        if now is None or any(map(_is_hard_linked, now.values())):
            now = scan(self._root, self._tops, self._notifier.watch if live else None)
            touched |= self._differences(now, self.seen.keys())
        growth = {}
        for path in touched:
            before, after = self.seen.pop(path, None), now.get(path)
            if after:
                self.seen[path] = after
            if (
                before
                and path not in noticed.unlinked
                and not (after and after.inode == before.inode)
            ):
                self.renamed.setdefault(path, before.inode)
            growth[path] = (after.cost if after else 0) - (before.cost if before else 0)
        self.cost += sum(growth.values())
        if not live:  # else each was watched before it was listed, so that no change fell between
            self._watch(self.seen if full else touched)
        self._notice(touched)
        self._behind = False
        return growth

    def is_folder(self, path: str) -> bool:
        return path in self.seen and stat.S_ISDIR(self.seen[path].mode)

    def outgrown(self, most: int, beside: Sequence[Path] = ()) -> Callable[[], bool]:
        """A check to poll during one command: do the stage and `beside` cost more than `most`?"""
        due, free, floor = 0.0, 0, 0
        room = most - self.cost - cost_of(beside)
        pause = max(0.25, len(self.seen) / 10_000)  # keeps walking to a small share of the time

        def check() -> bool:
            nonlocal due, free, floor, room
            free_now, started = free_space(self._root), time.monotonic()
            if not due:
                due, free, floor = started + pause, free_now, free_now - room
            # Free space is only a hint, as others use the disk too; a walk decides.
            if started < due and free - free_now <= room:
                return False
            unseen: list[str] = []
            room = most - measure(self._root, self._tops, unseen.append)
            room -= cost_of(beside, unseen.append)
            due, free = started + max(pause, 20 * (time.monotonic() - started)), free_now
            if not unseen:
                floor = free_now - room
            # While a folder cannot be measured, all space lost since the last whole walk counts.
            return room < 0 or free_now < floor

        return check

    def close(self) -> None:
        self._notifier.close()

    def _look_in(self, folders: set[str], touched: set[str]) -> dict[str, Seen]:
        """What is now in `folders` and at `touched`, which gains the changes in the former."""
        tree, now = Folder(self._root), {}
        if folders:
            tops = (
                [""] if "" in folders else [f for f in folders if folders.isdisjoint(ancestors(f))]
            )
            now = scan(self._root, tops, self._notifier.watch)
            starts = tuple(join(top, "") for top in tops if self.is_folder(top))
            known = {path for path in self.seen if path.startswith(starts)} if starts else set()
            touched |= self._differences(now, known | (self.seen.keys() & tops))
        return now | {p: Seen.of(found) for p in touched - now.keys() if (found := tree.stat(p))}

    def _differences(self, now: dict[str, Seen], known: Set[str]) -> set[str]:
        changed = {path for path, each in now.items() if self.seen.get(path) != each}
        return changed | (known & self._recent) | (known - now.keys())

    def _watch(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self.is_folder(path) and not too_deep(path):
                self._notifier.watch(path)

    def _notice(self, paths: set[str]) -> None:
        # A file changed again within one tick of the file system's clock would look the same.
        self._clock.touch()
        tick = self._clock.stat().st_ctime_ns
        self._recent -= paths
        self._recent |= {p for p in paths if p in self.seen and self.seen[p].ctime >= tick}
