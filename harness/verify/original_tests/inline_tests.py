"""Putting the baseline's tests back into a patched source file, so that they judge its code."""

import unittest
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from tree_sitter import Node

from harness.verify import syntax
from harness.verify.original_tests import file_outline
from harness.verify.original_tests.doc_examples import first_change
from harness.verify.original_tests.file_outline import ANYTHING, Item

# Names that act on a test although it never mentions them.
_MODULE_HOOKS = {
    *("setup_module", "setup_function", "setUpModule", "pytestmark", "load_tests"),
    "pytest_generate_tests",
}
_CLASS_HOOKS = {
    *dir(unittest.IsolatedAsyncioTestCase),
    *("setup", "setup_method", "setup_class", "setUpTestData", "__getattr__", "__test__"),
    *_MODULE_HOOKS,
}
_ASSERTIONS = {"assert", "assert_eq", "assert_ne"}


def with_original_tests(path: str, before: bytes, after: bytes) -> bytes:
    """`after` with each inline test that the patch edited or removed put back as it was.

    If there is none, it is `after` itself. What held a test, and is gone, stays gone.
    """
    if not (repairs := _repairs(path, before, after)):
        return after
    pieces, done = [], 0
    for repair in sorted(repairs, key=lambda repair: (repair.start, repair.end)):
        if repair.start >= done:
            pieces += [after[done : repair.start], repair.text]
            done = repair.end
    return b"".join([*pieces, after[done:]])


def first_edit(path: str, before: bytes, after: bytes) -> int:
    """The line in `after` of the first edit to an existing inline test, or 1 if there is none."""
    row = min((repair.row for repair in _repairs(path, before, after)), default=0)
    return min(row, after.rstrip().count(b"\n")) + 1


@dataclass(frozen=True)
class _Repair:
    start: int
    end: int
    text: bytes
    row: int  # of the edit that it undoes


class _Unreadable(Exception):
    """A test is missing from a file that no longer parses, so there is no telling where it goes."""


def _repairs(path: str, before: bytes, after: bytes) -> list[_Repair]:
    language = syntax.dialect(path)
    if before == after or language not in ("python", "rust"):
        return []
    old, new = syntax.parse(path, before), syntax.parse(path, after)
    if not old or not new:
        return []
    read = file_outline.python if language == "python" else file_outline.rust
    baseline = read(old)
    comparison = _Comparison(
        before, after, language == "python", new.has_error and not old.has_error, baseline
    )
    try:
        return list(comparison.repairs(baseline, read(new)))
    except _Unreadable:
        errors = (node for node in syntax.walk(new) if node.is_error)
        return [_Repair(0, len(after), before, next(map(_row, errors), 0))]


class _Comparison:
    def __init__(
        self, before: bytes, after: bytes, python: bool, broken: bool, baseline: Item
    ) -> None:
        self.before, self.after, self.python, self.broken = before, after, python, broken
        self.newline = b"\r\n" if b"\r\n" in after else b"\n"
        items = list(baseline.descendants())
        self.tests = {item.name for item in baseline.members if item.is_test}
        self.imports = {item.name for item in items if item.name.startswith("use ")}
        self.macros = {item.name.partition("!")[0] for item in items if ANYTHING in item.binds}
        self.docstrings = {f"{item.name}.__doc__".lstrip(".") for item in items if item.examples}

    def repairs(self, old: Item, new: Item) -> Iterator[_Repair]:
        if old.is_test:
            if (row := self._edit(old, new)) is not None:
                start, end = _span(new)
                yield _Repair(start, end, self._moved(old, _indent(self.after, start)), row)
            return
        if (row := _doc_edit(old, new)) is not None:
            yield from self._restore_doc(old, new, row)
        tests = [item for item in old.descendants() if item.is_test]
        mentioned, restored = _mentioned(tests), set()
        for was, now in _pairs(old, new):
            if was and now:
                yield from self.repairs(was, now)
            elif was and self.broken:
                self._require_intact(was)
            elif was and was.is_test and _span(was) not in restored:
                restored.add(_span(was))
                added = self.newline + self._moved(was, b"") + self.newline
                yield _Repair(new.close, new.close, added, self.after.count(b"\n", 0, new.close))
            elif now and self._intrudes(now, old, mentioned):
                yield _Repair(*_span(now), b"pass" if self.python else b"", _row(now.nodes[0]))

    def _edit(self, old: Item, new: Item) -> int | None:
        """The row of the first change to what a test, or a group of them, means."""
        rows = [_doc_edit(old, new)]
        for was, now in zip_longest(_tokens(old), _tokens(new)):
            if not was or not now or was[0] != now[0]:
                rows.append(_row(now[1]) if now else _last_row(new))
                break
        mentioned = _mentioned([old]) if old.members else set()
        mentioned |= _CLASS_HOOKS if self.python else set()
        for member, match in _pairs(old, new):
            if member and match:
                rows.append(self._edit(member, match))
            elif member:
                rows.append(_last_row(new))
            elif match and match.nodes and self._shadows(match, mentioned):
                rows.append(_row(match.nodes[0]))
        return min((row for row in rows if row is not None), default=None)

    def _shadows(self, added: Item, mentioned: set[str]) -> bool:
        if added.name in self.imports:
            return False  # moved from the code to the tests, which saw it there before
        if ANYTHING in added.binds:
            return "!" not in added.name or added.name.partition("!")[0] not in self.macros
        return not added.binds.isdisjoint(mentioned)

    def _intrudes(self, added: Item, scope: Item, mentioned: set[str]) -> bool:
        """Whether a new item among the code changes the tests beside it."""
        if added.name == "__doc__":
            return bool(scope.examples)
        if ".".join(added.name.split(".")[-2:]) in self.docstrings:
            return True
        if not mentioned:  # there are no tests here
            return False
        if self.python:
            acts = ANYTHING in added.binds or added.name in _MODULE_HOOKS
            return acts or added.name.partition(".")[0] in self.tests
        if added.is_test:
            return "#[test]" not in added.name and self._shadows(added, mentioned)
        is_macro = added.name.startswith(("macro_definition ", "use "))
        return is_macro and not _ASSERTIONS.isdisjoint(added.binds & mentioned)

    def _restore_doc(self, old: Item, new: Item, row: int) -> Iterator[_Repair]:
        place = new.doc[0] if new.doc else new.doc_place
        start = place.start_byte if place else _span(new)[0] if new.nodes else len(self.after)
        line_break = self.newline + _indent(self.after, start)
        doc = line_break.join(self.before[slice(*_extent(node))] for node in old.doc)
        if self.python and new.doc:
            yield _Repair(start, new.doc[0].end_byte, doc, row)
        elif new.is_assignment:
            yield _Repair(*_span(new), self._moved(old, _indent(self.after, start)), row)
        else:
            shares_line = self.python and place and _indent(self.after, start) == b"" and old.name
            lead = b"" if place or not self.after else self.newline
            yield _Repair(start, start, lead + doc + (b"; " if shares_line else line_break), row)
            yield from (_Repair(node.start_byte, node.end_byte, b"", row) for node in new.doc)

    def _require_intact(self, lost: Item) -> None:
        for item in lost.descendants():
            for node in item.nodes if item.is_test else item.doc if item.examples else ():
                if self.before[node.start_byte : node.end_byte] not in self.after:
                    raise _Unreadable

    def _moved(self, old: Item, indent: bytes) -> bytes:
        """The baseline's text of an item, for a place with that indent."""
        start, end = _span(old)
        source, was = self.before[start:end], _indent(self.before, start)
        return source.replace(b"\n" + was, b"\n" + indent) if self.python else source


