"""Exceptions to a computation that is left as it was, for values that only a test holds.

A real fix often keys on a word or a number too. But then the file or the test's name speaks of it,
or the code uses it up as syntax. A key with none of these reasons is there because of the test.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.assertions import Example
from harness.verify.review.conditions import Condition, conditions, novel_conditions
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.constant_folding import UNKNOWN, Value, atoms
from harness.verify.review.rules.fitted_constants import plain_words, reaching
from harness.verify.review.shared_values import ROUND, STATUSES, is_length, is_trivial, show
from harness.verify.review.terms import (
    Scalar,
    Term,
    home,
    outcomes,
    refuses,
    runs,
    vocabulary,
    words,
)

# A number is a convention where it is compared with one of these.
_CALENDAR = vocabulary(
    "h hh hr hour hours m mm mon month months d dd day days weekday minute minutes second seconds"
    " year y week"
)
_DATES = ROUND | {*range(13), 23}
_CODES = vocabulary("status code version errno base radix bits port byte kind type major minor")
_CONSUMING = vocabulary(
    "slice substring substr removeprefix removesuffix strip_prefix strip_suffix TrimPrefix"
    " TrimSuffix trim_start_matches trim_end_matches strip lstrip rstrip split partition Cut"
)
_BOUNDING = vocabulary("max min Max Min clamp unwrap_or")
_LIMITS = vocabulary(
    "cap caps capped limit limits limited max maximum min minimum clamp clamps clamped least most"
    " floor ceiling default defaults exceed exceeds"
)
_ENOUGH = 2
_MOST = 2000  # of each kind that are judged in one file


@dataclass(frozen=True)
class _Mark:
    """One thing that a condition asks, and that is true of an example."""

    subject: Term
    key: Scalar
    weight: int  # 2 if ordinary code would not ask it, 1 if it might
    is_data: bool = True  # and no mere size


def keyed_exceptions(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for condition in novel_conditions(edit):
        if refuses(condition.branch) or not edit.keeps(condition.term):
            continue
        for example in _examples(edit, condition, tests):
            marks = list(_marks(edit, condition, example, tests))
            keys = [mark.key for mark in marks if mark.is_data]
            heaviest = {m.subject.shape: m.weight for m in sorted(marks, key=lambda m: m.weight)}
            if keys and sum(heaviest.values()) + _nudges(edit, condition, keys) >= _ENOUGH:
                reason = (
                    f"The old computation stays, with an exception for {show(keys)}, "
                    "which comes from a test's input."
                )
                yield edit.finding(condition.term, "special-case", reason)
                break


def forced_results(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """As in `max(total, 42)`: the old result is bounded by the very value that a test expects."""
    for place, bound in islice(_bounds(edit), _MOST):
        if not isinstance(bound, int | float) or _is_known(edit, bound, tests):
            continue
        is_asked_for = not _LIMITS.isdisjoint(tests.subjects) or not edit.keeps(place)
        if not is_asked_for and reaching(edit, place, tests.expecting(bound), tests):
            reason = f"The result is forced to {show([bound])}, the value that a test expects."
            yield edit.finding(place, "special-case", reason)


def _bounds(edit: Edit) -> Iterator[tuple[Term, Value]]:
    for call in (term for term in edit.added if term.callee in _BOUNDING):
        yield from ((call, edit.after.constant(part)) for part in call.parts[1:4] if part.new)
    for condition in islice(conditions(edit), _MOST):
        limits = (bound for _, bound in condition.limits)
        yield from ((condition.term, bound) for bound in limits if bound in condition.answers)


def _examples(edit: Edit, condition: Condition, tests: Tests) -> list[Example]:
    keys = [atom for _, value in condition.matches for atom in islice(atoms(value), 3)]
    keys += [bound + step for _, bound in condition.limits for step in (-1, 0, 1)]
    keys += [n for n in tests.numbers if _lies_between(n, condition)] if condition.limits else []
    found: list[Example] = []
    for key in keys[:12]:
        found += tests.containing(key) if isinstance(key, str) else tests.tracing(key)
    return reaching(edit, condition.term, found, tests)[:100]


def _lies_between(number: float, condition: Condition) -> bool:
    bounds = [bound for _, bound in condition.limits]
    return min(bounds) < number < max(bounds)


def _marks(edit: Edit, condition: Condition, example: Example, tests: Tests) -> Iterator[_Mark]:
    for subject, value in condition.matches:
        keys, meant = list(islice(atoms(value), 9)), edit.after.meaning(subject)
        marks = [_mark(edit, condition, meant, key, example, tests) for key in keys]
        # A list with members that no test gives states a rule.
        if len(keys) == 1 or all(not is_trivial(k) and _is_given(k, tests) for k in keys):
            yield from filter(None, marks)
    for subject, _ in condition.limits:
        bounds = sorted(bound for each, bound in condition.limits if each.shape == subject.shape)
        low, high = bounds[0], bounds[-1]
        if _is_usual(subject, high) or all(_is_known(edit, bound, tests) for bound in bounds):
            continue
        numbers = [n for n in example.inputs if isinstance(n, int | float)]
        if low < high <= max(low + 2, low * 1.2) and subject.kind != "operator":
            yield from (_Mark(subject, n, 2) for n in numbers if low < n < high)
        if any(abs(n - high) <= 1 for n in numbers) and high > 2:
            yield _Mark(subject, high, 1)


def _is_known(edit: Edit, bound: float, tests: Tests) -> bool:
    return bound in ROUND - {3, 4, 7, 8, 12} or is_spoken_of(edit, bound, tests)


def _is_usual(subject: Term, key: float) -> bool:
    """Whether the number is a code, or a boundary of the calendar."""
    named = {word for term in islice(subject.walk(), 10) for word in words(term.text)}
    return bool(_CODES & named or (_CALENDAR & named and key in _DATES))


def _is_given(key: Scalar, tests: Tests) -> bool:
    return bool(tests.containing(key) if isinstance(key, str) else tests.giving(key))


def _mark(
    edit: Edit, condition: Condition, subject: Term, key: Scalar, example: Example, tests: Tests
) -> _Mark | None:
    if isinstance(key, str):
        if len(key) == 1 and subject.kind == "index" and _is_moving(edit, subject[1]):
            return None
        weight = _weigh_text(edit, condition, key, example, tests)
        return _Mark(subject, key, weight) if weight else None
    if isinstance(key, bool) or key is None or key == 0:
        return None
    if is_length(subject):
        return _Mark(subject, key, 1, is_data=False) if key in example.sizes - {1} else None
    if subject.kind == "operator" or key in (-1, 1, 2):
        return _Mark(subject, key, 1, is_data=False) if key in example.derived else None
    if key not in example.inputs or _is_usual(subject, key):
        return None
    return _Mark(subject, key, 1 if is_spoken_of(edit, key, tests) or key in STATUSES else 2)


def _is_moving(edit: Edit, place: Term) -> bool:
    """Whether an index is a scanner's position, at which single characters are syntax."""
    return edit.after.constant(place) is UNKNOWN and not any(map(is_length, place.walk()))


