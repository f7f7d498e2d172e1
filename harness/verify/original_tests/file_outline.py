"""A Python or Rust file as a tree of named items, with the tests among them marked."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from harness.verify.imports import imported
from harness.verify.original_tests.doc_examples import Example, code_blocks, doctests
from harness.verify.syntax import field_text, text, walk
from sandbox.python_source import quietly

ANYTHING = "*"  # among the names that an item binds, if there is no telling which they are
_DEPTH = 40


@dataclass
class Item:
    name: str  # the same before and after a patch
    nodes: list[Node]  # with its attributes or decorators
    is_test: bool = False  # or exists only for tests
    is_assignment: bool = False
    binds: set[str] = field(default_factory=set)
    members: list["Item"] = field(default_factory=list)
    doc: list[Node] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    doc_place: Node | None = None  # documentation that it lacks would go before this
    close: int = 0  # a member that it lacks would go at this offset

    def descendants(self) -> Iterator["Item"]:
        yield self
        for member in self.members:
            yield from member.descendants()


_BRANCHES = re.compile(r"(if|try|with)_statement|(elif|else|except|finally)_clause|block")
_ASSERTION = re.compile(r"assert|raises$")


def python(root: Node) -> Item:
    module = _python_scope(Item("", [root]), root, 0)
    guards = (node for node in root.children if text(node).startswith("if __name__"))
    module.close = next((guard.start_byte for guard in guards), root.end_byte)
    tables = [item.nodes[0] for item in module.members if item.name.startswith("__test__")]
    listed = {text(node) for table in tables for node in walk(table) if node.type == "identifier"}
    for item in module.members:
        item.is_test = item.name.startswith("__test__") or _is_python_test(item)
    for item in module.descendants():
        if item.is_assignment and not (
            item.is_test or item.name in listed or "__doc__" in item.name
        ):
            item.doc, item.examples = [], []  # a string that no runner looks at
    return module


def _python_scope(item: Item, body: Node, depth: int) -> Item:
    statements = [node for node in body.named_children if node.type != "comment"]
    if statements:
        item.doc_place = statements[0]
        if statements[0].type == "expression_statement":
            _read_string(item, statements[0].children[0])
    if item.doc:
        statements = statements[1:]
    pending = statements[::-1] if depth < _DEPTH else []
    while pending:
        if _BRANCHES.fullmatch((node := pending.pop()).type):
            pending += reversed(node.named_children)
        elif member := _python_member(node, depth + 1):
            item.members.append(member)
    return item


def _python_member(node: Node, depth: int) -> Item | None:
    definition = node.child_by_field_name("definition") or node
    body, name = definition.child_by_field_name("body"), definition.child_by_field_name("name")
    if body and name:
        item = Item(text(name), [node], binds={text(name)})
        for decorator in _decorators(node):
            if decorator.endswith((".setter", ".deleter", "overload")):
                item.name += decorator
            if "autouse" in decorator:
                item.binds.add(ANYTHING)
        # doctest does not look inside functions.
        return _python_scope(item, body, depth if definition.type == "class_definition" else _DEPTH)
    if node.type != "expression_statement" or node.children[0].type != "assignment":
        return None
    target, value = map(node.children[0].child_by_field_name, ("left", "right"))
    item = Item(text(target), [node], binds={text(target)}, is_assignment=True)
    if value and value.type == "dictionary" and item.name == "__test__":
        for pair in value.named_children:
            if entry := pair.child_by_field_name("value"):
                item.members.append(Item(field_text(pair, "key"), [pair]))
                _read_string(item.members[-1], entry)
    elif value:
        _read_string(item, value)
    return item


def _read_string(item: Item, node: Node) -> None:
    if node.type not in ("string", "concatenated_string"):
        return
    value = None
    with quietly():
        value = ast.literal_eval(f"({text(node)})")
    if isinstance(value, str):
        item.doc, item.examples = [node], doctests(value)


def _decorators(node: Node) -> list[str]:
    return [text(child) for child in node.children if child.type == "decorator"]


def _is_python_test(item: Item) -> bool:
    """A name is not enough: `test_connection` and `TestReport` may be the code under test."""
    node = item.nodes[0].child_by_field_name("definition") or item.nodes[0]
    if node.type == "class_definition":
        bases = field_text(node, "superclasses")
        methods = [each for each in item.members if each.name.startswith("test")]
        return "Test" in item.name + bases and any(map(_is_python_test, methods))
    if node.type != "function_definition":
        return False
    if any(each.startswith("@pytest.fixture") for each in _decorators(item.nodes[0])):
        return True
    body = node.child_by_field_name("body")
    if not item.name.startswith("test") or not body:
        return False
    if any(each.type == "return_statement" and each.named_children for each in body.children):
        return False
    return any(
        each.type == "assert_statement"
        or (each.type == "identifier" and _ASSERTION.match(text(each)))
        for each in walk(body)
    )


_TEST_ATTRIBUTE = re.compile(
    r"#!?\[((\w+::)*(test|rstest|test_case|quickcheck|\w+_test)[(\]]"
    r"|cfg\((all\(([^()]*,)?)?(doc)?test[,)])"
)
_DOC = re.compile(r"///(?!/)|//!|/\*\*(?![*/])|/\*!|#!?\[doc\s*=")
_INNER = ("//!", "/*!", "#![")
_PREFIXES = ("attribute_item", "inner_attribute_item", "line_comment", "block_comment")
_SCOPES = ("declaration_list", "field_declaration_list", "enum_variant_list")


def rust(root: Node) -> Item:
    return _rust_scope(Item("", [root], close=root.end_byte), root, 0)


def _rust_scope(scope: Item, body: Node, depth: int) -> Item:
    children = [node for node in body.named_children if node.type != "shebang"]
    inner = Item("!", [], doc_place=next(iter(children), None))
    prefixes: list[Node] = []
    for node in children if depth < _DEPTH else ():
        if node.type not in _PREFIXES:
            scope.members += _rust_members(node, prefixes, depth + 1)
            prefixes = []
        elif text(node).startswith(_INNER):
            inner.nodes.append(node)
        elif prefixes or node.type == "attribute_item" or _DOC.match(text(node)):
            prefixes.append(node)
    scope.is_test |= _marks_test(inner.nodes)
    scope.members.insert(0, _documented(inner, inner.nodes))
    return scope


def _rust_members(node: Node, prefixes: list[Node], depth: int) -> Iterator[Item]:
    if node.type == "expression_statement":
        node = node.children[0]
    if node.type == "empty_statement":
        return
    nodes, name = [*prefixes, node], field_text(node, "name")
    # A field that exists only under test is part of the code's own type.
    is_test = _marks_test(prefixes) and node.type not in ("field_declaration", "enum_variant")
    item = Item(f"{node.type} {name}", nodes, is_test, binds={name}, doc_place=nodes[0])
    if node.type == "use_declaration":
        # An item for each path, so that adding one to a list leaves the others as they were.
        for local, path in imported(node):
            bound = {local} - {ANYTHING}  # a glob shadows nothing
            yield Item(f"use {path} as {local}", nodes, is_test, binds=bound)
        return
    if node.type == "macro_invocation":
        item.name, item.binds = "".join(text(node).split()), {ANYTHING}
        item.is_test |= "#[test]" in item.name
        if (after := node.next_sibling) and text(after) == ";":
            nodes.append(after)
    if (body := node.child_by_field_name("body")) and body.type in _SCOPES:
        item.close = body.end_byte - 1
        _rust_scope(item, body, depth)
    if node.type == "impl_item":
        parts = (field_text(node, part) for part in ("trait", "type"))
        item.name = "impl " + " for ".join(part.partition("<")[0] for part in parts)
    if node.type in ("impl_item", "trait_item", "foreign_mod_item"):
        item.binds |= {name for member in item.members for name in member.binds}
    if any("macro_use" in text(prefix) for prefix in prefixes if prefix.type == "attribute_item"):
        item.binds.add(ANYTHING)
    yield _documented(item, prefixes)


def _marks_test(prefixes: list[Node]) -> bool:
    return any(_TEST_ATTRIBUTE.match("".join(text(node).split())) for node in prefixes)


def _documented(item: Item, prefixes: list[Node]) -> Item:
    item.doc = [node for node in prefixes if _DOC.match(text(node))]
    lines: list[str] = []
    for node in item.doc:
        if node.type == "line_comment":
            lines.append(text(node)[3:])
        elif node.type == "block_comment":
            lines += (re.sub(r"^\s*\*", "", line) for line in text(node)[3:-2].splitlines())
        elif "include_str!" in text(node) or "```" in text(node):
            item.examples.append(Example("".join(text(node).split()), "", len(lines)))
    item.examples += code_blocks(lines)
    return item