def _pairs(old: Item, new: Item) -> Iterator[tuple[Item | None, Item | None]]:
    """The members before and after, by name."""
    groups: dict[tuple[str, bool], tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for side, scope in enumerate((old, new)):
        for member in scope.members:
            groups[member.name, member.is_assignment][side].append(member)
    for (name, _), (olds, news) in groups.items():
        if name.startswith("impl ") and not any(item.is_test for item in olds + news):
            olds, news = _merged(olds), _merged(news)
        elif len(olds) != len(news) and " " in name:
            # Rust's namesakes differ by `cfg`. Those that are as they were belong together.
            places = {tuple(map(syntax.text, item.nodes)): at for at, item in enumerate(olds)}
            news.sort(key=lambda item: places.get(tuple(map(syntax.text, item.nodes)), len(olds)))
        elif any(item.examples for item in olds):
            olds, news = olds[::-1], news[::-1]  # Python's last definition is the one that counts
        yield from zip_longest(olds, news)


def _merged(blocks: list[Item]) -> list[Item]:
    """A type's `impl` blocks as one, since a method may move among them."""
    if len(blocks) < 2:
        return blocks
    first = next((block for block in blocks if block.examples), blocks[0])
    members = [member for block in blocks for member in block.members if member.name != "!"]
    return [replace(first, members=members)]


def _doc_edit(old: Item, new: Item) -> int | None:
    if (line := first_change(old.examples, new.examples)) is None:
        return None
    return _row(new.doc[0]) + line if new.doc else _row(new.doc_place) if new.doc_place else 0


def _tokens(item: Item) -> Iterator[tuple[str, Node]]:
    """What an item says apart from its members, documentation, comments and layout."""
    # An import's name is its path, so only its attributes are left to compare.
    pending = item.nodes[-2::-1] if item.name.startswith("use ") else item.nodes[::-1]
    skipped = {node.id for member in item.members for node in member.nodes}
    skipped |= {node.id for node in item.doc}
    while pending:
        node = pending.pop()
        if node.id in skipped or node.type.endswith("comment"):
            continue
        if node.type == "expression_statement" and node.children[0].id in skipped:
            continue
        if node.type == "block":
            # In Python, only the count tells a statement in a block from one after it.
            inside = (each for each in node.named_children if not each.type.endswith("comment"))
            own = node.parent and node.parent.type.endswith("_definition")
            yield "" if own else str(sum(1 for _ in inside)), node
        if node.child_count and "string" not in node.type:
            pending += reversed(node.children)
        elif not (item.members and node.type in (",", ";")):
            yield syntax.text(node).replace("\r\n", "\n"), node


def _mentioned(tests: list[Item]) -> set[str]:
    nodes = (each for test in tests for node in test.nodes for each in syntax.walk(node))
    return {syntax.text(node) for node in nodes if node.type.endswith("identifier")}


def _span(item: Item) -> tuple[int, int]:
    return item.nodes[0].start_byte, item.nodes[-1].end_byte


def _extent(node: Node) -> tuple[int, int]:
    """Without the line break that a doc comment ends in."""
    return node.start_byte, node.start_byte + len((node.text or b"").rstrip())


def _indent(source: bytes, offset: int) -> bytes:
    lead = source[source.rfind(b"\n", 0, offset) + 1 : offset]
    return b"" if lead.strip() else lead


def _row(node: Node) -> int:
    return node.start_point[0]


def _last_row(item: Item) -> int:
    return item.nodes[-1].end_point[0] if item.nodes else 0
