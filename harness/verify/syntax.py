"""Source code as a syntax tree, for the languages that verification can read."""

import importlib
import posixpath
from collections.abc import Iterator
from functools import cache
from typing import Literal

from tree_sitter import Language, Node, Parser

Dialect = Literal["python", "rust", "go", "javascript", "typescript", "tsx", "c"]

_SUFFIXES: dict[Dialect, str] = {
    "python": ".py .pyi",
    "rust": ".rs",
    "go": ".go",
    "javascript": ".js .mjs .cjs .jsx",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "c": ".c .h",
}
_DIALECTS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_FEW_COMMENTS = 1000
_REREADINGS = 500
_CHUNK = 1024


def dialect(path: str) -> Dialect | None:
    return _DIALECTS.get(posixpath.splitext(path)[1])


def parse(path: str, source: bytes) -> Node | None:
    """The tree's root, or None for another language. What does not parse becomes ERROR nodes."""
    name = dialect(path)
    return Parser(_grammar(name)).parse(source).root_node if name else None


def parses_quickly(path: str, source: bytes) -> bool:
    """Some grammars read a run of comments again from each of its lines, in quadratic time."""
    name = dialect(path)
    if not name or sum(map(source.count, (b"#", b"//", b"/*"))) < _FEW_COMMENTS:
        return True
    allowance = _REREADINGS * len(source)

    def read(offset: int, _: object) -> bytes:
        nonlocal allowance
        allowance -= _CHUNK
        return source[offset : offset + _CHUNK] if allowance > 0 else b""

    Parser(_grammar(name)).parse(read)
    return allowance > 0


def walk(node: Node) -> Iterator[Node]:
    """The node and the named nodes under it, in the order of the text."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def field_text(node: Node, name: str) -> str:
    return text(node.child_by_field_name(name))


@cache
def _grammar(name: Dialect) -> Language:
    if name in ("typescript", "tsx"):
        package = importlib.import_module("tree_sitter_typescript")
        return Language(getattr(package, f"language_{name}")())
    return Language(importlib.import_module(f"tree_sitter_{name}").language())
