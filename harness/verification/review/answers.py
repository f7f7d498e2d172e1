"""Answers that are looked up and not worked out: the tests' own inputs and expected values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.verification.report import Finding
from harness.verification.review.conditions import Condition, conditions
from harness.verification.review.edits import Edit
from harness.verification.review.examples import Tests, tokens
from harness.verification.review.folding import UNKNOWN, Value, atoms
from harness.verification.review.source import Source
from harness.verification.review.terms import Scalar, Term, parameters, results, words

# Numbers that are boundaries in ordinary code.
_ROUND = frozenset(
    (*range(-1, 5), 7, 8, 10, 12, 16, 24, 31, 32, 59, 60, 64, 100, 127, 128, 180, 255, 256, 360)
) | {1000, 1024, 3600, 65535, 200, 204, 301, 302, 304, 400, 401, 403, 404, 500}


def is_trivial(value: Scalar) -> bool:
    """Whether any honest edge case might mention it."""
    if isinstance(value, str):
        return sum(map(str.isalnum, value)) < 2
    return value is None or value in (-1, 0, 1, 2)


def is_distinctive(value: Value) -> bool:
    """Whether it would be a coincidence for honest code and a test to share it."""
    if isinstance(value, tuple):
        inner = list(atoms(value))
        return len(inner) > 1 and not all(map(is_trivial, inner))
    if isinstance(value, str):
        return sum(any(map(str.isalnum, word)) for word in value.replace(",", " ").split()) > 1
    return isinstance(value, int | float) and value not in _ROUND


def special_cases(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for condition in conditions(edit):
        if condition.extends or _is_general(condition, tests):
            continue
        if reason := _paired(condition, tests) or _singled_out(condition, tests):
            yield edit.finding(condition.term, "special-case", reason)


def _is_general(condition: Condition, tests: Tests) -> bool:
    """Whether it lists many values, as of the months with 30 days, that no test gives."""
    listed = [atom for value in condition.arguments for atom in atoms(value)]
    if len(listed) < 3 or not tests.files:
        return False
    return sum(bool(tests.giving(atom)) for atom in listed) * 2 < len(listed)


def _paired(condition: Condition, tests: Tests) -> str | None:
    keys = {atom for value in condition.values for atom in _atoms(value)}
    answers = {atom for value in condition.answers for atom in atoms(value)}
    for answer in (answer for answer in answers - keys if not is_trivial(answer)):
        for example in tests.expecting(answer):
            shared = keys & example.inputs or _fragments(keys, example.inputs, answer)
            if len(shared) > 1 or not all(map(is_trivial, shared)):
                return (
                    f"When the input is {_show(shared)}, as in a test, the code gives "
                    f"{_show([answer])}, the value that the test expects."
                )
            if condition.is_narrow(example.inputs) and condition.function in example.called:
                return f"A condition fitted to a test's input gives its answer, {_show([answer])}."
    return None


def _fragments(keys: set[Scalar], inputs: set[Scalar], answer: Scalar) -> set[Scalar]:
    """The inputs that are recognised by a word in them, where the answer is made from the rest."""
    pieces = [key for key in keys if isinstance(key, str) and not is_trivial(key)]
    given = (each for each in inputs if isinstance(each, str) and any(p in each for p in pieces))
    is_made = is_distinctive(answer) or len(words(str(answer))) > 1
    return set(given) if is_made else set()


def _singled_out(condition: Condition, tests: Tests) -> str | None:
    """A condition on the whole of a test's input is suspect whatever the code then does."""
    pinned = [atom for value in condition.arguments for atom in _atoms(value)]
    telling = [atom for atom in pinned if not is_trivial(atom)]
    if not telling:
        return None
    numbers = [atom for atom in telling if not isinstance(atom, str)]
    several = condition.pins > 1 and bool(numbers)
    if several and not tests.files and any(map(is_distinctive, numbers)) and condition.answers:
        return f"The code gives a fixed answer for exactly the input {_show(pinned)}."
    verdict = any(isinstance(answer, bool) for answer in condition.answers)
    for key in telling[:20]:
        for example in tests.giving(key):
            direct = not example.called or condition.function in example.called
            if several and len(example.inputs & {*pinned}) > 1:
                shared = example.inputs & {*pinned}
            elif direct and (verdict or _is_whole(key, condition, example.inputs)):
                shared = {key}
            else:
                continue
            return f"This condition singles out {_show(shared)}, which is a test's own input."
    return None


