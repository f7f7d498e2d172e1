"""Search/replace blocks and unified diffs, as edit_file calls."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from harness.model.errors import Malformed
from harness.model.reply import ParsedCall
from harness.model.text.calls import AS_JSON
from harness.model.text.filenames import normalize_path, path_on_own_line
from harness.model.text.markers import DIVIDER, HOW_TO_EDIT, REPLACE, SEARCH, refuse_markers

DIFF = re.compile(r"diff --git |--- .*\n\+\+\+ |@@ ")

_HEADER = re.compile(r"^--- ([^\t\n]*+).*\n\+\+\+ ([^\t\n]*+).*\n", re.M)
_HUNK = re.compile(r"^@@.*\n", re.M)
_GIT_LINES = ("diff --git ", "index ", "new file mode 100644", "deleted file mode ")


@dataclass
class Editor:
    """Turns one reply's edits into calls. Edits quote whole lines, but edit_file takes any text."""

    files: Collection[str]
    texts: dict[str, str]  # the files whose text is known, as the edits so far leave them

    def search_replace(self, body: str, path: str | None) -> Iterator[ParsedCall]:
        before, *sections = SEARCH.split(body)
        for section in sections:
            inside, *after = REPLACE.split(section)
            halves = DIVIDER.split(inside)
            if len(after) != 1 or len(halves) != 2:
                raise Malformed(
                    f"An edit's markers are missing or repeated. To edit, {HOW_TO_EDIT}."
                )
            path = self._named(before) or path
            yield self._edit(path, halves[0], halves[1])
            before = after[0]
        self._named(before)

    def unified_diff(self, body: str, path: str | None) -> Iterator[ParsedCall]:
        """Read a diff as calls. Models get line numbers wrong, so a hunk is placed by its text."""
        before, *parts = _HEADER.split(body)
        for old, new in _hunks(before):
            yield self._edit(path, old, new)
        for source, target, hunks in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            source, target = _diff_path(source, "a/"), _diff_path(target, "b/")
            if target == "/dev/null":
                yield ParsedCall("delete_file", {"path": source})
            elif source == "/dev/null":
                yield self._edit(target, "", "".join(new for _, new in _hunks(hunks)))
            elif source != target:
                raise Malformed(
                    "A diff cannot rename a file. Write the new one and delete the old."
                )
            else:
                for old, new in _hunks(hunks):
                    yield self._edit(target, old, new)

    def _named(self, text: str) -> str | None:
        """The path in the text between two edits. More than that may be a file that quotes them."""
        if not (text := text.strip()):
            return None
        if name := path_on_own_line(text, self.files):
            return name.path
        raise Malformed(
            f"A block with edits also holds other text ({text[:40]!r}). To edit, {HOW_TO_EDIT}. "
            f"If the file must hold such markers, call write_file {AS_JSON}."
        )

    def _edit(self, path: str | None, old: str, new: str) -> ParsedCall:
        if not old.strip():
            if not path or path in self.files or path in self.texts:
                raise Malformed(
                    "An edit must quote some of the file's present lines, to say where it goes."
                )
            refuse_markers(path, "", new)
            self.texts[path] = new
            return ParsedCall("write_file", {"path": path, "content": new})
        if path is None:
            holders = [name for name, text in self.texts.items() if old.removesuffix("\n") in text]
            if len(holders) != 1:
                raise Malformed(f"It is not clear which file to edit. To edit, {HOW_TO_EDIT}.")
            path = holders[0]
        text = self.texts.get(path)
        refuse_markers(path, old + "\n" + (text or ""), new)
        if text is None:
            return _blind_edit(path, old, new)
        self.texts[path] = _replaced(path, text, old, new)
        return smallest_edit(path, text, self.texts[path])


def _blind_edit(path: str, old: str, new: str) -> ParsedCall:
    """An edit of a file whose text is not known, such that it cannot change part of a line."""
    first, _, rest = old.partition("\n")
    # The anchor cannot match at the top of a file, so it is left out where the first line is one.
    anchor = "" if rest.strip() and new.startswith(first + "\n") else "\n"
    return ParsedCall("edit_file", {"path": path, "old": anchor + old, "new": anchor + new})


def _replaced(path: str, text: str, old: str, new: str) -> str:
    """`text` with `new` in the one place where `old` is whole lines of it."""
    lines = "\n" + text + ("" if text.endswith("\n") else "\n")
    if not old.endswith("\n"):  # a diff says so of the file's last line
        if not f"\n{text}".endswith(f"\n{old}"):
            raise Malformed(f"Your diff's last line is not the last of {path}. Quote it exactly.")
        return text.removesuffix(old) + new
    if f"\n{old}" not in lines and old.count("\n") == new.count("\n") == 1:
        old, new = _indented(lines, old, new)
    start = lines.find(f"\n{old}")
    if start < 0:
        raise Malformed(
            f"The lines that your edit quotes, from {old.strip()[:60]!r}, are not in {path}. Quote "
            "whole lines exactly, with their indentation, and indent the new ones to match."
        )
    if (again := lines.find(f"\n{old}", start + 1)) >= 0:
        first, second = (lines.count("\n", 0, place + 1) for place in (start, again))
        raise Malformed(
            f"The lines that your edit quotes are in {path} more than once: at line {first}, and "
            f"again at line {second}. Quote the lines around the ones you mean too."
        )
    if start + len(old) > len(text):  # the last line, with no newline after it
        new = new.removesuffix("\n")
    return text[:start] + new + text[start + len(old) :]


def _indented(lines: str, old: str, new: str) -> tuple[str, str]:
    """Restore the indentation that was left off both one line and its one replacement."""
    alike = [line + "\n" for line in lines.split("\n") if line.lstrip() + "\n" == old]
    if len(alike) != 1 or new != new.lstrip():
        return old, new
    return alike[0], alike[0].removesuffix(old) + new


def smallest_edit(path: str, old: str, new: str) -> ParsedCall:
    """One edit from `old` to `new`, with enough lines around it to match only once."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    step = 1
    while True:
        found = "".join(before[head : len(before) - tail])
        if not (head or tail) or (found.strip() and old.find(found) == old.rfind(found)):
            wanted = "".join(after[head : len(after) - tail])
            return ParsedCall("edit_file", {"path": path, "old": found, "new": wanted})
        head, tail, step = max(0, head - step), max(0, tail - step), step * 2


def _shared(left: list[str], right: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differing, min(len(left), len(right)))


def _diff_path(text: str, prefix: str) -> str:
    return normalize_path(text.strip().removeprefix(prefix))


def _hunks(text: str) -> Iterator[tuple[str, str]]:
    for hunk in _HUNK.split(text):
        old: list[str] = []
        new: list[str] = []
        sides, mark = {" ": (old, new), "-": (old,), "+": (new,)}, " "
        for line in hunk.rstrip("\n").split("\n"):
            if line.startswith(_GIT_LINES):
                continue
            if line.startswith("\\"):  # "No newline at end of file", of the line before
                for side in sides[mark]:
                    side[-1:] = [last.removesuffix("\n") for last in side[-1:]]
                continue
            mark = line[:1] or " "
            if mark not in sides:
                raise Malformed("Each line of a diff must start with a space, + or -.")
            for side in sides[mark]:
                side.append(line[1:] + "\n")
        if old != new:
            yield "".join(old), "".join(new)
