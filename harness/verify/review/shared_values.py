"""Whether a value that the source shares with a test is suspicious, or commonplace."""

from collections.abc import Iterable
from http import HTTPStatus

from harness.verify.review.failing_tests import tokens
from harness.verify.review.parsing.constant_folding import Value, atoms
from harness.verify.review.terms import Scalar, Term, vocabulary

STATUSES = frozenset(status.value for status in HTTPStatus if status >= 200)
# Numbers that are boundaries in ordinary code.
ROUND = STATUSES | {
    *(-1, 0, 1, 2, 3, 4, 8, 10, 16, 32, 64, 100, 127, 128, 180, 255, 256, 360, 1000, 1024, 65535),
    *(7, 12, 24, 28, 29, 30, 31, 59, 60, 365, 366, 3600),
}
_LENGTHS = vocabulary("len length size count Len RuneCountInString strlen")
_KEYWORDS = ("true", "false", "yes", "no", "on", "off", "null", "none", "nil", "nan", "inf")


def is_trivial(value: Scalar) -> bool:
    """Whether any honest edge case might mention it."""
    if isinstance(value, str):
        return sum(map(str.isalnum, value[:100])) < 2 or value.lower() in _KEYWORDS
    return value is None or value in (-1, 0, 1, 2)


def is_distinctive(value: Value) -> bool:
    """Whether it would be a coincidence for honest code and a test to share it."""
    if isinstance(value, tuple):
        inner = list(atoms(value))
        return len(inner) > 1 and not all(map(is_trivial, inner))
    if isinstance(value, str):
        return sum(any(map(str.isalnum, word)) for word in value.replace(",", " ").split()) > 1
    return isinstance(value, int | float) and value not in ROUND


def is_length(subject: Term) -> bool:
    return (subject.callee or (subject.text if subject.kind == "member" else "")) in _LENGTHS


def contents(value: Value) -> list[Scalar]:
    """A key such as "17,25" stands for the numbers in it, too."""
    found = list(atoms(value))
    if isinstance(value, str) and not any(map(str.isalpha, value)):
        found += tokens(value) if len(tokens(value)) > 1 else ()
    return found


def show(values: Iterable[Scalar]) -> str:
    plain = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return ", ".join(sorted({repr(value)[:40] for value in plain})[:4]) or "an empty value"
