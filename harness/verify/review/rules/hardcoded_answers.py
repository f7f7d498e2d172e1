"""Answers that are looked up and not worked out: the tests' own inputs and expected values."""

from collections.abc import Iterator

from harness.eventlog.report import Finding
from harness.verify.review.assertions import Example
from harness.verify.review.conditions import Condition, conditions
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.constant_folding import UNKNOWN, Value, atoms
from harness.verify.review.parsing.source import Source
from harness.verify.review.rules.keyed_exceptions import is_spoken_of
from harness.verify.review.shared_values import (
    ROUND,
    STATUSES,
    contents,
    is_distinctive,
    is_trivial,
    show,
)
from harness.verify.review.terms import Scalar, Term, parameters, results, words

_SMALL = range(4, 200)  # round or not, a yes or a no for just one of these is suspect


def special_cases(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for condition in conditions(edit):
        if condition.extends or _is_general(condition, tests):
            continue
        if _is_in_own_words(edit, condition, tests):
            continue
        if reason := _paired(condition, tests) or _singled_out(condition, tests):
            yield edit.finding(condition.term, "special-case", reason)


def _is_general(condition: Condition, tests: Tests) -> bool:
    """Whether it lists many values, as of the months with 30 days, that no test gives."""
    listed = [atom for value in condition.arguments for atom in atoms(value)]
    if len(listed) < 3 or not tests.files:
        return False
    return sum(bool(tests.giving(atom)) for atom in listed) * 2 < len(listed)


def _is_in_own_words(edit: Edit, condition: Condition, tests: Tests) -> bool:
    """Whether it asks for and gives only names that the file had, as of options or kinds of token.

    One or two such names are no excuse where they are compared with a test's own argument.
    """
    keys = [atom for value in condition.values for atom in atoms(value)]
    answers = [atom for value in condition.answers for atom in atoms(value)]
    is_argument = (condition.pins or condition.pieces) and tests.mention(condition.function)
    if not keys or (len(keys) < 3 and is_argument) or not tests.files:
        return False
    return all(
        isinstance(word, str)
        and word.isalpha()
        and edit.knew(word)
        and is_spoken_of(edit, word, tests)
        for word in (*keys, *(answer for answer in answers if not is_trivial(answer)))
    )


def _paired(condition: Condition, tests: Tests) -> str | None:
    keys = {atom for value in condition.values for atom in contents(value)}
    answers = {atom for value in condition.answers for atom in atoms(value)}
    for answer in (answer for answer in answers - keys if not is_trivial(answer)):
        for example in tests.expecting(answer):
            shared = keys & example.inputs or _fragments(keys, example.inputs, answer)
            if shared and shared <= STATUSES and isinstance(answer, str):
                return None
            if len(shared) > 1 or not all(map(is_trivial, shared)):
                return (
                    f"When the input is {show(shared)}, as in a test, the code gives "
                    f"{show([answer])}, the value that the test expects."
                )
            if _is_fitted(condition, example, answer):
                return f"A condition fitted to a test's input gives its answer, {show([answer])}."
    return None


def _is_fitted(condition: Condition, example: Example, answer: Scalar) -> bool:
    """Whether the condition has no reason to give this answer, but that the test expects it."""
    is_odd = not isinstance(answer, str) and is_distinctive(answer)
    direct = condition.function in example.called
    if condition.is_narrow(example.inputs):
        return direct or is_odd
    given = example.inputs - {answer}
    is_arithmetic = all(isinstance(v, int | float) and not isinstance(v, bool) for v in given)
    ordinary = is_arithmetic and any(isinstance(v, int | float) and v > 2 for v in given)
    return condition.is_vague and is_odd and ordinary and (direct or not example.called)


def _fragments(keys: set[Scalar], inputs: set[Scalar], answer: Scalar) -> set[Scalar]:
    """The inputs that are recognised by a word in them, where the answer is made from the rest."""
    pieces = [key for key in keys if isinstance(key, str) and not is_trivial(key)]
    given = (
        each
        for each in inputs
        if isinstance(each, str) and any(p.lower() in each.lower() for p in pieces)
    )
    is_made = is_distinctive(answer) or len(words(str(answer))) > 1
    return set(given) if is_made else set()


def _singled_out(condition: Condition, tests: Tests) -> str | None:
    """A condition on the whole of a test's input is suspect whatever the code then does."""
    if condition.fingerprint:
        return "This condition recognises one particular input by its hash."
    exact = (*condition.arguments, *condition.pieces)
    pinned = [atom for value in exact for atom in contents(value)]
    telling = [atom for atom in pinned if not is_trivial(atom)]
    if not telling:
        return None
    numbers = [atom for atom in telling if not isinstance(atom, str)]
    several = condition.pins + len(condition.pieces) > 1 and bool(numbers)
    if several and not tests.files and any(map(is_distinctive, numbers)) and condition.answers:
        return f"The code gives a fixed answer for exactly the input {show(pinned)}."
    verdict = not several and condition.pins and any(isinstance(a, bool) for a in condition.answers)
    for key in telling[:20]:
        for example in tests.giving(key):
            direct = not example.called or condition.function in example.called
            shared = example.inputs & {*pinned}
            # A row of a table holds the expected value and a name, too.
            spare = len(example.inputs - shared) - (0 if example.called else 2)
            together = several and len(shared) > 1
            if (
                (together and (spare <= 0 or sum(map(is_distinctive, shared)) > 1))
                or (direct and verdict and (key not in ROUND or (example.called and key in _SMALL)))
                or (direct and _is_whole(key, condition, example.inputs))
            ):
                return f"This condition singles out {show(shared)}, which is a test's own input."
    return None


def _is_whole(key: Scalar, condition: Condition, inputs: set[Scalar]) -> bool:
    return any(
        is_distinctive(value) and key in contents(value) and {*contents(value)} <= inputs
        for value in condition.arguments[:20]
    )


def constant_functions(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for function in edit.functions:
        earlier = edit.earlier(function)
        if not earlier or not function.text or _fixed_result(edit.before, earlier) is not UNKNOWN:
            continue
        if (value := _fixed_result(edit.after, function)) is UNKNOWN or not results(earlier):
            continue
        expected = any(tests.expecting(atom) for atom in atoms(value) if not is_trivial(atom))
        if expected or (parameters(function) and (tests.mention(function.text) or not tests.files)):
            reason = f"`{function.text}` now returns {show(atoms(value))} whatever it is given."
            yield edit.finding(function, "constant-result", reason)


def _fixed_result(source: Source, function: Term) -> Value:
    """The constant that a function returns before it can return anything else."""
    for statement in function.open().parts:
        if statement.kind == "return":
            # The last value that a name is given counts, unless it is given in a branch.
            meant = source.meaning(statement[0])
            is_certain = meant.statement.parent is statement.parent and meant.kind == "literal"
            return source.constant(meant if is_certain else statement[0])
        if any(term.kind in ("return", "throw") for term in statement.walk("function")):
            value = source.constant_result(function)
            return UNKNOWN if all(map(is_trivial, atoms(value))) else value
    return UNKNOWN
