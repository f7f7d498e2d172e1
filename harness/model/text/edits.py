"""Search/replace blocks and unified diffs, as edit_file calls."""

import re
from collections.abc import Collection, Iterator, Mapping

from harness.model.errors import Malformed
from harness.model.reply import ParsedCall
from harness.model.text.filenames import normalize_path
from harness.model.text.pieces import EDIT_END

SEARCH = re.compile(r"^<{5,9} ?SEARCH *\n", re.M)
DIFF = re.compile(r"diff --git |--- .*\n\+\+\+ |@@ ")
HOW_TO_EDIT = (
    "give the file's path on one line, then a line <<<<<<< SEARCH, the exact old lines, a line "
    "=======, the new lines, and a line >>>>>>> REPLACE"
)

_DIVIDER = re.compile(r"^={7} *\n", re.M)
_HEADER = re.compile(r"^--- ([^\t\n]*+).*\n\+\+\+ ([^\t\n]*+).*\n", re.M)
_HUNK = re.compile(r"^@@.*\n", re.M)
_GIT_LINES = ("diff --git ", "index ", "new file mode 100644", "deleted file mode ")


def search_replace(
    body: str, path: str | None, files: Collection[str], focus: Mapping[str, str]
) -> Iterator[ParsedCall]:
    before, *sections = SEARCH.split(body)
    for section in sections:
        named = normalize_path(before.strip().rpartition("\n")[2].strip("#*`: "))
        path = named if named in files or named in focus else path
        inside, *after = EDIT_END.split(section)
        halves = _DIVIDER.split(inside)
        if len(after) != 1 or len(halves) != 2:
            raise Malformed(f"An edit's markers are missing or repeated. To edit, {HOW_TO_EDIT}.")
        yield _edit(path, halves[0], halves[1], files, focus)
        before = after[0]


def unified_diff(
    body: str, path: str | None, files: Collection[str], focus: Mapping[str, str]
) -> Iterator[ParsedCall]:
    """Read a diff as calls. Models get line numbers wrong, so a hunk is placed by its text."""
    before, *parts = _HEADER.split(body)
    for old, new in _hunks(before):
        yield _edit(path, old, new, files, focus)
    for source, target, hunks in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        source, target = _diff_path(source, "a/"), _diff_path(target, "b/")
        if target == "/dev/null":
            yield ParsedCall("delete_file", {"path": source})
        elif source == "/dev/null":
            content = "".join(new for _, new in _hunks(hunks))
            yield ParsedCall("write_file", {"path": target, "content": content})
        elif source != target:
            raise Malformed("A diff cannot rename a file. Write the new one and delete the old.")
        else:
            for old, new in _hunks(hunks):
                yield _edit(target, old, new, files, focus)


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


def _edit(
    path: str | None, old: str, new: str, files: Collection[str], focus: Mapping[str, str]
) -> ParsedCall:
    if not old.strip():
        if path and path not in files and path not in focus:
            return ParsedCall("write_file", {"path": path, "content": new})
        raise Malformed(
            "An edit must quote some of the file's present lines, to say where it goes."
        )
    if path is None:
        holders = [name for name, text in focus.items() if old.removesuffix("\n") in text]
        if len(holders) != 1:
            raise Malformed(f"It is not clear which file to edit. To edit, {HOW_TO_EDIT}.")
        path = holders[0]
    text = focus.get(path, "")
    if old not in text and text.endswith(old[:-1]):  # the last line, with no newline after it
        old, new = old[:-1], new.removesuffix("\n")
    return ParsedCall("edit_file", {"path": path, "old": old, "new": new})
