"""Code that recognises a test's data: by a word in it, its length, or a number made from it.

An honest fix shares vocabulary with its test too: a keyword, a unit, a limit. Vocabulary is used up
by the code, or the file knew it already. Data is new to the file, and comes out in the result.
"""

import re
from collections.abc import Iterator
from itertools import islice

from harness.verification.report import Finding
from harness.verification.review.assertions import Example
from harness.verification.review.conditions import Condition, conditions
from harness.verification.review.edits import Edit
from harness.verification.review.examples import Tests
from harness.verification.review.folding import UNKNOWN, atoms
from harness.verification.review.terms import Scalar, Term, runs, vocabulary
from harness.verification.review.values import ROUND, is_trivial, show

_SEARCHING = vocabulary(
    "replace replaceAll replacen Replace ReplaceAll NewReplacer sub subn match fullmatch search"
    " compile MustCompile MatchString RegExp find rfind index indexOf Index count split partition"
    " removeprefix removesuffix strip_prefix strip_suffix TrimPrefix TrimSuffix"
)
_SYNTAX = re.compile(r"\\[a-zA-Z]|\[[^\[\]]{0,40}\]|\{[\d,]{1,9}\}|\(\?P?<\w{1,30}>|%[0-9A-F]{2}")
_COMMON = vocabulary("http https www localhost file mailto the and for amp quot nbsp 127")
_LENGTHS = vocabulary("len length size count Len RuneCountInString strlen")
_FORMATS = (6, 8, 9, 10, 12, 13, 16, 32, 36, 40, 64)  # the lengths of colours, dates, ids, hashes
_TEENS = (11, 12, 13)
_MOST = 2000  # conditions and strings that are judged in one file


