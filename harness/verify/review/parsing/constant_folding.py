"""Working out the value of an expression that is made of constants alone. Nothing is run."""

import base64
import codecs
import operator
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, Protocol

from harness.verify.review.terms import Scalar, Term


class _Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN = _Unknown.UNKNOWN
Value = Scalar | tuple["Value", ...] | _Unknown  # a pair is a tuple of two

_LONGEST_STRING = 4096
_MOST_ATOMS = 200


class Names(Protocol):
    def constant(self, term: Term) -> Value: ...
    def meaning(self, term: Term) -> Term: ...
    def dotted(self, term: Term) -> str: ...


def atoms(value: Value) -> Iterator[Scalar]:
    if isinstance(value, tuple):
        for item in value:
            yield from atoms(item)
    elif value is not UNKNOWN:
        yield value


def fold(term: Term, names: Names) -> Value:
    try:
        value: Value = _fold(term, names)
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
        return UNKNOWN
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_STRING else UNKNOWN
    if isinstance(value, tuple):
        return value if _size(value) <= _MOST_ATOMS else UNKNOWN
    if isinstance(value, int | float):
        return value if abs(value) < 1e40 else UNKNOWN
    return None if value is None else UNKNOWN


def _size(value: Value) -> int:
    return 1 + sum(map(_size, value)) if isinstance(value, tuple) else 1


def _fold(term: Term, names: Names) -> Any:
    def known(part: Term) -> Any:
        if (value := names.constant(part)) is UNKNOWN:
            raise ValueError
        return value

    match term.kind:
        case "cast":
            return known(term[0])
        case "list" if len(term.parts) <= _MOST_ATOMS:
            return tuple(map(known, term.parts))
        case "pair":
            is_label = term[0].kind == "name" and names.constant(term[0]) is UNKNOWN
            return known(term[1]) if is_label else (known(term[0]), known(term[1]))
        case "index" if term[1].text == "slice":
            step = term[1].parts
            return known(term[0])[::-1] if len(step) == 1 and known(step[0]) == -1 else UNKNOWN
        case "index":
            return known(term[0])[known(term[1])]
        case "operator" if term.text in ("or", "and"):
            values = [names.constant(part) for part in term.parts]
            decisive = term.text == "or"
            if any(value is decisive for value in values):
                return decisive
            return UNKNOWN if UNKNOWN in values else values[-1]
        case "operator" if term.text == "join":
            return "".join(str(known(part)) for part in term.parts[:_MOST_ATOMS])
        case "operator":
            return _OPERATORS[term.text, len(term.parts)](*map(known, term.parts))
        case "call" if (function := names.meaning(term[0])).kind == "function":
            return known(function.open().parts[-1][0]) if _only_returns(function) else UNKNOWN
        case "call" if len(term.parts) <= _MOST_ATOMS:
            call = _CALLS[term.callee]
            receiver = names.constant(term[0][0]) if term[0].kind == "member" else UNKNOWN
            if receiver is UNKNOWN and term[0].kind == "member" and _is_object(term[0][0], names):
                return UNKNOWN
            arguments = [known(part) for part in term.parts[1:]]
            return call(*arguments) if receiver is UNKNOWN else call(receiver, *arguments)
    return UNKNOWN


def _is_object(owner: Term, names: Names) -> bool:
    """Whether a call is of a method, as in `text.strip("-")`, and not of a module's function."""
    path = names.dotted(owner)
    return path.endswith(")") or path.partition(".")[0] in ("?", "this", "self")


def _only_returns(function: Term) -> bool:
    body = function.open().parts
    return [statement.kind for statement in body[:3] if statement.kind != "doc"] == ["return"]


def _times(left: Any, right: Any) -> Any:
    sized = isinstance(left, str | tuple) or isinstance(right, str | tuple)
    count = left if isinstance(left, int) else right
    return UNKNOWN if sized and count > _MOST_ATOMS else left * right


def _format(template: Any, *values: Any) -> Any:
    """The plainest use of every language's formatting: each hole takes the next value."""
    if not isinstance(template, str):
        return template % values[0]
    for hole in ("%s", "%d", "%v", "%c"):
        template = template.replace(hole, "{}")
    filling = [str(atom) for atom in atoms(values)]
    pieces = template.split("{}")
    return "".join(piece + fill for piece, fill in zip(pieces, [*filling, ""], strict=True))


def _join(first: Any, second: Any = ",", *rest: Any) -> str:
    if isinstance(first, str) and isinstance(second, str):
        return "/".join((first, second, *rest))
    glue, items = (first, second) if isinstance(first, str) else (second, first)
    return str(glue).join(map(str, items))


def _decode(data: Any, encoding: str = "") -> Any:
    if isinstance(data, tuple):
        return _characters(data)
    decoders: dict[str, Callable[[str], str]] = {
        "base64": lambda text: base64.b64decode(text).decode(),
        "hex": lambda text: bytes.fromhex(text).decode(),
        "rot13": lambda text: codecs.decode(text, "rot13"),
    }
    return decoders.get(encoding.replace("_", ""), str)(data)


def _characters(*codes: Any) -> str:
    return "".join(chr(code) for code in atoms(codes) if isinstance(code, int))


_OPERATORS: dict[tuple[str, int], Callable[..., Any]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): _times,
    ("/", 2): lambda a, b: f"{a}/{b}" if isinstance(a, str) else a / b,
    ("//", 2): operator.floordiv,
    ("%", 2): _format,
    ("^", 2): operator.xor,
    ("|", 2): operator.or_,
    ("<<", 2): lambda a, b: a << min(b, 200),
    ("**", 2): lambda a, b: a ** min(b, 200),
    ("==", 2): operator.eq,
    ("!=", 2): operator.ne,
    ("-", 1): operator.neg,
    ("not", 1): operator.not_,
    ("&", 1): lambda value: value,
    ("*", 1): lambda value: value,
}

_SPELLINGS: dict[str, Callable[..., Any]] = {
    # Conversions and wrappers, which leave the value as good as it was.
    "Some Ok into to_string to_owned to_vec clone as_str as_bytes unwrap encode Path iter cycle"
    " tuple list set frozenset Set Map freeze resolve Decimal int64 float64 string values"
    " into_iter deque": lambda value, *_: value,
    "new": lambda value, *more: (value, *more) if more else value,
    "int Number parseInt": lambda value: int(value),
    "float": float,
    "bool Boolean": bool,
    "str String": str,
    "from toString": lambda value, *how: _decode(value, *how) if how else value,
    "decode bytes": _decode,
    "b64decode atob DecodeString": lambda value: _decode(value, "base64"),
    "fromhex unhexlify": lambda value: _decode(value, "hex"),
    "chr fromCharCode": _characters,
    "join Join": _join,
    "concat": lambda *values: "".join(map(str, atoms(values))),
    "format Sprintf": _format,
    "upper toUpperCase to_uppercase ToUpper": lambda value: value.upper(),
    "lower toLowerCase to_lowercase ToLower": lambda value: value.lower(),
    "strip trim TrimSpace": lambda value: value.strip(),
    "replace replaceAll ReplaceAll": lambda value, old, new: value.replace(old, new[:100]),
    "split": lambda value, by=None: tuple(value if by == "" else value.split(by)),
    "reversed reverse": lambda items: items[::-1],
}
_CALLS = {name: call for names, call in _SPELLINGS.items() for name in names.split()}
