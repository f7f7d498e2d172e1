"""The history of the sandbox's git. It is built once, as a pack beside its baseline's."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sandbox.errors import FileError, InputError
from sandbox.policy import Policy
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.commit_log import commit_log
from sandbox.workspace.folder import OPEN_FOLDER, opened
from sandbox.workspace.gitpack import is_whole
from sandbox.workspace.hostgit import GitFailed, empty_repository, git
from sandbox.workspace.listing import rules_digest

if TYPE_CHECKING:
    from sandbox.workspace.rewriting import Step

_PACK = "history/pack/pack-history"


class Commit(NamedTuple):
    id: str
    original: str
    """Its id in the checkout. Empty for the uncommitted changes, and for a made-up root."""
    subject: str
    paths: list[str]
    others: int
    """How many more files it changed, which were deleted or are hidden."""


def objects(baseline: Baseline) -> Path:
    """The folder of the history's objects. It can be mounted before they are in it."""
    packs = (baseline.folder / _PACK).parent
    for folder in (packs.parent, packs):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    return packs.parent


def history(baseline: Baseline, policy: Policy) -> list[Commit]:
    """The newest first, which has the baseline's tree. Empty if there is none to show."""
    source, folder = baseline.source, baseline.folder
    if not source or source.rules != rules_digest(policy):
        return []
    note = folder / "history.json"
    with opened(folder, OPEN_FOLDER) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(FileNotFoundError, ValueError):
            commits = [Commit(*each) for each in json.loads(note.read_bytes())]
            if commits and is_whole(folder, _PACK):
                return commits
        from sandbox.workspace.rewriting import Rewriter  # slow to import, and needed only once

        try:
            with commit_log(source.git_folder, source.head, baseline.ignore.prefix) as log:
                steps = Rewriter(log, baseline, source, policy).steps()
            commits = _write(baseline, steps) if steps else []
        except (GitFailed, InputError, FileError, OSError):
            return []  # the checkout is elsewhere or lacks trees, or a file cannot be read just now
        if commits:
            note.write_text(json.dumps(commits))
        return commits


def commits_since(
    baseline: Baseline, shown: Sequence[Commit], since: str | None, code: tuple[str, ...]
) -> list[Commit]:
    """Those after the checkout's commit `since`, whose default is as in `history.snapshot_at`."""
    commits, source = shown[:-1], baseline.source
    if not (commits and source):
        return []
    uncommitted = [each for each in commits if not each.original]
    if since:
        with suppress(GitFailed), commit_log(source.git_folder, source.head, "") as log:
            new = log.after(since)
            return uncommitted + [each for each in commits if each.original in new]
        return []
    for each in uncommitted:
        if each.others or any(baseline.tracked(p) or p.endswith(code) for p in each.paths):
            return uncommitted
    return [each for each in commits if each.original == source.head]


def _write(baseline: Baseline, steps: list["Step"]) -> list[Commit]:
    objects(baseline)
    with empty_repository() as private:
        (private / "objects/info").mkdir()
        (private / "baseline").symlink_to(baseline.folder / "objects")
        (private / "objects/info/alternates").write_text("../baseline\n")
        for suffix in ("idx", "pack"):  # git would take objects from a damaged one for granted
            Path(baseline.folder, f"{_PACK}.{suffix}").unlink(missing_ok=True)
        ids = git(
            private,
            *(f"--git-dir={private}", "-c", "fastimport.unpackLimit=0", "-c", "core.fsync=none"),
            *("-c", "pack.compression=0", "fast-import", "--quiet", "--depth=0"),
            "--date-format=raw-permissive",
            stdin=b"".join(_stream(baseline, steps)),
        )
        for suffix in ("pack", "idx"):
            (made,) = private.glob(f"objects/pack/*.{suffix}")
            shutil.copyfile(made, kept := baseline.folder / f"{_PACK}.{suffix}")
            kept.chmod(0o755)  # the container's user reads it, whatever our umask
    subjects = (step.commit.message.splitlines()[0].decode(errors="replace") for step in steps)
    return [
        Commit(name, step.commit.id, subject, step.paths, step.others)
        for name, step, subject in zip(ids.decode().split(), steps, subjects, strict=True)
    ]


def _stream(baseline: Baseline, steps: list["Step"]) -> Iterator[bytes]:
    """Input for git-fast-import, which prints the commits' ids.

    Commits are made from the oldest on, so each change is first turned to face forwards.
    """
    now: dict[str, bytes] = {}  # the command that gives each path its state at this point
    forwards = []
    for step in steps:
        forwards.append([now.get(path) or _current(baseline, path) for path in step.before])
        for path, old in step.before.items():
            name = _quoted(path)
            now[path] = (
                b"M %o inline %s\n%s" % (old.mode, name, _data(old.data))
                if old
                else b"D %s\n" % name
            )
    forwards[-1][:0] = [b'M 40000 %s ""\n' % baseline.tree.encode(), *now.values()]
    for mark in range(len(steps), 0, -1):
        commit = steps[mark - 1].commit
        yield b"commit refs/heads/main\nmark :%d\n" % mark
        yield b"author %s %s\n" % (commit.author, commit.written)
        yield b"committer %s %s\n" % (commit.author, commit.committed)
        yield _data(commit.message)
        yield from forwards[mark - 1]
        yield b"\n"
    yield from (b"get-mark :%d\n" % (mark + 1) for mark in range(len(steps)))


def _current(baseline: Baseline, path: str) -> bytes:
    row = baseline.rows[path]
    return b"M %o %s %s\n" % (row.mode, row.oid.encode(), _quoted(path))


def _data(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)


def _quoted(path: str) -> bytes:
    name = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"%s"' % name
