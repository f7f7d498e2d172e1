"""Conditions and values: Python's expression syntax over plain JSON data, run by simpleeval."""

import ast
import json
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from simpleeval import EvalWithCompoundTypes

FUNCTIONS = {"len": len, "abs": abs, "min": min, "max": max, "sum": sum, "round": round}
CONSTANTS = {"true": True, "false": False, "null": None}

_SYNTAX = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.List, ast.Call, ast.IfExp),
    *(ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare),
)

Known = Mapping[str, Collection[str] | None]  # each name's fields; None where they are not known


class Undecidable(ValueError):
    """An expression has no value."""


def evaluate(text: str, facts: Mapping[str, Any], rules: Mapping[str, str]) -> Any:
    def look_up(node: ast.Name) -> Any:
        if node.id in rules:
            return evaluate(rules[node.id], facts, rules)
        for scope in (facts, CONSTANTS):
            if node.id in scope:
                return scope[node.id]
        raise Undecidable(f"`{node.id}` has no value")

    def field(node: ast.Attribute) -> Any:
        # Only ever a key: no method or attribute of a Python object is within reach.
        owner = evaluator.eval(text, node.value)
        if not isinstance(owner, Mapping) or node.attr not in owner:
            raise Undecidable(f"`{ast.unparse(node)}` has no value")
        return owner[node.attr]

    evaluator = EvalWithCompoundTypes(functions=dict(FUNCTIONS))
    evaluator.nodes |= {ast.Name: look_up, ast.Attribute: field}
    try:
        value = evaluator.eval(text, _parse(text))
        json.dumps(value, allow_nan=False)  # it may be logged, and `(-1) ** 0.5` could not be
    except Exception as error:
        raise Undecidable(str(error)) from error
    return value


def holds(text: str, facts: Mapping[str, Any], rules: Mapping[str, str]) -> bool:
    if not isinstance(value := evaluate(text, facts, rules), bool):
        raise Undecidable(f"it gave {value!r:.60}, which is neither true nor false")
    return value


def faults(text: str, known: Known) -> Iterator[tuple[str, str | None, Collection[str]]]:
    """What is wrong with an expression: a message, the name at fault, and the names that fit."""
    if not (nodes := _nodes(text)):
        yield f"`{text}` is not an expression, such as `amount > 200 and not new_user`", None, ()
        return
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    for node in nodes:
        if node in called:
            if (name := ast.unparse(node)) not in FUNCTIONS:
                yield f"there is no function `{name}`", name, FUNCTIONS
        elif isinstance(node, ast.expr) and not isinstance(node, _SYNTAX):
            yield f"`{ast.unparse(node)}` is not allowed in an expression", None, ()
        elif isinstance(node, ast.Name) and node.id not in {*known, *CONSTANTS}:
            yield f"unknown name `{node.id}`", node.id, known
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            fields = known.get(node.value.id)
            if fields is not None and node.attr not in fields:
                yield f"`{node.value.id}` has no field `{node.attr}`", node.attr, fields


def bounds(text: str) -> Iterator[tuple[str, str, float]]:
    """Each comparison of `name.field` with a number."""
    for node in _nodes(text):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            for pair in (*pairwise(sides), *pairwise(reversed(sides))):
                match pair:
                    case ast.Attribute(ast.Name(name), field), ast.Constant(int(n) | float(n)):
                        yield name, field, float(n)


def _nodes(text: str) -> list[ast.AST]:
    """The nodes of an expression's tree, or none if the text is not an expression."""
    try:
        return list(ast.walk(_parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


@lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    return ast.parse(f"({text}\n)", mode="eval").body  # brackets let it run over several lines
