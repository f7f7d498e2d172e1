"""GitHub Actions' `${{ }}` expressions, as far as a workflow file alone decides them."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.found import Found

_EXPRESSION = re.compile(r"\$\{\{(.{0,2000}?)\}\}", re.S)
_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z_][\w.-]*)(\s*\()?|(\d[\d.]*)|&&|\|\||!(?!=)")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": lambda whole, part: part.lower() in whole.lower(),
    "startswith": lambda whole, part: whole.lower().startswith(part.lower()),
    "endswith": lambda whole, part: whole.lower().endswith(part.lower()),
    "format": lambda text, *values: re.sub(r"\{(\d)\}", lambda n: values[int(n[1])], text),
    **dict.fromkeys(("always", "success"), lambda: True),
    **dict.fromkeys(("failure", "cancelled"), lambda: False),
}

Context = Mapping[str, Any]


class _Unknown(Exception):
    pass


def fill(value: Any, context: Context) -> Any:
    """The data, with each expression replaced by its value or by `UNKNOWN`."""
    if isinstance(value, dict):
        return {key: fill(item, context) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, context) for item in value]
    if not isinstance(value, Found):
        return value
    return Found(_EXPRESSION.sub(lambda found: _text(found[1], context), value), value.source)


def holds(condition: object, context: Context) -> bool:
    """One that cannot be decided is taken to hold."""
    text = str(condition or "true")
    return _is_true(_text(_EXPRESSION.sub(r"\1", text), context))


def _text(expression: str, context: Context) -> str:
    try:
        python = _TOKEN.sub(_as_python, expression[:2000].strip())
        return _value(ast.parse(f"({python})", mode="eval").body, context)
    except (_Unknown, SyntaxError, ValueError, TypeError, LookupError, RecursionError):
        return UNKNOWN


def _as_python(token: re.Match[str]) -> str:
    text, name, call, number = token.groups()
    if call:
        return f"{name.lower()}("
    if name:
        return repr(name if name in ("true", "false") else name.encode())  # bytes mark a look-up
    return _OPERATORS.get(token[0]) or repr(number or text.replace("''", "'"))


def _value(node: ast.expr, context: Context) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Constant(bytes(path)):
            return _look_up(path.decode(), context)
        case ast.Subscript(ast.Constant(bytes(path)), key):
            return _look_up(f"{path.decode()}.{_value(key, context)}", context)
        case ast.BoolOp(operator, operands):
            for operand in operands:
                if _is_true(text := _value(operand, context)) == isinstance(operator, ast.Or):
                    break
            return text
        case ast.UnaryOp(ast.Not(), operand):
            return str(not _is_true(_value(operand, context))).lower()
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as comparison], [right]):
            same = _value(left, context).lower() == _value(right, context).lower()
            return str(same == isinstance(comparison, ast.Eq)).lower()
        case ast.Call(ast.Name(name), arguments):
            result = _FUNCTIONS[name](*(_value(each, context) for each in arguments))
            return str(result).lower() if isinstance(result, bool) else str(result)
    raise _Unknown


def _look_up(path: str, context: Context) -> str:
    if port := re.fullmatch(r"job\.services\.[\w-]+\.ports\.(\d+)", path):
        return port[1]
    first, *keys = path.split(".")
    value = context[first]
    for key in keys:
        # A key that an entry of the matrix lacks is empty. One that `github` lacks is unknown.
        value = value[key] if first == "github" else dict(value or {}).get(key, "")
    if not isinstance(value, str) or UNKNOWN in value:
        raise _Unknown
    return value


def _is_true(text: str) -> bool:
    return text.lower() not in ("", "false", "null", "0")
