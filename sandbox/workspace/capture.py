"""Reading a checkout's listed files into a baseline, unless they are as they were last time."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import FileError, InputError, StorageError
from sandbox.policy import Policy
from sandbox.workspace import baseline
from sandbox.workspace.folder import Folder, read_at
from sandbox.workspace.hiding import hide
from sandbox.workspace.hooks import common_folder
from sandbox.workspace.listing import Checkout, Listing, Source, rules_digest
from sandbox.workspace.names import folders_of, is_git, parent, shown
from sandbox.workspace.protected_paths import survey
from sandbox.workspace.snapshot import Content, digest

SETTLED = 2_100_000_000
"""Nanoseconds after which any file system gives a further change another ctime."""


class Captured(NamedTuple):
    baseline: str
    fingerprint: str
    """Of the listing and every file's status. Empty if a file is too new for that to be trusted."""
    rules: str
    """A digest of the rules that decide what is hidden."""


def capture(
    checkout: Checkout,
    policy: Policy,
    draft: Path,
    last: tuple[Captured, Path] | None,
) -> Captured:
    """Write a baseline to `draft`, unless the `last` one, given with its folder, still holds."""
    settled, root = time.time_ns() - SETTLED, checkout.root
    rules = rules_digest(policy)
    repository = checkout.repositories[0]
    head = repository.head()
    surveyed = survey(checkout, policy.paths)
    with Folder(root).beside("") as (at, _):
        real = {""}
        for path in sorted(folders_of(checkout.files)):
            status = _status(root, at, path) if _reachable(path, real) else None
            if status and stat.S_ISDIR(status.st_mode):
                real.add(path)
        found = {p: _status(root, at, p) for p in checkout.files if _reachable(p, real)}
        statuses = found | dict(_secret_statuses(at, surveyed.secrets))
        fingerprint = ""
        if all(status.st_ctime_ns < settled for status in statuses.values() if status):
            times = {path: status and _changing(status) for path, status in statuses.items()}
            facts = checkout.files, checkout.rules, checkout.prefix, surveyed, rules, times, head
            fingerprint = digest(ascii(facts).encode())
        if last and fingerprint and fingerprint == last[0].fingerprint:
            return last[0]
        cleared = partial(_cleared, last[1]) if last and last[0].rules == rules else dict
        restrictions = hide(checkout, policy.paths, surveyed, statuses, cleared)
        source = None
        if head and repository.git_folder:
            hidden = sorted({*surveyed.secrets, *restrictions.hidden})
            stamp = [_changing(status) for path in hidden if (status := statuses.get(path))]
            places = str(root), str(common_folder(repository.git_folder))
            source = Source(*places, head, rules, hidden, digest(ascii(stamp).encode()))
        listing = Listing(checkout.files, checkout.rules, checkout.prefix, restrictions, source)
        visible = [p for p in found if not (restrictions.hidden and restrictions.hides(p))]
        return Captured(
            baseline.write(_read(root, at, visible), listing, draft), fingerprint, rules
        )


def _cleared(folder: Path) -> dict[str, str]:
    """The files of a baseline that were searched for secrets, each with its sha256."""
    try:
        rows = baseline.Baseline(folder).rows
    except StorageError:
        return {}
    return {path: row.sha256 for path, row in rows.items() if row.origin == "untracked"}


def _reachable(path: str, real: set[str]) -> bool:
    """The index may name files under what is now a link, or anything at all if it was forged."""
    name = path.rpartition("/")[2]
    return (
        parent(path) in real and name not in ("", ".", "..") and path[0] != "/" and not is_git(name)
    )


def _status(checkout: Path, at: int, path: str) -> os.stat_result | None:
    try:
        return os.lstat(path, dir_fd=at)
    except FileNotFoundError:  # tracked, but deleted
        return None
    except OSError as error:
        raise _unreadable(checkout / path, error) from error


def _secret_statuses(at: int, paths: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    for path in paths:
        with suppress(OSError):  # it need not be readable
            yield path, os.lstat(path, dir_fd=at)


def _changing(found: os.stat_result) -> tuple[int, ...]:
    return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _read(checkout: Path, at: int, paths: Iterable[str]) -> Iterator[tuple[str, Content]]:
    for path in paths:
        try:
            content = read_at(at, path, path)
        except FileNotFoundError:
            continue
        except FileError as error:
            raise InputError(str(error)) from error
        except OSError as error:
            raise _unreadable(checkout / path, error) from error
        if content:
            yield path, content


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot read {shown(str(path))}: {error.strerror}. Make it readable, or hide or ignore it."
    )