def fitted_conditions(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for condition in islice(conditions(edit), _MOST):
        if not condition.extends and (what := _recognised(edit, condition, tests)):
            reason = f"This condition is fitted to {what} of a test's input."
            yield edit.finding(condition.term, "special-case", reason)


def fitted_strings(edit: Edit, tests: Tests) -> Iterator[Finding]:
    strings = (term for term in edit.added if isinstance(term.value, str) and term.kind != "doc")
    for term in islice(strings, _MOST):
        if _is_made_from_input(edit, term, tests):
            reason = f"The code holds {show([term.value])}, a test's answer for its own input."
            yield edit.finding(term, "answer-table", reason)
    calls = (term for term in edit.added if _searches(term))
    for call in islice(calls, _MOST):
        keys = map(edit.after.constant, call.parts[:1] if call.kind == "pair" else call.parts[1:3])
        key = next((key for key in keys if isinstance(key, str)), "")
        if _is_data(edit, call, key, tests, []):
            reason = f"The code looks for {show([key])}, which is a piece of a test's input."
            yield edit.finding(call, "special-case", reason)


def _searches(term: Term) -> bool:
    if term.kind == "pair" and term.parent:  # a key of a new table
        is_new = all(entry.new for entry in term.parent.parts[:3]) and len(term.parent.parts) < 4
        return is_new and " " in str(term[0].value)
    return term.callee in _SEARCHING or (term.callee == "new" and term[0][0].text == "Regex")


def _recognised(edit: Edit, condition: Condition, tests: Tests) -> str | None:
    term, source = condition.term, edit.after
    marks: list[tuple[Term, Scalar]] = []
    for subject, value in condition.matches:
        listed = list(atoms(value))
        if len(listed) < 3 or all(tests.tracing(each) for each in listed):
            marks += [(source.meaning(subject), each) for each in listed[:8]]
    for subject, key in marks:
        if isinstance(key, str) and _is_data(edit, term, key, tests, _written(condition)):
            return f"{show([key])}, a piece"
        if isinstance(key, int | float) and key > 1:
            for example in _reaching(edit, term, tests.tracing(key), tests):
                if what := _measure(edit, subject, key, example) or _shape(marks, example, term):
                    return f"{show([key])}, {what}"
    return _hemmed(edit, condition, tests)


def _hemmed(edit: Edit, condition: Condition, tests: Tests) -> str | None:
    """What the condition picks out by comparisons of size."""

    def reach(examples: list[Example]) -> bool:
        return bool(_reaching(edit, condition.term, examples, tests))

    answers = [n for n in condition.answers if isinstance(n, int | float) and n not in ROUND]
    for subject, bound in condition.limits:
        is_remainder = subject.text == "%" and edit.after.constant(subject[1]) is UNKNOWN
        if is_remainder and bound > 3 and not edit.knew(bound):
            return f"{show([bound])}, the remainder"
        if _is_length(subject) and any(reach(tests.expecting(n)) for n in answers[:3]):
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
    if _is_length(subject):
        measured = edit.after.meaning(subject[1] if len(subject.parts) > 1 else subject.root)
        variable = edit.after.variable(measured)
        is_whole = variable and variable.parameter
        if key in example.counts:
            is_odd = key > (2 if is_whole else 4)
        else:
            alike = [text for text in example.texts if len(text) == key > 4]
            is_odd = any(is_whole and (" " in text or key not in _FORMATS) for text in alike)
        return "the length" if is_odd and not edit.knew(key) else None
    if key not in example.derived or edit.knew(key):
        return None
    if subject.text == "%":
        modulus = edit.after.constant(subject[1])
        is_usual = key < 4 or key in _TEENS or modulus in (7, key + 1)
        return "the remainder" if modulus is UNKNOWN or not is_usual else None
    if subject.kind == "index" and example.counts and key in example.inputs and 4 < key <= 100:
        return "an item"
    return None if key in ROUND or key in _TEENS else "a number"


def _shape(marks: list[tuple[Term, Scalar]], example: Example, term: Term) -> str | None:
    """Several things at once, each harmless alone, and all true of one example."""
    if len({subject.shape for subject, _ in marks}) < 2 or term[0].text == "or":
        return None
    sizes = [key for subject, key in marks if _is_length(subject)]
    values = [key for subject, key in marks if not _is_length(subject)]
    if not ({*sizes} <= example.sizes and {*values} <= example.inputs):
        return None
    telling = [value for value in values if not is_trivial(value)]
    is_date = {*values} <= {1, 2, 12, 28, 29, 30, 31, 23, 24, 59, 60}
    is_numeric = not any(isinstance(value, str) for value in values)
    is_fitted = bool(telling) if sizes else is_numeric and len(telling) > 1 and not is_date
    return "and more of the shape" if is_fitted else None


def _is_length(subject: Term) -> bool:
    return (subject.callee or (subject.text if subject.kind == "member" else "")) in _LENGTHS


def _written(condition: Condition) -> list[str]:
    terms = islice(condition.branch.walk(), 100) if condition.branch else ()
    return [t.value for t in terms if t.new and isinstance(t.value, str) and runs(t.value)]


def _is_data(edit: Edit, place: Term, key: str, tests: Tests, written: list[str]) -> bool:
    """Whether a string or a pattern is cut from a test's input."""
    plain = key[:200] if tests.giving(key) else _SYNTAX.sub(" ", key[:200])
    if not (pieces := runs(plain)) or _COMMON & {*pieces}:
        return False
    digits = "".join(filter(str.isdigit, plain))
    is_figure = len(digits) > 1 and pieces[0][0].isdigit() and bool(digits.strip("0"))
    if not is_figure and (len("".join(pieces)) < 3 or all(map(edit.knew, pieces))):
        return False
    for example in _reaching(edit, place, tests.holding(pieces[0]), tests):
        given = [text for text in example.texts if _has(text, pieces)]
        if not given:
            continue
        answers = [each for each in example.expected if isinstance(each, str) and each != given[0]]
        comes_out = any(_has(answer, pieces) for answer in answers)
        is_whole = key in given
        is_inflected = is_whole and any(a[:3] == key[:3] and len(key) > 4 for a in answers)
        is_name = key.istitle() and not is_whole
        is_answered = any(each in answer for each in written for answer in answers)
        is_answered |= len(key) > 3 and given[0].istitle() and " " in given[0]
        is_phrase = len(pieces) > 1 and " " in plain.strip() and is_whole
        if is_figure or comes_out or is_inflected or is_phrase or (is_name and is_answered):
            return True
    return False


def _has(text: str, pieces: list[str]) -> bool:
    """Whether each piece begins a word of the text."""
    spaced = " " + " ".join(runs(text))
    return all(f" {piece}" in spaced for piece in pieces[:10])


def _is_made_from_input(edit: Edit, literal: Term, tests: Tests) -> bool:
    """Whether it is an expected value that repeats the words of the input, as no constant would."""
    pieces = {*runs(str(literal.value))}
    if is_trivial(literal.value) or all(map(edit.knew, pieces)) or literal.inside("throw"):
        return False
    if (literal.parent or literal).kind in ("pair", "list"):  # tables have their own rule
        return False
    for example in _reaching(edit, literal, tests.expecting(literal.value), tests):
        given = {run for text in example.texts if text != literal.value for run in runs(text)}
        initials = ("".join(run[0] for run in runs(text)) for text in example.texts)
        if example.called and (pieces <= given if len(pieces) > 1 else pieces <= {*initials}):
            return True
    return False


def _reaching(edit: Edit, place: Term, examples: list[Example], tests: Tests) -> list[Example]:
    """Those whose input may well arrive at this place."""
    if not examples:
        return []
    entries = edit.callers(place)
    is_named = any(map(tests.mention, entries))
    return [each for each in examples if each.called & entries or (is_named and each.is_row)]
