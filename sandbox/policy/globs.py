"""Matching a path against all of a policy's globs at once.

The globs form a tree of path segments, and a path walks it. Where a folder ended up is
remembered, so a file costs a few dictionary look-ups however many rules there are.
"""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable
from itertools import takewhile

from sandbox.policy.rules import Rule

WILDCARD = re.compile(r"[*?\[]")
_MAX_FOLDERS = 100_000


def fold(text: str) -> str:
    """The same for all the spellings that some file system takes as one name."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFD", text.casefold())


def literal_prefix(rule: Rule) -> str:
    if rule.syntax == "literal":
        return rule.text
    return "/".join(takewhile(lambda part: not WILDCARD.search(part), rule.text.split("/")))


class _Node:
    __slots__ = ("anywhere", "names", "patterns", "repeats", "rule")

    def __init__(self, repeats: bool = False) -> None:
        self.rule: Rule | None = None
        self.repeats = repeats  # this node is a `**`
        self.anywhere: _Node | None = None
        self.names: dict[str, _Node] = {}
        # Lengths of a pattern's fixed start and end -> that start and end -> pattern -> node
        self.patterns: dict[tuple[int, int], dict[str, dict[str, _Node]]] = {}

    def child(self, part: str, literal: bool) -> "_Node":
        if literal or not WILDCARD.search(part):
            return self.names.get(part) or self.names.setdefault(part, _Node())
        if part == "**":
            self.anywhere = self.anywhere or _Node(repeats=True)
            return self.anywhere
        head, *_, tail = re.split(r"[*?\[\]]", part)
        by_ends = self.patterns.setdefault((len(head), len(tail)), {})
        node = by_ends.setdefault(head + tail, {}).setdefault(part, _Node())
        # `app/[id]` is far more often a folder's name than a choice of two letters, so it is both.
        if not re.search(r"[*?]|\[[!^]|\[.-.", part):
            return self.names.setdefault(part, node)
        return node


_State = tuple[Rule | None, tuple[_Node, ...]]  # the rule matched, else the nodes still in play


class Globs:
    """A glob matches a path, and everything under it."""

    def __init__(self, rules: Iterable[Rule], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        root = _Node()
        for rule in rules:
            text = fold(rule.text) if ignore_case else rule.text
            parts = text.split("/")
            while parts and parts[-1] == "**" and rule.syntax != "literal":
                parts.pop()
            node = root
            for part in parts:
                node = node.child(part, rule.syntax == "literal")
            node.rule = node.rule or rule
        self._start: _State = (root.rule, (root, root.anywhere) if root.anywhere else (root,))
        self._folders: dict[str, _State] = {}
        self._is_constant = bool(root.rule) or not (root.names or root.patterns or root.anywhere)

    def match(self, path: str) -> Rule | None:
        """A rule that covers `path`, which is normalised and relative."""
        return self._start[0] if self._is_constant else self._walk(path)[0]

    def may_match_under(self, folder: str) -> bool:
        rule, nodes = self._walk(folder)
        return rule is not None or any(n.names or n.patterns for n in nodes)

    def named_under(self, folder: str) -> Rule | None:
        """A rule that names a place under `folder`; one that matches anywhere does not count."""
        pending = [node for node in self._walk(folder)[1] if not node.repeats]
        while pending:
            node = pending.pop()
            if node.rule:
                return node.rule
            pending += node.names.values()
        return None

    def _walk(self, path: str) -> _State:
        if not path:
            return self._start
        folder, _, name = (fold(path) if self._ignore_case else path).rpartition("/")
        if (state := self._folders.get(folder)) is None:
            state = self._start
            for part in folder.split("/") if folder else ():
                state = _step(state, part)
            if len(self._folders) < _MAX_FOLDERS:
                self._folders[folder] = state
        return _step(state, name)


def _step(state: _State, name: str) -> _State:
    if state[0] or not state[1]:
        return state
    reached = []
    for node in state[1]:
        if node.repeats:
            reached.append(node)
        if named := node.names.get(name):
            reached.append(named)
        for (head, tail), by_ends in node.patterns.items():
            if patterns := by_ends.get(name[:head] + name[len(name) - tail :]):
                reached += [n for p, n in patterns.items() if fnmatch.fnmatchcase(name, p)]
    for node in reached:
        if node.rule:
            return node.rule, ()
        if node.anywhere:
            reached.append(node.anywhere)
    return None, tuple(dict.fromkeys(reached) if len(reached) > 1 else reached)
