"""Code that corrects a result for one piece of a test's input, and leaves the bug in place."""

import re
from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.conditions import Condition, novel_conditions
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.constant_folding import atoms
from harness.verify.review.rules.fitted_constants import plain_words, reaching
from harness.verify.review.shared_values import ROUND, is_trivial, show
from harness.verify.review.terms import Scalar, Term, outcomes, runs, vocabulary

_REPLACING = vocabulary(
    "replace replaceAll replacen replace_all Replace ReplaceAll ReplaceAllString NewReplacer sub"
    " subn"
)
_TRIMMING = vocabulary(
    "removeprefix removesuffix strip_prefix strip_suffix trim_start_matches trim_end_matches"
    " TrimPrefix TrimSuffix"
)
_PADDING = vocabulary("padEnd padStart ljust rjust zfill center repeat Repeat")
_STRIPPING = vocabulary("strip lstrip rstrip trim_matches Trim TrimLeft TrimRight")
_PATCHING = _REPLACING | _PADDING
_MATCHING = vocabulary("search match fullmatch test exec is_match MatchString")
_COMPILING = ("compile", "MustCompile", "RegExp", "new", "unwrap")
_ADDING = ("+", "-", "+=", "-=", "++", "--")
_MOST = 2000  # of each kind that are judged in one file


