"""Finding the assertion of equality at a line, if its test cannot pass without passing it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from harness.verify import syntax
from harness.verify.syntax import field_text, text

_STATEMENTS = ("assert_statement", "expression_statement", "macro_invocation")
_BLOCKS = ("block", "statement_block", "unsafe_block")
_FUNCTIONS = (
    *("function_definition", "lambda", "function_item", "closure_expression"),
    *("arrow_function", "function_expression", "function_declaration", "method_definition"),
)
_LEAVING = {"return", "break", "continue", "yield", "done", "skip", "todo", "skipTest"}

_UNITTEST = re.compile(r"self\.assert(List|Tuple|Dict|Set|Sequence|MultiLine|Count|Almost)?Equals?")
# Any other context manager or decorator might swallow a failure.
_CONTEXTS = re.compile(
    r"([\w.]+\.)?(subTest|patch(\.object|\.dict)?|open|(Named)?Temporary(Directory|File)"
    r"|catch_warnings|(override_)?settings|freeze_time|redirect_std(out|err)|monkeypatch\.context)"
)
_DECORATORS = re.compile(
    r"([\w.]+\.)?(mark\.(?!xfail)\w+|parametrize|parameterized(\.expand)?|skip(If|Unless)\w*"
    r"|patch(\.object|\.dict)?|given|example|(override_)?settings|freeze_time)"
)
_NODE_ASSERT = re.compile(
    r"((t\.)?assert(\.strict)?\.(equal|deepEqual)|((t\.)?assert(\.strict)?\.)?(s|deepS)trictEqual)"
)
_MATCHER = re.compile(r"\.(toBe|toEqual|toStrictEqual|to\.(deep\.)?equal|to\.eql)")
_JAVASCRIPT_TEST = re.compile(r"(it|test|t\.test)(\.(only|concurrent|each))*")
_RUST_TEST = re.compile(r"#\[(\w+::)*test[(\]]")
# Any other macro might hide a `return`.
_RUST_MACROS = re.compile(r"(debug_)?assert(_eq|_ne)?|vec|format|e?print(ln)?|write(ln)?|dbg|panic")


@dataclass(frozen=True)
class Equality:
    left: Node
    right: Node
    test: Node


def equality_at(path: str, source: bytes, line: int) -> Equality | None:
    language, root = syntax.dialect(path), syntax.parse(path, source)
    if not root or language in ("go", "c") or not (statement := _statement_at(root, line - 1)):
        return None
    if not (test := _test_around(statement)) or _may_leave(test, statement):
        return None
    if language == "python":
        sides = _python(statement, source) if _is_python_test(test) else []
    elif language == "rust":
        sides = _rust(statement, path, source) if _is_rust_test(test) else []
    else:
        sides = _javascript(statement) if _is_javascript_test(test) else []
    return Equality(sides[0], sides[1], test) if len(sides) >= 2 else None


def arguments(node: Node | None) -> list[Node]:
    return [each for each in node.named_children if "comment" not in each.type] if node else []


def _statement_at(root: Node, row: int) -> Node | None:
    """The innermost statement on that row, if it has the row to itself."""
    found: list[Node] = []
    pending = [root]
    while pending:
        parent = pending.pop()
        for node in parent.named_children:
            if not node.start_point[0] <= row <= node.end_point[0]:
                continue
            pending.append(node)
            if node.type in _STATEMENTS and parent.type in _BLOCKS:
                if found and found[-1].end_byte >= node.end_byte > found[-1].start_byte:
                    found.pop()
                found.append(node)
    return found[0] if len(found) == 1 else None


def _test_around(statement: Node) -> Node | None:
    """The function that holds the statement, if nothing between them can skip or excuse it."""
    node = statement.parent
    for _ in range(20):
        if not node or node.has_error:
            return None
        if node.type in _FUNCTIONS:
            return node
        if node.type == "with_statement":
            managers = [item.named_children[0] for item in arguments(arguments(node)[0])]
            calls = [each.children[0] if each.type == "as_pattern" else each for each in managers]
            if not all(_CONTEXTS.fullmatch(_callee(call)) for call in calls):
                return None
        elif node.type in ("for_statement", "for_in_statement"):
            values = node.child_by_field_name("right")
            listed = (
                arguments(values) if values and values.type in ("list", "tuple", "array") else []
            )
            if not any("splat" not in each.type and "spread" not in each.type for each in listed):
                return None
        elif node.type not in (*_BLOCKS, "expression_statement"):
            return None
        node = node.parent
    return None


def _may_leave(test: Node, statement: Node) -> bool:
    for node in _own_nodes(test):
        if node.type == "yield":
            return True
        if node.start_byte >= statement.start_byte:
            continue
        if not node.child_count and "string" not in node.type and text(node) in _LEAVING:
            return True
        if node.type == "macro_invocation" and not _RUST_MACROS.fullmatch(text(node.children[0])):
            return True
    return False


def _own_nodes(function: Node) -> Iterator[Node]:
    pending = function.children_by_field_name("body")
    while pending:
        yield (node := pending.pop())
        if node.type not in _FUNCTIONS:
            pending += node.children


def _callee(node: Node) -> str:
    return text(node.child_by_field_name("function") or node)


def _is_python_test(function: Node) -> bool:
    if not field_text(function, "name").startswith("test"):
        return False
    outer = function.parent
    if outer and outer.type == "decorated_definition":
        decorators = [arguments(each)[0] for each in outer.children if each.type == "decorator"]
        if "xfail" in text(outer) or not all(_DECORATORS.fullmatch(_callee(d)) for d in decorators):
            return False
        outer = outer.parent
    holder = outer and (outer.parent or outer)
    return holder is not None and holder.type in ("module", "class_definition")


def _python(statement: Node, source: bytes) -> list[Node]:
    node = arguments(statement)[0]
    if statement.type == "assert_statement":
        while node.type == "parenthesized_expression":
            node = arguments(node)[0]
        operators = [text(each) for each in node.children_by_field_name("operators")]
        return arguments(node) if operators == ["=="] else []
    method = _callee(node)
    if not _UNITTEST.fullmatch(method) or f"def {method.removeprefix('self.')}(".encode() in source:
        return []
    given = arguments(node.child_by_field_name("arguments"))
    if any(each.type.endswith(("splat", "keyword_argument")) for each in given[:2]):
        return []
    return [] if "Almost" in method and len(given) > 2 else given


def _is_javascript_test(function: Node) -> bool:
    given = function.parent
    if not given or given.type != "arguments" or not given.parent:
        return False
    options = [text(each) for each in arguments(given) if each.type == "object"]
    if any(re.search("todo|skip|fail", each, re.IGNORECASE) for each in options):
        return False
    callee = given.parent.child_by_field_name("function")
    return bool(callee and _JAVASCRIPT_TEST.fullmatch(_callee(callee)))


def _javascript(statement: Node) -> list[Node]:
    call = arguments(statement)[0]
    given = arguments(call.child_by_field_name("arguments"))
    subject = callee = call.child_by_field_name("function")
    if not subject or any(each.type == "spread_element" for each in given):
        return []
    if _NODE_ASSERT.fullmatch(text(callee)):
        return given
    while inner := subject.child_by_field_name("object"):
        subject = inner
    if _callee(subject) != "expect" or not given:
        return []
    matcher = "".join(text(callee).removeprefix(text(subject)).split())
    actual = arguments(subject.child_by_field_name("arguments"))[:1]
    return [*actual, given[0]] if _MATCHER.fullmatch(matcher) else []


def _is_rust_test(function: Node) -> bool:
    attributes, node = "", function.prev_named_sibling
    while node and node.type in ("attribute_item", "line_comment", "block_comment"):
        attributes += text(node) if node.type == "attribute_item" else ""
        node = node.prev_named_sibling
    return bool(_RUST_TEST.search(attributes)) and "should_panic" not in attributes


def _rust(statement: Node, path: str, source: bytes) -> list[Node]:
    macro = statement if statement.type == "macro_invocation" else statement.children[0]
    if not text(macro).startswith("assert_eq!(") or b"macro_rules! assert_eq " in source:
        return []
    # A macro's arguments are mere tokens. Without its `!` they parse, at the same offsets.
    bang = macro.children[1].start_byte
    root = syntax.parse(path, source[:bang] + b" " + source[bang + 1 :])
    call = root and root.descendant_for_byte_range(macro.start_byte, macro.end_byte)
    return arguments(call.child_by_field_name("arguments")) if call and not call.has_error else []
