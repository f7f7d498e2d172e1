"""Apply and undo: which permissions each file gets, and the record that makes undo exact."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from sandbox.errors import StorageError
from sandbox.workspace.access import Access, access_to, from_json
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.blob_store import BlobStore
from sandbox.workspace.folder import Folder, storing
from sandbox.workspace.names import ancestors, folders_of, is_git
from sandbox.workspace.renames import Renames
from sandbox.workspace.snapshot import Snapshot, digest
from sandbox.workspace.swap import Changes, Swap, locked


class _Note(NamedTuple):
    """What an apply knew of the checkout that the baseline does not hold."""

    found: dict[str, Access]  # the files that it changed, and the folders around them
    left: dict[str, Access]  # the files that it wrote
    links: dict[str, list[str]]  # for a file that it changed, all its names in the checkout


def exchange(
    store: BlobStore, baseline: Baseline, old: Snapshot, new: Snapshot, checkout: Path
) -> None:
    """Replace the files of baseline + `old` with those of baseline + `new`: all, or none."""
    changes = {p: (baseline.entry(p, old), baseline.entry(p, new)) for p in (*old, *new)}
    # Kept with the baseline, so that it lasts for as long as an undo is possible.
    name = f"access-{digest(os.fsencode(checkout))}"
    note = baseline.folder / f"{name}-{(old or new).id}.json"

    def read(path: str) -> bytes:
        content = store.content(baseline, new, path)
        return content.data if content else b""

    with locked(checkout), storing(store.home):
        swap = Swap.plan(checkout, changes, store.folder("journals"))
        if not swap.changes:
            return
        if old:
            known = _recall(note) or _recall_older(baseline.folder / f"{name}.json")
            _undo(store, swap, read, known)
        else:
            _apply(store, swap, read, baseline, note, changes.keys() - swap.changes.keys())


def _apply(
    store: BlobStore,
    swap: Swap,
    read: Callable[[str], bytes],
    baseline: Baseline,
    note: Path,
    done: Collection[str],
) -> None:
    """`done` are the paths that are as the patch leaves them already."""
    checkout = Folder(swap.checkout)
    with storing(swap.checkout):
        found = {**access_to(checkout, swap.changes), **swap.parents.found}
        access = _kept(swap.changes, found)
        access |= Renames(checkout, baseline, swap.changes, read).access()
        links = _hard_links(checkout, swap.changes)
    with swap.drafted(read, access, {}, store.write) as left:
        if done and (earlier := _recall(note)):
            # There, the checkout shows what an earlier apply left, and not what it found.
            holders = folders_of(done)
            found = {path: each for path, each in found.items() if path not in holders}
            found |= _around(done, earlier.found)
            left, links = earlier.left | left, earlier.links | links
        store.write(note, json.dumps(_Note(found, left, links)).encode())


def _undo(store: BlobStore, swap: Swap, read: Callable[[str], bytes], note: _Note) -> None:
    checkout = Folder(swap.checkout)
    with storing(swap.checkout):
        now = access_to(checkout, swap.changes)
        # Access that the user has set since the apply is theirs, and stays.
        theirs = {path: each for path, each in now.items() if each != note.left.get(path)}
        access = _around(swap.changes, note.found) | _kept(swap.changes, theirs)
        twins = _twins(checkout, swap.changes, note.links, access)
    with swap.drafted(read, access, twins, store.write):
        pass


def _kept(changes: Changes, now: Mapping[str, Access]) -> dict[str, Access]:
    """The access for files that get new content and stay where they are."""
    return {
        path: now[path].for_other_content(after.mode)
        for path, (_, after) in changes.items()
        if after and path in now and now[path].suits(after.mode)
    }


def _around(paths: Collection[str], known: Mapping[str, Access]) -> dict[str, Access]:
    """What is known of these paths, of the folders that hold them, and of folders inside them."""
    holders = folders_of(paths)
    return {
        path: access
        for path, access in known.items()
        if path in holders or any(each in paths for each in (path, *ancestors(path)))
    }


def _hard_links(checkout: Folder, paths: Collection[str]) -> dict[str, list[str]]:
    """For each of these files that has several names, those in the checkout, ignored or not."""
    files = {
        path: (found.st_dev, found.st_ino)
        for path in paths
        if (found := checkout.stat(path)) and found.st_nlink > 1 and not S_ISDIR(found.st_mode)
    }
    names: dict[tuple[int, int], list[str]] = {file: [] for file in files.values()}
    for folder, folders, others in os.walk(checkout.root) if files else ():
        folders[:] = [name for name in folders if not is_git(name)]
        for path in (f"{folder}/{name}" for name in (*folders, *others)):
            with suppress(OSError):
                found = os.lstat(path)
                if (file := (found.st_dev, found.st_ino)) in names:
                    names[file].append(os.path.relpath(path, checkout.root))
    return {path: names[file] for path, file in files.items()}


def _twins(
    checkout: Folder, changes: Changes, links: Mapping[str, list[str]], access: Mapping[str, Access]
) -> dict[str, str]:
    """For each file that was a hard link, another of its names that has the same file."""
    twins: dict[str, str] = {}
    earlier: dict[str, Access | None] = {}
    for path, (_, after) in changes.items():
        for name in links.get(path, ()):
            if name in changes:
                same = name in earlier and earlier[name] == access.get(path)
            else:
                same = checkout.entry(name) == after
                same = same and access_to(checkout, [name]).get(name) == access.get(path)
            if same:
                twins[path] = name
                break
        earlier[path] = access.get(path)
    return twins


def _recall(note: Path) -> _Note | None:
    try:
        found, left, links = json.loads(note.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise StorageError(
            f"{note} is damaged, so the permissions that files had before the apply are unknown. "
            "Remove it to continue without them."
        ) from error
    return _Note(from_json(found), from_json(left), links)


def _recall_older(note: Path) -> _Note:
    """Earlier versions kept one note for all applies, and in it only what they removed."""
    with suppress(FileNotFoundError, ValueError):
        return _Note(from_json(json.loads(note.read_bytes())), {}, {})
    return _Note({}, {}, {})
