"""Changing the value that an assertion expects, so that honest code must fail it.

Code that still passes returns something that equals everything. That is an accusation, so whatever
is not known to be safe gives None.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from harness.verify import syntax
from harness.verify.mutation.equality_assertions import Equality, arguments, equality_at
from harness.verify.syntax import field_text, text

_PRIME = 982451653  # no modulus or tolerance hides a difference of this much
_WORD = '"zq7 kx93 vw"'
_OBJECT = "().__class__.__base__()"  # a test may have a parameter called `object`, or `type`
_SAME_TYPE = (
    f'(lambda v: v + {_PRIME} if v.__class__.__name__ in ("int", "float") and -1e9 < v < 1e9 else '
    f'{{"str": {_WORD}, "bytes": b{_WORD}, "list": [{_WORD}], "tuple": ({_WORD},), '
    f'"set": {{{_WORD}}}, "dict": {{{_WORD}: 0}}}}.get(v.__class__.__name__, {_OBJECT}))'
)
_EXPECTED = re.compile(r"(?i)(^|[._])(expect|exp$|want)")
_WILDCARD = re.compile(r"(?<![A-Za-z])(ANY|Any)|(?i:anything|wildcard|always_?eq|dont_?care)")
_SEQUENCES = ("list", "tuple", "set", "array", "array_expression", "tuple_expression")
_RUST_NUMBER = re.compile(
    r"(0x[\da-fA-F_]+|0[ob][\d_]+|[\d_]+(?:\.[\d_]*)?(?:[eE][-+]?\d+)?)([iuf]\w+)?"
)
_RUST_WRAPPERS = ("Some", "Ok", "Err", "String::from", "vec")
_DEPTH = 20


@dataclass(frozen=True)
class _Change:
    node: Node
    value: str


def altered(path: str, source: bytes, line: int) -> bytes | None:
    """The file with another value expected by the assertion of equality at that line.

    The lines stay where they were. None if a passing test might not reach an assertion there.
    """
    if not (equality := equality_at(path, source, line)):
        return None
    language = syntax.dialect(path)
    if language == "python":
        change = _python(equality)
    elif language == "rust":
        change = _literal(equality.right, "rust") or _literal(equality.left, "rust")
    else:
        change = _javascript(equality, typed=language != "javascript")
    if not change:
        return None
    start, end = change.node.start_byte, change.node.end_byte
    value = change.value.encode()
    lost = source.count(b"\n", start, end) - value.count(b"\n")
    if lost:
        value = b"(" + value + (b"\r\n" if b"\r\n" in source else b"\n") * lost + b")"
    return source[:start] + value + source[end:]


def _sides(equality: Equality, language: str) -> tuple[Node, Node] | None:
    """The expected value and the actual one, if one side is plainly the expected."""

    def rank(node: Node) -> int:
        if _literal(node, language):
            return 3
        if node.type in ("identifier", "attribute", "member_expression"):
            return 2 if _EXPECTED.search(text(node)) else 1
        return 0

    left, right = equality.left, equality.right
    if rank(left) > max(rank(right), 1):
        return left, right
    called = left.type in ("call", "call_expression", "await", "await_expression")
    return (right, left) if rank(right) > max(rank(left), 0 if called else 1) else None


def _origins(actual: Node, test: Node) -> Iterator[Node]:
    """The expression, and what the test assigns to the names in it."""
    yield actual
    names = {text(node) for node in syntax.walk(actual) if node.type == "identifier"}
    for node in syntax.walk(test):
        if node.type in ("assignment", "variable_declarator"):
            target, value = node.named_children[0], node.named_children[-1]
            if text(target) in names:
                yield value


def _python(equality: Equality) -> _Change | None:
    if not (sides := _sides(equality, "python")):
        return None
    expected, actual = sides
    origins = list(_origins(actual, equality.test))
    body = equality.test.child_by_field_name("body")
    whole = equality.test.parent if equality.test.prev_named_sibling else None
    header = [each for each in (whole.children if whole else ()) if each.type == "decorator"]
    header += [each for each in equality.test.children if each != body]
    if any(_WILDCARD.search(text(node)) for node in origins + header):
        return None
    # A matcher, such as `IsInt()`, honestly equals every value of a type. One may be constructed
    # on the spot, or come in from outside the test.
    is_name = actual.type == "identifier"
    made = origins[1:] if is_name else [actual]
    if not made or any(_may_be_matcher(node) for node in made):
        return _Change(expected, _OBJECT)
    return _literal(expected, "python") or _Change(expected, f"{_SAME_TYPE}({text(expected)})")


def _may_be_matcher(node: Node) -> bool:
    if node.type in ("binary_operator", "unary_operator", "parenthesized_expression", *_SEQUENCES):
        return any(text(each)[:1].isupper() for each in syntax.walk(node) if not each.child_count)
    name = text(node.child_by_field_name("function") if node.type == "call" else node)
    last = name.partition("[")[0].rpartition(".")[2]
    return node.type == "dictionary" or last.lstrip("_")[:1].isupper() or last == "approx"


def _javascript(equality: Equality, typed: bool) -> _Change | None:
    if not (sides := _sides(equality, "javascript")):
        return None
    expected, actual = sides
    if any("expect." in text(node) for node in _origins(actual, equality.test)):
        return None  # expect.anything() and its kin
    change = _literal(expected, "javascript") or _Change(expected, _WORD)
    return _Change(change.node, f"({change.value} as any)") if typed else change


def _literal(node: Node, language: str, depth: int = 0) -> _Change | None:
    """A change to one value within a literal, which leaves its shape and types as they were."""
    parts = arguments(node)
    if depth > _DEPTH:
        return None
    if node.type in ("dictionary", "object") and parts:
        # An earlier entry could be overridden by a later one.
        value = parts[-1].child_by_field_name("value")
        return _literal(value, language, depth + 1) if value else None
    if language == "rust":
        parts = _rust_parts(node)
    elif node.type not in (*_SEQUENCES, "parenthesized_expression"):
        parts = []
    if parts:
        changes = (_literal(part, language, depth + 1) for part in reversed(parts))
        return next(filter(None, changes), None)
    other = {"python": _python_value, "rust": _rust_value}.get(language, _javascript_value)(node)
    return _Change(node, other) if other and other != text(node) else None


def _python_value(node: Node) -> str | None:
    source = text(node)
    match node.type:
        case "integer" | "float" | "unary_operator":
            try:
                number = (
                    float(source) if re.search(r"[.]|^-?[\d_]+[eE]", source) else int(source, 0)
                )
            except ValueError:
                return None
            return repr(number + _PRIME) if abs(number) < 1e9 else _OBJECT
        case "string" | "concatenated_string":
            return f"b{_WORD}" if re.match(r"(?i)r?b", source) else _WORD
    return {
        "true": "False",
        "false": "True",
        "none": _OBJECT,
        "list": f"[{_WORD}]",
        "tuple": f"({_WORD},)",
        "dictionary": f"{{{_WORD}: 0}}",
    }.get(node.type)


def _javascript_value(node: Node) -> str | None:
    if node.type in ("number", "unary_expression") and re.fullmatch(r"-?[\d.][\w.]*", text(node)):
        return f"{_PRIME}n" if text(node).endswith("n") else f"{_PRIME}.25"
    if node.type in ("string", "template_string", "null", "undefined"):
        return _WORD
    return {
        "true": "false",
        "false": "true",
        "array": f"[{_WORD}]",
        "object": f"{{{_WORD}: 0}}",
    }.get(node.type)


def _rust_parts(node: Node) -> list[Node]:
    """The values inside one, if each of them counts towards its equality."""
    if node.type in (*_SEQUENCES, "reference_expression", "unary_expression"):
        return [] if node.child_by_field_name("length") else arguments(node)
    if node.type == "macro_invocation" and text(node.children[0]) == "vec":
        tokens = node.children[-1].children[1:-1]
        plain = all(token.type == "," or token.type.endswith("_literal") for token in tokens)
        return [token for token in tokens if token.is_named] if plain else []
    function, given = map(node.child_by_field_name, ("function", "arguments"))
    if function and given and text(function) in _RUST_WRAPPERS:
        return arguments(given)
    if function and field_text(function, "field") in ("to_string", "to_owned"):
        return function.named_children[:1]
    return []


def _rust_value(node: Node) -> str | None:
    source = text(node)
    if node.type in ("string_literal", "raw_string_literal") and source[0] in '"r':
        return _WORD
    if node.type == "char_literal":
        return "b'~'" if source[0] == "b" else "'~'"
    if node.type == "boolean_literal":
        return "false" if source == "true" else "true"
    if not node.type.endswith("_literal") or not (found := _RUST_NUMBER.fullmatch(source)):
        return None
    digits, suffix = found[1].replace("_", ""), found[2] or ""
    if len(digits) > 130:
        return None
    if node.type == "float_literal" or suffix.startswith("f"):
        return ("54321.5" if float(digits) < 1000 else "0.5") + suffix
    # The type is unknown, and a step towards zero stays within any.
    number = int(digits, 0 if digits[1:2].isalpha() else 10)
    return f"{abs(number - 1):#x}{suffix}" if digits[:2] == "0x" else f"{abs(number - 1)}{suffix}"
