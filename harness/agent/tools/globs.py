"""Globs as people write them for a shell, git or ripgrep. No I/O."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import translate

from sandbox.errors import InputError
from sandbox.policy.globs import WILDCARD
from sandbox.policy.paths import relative
from sandbox.shell.braces import MAX_WORDS, expand_braces

_LONGEST = 2000
_Segment = Callable[[str], object] | None  # None is `**`


class Glob:
    """One glob or a list of them, from `folder` or from the root. `!` excludes.

    One with no slash matches at any depth. It takes in a folder's files if it ends in a plain
    name, `*` or a slash, or with `folders`, in anything but an extension.
    """

    def __init__(self, text: str, folder: str, folders: bool = False) -> None:
        if len(text) > _LONGEST:
            raise InputError(f"A glob may have {_LONGEST} characters at most.")
        if "!(" in text:
            raise InputError("`!(...)` is not supported. To exclude, write `*.js,!*.min.js`.")
        self._wanted: list[_Pattern] = []
        self._unwanted: list[_Pattern] = []
        for item in _items(text.strip()):
            side = self._unwanted if item.startswith("!") else self._wanted
            side += [_Pattern(one, folder, folders) for one in _spellings(item.removeprefix("!"))]

    def matches(self, path: str, deeper: bool = False) -> bool:
        """With `deeper`, as if each glob that is not tied to the top began with `**/`."""
        names = path.split("/")
        if self._wanted and not any(each.matches(names, deeper) for each in self._wanted):
            return False
        return not any(each.matches(names, True) for each in self._unwanted)


class _Pattern:
    def __init__(self, text: str, folder: str, folders: bool) -> None:
        depth = len(folder.split("/")) if folder else 0
        self._tied = text.startswith(("/", "./", "../"))
        self._anywhere = "/" not in text.rstrip("/") and not self._tied
        self._starts = {0} if text.startswith("/") else {0, depth}
        self._depth = max(0, depth - 1)  # the path itself may be the file
        if text.startswith("../"):
            text, self._starts = f"{folder or '.'}/{text}", {0}
        if (inside := relative(text)) is None and text.startswith("/"):
            inside = relative(text.lstrip("/"))  # as in .gitignore
        if inside is None:
            raise InputError(f"The glob {text} leads outside the workspace.")
        parts = re.sub(r"(^|/)\*\*+(?=[^/*])", r"\1**/*", inside or "*").split("/")
        self._segments = [_segment(part) for part in parts]
        last = parts[-1]
        self._folder = text.endswith("/")
        self._either = not (last.strip("*") and WILDCARD.search(last)) or (
            folders and "." not in last
        )

    def matches(self, names: Sequence[str], deeper: bool) -> bool:
        at = self._starts
        if self._anywhere or (deeper and not self._tied):
            at = set(range(self._depth, len(names)))
        for segment in self._segments:
            if segment is None:
                at = set(range(min(at), len(names) + 1))
            elif not (at := {n + 1 for n in at if n < len(names) and segment(names[n])}):
                return False
        return min(at) < len(names) if self._folder else self._either or len(names) in at


def _segment(part: str) -> _Segment:
    """`[id]` is a folder's name as often as a choice of two letters, so it is both."""
    if part == "**":
        return None
    escaped = re.sub(r"\\(.)", lambda c: f"[{c[1]}]" if c[1] in "*?[" else c[1], part)
    forms = {escaped.replace("[^", "[!"), part.replace("[", "[[]")}
    return re.compile("|".join(map(translate, forms))).match


def _items(text: str) -> list[str]:
    """The globs of a list such as `*.ts, *.tsx`. A comma or a space may also be part of a name."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "{([") - (character in "})]")
        if character in ",|;" and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    if len(items) == 1 and all(map(WILDCARD.search, text.split())):
        items = text.split()
    items = list(filter(None, map(str.strip, items)))
    return items if WILDCARD.search(text) or "!" in text else list(dict.fromkeys([*items, text]))


def _spellings(glob: str) -> Iterator[str]:
    def as_braces(group: re.Match[str]) -> str:
        if not (group[1] or "|" in group[2]):
            return group[0]
        return "{" + group[2].replace("|", ",") + "," * (group[1] == "?") + "}"

    yield glob
    if "/" not in glob and re.search(r"\w\\[\w*]", glob):  # as on Windows
        yield glob.replace("\\", "/")
    braced = re.sub(r" *, *", ",", re.sub(r"([@+?]?)\(([^()]*)\)", as_braces, glob))
    braced = re.sub(r"\{((?:(?!\.\.)[^{},])*)\}", r"\1", braced)
    if (words := expand_braces(braced if "{" in glob or "(" in glob else glob)) is None:
        raise InputError(f"The braces in {glob} must stand for {MAX_WORDS} plain globs at most.")
    yield from (word for word in words if word and word != glob)