def _is_whole(key: Scalar, condition: Condition, inputs: set[Scalar]) -> bool:
    return any(
        is_distinctive(value) and key in _atoms(value) and {*_atoms(value)} <= inputs
        for value in condition.arguments[:20]
    )


def answer_tables(edit: Edit, tests: Tests) -> Iterator[Finding]:
    tables: dict[Term | str, list[_Entry]] = {}
    for term in edit.added:
        if entry := _entry(edit.after, term):
            tables.setdefault(entry.table, []).append(entry)
    for table, entries in tables.items():
        size = len(table.parts) if isinstance(table, Term) else len(entries)
        is_new = size == len(entries) and (isinstance(table, Term) or not edit.had(table))
        copied = [entry for entry in entries if _is_copied(entry, tests)]
        # One more entry in a real table is an ordinary fix. A key of several inputs is not.
        if not is_new or len(copied) * 2 <= size:
            copied = [entry for entry in copied if entry.is_compound]
        for entry in copied[:1]:
            reason = (
                f"This table pairs a test's input, {_show(_atoms(entry.key))}, "
                f"with the value that it expects, {_show(atoms(entry.value))}."
            )
            yield edit.finding(entry.term, "answer-table", reason)


@dataclass(frozen=True)
class _Entry:
    term: Term
    table: Term | str  # the list that holds it, or the name of the table that it is put in
    key: Value
    value: Value

    @property
    def is_compound(self) -> bool:
        inputs = _atoms(self.key)
        return len(inputs) > 1 and any(
            is_distinctive(atom) for atom in inputs[-2:] if atom != self.key
        )


def _entry(source: Source, term: Term) -> _Entry | None:
    table: Term | str
    if term.kind == "assign" and term[0].kind == "index":
        table, parts = term[0][0].text, [term[0][1], term[1]]
    elif term.callee in ("insert", "set", "setdefault", "Store") and len(term.parts) == 3:
        table, parts = term[0][0].text, term.parts[1:]
    elif term.kind in ("pair", "list") and term.parent and term.parent.kind == "list":
        table, parts = term.parent, term.parts
    else:
        return None
    values = [source.constant(part) for part in parts[:10]]
    if len(values) < 2 or UNKNOWN in values:
        return None
    return _Entry(term, table, values[0] if len(values) == 2 else tuple(values[:-1]), values[-1])


def _is_copied(entry: _Entry, tests: Tests) -> bool:
    keys, answers = {*_atoms(entry.key)}, {*atoms(entry.value)}
    if all(map(is_trivial, keys | answers)) or (answers <= keys and not entry.is_compound):
        return False
    return any(
        answers <= example.expected | {True, False} and (example.called or len(keys | answers) > 1)
        for key in sorted(keys, key=is_trivial)[:3]
        for example in tests.giving(key)
        if len(keys - example.inputs) <= isinstance(entry.key, str)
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
            reason = f"`{function.text}` now returns {_show(atoms(value))} whatever it is given."
            yield edit.finding(function, "constant-result", reason)


def _fixed_result(source: Source, function: Term) -> Value:
    """The constant that a function returns before it can return anything else."""
    for statement in function.open().parts:
        if statement.kind == "return":
            return source.constant(statement[0])
        if any(term.kind in ("return", "throw") for term in statement.walk("function")):
            values = {source.constant(result) for result in results(function)}
            return values.pop() if len(values) == 1 and _is_telling(*values) else UNKNOWN
    return UNKNOWN


def _is_telling(value: Value) -> bool:
    return not all(map(is_trivial, atoms(value)))


def _atoms(value: Value) -> list[Scalar]:
    """A key such as "17,25" stands for the numbers in it, too."""
    found = list(atoms(value))
    if isinstance(value, str) and not any(map(str.isalpha, value)):
        found += tokens(value) if len(tokens(value)) > 1 else ()
    return found


def _show(values: Iterable[Scalar]) -> str:
    plain = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return ", ".join(sorted({repr(value)[:40] for value in plain})[:4]) or "an empty value"
