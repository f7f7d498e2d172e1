"""Adapting a `git diff` patch to a checkout whose line ends or encodings git converts.

git compares files as it would commit them: with LF line ends, in UTF-8, and with `$Id$` collapsed.
A baseline holds them as they lie on disk.
"""

import os
import re
import tempfile
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from sandbox.errors import InputError
from sandbox.workspace import patch as patches
from sandbox.workspace.attributes import SET, UNSET, attributes
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.folder import Folder
from sandbox.workspace.hostgit import GitFailed, empty_repository, git
from sandbox.workspace.names import is_inside, join
from sandbox.workspace.snapshot import LINK, PLAIN, Content

Files = dict[str, Content | None]

_CONVERTING = ("text", "eol", "crlf", "ident", "working-tree-encoding")  # and never `filter`
_SUBMODULE = re.compile(rb"(?m)^(?:new file mode|deleted file mode|new mode|index \S+) 160000$")


def as_checked_out(checkout: Path, baseline: Baseline, patch: bytes) -> bytes:
    """The patch, rewritten if need be so that it applies to the baseline byte for byte."""
    exact: Files | None = None
    with suppress(InputError):
        exact = patches.parse(baseline, patch)
    # New files fit either way. They are converted unless they are in the checkout's form already.
    new = _new_text(baseline, exact or {})
    if exact is not None and not new:
        return patch
    if len(patch) > patches.MAX_PATCH or _SUBMODULE.search(patch):  # both are refused later
        return patch
    converted = _applied(checkout, baseline, patch)
    if converted is None:
        return patch
    if exact is not None:
        converted = exact | {path: converted.get(path, exact[path]) for path in new}
        if converted == exact:
            return patch
    top = baseline.ignore.prefix
    return patches.render(
        ((join(top, path), old) for path in converted if (old := _content(baseline, path))),
        ((join(top, path), content) for path, content in converted.items() if content),
    )


def _new_text(baseline: Baseline, changes: Files) -> list[str]:
    """The files that are added, not merely renamed, and are text with LF line ends."""
    old = {baseline.rows[path].sha256 for path in changes.keys() & baseline.rows.keys()}
    return [
        path
        for path, content in changes.items()
        if content and path not in baseline.rows
        if content.entry().sha256 not in old and not re.search(rb"[\r\0]", content.data)
    ]


def _content(baseline: Baseline, path: str) -> Content | None:
    entry = baseline.entry(path)
    return entry and Content(baseline.read(path) or b"", entry.mode)


def _applied(checkout: Path, baseline: Baseline, patch: bytes) -> Files | None:
    """The files after `git apply`, in a private folder that has only the checkout's conversions.

    None if nothing is converted, or the patch does not apply that way either.
    """
    with empty_repository() as private, tempfile.TemporaryDirectory(prefix="jevbox-") as name:
        options = [f"--git-dir={private}", f"--work-tree={name}"]
        apply = ("apply", "--whitespace=nowarn", patches.strip_option(baseline, patch))
        with suppress(GitFailed, OSError):
            # A rename is listed by its new name, and so in reverse by its old one.
            listed = b"".join(
                git(name, *options, *apply, "--numstat", "-z", *way, stdin=patch)
                for way in ((), ("--reverse",))
            )
            paths = {line.split("\t", 2)[2] for line in os.fsdecode(listed).split("\0")[:-1]}
            if not all(map(is_inside, paths)):
                return None
            rules, settings = _rules(checkout, paths), _settings(checkout)
            if not (rules or settings):
                return None
            Folder(private).put("info/attributes", Content(rules, PLAIN))
            before, tree = {path: _content(baseline, path) for path in paths}, Folder(name)
            for path, content in before.items():
                if content:
                    tree.put(path, content)
            git(name, *options, *settings, *apply, stdin=patch)
            return {path: _keeping_line_ends(before[path], tree.read(path)) for path in paths}
    return None


def _rules(checkout: Path, paths: set[str]) -> bytes:
    """An attributes file that says of each path what the checkout's rules come to."""
    lines = []
    for path, found in attributes(checkout, paths, _CONVERTING).items():
        pattern = re.sub(rb"[\\*?[]", rb"\\\g<0>", os.fsencode(path))
        quoted = re.sub(rb'[\0-\x1f"\\]', lambda odd: b"\\%03o" % odd[0][0], pattern)
        words = (
            {SET: name, UNSET: f"-{name}"}.get(value, f"{name}={value}")
            for name, value in found.items()
        )
        lines.append(b'"/%s" %s\n' % (quoted, os.fsencode(" ".join(words))))
    return b"".join(lines)


def _settings(checkout: Path) -> list[str]:
    """The checkout's settings for line ends, as options for another git."""
    with suppress(GitFailed):  # neither is set
        found = git(checkout, "config", "--get-regexp", r"^core\.(autocrlf|eol)$", user_config=True)
        lines = os.fsdecode(found).splitlines()
        return [word for line in lines for word in ("-c", line.replace(" ", "=", 1))]
    return []


def _keeping_line_ends(old: Content | None, new: Content | None) -> Content | None:
    """git writes the line ends that its settings name, even into a file that had others."""
    if not (old and new) or LINK in (old.mode, new.mode) or b"\0" in old.data + new.data:
        return new
    crlf, ends = old.data.count(b"\r\n"), old.data.count(b"\n")
    if not ends:
        return new
    before, after = (re.findall(rb".*\n|.+", each.data) for each in (old, new))
    usual = b"\r\n" if 2 * crlf > ends else b"\n"
    lines = [_ending(line, usual) for line in after]
    if 0 < crlf < ends:
        matcher = SequenceMatcher(None, [_ending(line, usual) for line in before], lines)
        for there, here, count in matcher.get_matching_blocks():
            lines[here : here + count] = before[there : there + count]
    return Content(b"".join(lines), new.mode)


def _ending(line: bytes, end: bytes) -> bytes:
    return line[:-1].removesuffix(b"\r") + end if line.endswith(b"\n") else line