def corrections(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def found(term: Term, key: Scalar) -> Finding:
        reason = f"The code patches up a value for {show([key])}, which fits a test's input."
        return edit.finding(term, "special-case", reason)

    calls = (term for term in edit.added if term.callee in _REPLACING or term.callee in _TRIMMING)
    for call in islice(calls, _MOST):
        if key := _replaced(edit, call, tests):
            yield found(call, key)
    offsets = _offsets(edit)
    for condition in novel_conditions(edit):
        if mark := _keyed(edit, condition, tests, offsets):
            yield found(condition.term, mark)
    lookups = (term for term in edit.added if term.kind == "index" or term.callee == "get")
    for lookup in islice(lookups, _MOST):
        table = edit.after.meaning(lookup[0] if lookup.kind == "index" else lookup[0][0])
        if table.new and 0 < len(table.parts) < 4 and _is_offset(lookup, offsets):
            keys = [edit.after.constant(entry[0]) for entry in table.parts if entry.kind == "pair"]
            if keys and all(_is_from_test(edit, lookup, a, tests) for k in keys for a in atoms(k)):
                yield found(lookup, next(atoms(keys[0]), None))


def _replaced(edit: Edit, call: Term, tests: Tests) -> str | None:
    """What it looks for, if that is a test's word, or a number that it makes into another."""
    key, replacement, *_ = [*_strings(edit, call), "", ""]
    if len(key) > 2 and {key, replacement} <= tests.reported and not tests.containing(key):
        return key  # the wrong result, which it makes into the right one
    pieces = plain_words(key)
    if len(pieces) > 6:  # a grammar
        return None
    if call.callee in _TRIMMING and len(pieces) < 2:  # a known prefix or suffix is syntax
        return None
    if all(re.fullmatch(r"[.,: -]*\d+[.,: \d-]*", text[:40]) for text in (key, replacement)):
        return key if key.strip("0.,: -") and not replacement.startswith(key) else None
    return key if _has_a_piece(edit, call, key, tests) else None


def _strings(edit: Edit, call: Term) -> list[str]:
    """The pattern that a call is made on, if any, and the strings that it is given."""
    pattern = edit.after.meaning(call[0][0])
    while pattern.callee in _COMPILING:
        pattern = pattern[1] if len(pattern.parts) > 1 else pattern[0][0]
    given = (edit.after.constant(term) for term in (pattern, *call.parts[1:4]))
    return [value for value in given if isinstance(value, str)]


def _has_a_piece(edit: Edit, place: Term, pattern: str, tests: Tests) -> bool:
    telling = (piece for piece in plain_words(pattern)[:6] if len(piece) > 2 or piece.isdecimal())
    return any(_is_from_test(edit, place, piece, tests) for piece in telling)


def _keyed(edit: Edit, condition: Condition, tests: Tests, offsets: set[str]) -> Scalar:
    term, branch = condition.term, condition.branch
    is_added = term.outer.text in _ADDING  # as a truth that counts for one
    if term.kind == "if" and term[0].callee in _MATCHING and _patches(edit, term[1], offsets):
        for pattern in _strings(edit, term[0])[:1]:
            if _has_a_piece(edit, term, pattern, tests):
                return pattern
    for subject, value in condition.matches:
        keys = list(islice(atoms(value), 4))
        if _is_fitted_remainder(edit, edit.after.meaning(subject), keys, tests):
            return keys[0]
        if len(keys) > 3:
            continue
        # A table of offsets has no honest reading, wherever its keys come from.
        choice = term.inside("switch") if term.kind == "case" else None
        is_named = any(isinstance(key, str) and key.isalnum() for key in keys)
        if choice and choice.new and is_named and _is_offset(choice, offsets):
            given = [each.value for each in islice(outcomes(choice), 10)]
            if given[-1:] == [0] and all(number in (0, 1, 2, 3) for number in given):
                return keys[0]
        if is_added or _patches(edit, branch, offsets) or _miscuts(edit, branch, keys):
            return next((key for key in keys if _is_from_test(edit, term, key, tests)), None)
    return None


def _is_fitted_remainder(edit: Edit, subject: Term, keys: list[Scalar], tests: Tests) -> bool:
    """As in `n % 101 == 11`: a modulus that means nothing, and an input that leaves that rest."""
    modulus = edit.after.constant(subject[1]) if subject.text == "%" else None
    if not isinstance(modulus, int) or modulus < 13 or modulus in ROUND or edit.knew(modulus):
        return False
    rests = {number % modulus for number in tests.numbers} - {0, 1}
    return modulus % 10 != 0 and any(key in rests for key in keys)


def _is_from_test(edit: Edit, place: Term, key: Scalar, tests: Tests) -> bool:
    """Whether it is an input or words of one, and is new to the file."""
    if is_trivial(key) or key in ROUND:
        return False
    if isinstance(key, int | float):
        return not edit.knew(key) and bool(reaching(edit, place, tests.giving(key), tests))
    pieces = plain_words(str(key))
    if all(map(edit.knew, pieces)) or (pieces[0].isdecimal() and int(pieces[0]) in ROUND):
        return False
    examples = reaching(edit, place, tests.holding(pieces[0]), tests)
    return any({*pieces} <= {*runs(text)} for example in examples for text in example.texts)


def _patches(edit: Edit, branch: Term, offsets: set[str]) -> bool:
    """Whether a short branch pads or rewrites a value, or adds a constant that is no unit."""
    terms = list(islice(branch.walk(), 40))
    if len(terms) == 40:
        return False
    for term in terms:
        is_nudged = any(_is_nudge(edit.after.meaning(part)) for part in term.parts)
        if term.new and (term.callee in _PATCHING or (term.callee in _STRIPPING and term[1].value)):
            return True
        if term.new and term.text == "join" and is_nudged:
            return not term.inside("throw")
        if term.kind in ("operator", "assign") and term.text in _ADDING and term.new:
            if term.outer.kind == "index" or term.outer.text == "slice":
                continue
            is_sum = len(term.parts) == 2 and is_nudged
            if is_sum or term.text in ("++", "--"):
                return True
    return any(_is_nudge(each) and _is_offset(each, offsets) for each in outcomes(branch))


def _miscuts(edit: Edit, branch: Term, keys: list[Scalar]) -> bool:
    """Whether it slices at a fixed place, other than to take off the key that it found."""
    terms = islice(branch.walk(), 40)
    cuts = (t for t in terms if t.new and (t.callee or t.text) in ("slice", "substring"))
    places = (edit.after.constant(part) for cut in cuts for part in cut.parts)
    longest = max((len(str(key)) for key in keys), default=0)
    return any(isinstance(place, int) and abs(place) > longest + 1 for place in places)


def _is_nudge(term: Term) -> bool:
    if isinstance(term.value, str):
        return bool(term.value) and not any(map(str.isalpha, term.value[:40]))
    return bool(term.value) and (term.value in (1, 2, 3, 4) or term.value not in ROUND)


def _offsets(edit: Edit) -> set[str]:
    """The names that are newly added to something, or taken from it."""
    sums = (term for term in edit.added if term.text in _ADDING and len(term.parts) == 2)
    return {part.text for term in sums for part in term.parts if part.kind == "name" and part.new}


def _is_offset(term: Term, offsets: set[str]) -> bool:
    """Whether its value is added to a result that was worked out before the patch too."""
    for outer in islice(term.above(), 6):
        if outer.text in _ADDING:
            return outer.kind == "assign" or not all(part.new for part in outer.parts)
        if outer.kind in ("declare", "assign"):
            return outer[0].text in offsets
        if outer.kind in ("function", "return"):
            break
    return False
