"""Rendering and parsing patches, with the host's git in a private repository."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sandbox.errors import InputError
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.gitpack import PackWriter
from sandbox.workspace.hostgit import GitFailed, empty_repository, git, read_blobs
from sandbox.workspace.snapshot import Content

MAX_PATCH = 256 << 20
_SUBMODULE = 0o160000


def render(before: Iterable[tuple[str, Content]], after: Iterable[tuple[str, Content]]) -> bytes:
    with empty_repository() as folder:
        with PackWriter(folder) as pack:
            trees = [
                pack.tree([(path, mode, pack.add(data).oid) for path, (data, mode) in side])
                for side in (before, after)
            ]
        return _git(folder, "-c", "core.quotePath=false", "diff-tree", "-p", "--binary", *trees)


def parse(baseline: Baseline, patch: bytes) -> dict[str, Content | None]:
    """The new content of each path that the patch changes."""
    if len(patch) > MAX_PATCH:
        raise InputError(f"The patch is larger than {MAX_PATCH >> 20} MiB.")
    if not patch.strip():
        return {}
    strip = strip_option(baseline, patch)
    with empty_repository() as folder:
        (folder / "objects/pack").symlink_to(baseline.folder / "objects/pack")
        _git(folder, "read-tree", baseline.commit)
        try:
            _git(folder, "apply", "--cached", "--whitespace=nowarn", strip, stdin=patch)
        except GitFailed as error:
            said = re.sub(r": @@.*", "", str(error))  # a hunk's header quotes a line of the file
            raise InputError(f"The patch does not apply to the workspace:\n{said}") from error
        listed = _git(folder, "diff-index", "--cached", "-z", baseline.commit)
        fields = os.fsdecode(listed).split("\0")[:-1]
        changes: dict[str, Content | None] = {}
        wanted = {}
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, oid, status = line.split()
            if status == "D":
                changes[path] = None
            elif int(mode, 8) == _SUBMODULE:
                changes[path] = Content(b"", _SUBMODULE)
            else:
                wanted[path] = oid, int(mode, 8)
        blobs = read_blobs(folder, [oid for oid, _ in wanted.values()], f"--git-dir={folder}")
        for (path, (_, bits)), data in zip(wanted.items(), blobs, strict=True):
            changes[path] = Content(data, bits)
    return changes


def strip_option(baseline: Baseline, patch: bytes) -> str:
    """`-pN` for `git apply`. git names paths from the top, which may lie above the workspace."""
    top = os.fsencode(baseline.ignore.prefix) + b"/"
    named = re.findall(rb'(?m)^diff --git "?a/(.*)', patch)
    from_top = named and all(path.startswith(top) for path in named)
    return f"-p{1 + top.count(b'/') if from_top else 1}"


def _git(folder: Path, *args: str, stdin: bytes = b"") -> bytes:
    return git(folder, f"--git-dir={folder}", *args, stdin=stdin)
