"""Choosing part of a patch: by path, or hunk by hunk."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import click

from harness.cli.output import note, one_line, plain
from sandbox.errors import InputError
from sandbox.wording import some
from sandbox.workspace import LINK, PLAIN, Baseline, Snapshot, Store
from sandbox.workspace.hunks import Hunk, hunks_of, with_hunks
from sandbox.workspace.names import shown
from sandbox.workspace.snapshot import Content, Entry

_HELP = """\
y - apply this
n - do not apply this
a - apply this, and the rest of the file
d - apply neither this nor the rest of the file
q - stop asking, and apply what you have chosen
Ctrl-C applies nothing."""
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def by_path(changed: Collection[str], workspace: str, words: Sequence[str]) -> set[str]:
    """The changed files that the words name. As for git, a `*` matches across folders too."""
    chosen = set()
    for word in words:
        if not (found := set(_named(changed, workspace, word)) if word else set()):
            raise InputError(
                f"{word!r} matches nothing in the patch. Paths start at the current folder. "
                f"In {workspace}, the patch changes: {one_line(some(sorted(changed)))}"
            )
        chosen |= found
    return chosen


def _named(changed: Collection[str], workspace: str, word: str) -> Iterator[str]:
    whole = Path(os.path.abspath(word))  # noqa: PTH100 (Path's own keeps `..`)
    # The way to the workspace may lead through a link. Inside it, a link is a file like any other.
    for folder in reversed((whole, *whole.parents)):
        if os.path.realpath(folder) == workspace:
            whole = Path(workspace, whole.relative_to(folder))
            break
    # The name of a folder that the person is in, or of the workspace, is never a glob.
    bases = (os.path.commonpath([whole, known]) for known in (Path.cwd(), workspace))
    base = max(bases, key=len).rstrip("/") + "/"
    for path in changed:
        file = f"{workspace}/{path}"
        globbed = file.startswith(base) and fnmatchcase(file[len(base) :], str(whole)[len(base) :])
        if globbed or f"{file}/".startswith(f"{str(whole).rstrip('/')}/"):
            yield path


def by_hunk(files: Store, baseline: Baseline, patch: Snapshot) -> Snapshot:
    """Ask about each change, as `git add -p` does."""
    chosen: dict[str, Entry | None] = {}
    for path, entry in patch.items():
        old, new = (files.content(baseline, side, path) for side in (Snapshot(), patch))
        hunks = hunks_of(files.patch(baseline, Snapshot({path: entry})))
        whole = _indivisible(old, new, hunks)
        title = one_line(shown(path)) + (f" ({whole})" if whole else "")
        click.secho(f"\n{title}", bold=True, err=True)
        taken, stop = _ask_about([hunks] if whole else [[hunk] for hunk in hunks], bool(whole))
        if taken and old and new and not whole:
            data = with_hunks(old.data, new.data, (hunk for [hunk] in taken))
            chosen[path] = files.keep(Content(data, new.mode))
        elif taken:
            chosen[path] = entry
        if stop:
            break
    return Snapshot(chosen)


def _indivisible(old: Content | None, new: Content | None, hunks: Sequence[Hunk]) -> str:
    """What kind of change this is, if it can only be taken whole."""
    kinds = []
    if old and not new:
        kinds.append(f"deleted {_kind(old)}")
    elif new and not old:
        kinds.append(f"new {_kind(new)}")
    elif old and new and old.mode != new.mode:
        kinds.append(f"{_kind(old)} becomes {_kind(new)}")
    elif new and new.mode == LINK:
        kinds.append("link")
    before, after = (side.data if side else b"" for side in (old, new))
    if not hunks and before != after:
        kinds.append(f"binary, from {len(before):,} to {len(after):,} bytes")
    return "; ".join(kinds)


def _kind(content: Content) -> str:
    return {LINK: "link", PLAIN: "file"}.get(content.mode, "executable file")


def _ask_about(changes: Sequence[list[Hunk]], whole: bool) -> tuple[list[list[Hunk]], bool]:
    """Those of one file's changes that are wanted, and whether the person has had enough."""
    taken = []
    for index, change in enumerate(changes):
        for hunk in change:
            _show(hunk)
        answer = _answer(f"({index + 1}/{len(changes)}) Apply this {'file' if whole else 'hunk'}")
        if answer == "y":
            taken.append(change)
        elif answer != "n":
            return [*taken, *(changes[index:] if answer == "a" else ())], answer == "q"
    return taken, False


def _show(hunk: Hunk) -> None:
    for line in hunk.text.decode(errors="backslashreplace").removesuffix("\n").split("\n"):
        click.secho(plain(line), fg=_COLOURS.get(line[:1]), err=True)


def _answer(question: str) -> str:
    while True:
        click.secho(f"{question} [y,n,a,d,q,?]? ", fg="blue", bold=True, nl=False, err=True)
        if not (typed := sys.stdin.buffer.readline() if sys.stdin else b""):
            note("")
            raise InputError("The input ended before the questions did. Nothing was applied.")
        word = typed.decode(errors="replace").strip().lower()
        if word in ("y", "yes", "n", "no", "a", "d", "q"):
            return word[0]
        note(_HELP)
