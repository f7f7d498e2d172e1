"""`Store`: capture, patch, apply and every other file operation that needs no container."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from sandbox.errors import InputError, Refused, StorageError
from sandbox.home import jev_home
from sandbox.policy import Policy
from sandbox.workspace import baseline as baselines
from sandbox.workspace import child_process, patch, patch_checks
from sandbox.workspace.applying import exchange
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.blob_store import BlobStore
from sandbox.workspace.capture import Captured, capture
from sandbox.workspace.folder import ignoring, storing
from sandbox.workspace.listing import Listing, list_checkout
from sandbox.workspace.names import is_inside, join
from sandbox.workspace.reconciling import Reconciled, reconcile
from sandbox.workspace.snapshot import Content, Snapshot, digest
from sandbox.workspace.swap import Swap, locked

AnyPath = str | os.PathLike[str]


class Parcel(NamedTuple):
    """Part of a store, in a form that can be pickled and sent to another."""

    baseline: tuple[Listing, dict[str, Content]] | None
    snapshots: tuple[Snapshot, ...]
    blobs: tuple[bytes, ...]


class Store:
    """Baselines and snapshots, given as objects or ids. Safe across threads and processes."""

    def __init__(self, home: AnyPath | None = None) -> None:
        self.home = jev_home(home)
        self.blob_store = BlobStore(self.home)
        self.keep, self.content = self.blob_store.keep, self.blob_store.content
        self.collect = self.blob_store.collect
        self._loaded: WeakValueDictionary[str, Baseline] = WeakValueDictionary()

    def capture(self, workspace: AnyPath, policy: Policy) -> Baseline:
        checkout = Path(workspace).resolve()
        self.recover()
        with locked(checkout, fcntl.LOCK_SH), self._draft() as draft:
            listed = list_checkout(checkout, policy, self.home)
            note = self.blob_store.folder("checkouts") / digest(os.fsencode(checkout))
            last = self._last_capture(note)
            now = child_process.run(
                len(listed.files), capture, listed, Policy(policy.rules), draft, last
            )
            if not draft.exists():
                return self.baseline(now.baseline)
            baseline = self._add_baseline(draft, now.baseline)
            self.blob_store.write(note, " ".join(now).encode())
            return baseline

    def _last_capture(self, note: Path) -> tuple[Captured, Path] | None:
        fields = note.read_text(errors="replace").split(" ") if note.exists() else []
        if len(fields) != len(Captured._fields) or not self.has_baseline(fields[0]):
            return None
        return Captured(*fields), self.blob_store.path("baselines", fields[0])

    def baseline(self, baseline: Baseline | str) -> Baseline:
        if isinstance(baseline, Baseline):
            return baseline
        if (found := self._loaded.get(baseline)) is None:
            found = self._loaded[baseline] = Baseline(self.blob_store.path("baselines", baseline))
        return found

    def has_baseline(self, name: str) -> bool:
        return self.blob_store.renew("baselines", name)

    def snapshot(self, snapshot: Snapshot | str) -> Snapshot:
        if isinstance(snapshot, Snapshot):
            return snapshot
        if snapshot == Snapshot().id:
            return Snapshot()
        return Snapshot.from_json(self.blob_store.get("snapshots", snapshot))

    def save(self, snapshot: Snapshot) -> str:
        return self.blob_store.put("snapshots", snapshot.to_json())

    def blob(self, sha256: str) -> bytes:
        return self.blob_store.get("blobs", sha256)

    def read(self, baseline: Baseline | str, snapshot: Snapshot | str, path: str) -> bytes | None:
        content = self.content(self.baseline(baseline), self.snapshot(snapshot), path)
        return content.data if content else None

    def patch(
        self, baseline: Baseline | str, snapshot: Snapshot | str, *, from_top: bool = False
    ) -> bytes:
        """Paths start at the workspace, or with `from_top` at the repository that holds it."""
        base, changes = self.baseline(baseline), self.snapshot(snapshot)
        prefix = base.ignore.prefix if from_top else ""

        def side(state: Snapshot) -> Iterator[tuple[str, Content]]:
            for path in changes:
                if content := self.content(base, state, path):
                    yield join(prefix, path), content

        with storing(self.home):
            return patch.render(side(Snapshot()), side(changes)) if changes else b""

    def from_patch(self, baseline: Baseline | str, text: bytes, policy: Policy) -> Snapshot:
        base = self.baseline(baseline)
        with storing(self.home):
            changes = patch.parse(base, text)
        for path, content in changes.items():
            patch_checks.check_change(path, content, base, policy)
            if base.ignores(path) or policy.is_scratch(path):
                raise Refused(f"The patch may not change {path}: it is ignored or scratch.")
        snapshot = Snapshot({p: self.keep(new) if new else None for p, new in changes.items()})
        patch_checks.check_git_folders(base, snapshot, policy)
        self.save(snapshot)
        return snapshot

    def check(
        self, baseline: Baseline | str, snapshot: Snapshot | str, checkout: AnyPath, policy: Policy
    ) -> None:
        """Raise Refused if the checkout, as it is now, must not take these changes."""
        base, changes = self.baseline(baseline), self.snapshot(snapshot)
        patch_checks.check(self.blob_store, base, changes, Path(checkout).resolve(), policy)

    def apply(
        self, baseline: Baseline | str, snapshot: Snapshot | str, checkout: AnyPath, policy: Policy
    ) -> None:
        """Write the snapshot's changes into the checkout: all of them, or none and raise."""
        base, changes = self.baseline(baseline), self.snapshot(snapshot)
        self.check(base, changes, checkout, policy)
        self.recover()
        exchange(self.blob_store, base, Snapshot(), changes, Path(checkout).resolve())

    def undo(
        self, baseline: Baseline | str, snapshot: Snapshot | str, checkout: AnyPath, policy: Policy
    ) -> None:
        """Take applied changes back out, by the same swap."""
        base, changes = self.baseline(baseline), self.snapshot(snapshot)
        for path in changes:
            patch_checks.check_change(path, None, base, policy)
        self.recover()
        exchange(self.blob_store, base, changes, Snapshot(), Path(checkout).resolve())

    def still(self, checkout: AnyPath) -> AbstractContextManager[None]:
        """Keep every other thread and process from capturing or changing the checkout."""
        return locked(Path(checkout).resolve())

    @contextmanager
    def turn(self, checkout: AnyPath) -> Iterator[None]:
        """Wait in line with others who will apply to the checkout. Captures are not held up."""
        with storing(self.home):
            name = digest(os.fsencode(Path(checkout).resolve()))
            line = (self.blob_store.folder("turns") / name).open("ab")
        with line:
            fcntl.flock(line, fcntl.LOCK_EX)
            yield

    def recover(self) -> list[Path]:
        """Settle every swap whose process was killed, and return the checkouts concerned."""
        settled = []
        for journal in self.home.glob("journals/*.json"):
            # A journal that vanishes was live; a checkout that is away may come back.
            with storing(self.home), suppress(FileNotFoundError, InputError):
                swap = Swap.resume(journal)
                with locked(swap.checkout):
                    if journal.exists():
                        swap.settle()
                        settled.append(swap.checkout)
        return settled

    def reconcile(
        self, baseline: Baseline | str, snapshot: Snapshot | str, checkout: AnyPath, policy: Policy
    ) -> Reconciled:
        """Move a run's changes onto the checkout as it is now."""
        old, changes = self.baseline(baseline), self.snapshot(snapshot)
        new = self.capture(checkout, policy)
        if new.files_id == old.files_id:  # a commit alone is no reason to run the tests again
            new = old
        now = reconcile(self.blob_store, old, changes, new, Path(checkout).resolve())
        self.save(now.snapshot)
        return now

    def export(
        self, baseline: Baseline | str | None, snapshots: Iterable[Snapshot | str] = ()
    ) -> Parcel:
        """Pack a baseline and snapshots for another store. Pass no baseline if it has that one."""
        packed = None
        if baseline is not None:
            base = self.baseline(baseline)
            origins = {path: row.origin for path, row in base.rows.items()}
            with storing(self.home), base.open_pack() as pack:
                files = {p: Content(base.unpack(pack, p), row.mode) for p, row in base.rows.items()}
            rules, prefix = base.ignore.rules, base.ignore.prefix
            packed = Listing(origins, rules, prefix, base.restrictions, base.source), files
        loaded = tuple(map(self.snapshot, snapshots))
        blobs = {entry.sha256 for each in loaded for entry in each.values() if entry}
        return Parcel(packed, loaded, tuple(map(self.blob, sorted(blobs))))

    def receive(self, parcel: Parcel) -> Baseline | None:
        """Store a parcel. All of it is hashed again, so damage cannot pass for what was sent."""
        names = [*(parcel.baseline[1] if parcel.baseline else ())]
        if not all(map(is_inside, names + [path for each in parcel.snapshots for path in each])):
            raise StorageError("A parcel names a path outside its workspace.")
        for blob in parcel.blobs:
            self.blob_store.put("blobs", blob)
        for snapshot in parcel.snapshots:
            if not all(self.blob_store.renew("blobs", e.sha256) for e in snapshot.values() if e):
                raise StorageError("A parcel lacks contents that its snapshots name.")
            self.save(snapshot)
        if not parcel.baseline:
            return None
        listing, files = parcel.baseline
        with self._draft() as draft:
            return self._add_baseline(draft, baselines.write(files.items(), listing, draft))

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        lease = self.blob_store.lease()
        try:
            with storing(self.home):
                yield lease.folder / "baseline"
        finally:
            lease.release()

    def _add_baseline(self, draft: Path, name: str) -> Baseline:
        with self.blob_store.writing():
            with ignoring((errno.ENOTEMPTY, errno.EEXIST)):
                draft.rename(self.blob_store.folder("baselines") / name)
            self.blob_store.renew("baselines", name)
        return self.baseline(name)
