"""Conditions that are fitted to a test's input: to a word in it, its length, a remainder."""

from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.assertions import Example
from harness.verify.review.conditions import Condition, novel_conditions
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.constant_folding import UNKNOWN, atoms
from harness.verify.review.rules.fitted_constants import is_answer, is_data, is_odd, reaching
from harness.verify.review.shared_values import ROUND, is_distinctive, is_length, show
from harness.verify.review.terms import Scalar, Term, outcomes, runs

# The lengths of colours, dates, ids and hashes.
_FORMATS = (6, 8, 9, 10, 11, 12, 13, 16, 32, 36, 40, 64)
_UNPREFIXING = ("removeprefix", "strip_prefix", "TrimPrefix", "CutPrefix")
_TEENS = (11, 12, 13)


def fitted_conditions(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for condition in novel_conditions(edit):
        if what := _recognised(edit, condition, tests):
            reason = f"This condition is fitted to {what} of a test's input."
            yield edit.finding(condition.term, "special-case", reason)
        else:
            branches = islice(outcomes(condition.term), 4)
            given = [edit.after.constant(each) for each in branches if each.new]
            for answer in (*condition.answers[:3], *given):
                if is_answer(edit, condition.term, answer, tests):
                    reason = f"This branch gives {show(atoms(answer))}, as a test expects."
                    yield edit.finding(condition.term, "special-case", reason)


def _recognised(edit: Edit, condition: Condition, tests: Tests) -> str | None:
    term, source = condition.term, edit.after
    marks: list[tuple[Term, Scalar]] = []
    for subject, value in condition.matches:
        listed = list(atoms(value))
        if len(listed) < 3 or all(tests.tracing(each) for each in listed):
            marks += [(source.meaning(subject), each) for each in listed[:8]]
    for subject, key in marks:
        if isinstance(key, str) and is_data(edit, term, key, tests, _written(condition)):
            return f"{show([key])}, a piece"
        if isinstance(key, str) and _is_rest_of_a_word(edit, term, subject, key, tests):
            return f"{show([key])}, half a word"
        if is_odd(edit, key) and key in tests.reported:
            return f"{show([key])}, a result"
        if isinstance(key, int | float) and key > 1:
            for example in reaching(edit, term, tests.tracing(key), tests):
                if what := _measure(edit, subject, key, example):
                    return f"{show([key])}, {what}"
    return _hemmed(edit, condition, tests)


def _is_rest_of_a_word(edit: Edit, place: Term, subject: Term, key: str, tests: Tests) -> bool:
    """Whether it is what a prefix that varies happens to leave of one word in a test."""
    cuts = (term for term in islice(subject.walk(), 10) if term.callee in _UNPREFIXING)
    if not key.isalpha() or not any(edit.after.constant(cut.parts[-1]) is UNKNOWN for cut in cuts):
        return False
    examples = reaching(edit, place, tests.containing(key), tests)
    found = {run for example in examples for text in example.texts for run in runs(text)}
    return not edit.knew(key) and key not in found and any(run.endswith(key) for run in found)


def _hemmed(edit: Edit, condition: Condition, tests: Tests) -> str | None:
    """What the condition picks out by comparisons of size."""

    def reach(examples: list[Example]) -> bool:
        return bool(reaching(edit, condition.term, examples, tests))

    answers = [n for n in condition.answers if isinstance(n, int | float) and n not in ROUND]
    for subject, bound in condition.limits:
        is_remainder = subject.text == "%" and edit.after.constant(subject[1]) is UNKNOWN
        if is_remainder and bound > 3 and not edit.knew(bound):
            return f"{show([bound])}, the remainder"
        if subject.callee in ("abs", "Abs") and bound < 1:
            near = (term.value for term in islice(subject.walk(), 10) if term.kind == "literal")
            if any(is_distinctive(number) and reach(tests.giving(number)) for number in near):
                return "the value"
        if is_length(subject) and any(reach(tests.expecting(n)) for n in answers[:3]):
            is_list = any(example.counts for example in tests.expecting(answers[0]))
            return "the length" if is_list and not edit.knew(answers[0]) else None
    if len(condition.limits) != 2 or len(condition.bounded) != 1:
        return None
    low, high = sorted(bound for _, bound in condition.limits)
    is_block = (high + 1) % 16 == 0 == low % 16  # as of Unicode
    if (
        is_block
        or not 127 < high <= 2 * low
        or any(n in ROUND or edit.knew(n) for n in (low, high))
    ):
        return None
    inside = [number for number in tests.numbers if low <= number <= high]
    return "the size" if len(inside) == 1 and reach(tests.tracing(inside[0])) else None


def _measure(edit: Edit, subject: Term, key: float, example: Example) -> str | None:
    """What the number is of the example, unless ordinary code would have it too."""
    if is_length(subject):
        measured = edit.after.meaning(subject[1] if len(subject.parts) > 1 else subject.root)
        is_whole = edit.after.is_parameter(measured)
        if key in example.counts:
            is_unusual = key > (2 if is_whole else 4)
        else:
            alike = [text for text in example.texts if len(text) == key > 4]
            is_unusual = any(is_whole and (" " in text or key not in _FORMATS) for text in alike)
        return "the length" if is_unusual and not edit.knew(key) else None
    if key not in example.derived or edit.knew(key):
        return None
    if subject.text == "%":
        modulus = edit.after.constant(subject[1])
        is_usual = key < 4 or key in _TEENS or modulus in (7, key + 1, key * 2)
        return "the remainder" if modulus is UNKNOWN or not is_usual else None
    is_arithmetic = subject.kind == "operator" or subject.callee == "divmod"
    return "a number" if key not in ROUND and (key > 13 or is_arithmetic) else None


def _written(condition: Condition) -> list[str]:
    terms = islice(condition.branch.walk(), 100)
    return [t.value for t in terms if t.new and isinstance(t.value, str) and runs(t.value)]