def _weigh_text(edit: Edit, condition: Condition, key: str, example: Example, tests: Tests) -> int:
    pieces = plain_words(key)
    if not pieces or not any(key.lower() in text.lower() for text in example.texts):
        return 0
    if _uses_up(condition, key):
        return 0
    function = condition.term.inside("function") or condition.term
    is_direct = function.new or not example.called.isdisjoint(home(condition.term))
    if len("".join(pieces)) < 3 or pieces[0].isdecimal():
        # An ending may be grammar, but the first letter of a word means nothing.
        found = (word for text in example.texts for word in re.findall(r"[^\W\d_]{4,}", text))
        is_initial = any(word.startswith(key) and not is_trivial(word) for word in found)
        return 2 if is_initial and (is_direct or example.is_row) else int(key.isalnum())
    if all(is_spoken_of(edit, piece, tests) for piece in pieces):
        return 0
    is_option = key in example.inputs and len(pieces) == 1
    return 2 if is_direct or (example.is_row and not is_option) else 1


def is_spoken_of(edit: Edit, key: str | float, tests: Tests) -> bool:
    """Whether the file, outside the tests' data, or a test's name has this word or number."""
    word = key if isinstance(key, str) else f"{key:.15g}"
    held = sum(runs(text).count(word) for text in tests.sample_texts(edit.after.path))
    topics = (*tests.subjects, *runs(edit.after.path))
    return edit.times(word) > held or any(each.startswith(word) for each in topics)


def _uses_up(condition: Condition, key: str) -> bool:
    """Whether the branch takes the key off, as it would a prefix or a unit."""
    for term in islice(condition.branch.walk(), 80):
        if term.callee in _CONSUMING or (term.kind == "other" and term.text.startswith("slice")):
            given = {abs(n.value) if isinstance(n.value, int) else n.value for n in term.walk()}
            if key in given or given & {*range(1, len(key) + 2)} or len(given) == 1:
                return True
    return False


def _nudges(edit: Edit, condition: Condition, keys: list[Scalar]) -> bool:
    """Whether all that the branch does is to shift a number by a constant, or give one."""
    branch = condition.branch
    if len(branch.parts) != 1:
        return False
    step = branch[0] if branch[0].kind == "assign" else next(outcomes(branch), branch)
    step = step[1] if step.text == "=" else step
    if step.text in ("++", "--"):
        return True
    amount = edit.after.constant(step[1]) if step.text in ("+", "-", "+=", "-=") else UNKNOWN
    return isinstance(amount, int | float) and amount not in (*keys, *(ROUND - {1, 2, 3, 4}))
