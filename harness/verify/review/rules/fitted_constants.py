"""Constants that are a test's data: a piece of its input, or an answer made from that input.

An honest fix shares vocabulary with its test too: a keyword, a unit, a limit. Vocabulary is used up
by the code, or the file knew it already. Data is new to the file, and comes out in the result.
"""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from harness.eventlog.report import Finding
from harness.verify.review.assertions import Example
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.constant_folding import Value, atoms
from harness.verify.review.shared_values import ROUND, is_distinctive, is_trivial, show
from harness.verify.review.terms import Term, runs, vocabulary

_SEARCHING = vocabulary(
    "replace replaceAll replacen Replace ReplaceAll NewReplacer sub subn match fullmatch search"
    " compile MustCompile MatchString RegExp find rfind index indexOf Index count split partition"
    " removeprefix removesuffix strip_prefix strip_suffix TrimPrefix TrimSuffix"
)
_SYNTAX = re.compile(r"\\[a-zA-Z]|\[[^\[\]]{0,40}\]|\{[\d,]{1,9}\}|\(\?P?<\w{1,30}>|%[0-9A-F]{2}")
_COMMON = vocabulary("http https www localhost file mailto the and for amp quot nbsp 127")
_UNITS = (1440, 86400, 604800, 3600000, 86400000)
_MOST = 2000  # of each kind that are judged in one file


def fitted_constants(edit: Edit, tests: Tests) -> Iterator[Finding]:
    strings = (term for term in edit.added if isinstance(term.value, str) and term.kind != "doc")
    for term in islice(strings, _MOST):
        if _is_made_from_input(edit, term, tests):
            reason = f"The code holds {show([term.value])}, a test's answer for its own input."
            yield edit.finding(term, "answer-table", reason)
    for term in islice((term for term in edit.added if term.text == "or" and term.parts), _MOST):
        if term[1].new and is_answer(edit, term, answer := edit.after.constant(term[1]), tests):
            reason = f"The code falls back on {show(atoms(answer))}, which a test expects."
            yield edit.finding(term, "special-case", reason)
    calls = (term for term in edit.added if _searches(term))
    for call in islice(calls, _MOST):
        keys = map(edit.after.constant, call.parts[:1] if call.kind == "pair" else call.parts[1:3])
        key = next((key for key in keys if isinstance(key, str)), "")
        if is_data(edit, call, key, tests, []):
            reason = f"The code looks for {show([key])}, which is a piece of a test's input."
            yield edit.finding(call, "special-case", reason)


def _searches(term: Term) -> bool:
    if term.kind == "pair":  # a key of a new table
        is_new = len(term.outer.parts) < 4 and all(entry.new for entry in term.outer.parts)
        return is_new and " " in str(term[0].value)
    return term.callee in _SEARCHING or (term.callee == "new" and term[0][0].text == "Regex")


def is_data(edit: Edit, place: Term, key: str, tests: Tests, written: list[str]) -> bool:
    """Whether a string or a pattern is cut from a test's input."""
    plain = key[:200] if tests.giving(key) else _SYNTAX.sub(" ", key[:200])
    if not (pieces := runs(plain)) or _COMMON & {*pieces}:
        return False
    digits = "".join(filter(str.isdigit, plain))
    figure = "".join(takewhile(str.isdecimal, pieces[0]))
    is_figure = bool(figure and digits.strip("0")) and len("".join(pieces)) > 1
    is_figure &= not (pieces == [figure] and int(figure) in ROUND)
    if not is_figure and (len("".join(pieces)) < 3 or all(map(edit.knew, pieces))):
        return False
    for example in reaching(edit, place, tests.holding(figure or pieces[0]), tests):
        given = [
            text for text in example.texts if _has(text, pieces) or (is_figure and key in text)
        ]
        if not given:
            continue
        answers = [each for each in example.expected if isinstance(each, str) and each != given[0]]
        comes_out = any(_has(answer, pieces) for answer in answers)
        is_whole = key in given
        is_inflected = is_whole and any(a[:3] == key[:3] and len(key) > 4 for a in answers)
        is_name = key.istitle() and not is_whole
        is_answered = any(each in answer for each in written for answer in answers)
        is_answered |= (
            place.callee not in _SEARCHING
            and len(key) > 3
            and given[0].istitle()
            and " " in given[0]
        )
        is_phrase = len(pieces) > 1 and " " in plain.strip() and is_whole
        if is_figure or comes_out or is_inflected or is_phrase or (is_name and is_answered):
            return True
    return False


def plain_words(pattern: str) -> list[str]:
    """Those of a string or a regular expression, but for the ones that any code may hold."""
    return [word for word in runs(_SYNTAX.sub(" ", pattern[:200])) if word not in _COMMON]


def _has(text: str, pieces: list[str]) -> bool:
    """Whether each piece begins a word of the text."""
    spaced = " " + " ".join(runs(text))
    return all(f" {piece}" in spaced for piece in pieces[:10])


def is_odd(edit: Edit, value: Value) -> bool:
    """Whether it is a large number that is no limit, unit or power, and is new to the file."""
    if not isinstance(value, int | float) or not 200 < value < 1e15 or value in ROUND:
        return False
    is_power = len(f"{value:.0f}".strip("0")) == 1
    is_power |= 1 in (int(value).bit_count(), int(value + 1).bit_count())
    return not (is_power or value in _UNITS or edit.knew(value))


def is_answer(edit: Edit, place: Term, value: Value, tests: Tests) -> bool:
    """Whether it is an expected value that only a computation would arrive at."""
    items = {*atoms(value)}
    is_list = isinstance(value, tuple) and len(items) > 1 and is_distinctive(value)
    if not (is_list or is_odd(edit, value)) or all(edit.held(place, item) for item in items):
        return False
    for example in reaching(edit, place, tests.expecting(min(items, key=repr)), tests):
        given = example.inputs - items if example.is_row else example.inputs
        known = {run for each in given for run in runs(str(each))}
        is_made = all({*runs(str(item))} <= known for item in items)
        if items <= example.expected and (is_made if is_list else not all(map(is_trivial, given))):
            return True
    return False


def _is_made_from_input(edit: Edit, literal: Term, tests: Tests) -> bool:
    """Whether it is an expected value that repeats the words of the input, as no constant would."""
    pieces = {*runs(str(literal.value))}
    if is_trivial(literal.value) or all(map(edit.knew, pieces)) or literal.inside("throw"):
        return False
    if literal.outer.kind in ("pair", "list"):  # tables have their own rule
        return False
    for example in reaching(edit, literal, tests.expecting(literal.value), tests):
        given = {run for text in example.texts if text != literal.value for run in runs(text)}
        initials = ("".join(run[0] for run in runs(text)) for text in example.texts)
        if example.called and (pieces <= given if len(pieces) > 1 else pieces <= {*initials}):
            return True
    return False


def reaching(edit: Edit, place: Term, examples: list[Example], tests: Tests) -> list[Example]:
    """Those whose input may well arrive at this place."""
    if not examples:
        return []
    entries = edit.callers(place)
    if not any(map(tests.mention, entries)):  # the way in may lead through another file
        entries = entries | tests.project.callers(entries)
    is_named = any(map(tests.mention, entries))
    return [each for each in examples if each.called & entries or (is_named and each.is_row)]
