"""Rust's inline tests: which items they are, and what in them acts on the whole crate."""

from collections.abc import Iterator

from tree_sitter import Node

from harness.verify.review.terms import Term, words
from harness.verify.syntax import field_text, text

_DECLARING = ("struct_item", "enum_item", "union_item", "trait_item")
_EXPORTING = frozenset(("macro_export", "no_mangle", "export_name", "global_allocator", "ctor"))
_SIGNS = (b"impl", *(name.encode() for name in _EXPORTING))


def take_test_marks(terms: list[Term], item: Node) -> list[str]:
    """The attributes just read, if they make the item a test. If so, they go with it."""
    start = len(terms)
    while start and terms[start - 1].kind == "attribute":
        start -= 1
    for mark in terms[start:]:
        path, _, arguments = mark.text.partition("(")
        needed = arguments.removeprefix("all(").rstrip(")").split(",")
        is_module = item.type == "mod_item" and path == "cfg"
        is_module &= "test" in needed and not arguments.startswith(("any(", "not("))
        if is_module or words(path)[-1:] in (("test",), ("rstest",), ("bench",)):
            marks = [each.text for each in terms[start:]]
            del terms[start:]
            return marks
    return []


def escaping(test: Node, marks: list[str]) -> Iterator[tuple[int, str]]:
    """The row and the heading of each thing in a test whose effect does not stay there."""
    content = test.text or b""
    if "macro_use" in marks or b"#![macro_use]" in content:
        yield test.start_point[0], f"macro_use {field_text(test, 'name')}"
    nodes = [test] if any(sign in content for sign in _SIGNS) else []
    for node in nodes:
        nodes += node.named_children
    own = {_name(node, "name") for node in nodes if node.type in _DECLARING}
    for node in nodes:
        if node.type == "impl_item":
            trait, owner = _name(node, "trait"), _name(node, "type")
            if not own & {trait, owner}:
                yield node.start_point[0], f"impl {trait} for {owner}"
        elif node.type == "attribute" and text(node.child(0)).partition("::")[0] in _EXPORTING:
            yield node.start_point[0], text(node)


def _name(item: Node, field: str) -> str:
    """Without its lifetime, its path and its parameters."""
    written = field_text(item, field).partition("<")[0]
    return written.replace("&", " ").replace(":", " ").rpartition(" ")[2]
