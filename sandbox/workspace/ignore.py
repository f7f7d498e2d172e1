"""The ignore rules that held when the baseline was captured, with git's meaning.

Git judges each folder on the way by itself. pathspec lets a pattern match everything under a
folder too, which differs after a `!`, and a wrong "ignored" would drop a change from the patch.
"""

import re
import string
from collections.abc import Mapping
from fnmatch import fnmatchcase

from sandbox.workspace.names import ancestors, join, parent

_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": _GRAPHIC,
    "lower": string.ascii_lowercase,
    "print": _GRAPHIC + " ",
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_NAMED = r"\[:([^\]]*):\]"
_MEMBER = re.compile(rf"{_NAMED}|\\?(.)(?:-\\?(.))?", re.S)
_SPECIAL = re.compile(
    rf"\\(?P<escaped>.)|\[(?P<negated>[!^]?+)(?P<members>\]?+(?:{_NAMED}|\\.|[^\]])*+)\]|[\[\\]",
    re.S,
)
_NOTHING = "\0"
_ANY_NAME = "jevbox-any-name"


def _bytewise(text: str) -> str:
    """Git matches bytes, so `?` is not a whole `é`."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode("latin-1")


def _for_fnmatch(special: re.Match[str]) -> str:
    """fnmatch has no backslash and no named class, and forgives a bracket that is left open."""
    if escaped := special["escaped"]:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    if special["members"] is None:
        return _NOTHING
    members: set[str] = set()
    for member in _MEMBER.finditer(special["members"]):
        name, first, last = member.groups()
        if first:
            members.update(first, map(chr, range(ord(first), ord(last or first) + 1)))
        elif name in _CLASSES:
            members.update(_CLASSES[name])
        else:
            return _NOTHING
    # `]` must come first and `-` last, and `!` must not come first.
    plain = "".join(sorted(members - set("]-/")))
    listed = "]" * ("]" in members) + _NOTHING + plain + "-" * ("-" in members)
    return f"[!{listed}]" if special["negated"] else f"[{listed}]"


class _Pattern:
    def __init__(self, line: str) -> None:
        self.ignores = not line.startswith("!")
        self.folders_only = line.endswith("/")
        self._text = line.removeprefix("!").removesuffix("/")
        self._anchored = "/" in self._text
        text = _SPECIAL.sub(_for_fnmatch, _bytewise(self._text.removeprefix("/")))
        globs = re.sub(r"\*{3,}", "**", text).split("/")
        self._globs = [*globs, "*"] if self._anchored and globs[-1] == "**" else globs

    def matches(self, names: list[str]) -> bool:
        if not self._anchored:
            return fnmatchcase(names[-1], self._globs[0])
        return len(self._globs) in self._reached(names)

    def below(self, names: list[str]) -> list[str]:
        """Lines that mean the same when they are written in that sub-folder."""
        texts = [self._text]
        if self._anchored:
            parts = self._text.removeprefix("/").split("/")
            rests = ("/".join(parts[n:]) for n in sorted(self._reached(names)))
            texts = [f"/{rest}" for rest in rests if rest]
        return ["!" * (not self.ignores) + text + "/" * self.folders_only for text in texts]

    def _reached(self, names: list[str]) -> set[int]:
        """How many of the globs these names can use up."""
        reached = self._past_stars({0})
        for name in names:
            live = ((n, self._globs[n]) for n in reached if n < len(self._globs))
            reached = {n + (glob != "**") for n, glob in live if fnmatchcase(name, glob)}
            if not reached:
                break
            reached = self._past_stars(reached)
        return reached

    def _past_stars(self, reached: set[int]) -> set[int]:
        for n, glob in enumerate(self._globs):
            if glob == "**" and n in reached:
                reached.add(n + 1)
        return reached


class Ignore:
    """`rules` maps folders, named from the repository's top, to their patterns.

    `prefix` is the workspace's own place in that repository.
    """

    def __init__(self, rules: Mapping[str, str], prefix: str) -> None:
        self.rules = rules
        self.prefix = prefix
        self._parsed: dict[str, list[_Pattern]] = {}
        self._folders = {"": False}

    def ignores(self, path: str) -> bool:
        return self._ignores_folder(parent(path)) or self._matches(path, False)

    def ignores_everything(self) -> bool:
        """Whether the rules take in the workspace as a whole, or a file of any name in it."""
        return Ignore(self.rules, "").ignores(join(self.prefix, _ANY_NAME))

    def inherited(self) -> str:
        """The rules from above, for the workspace's root, less those that take in all of it."""
        if not self.prefix:
            return self.rules.get("", "")
        lines = []
        for folder in reversed([*ancestors(self.prefix), ""]):
            names = _names(self.prefix, folder)
            for pattern in self._patterns(folder):
                if not (pattern.ignores and pattern.matches([*names, _ANY_NAME])):
                    lines += pattern.below(names)
        return "".join(f"{line}\n" for line in lines)

    def _ignores_folder(self, folder: str) -> bool:
        if folder not in self._folders:
            for each in reversed([folder, *ancestors(folder)]):
                if each not in self._folders:
                    self._folders[each] = self._folders[parent(each)] or self._matches(each, True)
        return self._folders[folder]

    def _matches(self, path: str, is_folder: bool) -> bool:
        """The nearest file's last matching pattern decides."""
        path = join(self.prefix, path)
        for folder in (*ancestors(path), ""):
            if folder in self.rules:
                names = _names(path, folder)
                for pattern in reversed(self._patterns(folder)):
                    if (is_folder or not pattern.folders_only) and pattern.matches(names):
                        return pattern.ignores
        return False

    def _patterns(self, folder: str) -> list[_Pattern]:
        if folder not in self._parsed:
            lines = re.split(r"\r?\n", self.rules.get(folder, ""))
            lines = [re.sub(r"(?<!\\) +$", "", line) for line in lines if not line.startswith("#")]
            self._parsed[folder] = [_Pattern(line) for line in lines if line]
        return self._parsed[folder]


def _names(path: str, folder: str) -> list[str]:
    return _bytewise(path[len(folder) :]).lstrip("/").split("/")
