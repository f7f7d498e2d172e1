"""A stage: the private copy that commands work in, and the audit that follows each of them.

Only the disk watchdog and a checkpoint may look at a stage while a command runs.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import FileError, Refused
from sandbox.policy import Policy
from sandbox.workspace import child_process, layout, moves, rules
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.folder import MAX_FILE, Folder, Owner, storing
from sandbox.workspace.inventory import Inventory, cost_of, too_deep
from sandbox.workspace.leftovers import Leftovers
from sandbox.workspace.names import ancestors, folders_of, shown, within
from sandbox.workspace.snapshot import LINK, PLAIN, Content, Entry, Snapshot, git_mode
from sandbox.workspace.store import Store


class Audit(NamedTuple):
    changed: tuple[str, ...] = ()
    reverted: tuple[tuple[str, str], ...] = ()
    """Paths, each with the reason."""
    limit: str | None = None


class Stage:
    """A stage. Its mount points are made at once, so a container can start during `populate`."""

    def __init__(
        self,
        folder: Path,
        store: Store,
        baseline: Baseline,
        snapshot: Snapshot,
        policy: Policy,
        owner: Owner | None,
    ) -> None:
        self.store, self.baseline, self.snapshot, self.policy = store, baseline, snapshot, policy
        self.tree = Folder(folder / "tree", owner)
        self.writable = layout.writable_folders(policy, baseline, snapshot)
        self._folder = folder
        self._fixed = {"", *self.writable, *folders_of(self.writable)}
        self._unjudged: set[str] = set()
        self._beside: list[Path] = []
        self._cost_beside = 0  # at the start
        self._checkpointed = False  # since the last audit
        self._unfinished = False  # the last checkpoint gave up
        self._git_used = False
        self._head = baseline.commit
        with storing(store.home):
            (folder / "tree").mkdir()
            if owner:
                os.chown(self.tree.root, *owner)
            objects = layout.BASELINE_OBJECTS, layout.HISTORY_OBJECTS
            for point in (*filter(None, self.writable), *objects):
                self.tree.make(point)

    def populate(self, generated: Path | None, generated_paths: Collection[str]) -> None:
        tops = self.writable if self.writable == [""] else [*self.writable, ".git"]
        with storing(self.store.home):
            where = self.tree, self._folder / "index", generated, tops
            seen = child_process.run(
                len(self.baseline.rows), layout.populate, self.baseline, *where
            )
            self._inventory = Inventory(self.tree.root, tops, seen, self._folder / "clock")
            self.leftovers = Leftovers(self.baseline, self._inventory, generated_paths, self._fixed)
            self._put_back(self.snapshot)
            self._inventory.update()
        self._most = self._inventory.cost + self.policy.limits.disk

    def close(self) -> int:
        """Stop watching. Returns roughly how many files and folders are left to remove."""
        if not hasattr(self, "_inventory"):
            return len(self.baseline.rows)
        self._inventory.close()
        return max(len(self.baseline.rows), len(self._inventory.seen))

    def is_throwaway(self, path: str) -> bool:
        """Whether a change to `path` is left alone and kept out of the snapshot."""
        if path in self.snapshot:
            return False
        return (
            within(path, ".git")
            or self.leftovers.is_installed(path)
            or self.policy.is_scratch(path)
            or self.baseline.ignores(path)
        )

    def count_growth_of(self, places: Sequence[Path]) -> None:
        """Have the watchdog count what commands add to these files or folders outside the stage."""
        self._beside = [place.resolve() for place in places]
        self._cost_beside = cost_of(self._beside)

    def watchdog(self) -> Callable[[], str | None]:
        outgrown = self._inventory.outgrown(self._most + self._cost_beside, self._beside)
        return lambda: self._disk_limit() if outgrown() else None

    def audit(self, *, full: bool = False) -> Audit:
        """Revert what may not last, and record the rest in the snapshot."""
        reverted: dict[str, str] = {}
        with storing(self.store.home):
            # What a checkpoint saw, it saw with files open and perhaps with a program running.
            growth = self._look(full=full or self._checkpointed)
            self._checkpointed = self._unfinished = False
            if not self._unjudged:
                return Audit()
            limit = self._revert(growth, reverted, live=False)
            self._look()
            changed = self._record(self._read_changes(live=False))
        self._settle()  # not before: a full disk must not let a change slip by
        return Audit(changed, _listed(reverted), limit)

    def is_unchanged(self) -> bool:
        """Whether a checkpoint is known to have nothing to do. Looks at no file."""
        return not self._unfinished and self._inventory.has_news() is False

    def checkpoint(self) -> Audit:
        """An audit during a command, which should be stopped, but is not trusted to be.

        If the stage changes meanwhile, the snapshot stays as it was, and the next audit takes over.
        """
        reverted: dict[str, str] = {}
        changed: tuple[str, ...] = ()
        limit = None
        self._checkpointed = self._unfinished = True
        # These are how a change under our hands shows. If the disk is at fault, the audit says so.
        with suppress(OSError, FileError, Refused):
            limit = self._revert(self._look(live=True), reverted, live=True)
            late = set(self._look(live=True)) - self._fixed
            changes = self._read_changes(live=True)
            if not self._inventory.has_news():
                changed = self._record(changes)
                self._settle()
                self._unjudged |= late  # our own reverts, unless something ran
                self._unfinished = False
        return Audit(changed, _listed(reverted), limit)

    def _revert(self, growth: dict[str, int], reverted: dict[str, str], live: bool) -> str | None:
        """Adds to `reverted`, even if it then fails. Returns the disk limit, if that was hit."""
        reverted |= self._shrink(growth)
        limit = self._disk_limit() if reverted else None
        if reverted:
            self._look(live=live)
        self._unjudged |= self.leftovers.find_environments(self._unjudged, self.snapshot)
        self._revert_refused(reverted)
        return limit

    def change(self, path: str, content: Content | None) -> Audit:
        """Write or delete one file. The content is stored first, so a full disk changes nothing."""
        with storing(self.store.home):
            if content and not self.is_throwaway(path):
                self.store.keep(content)
            if content:
                self.tree.put(path, content)
            else:
                self.tree.remove(path)
        return self.audit()

    def move_head(self, commit: str) -> None:
        """To another commit of the baseline's tree. A branch that commands have moved stays."""
        old, new = (Content(f"{each}\n".encode(), PLAIN) for each in (self._head, commit))
        self._head = commit
        with storing(self.store.home):
            if old != new and self.tree.read(layout.BRANCH) == old:
                self.change(layout.BRANCH, new)

    def can_restore(self, snapshot: Snapshot) -> bool:
        """False if the snapshot has a file where this stage has a mount point."""
        return not any(snapshot.get(folder) for folder in self._fixed)

    def restore(self, snapshot: Snapshot) -> None:
        with storing(self.store.home):
            self._look()
            self._unjudged |= {*self.snapshot, *snapshot}
            lasting = {p for p in self._unjudged if p in snapshot or not self.is_throwaway(p)}
            self.snapshot = snapshot
            self._put_back(lasting)
            self._look()
            self._remove_empty_folders()
            if self._git_used:
                layout.reset_git(self.baseline, self.tree, self._folder / "index", self._head)
            self._look()
        self.leftovers.update(self._unjudged, snapshot, self.is_throwaway)
        self._settle()
        self._git_used = False

    def _settle(self) -> None:
        self._unjudged.clear()
        self._inventory.renamed.clear()

    def _remove_empty_folders(self) -> None:
        """Those that the run made: no snapshot holds them."""
        original = self._fixed | self.baseline.folders | self.baseline.rows.keys()
        for path in sorted(self._inventory.seen.keys() - original, reverse=True):
            if self._inventory.is_folder(path) and not self.is_throwaway(path):
                self.tree.remove_if_empty(path)

    def _look(self, *, full: bool = False, live: bool = False) -> dict[str, int]:
        if growth := self._inventory.update(full=full, live=live):
            self._unjudged |= growth.keys() - self._fixed
            self._git_used = self._git_used or any(path.startswith(".git/") for path in growth)
        return growth

    def _disk_limit(self) -> str:
        megabytes = self.policy.limits.disk / (1 << 20)
        return f"The workspace grew by more than its disk limit of {megabytes:g} MiB."

    def _shrink(self, growth: dict[str, int]) -> dict[str, str]:
        """Undo the largest changes until the stage is within its limit."""
        excess = self._inventory.cost - self._most
        undone = {}
        for path in sorted(growth, key=lambda path: (growth[path], path), reverse=True):
            if excess <= 0 or growth[path] <= 0:
                break
            if not self._inventory.is_folder(path):
                self._put_back([path])
            elif path not in self._fixed:
                self.tree.remove_if_empty(path)
            undone[path] = "it took the workspace past its disk limit"
            excess -= growth[path]
        return undone

    def _revert_refused(self, reverted: dict[str, str]) -> None:
        refused: set[str] = set()
        for path in sorted(self._unjudged):
            if refused and not refused.isdisjoint(ancestors(path)):
                refused.add(path)
                continue
            try:
                if too_deep(path) and path not in self.baseline.rows:
                    raise Refused("its path is too long")
                if self._fix_mode(path):
                    reverted[path] = "its setuid and setgid bits were removed"
                if not self.is_throwaway(path):
                    self._judge(path)
            except Refused as refusal:
                reverted[path] = str(refusal)
                refused.add(path)
        for old, new in self._lost_in_moves(refused).items():
            why = "may not be written" if new in refused else "is ignored or scratch"
            reverted[old] = (
                f"it was moved to {shown(new)}, which {why}, so the patch would only delete it. "
                "To delete it, leave no copy"
            )
            refused.add(old)
        self._put_back(refused)

    def _lost_in_moves(self, refused: set[str]) -> dict[str, str]:
        """Files of the checkout that are gone, each with its only copy, which will not last."""
        seen, judged = self._inventory.seen, self._unjudged - refused
        gone = set(filter(self._is_gone, judged & self.baseline.rows.keys()))
        if not gone:
            return {}
        kept = {path for path in judged if not self.is_throwaway(path)}
        left_out = {
            path
            for path in (self._unjudged - kept) | self.leftovers.paths
            if path in seen and not (self._inventory.is_folder(path) or within(path, ".git"))
        }
        if not left_out:
            return {}
        vanished = moves.Vanished(gone, self._recorded, self.tree, self._inventory)
        made = {path for path in left_out if not self.leftovers.is_installed(path)}
        copies = vanished.copied_to(made, self._unjudged)
        remaining = self.baseline.rows.keys() - gone
        lost = moves.not_built(copies, remaining, made, self.writable) if copies else {}
        lost |= vanished.renamed_to(left_out)
        safe = vanished.surviving_in(kept) if lost else set()
        # A file that has become a folder cannot be put back at the cost of the work in there.
        safe |= folders_of(path for path in kept if not self._inventory.is_folder(path))
        return {old: new for old, new in lost.items() if old not in safe}

    def _is_gone(self, path: str) -> bool:
        """Whether the snapshot has a file or link here, and the stage no longer has one like it."""
        entry, seen = self.baseline.entry(path, self.snapshot), self._inventory.seen.get(path)
        if not entry or self.is_throwaway(path):
            return False
        linked = seen and stat.S_ISLNK(seen.mode) and entry.mode != LINK
        return bool(not seen or linked or stat.S_ISDIR(seen.mode))

    def _recorded(self, path: str) -> bytes:
        return self.store.read(self.baseline, self.snapshot, path) or b""

    def _fix_mode(self, path: str) -> bool:
        """Clear a file's setuid bits, and let us read one that may last. True if it had any."""
        seen = self._inventory.seen.get(path)
        if not (seen and stat.S_ISREG(seen.mode)):
            return False
        setuid = bool(seen.mode & (stat.S_ISUID | stat.S_ISGID))
        if setuid or not (seen.mode & stat.S_IRUSR or self.is_throwaway(path)):
            self.tree.chmod(path, seen.mode & 0o777 | stat.S_IRUSR)
        return setuid

    def _judge(self, path: str) -> None:
        """Raises Refused if the change to `path` must go."""
        found = self.tree.stat(path)
        if found and stat.S_ISDIR(found.st_mode):
            if path not in self.baseline.folders:
                rules.check_name(path)
        elif found and git_mode(found.st_mode) is None:
            raise Refused("it is not a plain file or a link")
        elif found and found.st_size > MAX_FILE:
            raise Refused(f"it is larger than {MAX_FILE >> 30} GiB")
        try:
            rules.check_path(path, self.baseline, self.policy)
            if found:
                rules.check_git_folder(path, self.tree.stat, self.policy)
            if found and stat.S_ISLNK(found.st_mode) and (link := self.tree.read(path)):
                rules.check_content(path, link, self.baseline, self.policy)
        except Refused:
            # It may only have been touched, or put back as it was.
            known = self.baseline.entry(path, self.snapshot), self.baseline.entry(path)
            if self.tree.entry(path) not in known:
                raise
        if found and found.st_nlink > 1 and (content := self.tree.read(path)):
            self.tree.put(path, content)  # or a later write under the other name would go unseen

    def _read_changes(self, live: bool) -> dict[str, Entry | None]:
        """Store each file that differs from the snapshot, and give its entry."""
        changes: dict[str, Entry | None] = {}
        for path in sorted(self._unjudged):
            if self.is_throwaway(path):
                continue
            content = self.tree.read(path)
            entry = content.entry() if content else None
            if entry == self.baseline.entry(path, self.snapshot):
                continue
            if entry != self.baseline.entry(path):
                if live:  # it may no longer be what was judged
                    self._check(path, content)
                if content:
                    self.store.keep(content)
            changes[path] = entry
        return changes

    def _check(self, path: str, content: Content | None) -> None:
        rules.check_path(path, self.baseline, self.policy)
        if content:
            rules.check_git_folder(path, self.tree.stat, self.policy)
            rules.check_content(path, content, self.baseline, self.policy)

    def _record(self, changes: dict[str, Entry | None]) -> tuple[str, ...]:
        if changes:
            merged = {**self.snapshot, **changes}
            for path, entry in changes.items():
                if entry == self.baseline.entry(path):
                    del merged[path]
            snapshot = Snapshot(merged)
            self.store.save(snapshot)
            self.snapshot = snapshot
        self.leftovers.update(self._unjudged, self.snapshot, self.is_throwaway)
        return tuple(changes)

    def _put_back(self, paths: Iterable[str]) -> None:
        """Make these paths what the snapshot says, whatever is in their way."""
        for path in sorted(paths):
            if content := self.store.content(self.baseline, self.snapshot, path):
                for folder in ancestors(path):
                    if not self.tree.is_folder(folder):
                        self.tree.remove(folder)
                self.tree.put(path, content)
            elif not (self.tree.is_folder(path) and self._holds_files(path)):
                self.tree.remove(path)

    def _holds_files(self, folder: str) -> bool:
        return (
            folder in self._fixed
            or folder in self.baseline.folders
            or any(within(path, folder) for path, entry in self.snapshot.items() if entry)
        )


def _listed(reverted: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((shown(path), why) for path, why in sorted(reverted.items()))
