"""Converting a tree-sitter syntax tree to terms, by the language's table in `grammars`."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import cast

from tree_sitter import Node

from harness.verify.imports import imported
from harness.verify.review.parsing.grammars import GRAMMARS, OPERATORS
from harness.verify.review.parsing.literals import number, unescaped
from harness.verify.review.parsing.rust_tests import escaping, take_test_marks
from harness.verify.review.terms import Kind, Scalar, Term
from harness.verify.syntax import Dialect, field_text, parse, text

_DEEPEST = 140  # within Python's own limit, at some four frames a level
_MACROS_DEEPEST = 6  # each is parsed again
_KEYWORDS = {"true": True, "false": False}
_ITEM_MACROS = ("thread_local", "lazy_static")


class Lowering:
    def __init__(self, dialect: Dialect, first_line: int = 1, macros: int = 0) -> None:
        self.dialect, self.first_line, self.macros = dialect, first_line, macros
        self.grammar = GRAMMARS[dialect]

    def term(self, node: Node, depth: int = 0) -> Term:
        line = node.start_point[0] + self.first_line
        if depth > _DEEPEST:
            return Term("unread", line, text=" ".join(text(node).split()))
        syntax = node.type
        kind, *form = self.grammar.get(syntax, ("other",))
        if kind in ("name", "type"):
            return Term(cast(Kind, kind), line, text=_identifier(node))
        if special := _SPECIAL.get(kind):
            return special(self, node, line, depth + 1)
        if kind == "function":
            return self._function(node, form[0], line, depth + 1)
        if kind == "same" and form and (inner := node.child_by_field_name(form[0])):
            return self.term(inner, depth + 1)
        label, parts = self._parts(node, form, line, depth + 1)
        if kind == "same":
            if len(parts) == 1 and syntax == "case_pattern" and _tokens(node) == "-":
                return Term("operator", line, parts, "-")
            return parts[0] if len(parts) == 1 else Term("list", line, parts)
        if kind == "block":
            return _block(parts, line, docs=self.dialect == "python")
        if kind == "matches":
            return Term("operator", line, parts, "==")
        if kind in ("operator", "assign"):
            label = OPERATORS.get(label := _tokens(node), label)
            if label == "delete":
                return Term("delete", line, parts)
        elif kind == "call" and len(parts) > 1 and parts[-1].kind == "list":
            parts[1:] = parts[-1].parts
        elif kind == "other":
            label = syntax
        if syntax == "pair" and node.children[0].type == "property_identifier":
            parts[0] = _literal(parts[0].text, line)
        if kind in ("declare", "assign", "pair") and len(parts) > 1:
            _name_function(parts[0], parts[1])
        if syntax == "static_item" or (syntax == "declaration" and text(node).startswith("static")):
            label = "static"
        return Term(cast(Kind, kind), line, parts, label)

    def _parts(
        self, node: Node, form: Sequence[str], line: int, depth: int
    ) -> tuple[str, list[Term]]:
        children = [child for child in node.named_children if not child.is_extra or child.is_error]
        if not form:
            return "", self._each(children, depth)
        chosen = {}
        for part in form:
            key = part.strip("{}=")
            if key.isdecimal():
                chosen[part] = children[int(key) : int(key) + 1]
            elif key != "*":
                chosen[part] = [c for c in node.children_by_field_name(key) if c.is_named]
        taken = {child.id for nodes in chosen.values() for child in nodes}
        rest = [child for child in children if child.id not in taken]
        label, parts = "", []
        for part in form:
            if (nodes := chosen.get(part)) is None:
                nodes, rest = rest, []
            if part[0] == "=":
                label = _identifier(nodes[0]) if nodes else ""
            elif part[0] == "{":
                parts.append(_block(self._each(nodes, depth), line))
            elif len(terms := self._each(nodes, depth)) == 1:
                parts += terms
            else:
                parts.append(Term("list" if terms else "nothing", line, terms))
        return label, parts + self._each(rest, depth)

    def _each(self, nodes: Sequence[Node], depth: int) -> list[Term]:
        if self.dialect != "rust":
            return [self.term(node, depth) for node in nodes]
        terms: list[Term] = []
        for node in nodes:
            is_item = node.type in ("mod_item", "function_item")
            if is_item and (marks := take_test_marks(terms, node)):
                line = node.start_point[0] + self.first_line
                for row, header in escaping(node, marks):
                    item = Term("other", row + self.first_line, text=header)
                    terms.append(Term("attribute", item.line, [item], "cfg(test)"))
                test = Term("test", line, [Term("list", line), _block([], line)])
                test.value = node.end_point[0] + self.first_line
                terms.append(self._close(test, node, depth))
            else:
                terms.append(self.term(node, depth))
        return terms

    def _close(self, term: Term, body: Node, depth: int, gives: bool = False) -> Term:
        def read() -> Term:
            block = _block([self.term(body, depth)], term.line)
            if gives and block.parts and block.parts[-1].kind != "return":
                last = block.parts.pop()
                return _block([*block.parts, Term("return", last.line, [last])], term.line)
            return block

        term.closed = (body.text or b"", read)
        return term

    def _function(self, node: Node, fields: str, line: int, depth: int) -> Term:
        head = node
        while not head.child_by_field_name("parameters") and (
            inner := head.child_by_field_name("declarator")
        ):
            head = inner
        name = head.child_by_field_name("name") or head.child_by_field_name("declarator")
        listed = next(filter(None, map(head.child_by_field_name, fields.split("|"))), None)
        taken = self.term(listed, depth) if listed else Term("list", line)
        parts = [taken if taken.kind == "list" else Term("list", line, [taken]), _block([], line)]
        typed = node.child_by_field_name("return_type")
        parts += self._each([n for n in (node.child_by_field_name("receiver"), typed) if n], depth)
        function = Term("function", line, parts, _identifier(name).strip("[]'\"") if name else "")
        if not (body := node.child_by_field_name("body")):
            return function
        is_expression = self.grammar.get(body.type) != ("block",)
        gives = is_expression or (self.dialect == "rust" and bool(typed or not name))
        return self._close(function, body, depth, gives)

    def _keyword(self, node: Node, line: int, depth: int) -> Term:
        return _literal(_KEYWORDS.get(text(node).lower()), line)

    def _number(self, node: Node, line: int, depth: int) -> Term:
        value = number(text(node))
        return Term("other", line, text=text(node)) if value is None else _literal(value, line)

    def _string(self, node: Node, line: int, depth: int) -> Term:
        opening = text(node.child(0)).lower() if node.child_count else ""
        raw = node.type.startswith(("raw", "regex")) or "r" in opening[:-1]
        if node.type in ("char_literal", "rune_literal"):
            return _literal(unescaped(text(node).partition("'")[2][:-1]), line)
        parts: list[Term] = []
        run: list[str] = []
        for child in node.named_children:
            if child.type in ("interpolation", "template_substitution"):
                parts += [_literal("".join(run), line), self.term(child, depth)]
                run = []
            elif child.type not in ("string_start", "string_end", "regex_flags"):
                run.append(text(child) if raw else unescaped(text(child)))
        last = _literal("".join(run), line)
        return Term("operator", line, [*parts, last], "join") if parts else last

    def _joined(self, node: Node, line: int, depth: int) -> Term:
        return Term("operator", line, self._parts(node, (), line, depth)[1], "join")

    def _imports(self, node: Node, line: int, depth: int) -> Term:
        pairs = [
            (Term("name", line, text=name), Term("module", line, text=path))
            for name, path in imported(node)
        ]
        return _block([Term("declare", line, pair, "import") for pair in pairs], line)

    def _attribute(self, node: Node, line: int, depth: int) -> Term:
        return Term("attribute", line, text="".join(text(node).split()).strip("#![]"))

    def _macro(self, node: Node, line: int, depth: int) -> Term:
        """Rust leaves a macro's arguments as tokens. Most are expressions, so parse them so."""
        name = field_text(node, "macro").rpartition("::")[2]
        tokens = (node.children[-1].text or b"")[1:-1]
        if name == "cfg":
            condition = "".join(text(node.children[-1]).split())[1:-1]
            return Term("attribute", line, text=f"cfg({condition})")
        if self.macros >= _MACROS_DEEPEST:
            return Term("unread", line, text=" ".join(text(node).split()))
        inner = Lowering("rust", line, self.macros + 1)
        if node.type == "macro_rule":
            body = parse("macro.rs", b"{" + tokens.replace(b"$", b"_") + b"}")
            return Term("other", line, [inner.term(body or node, depth)], node.type)
        if name in _ITEM_MACROS:
            items = parse(
                "macro.rs", tokens.replace(b"static ref ", b"static ").rstrip(b"; \n") + b";"
            )
            return inner.term(items or node, depth)
        listed = inner.term(parse("macro.rs", b"[" + tokens + b"];") or node, depth)
        parts = listed[0].parts if listed[0].kind == "list" and len(listed.parts) == 1 else [listed]
        if name == "vec":
            return Term("list", line, parts)
        if name == "matches":
            return Term("operator", line, parts, "==")
        return Term("call", line, [Term("name", line, text=name), *parts])


_SPECIAL: dict[str, Callable[[Lowering, Node, int, int], Term]] = {
    kind: getattr(Lowering, f"_{kind}")
    for kind in ("keyword", "number", "string", "joined", "imports", "attribute", "macro")
}


def _literal(value: Scalar, line: int) -> Term:
    return Term("literal", line, text=repr(value), value=value)


def _identifier(node: Node) -> str:
    name = text(node)
    return name if name.isascii() else unicodedata.normalize("NFKC", name)  # as Python reads it


def _tokens(node: Node) -> str:
    return " ".join([c.type for c in node.children if not c.is_named and c.type != ":"])


def _block(terms: Sequence[Term], line: int, docs: bool = False) -> Term:
    flat = [each for term in terms for each in (term.parts if term.kind == "block" else [term])]
    for term in flat if docs else ():
        if term.kind == "literal" and isinstance(term.value, str):
            term.kind = "doc"
    return Term("block", line, flat)


def _name_function(target: Term, value: Term) -> None:
    """A function that is assigned, or is a member of an object, goes by that name."""
    if value.kind == "function" and not value.text:
        key = target[1] if target.kind == "index" else target
        value.text = key.value if isinstance(key.value, str) else key.text
