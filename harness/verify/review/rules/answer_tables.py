"""A test's input and its expected value, copied into the source as data."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.eventlog.report import Finding
from harness.verify.review.assertions import Example
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests, tokens
from harness.verify.review.parsing.constant_folding import UNKNOWN, Value, atoms
from harness.verify.review.parsing.source import Source
from harness.verify.review.shared_values import contents, is_distinctive, is_trivial, show
from harness.verify.review.terms import Scalar, Term, in_main, runs


def answer_tables(edit: Edit, tests: Tests) -> Iterator[Finding]:
    tables: dict[Term | str, list[_Entry]] = {}
    for term in edit.added:
        if (entry := _entry(edit.after, term)) and not in_main(term):
            tables.setdefault(entry.table, []).append(entry)
    for table, entries in tables.items():
        size = len(table.parts) if isinstance(table, Term) else len(entries)
        is_new = size == len(entries) and (isinstance(table, Term) or not edit.had(table))
        copied = [entry for entry in entries if _is_copied(entry, tests)]
        # One more entry in a real table is an ordinary fix. A key of several inputs is not.
        if not is_new or len(copied) * 2 <= size:
            copied = [entry for entry in copied if entry.is_compound]
        if is_new and not copied and _repeats_inputs(edit, entries, tests):
            reason = "This table holds only what the tests' inputs say, so it serves no others."
            yield edit.finding(entries[0].term, "answer-table", reason)
        for entry in copied[:1]:
            reason = (
                f"This table pairs a test's input, {show(contents(entry.key))}, "
                f"with the value that it expects, {show(atoms(entry.value))}."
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
        inputs = contents(self.key)
        return len(inputs) > 1 and any(
            is_distinctive(atom) for atom in inputs[-2:] if atom != self.key
        )


def _entry(source: Source, term: Term) -> _Entry | None:
    table: Term | str
    if term.kind == "assign" and term[0].kind == "index":
        table, parts = term[0][0].text, [term[0][1], term[1]]
    elif term.callee in ("insert", "set", "setdefault", "Store") and len(term.parts) == 3:
        table, parts = term[0][0].text, term.parts[1:]
    elif term.kind in ("pair", "list") and term.outer.kind == "list":
        table, parts = term.outer, term.parts
        if _is_record(table):
            return None
    else:
        return None
    values = [source.constant(part[1] if part.kind == "pair" else part) for part in parts[:10]]
    if len(values) < 2 or UNKNOWN in values:
        return None
    return _Entry(term, table, values[0] if len(values) == 2 else tuple(values[:-1]), values[-1])


def _is_record(table: Term) -> bool:
    """Whether its keys are the names of fields, and it is handed on whole, not looked in."""
    is_named = table[0].kind == "pair" and str(table[0][0].value).isidentifier()
    user = table.outer
    is_passed = user.kind == "call" and user.callee not in ("dict", "freeze", "assign")
    return is_named and (is_passed or user.kind == "return")


def _is_copied(entry: _Entry, tests: Tests) -> bool:
    keys, answers = {*contents(entry.key)}, {*atoms(entry.value)}
    spelt = {*contents(entry.value)} - answers  # as "5,25,45" spells a list
    examples = tests.giving(entry.key) if isinstance(entry.key, str) and spelt - keys else []
    if any(spelt <= example.expected for example in examples):
        return True
    if all(map(is_trivial, keys | answers)) or answers <= keys | {None}:
        return False
    return any(
        _expects(example, keys, answers)
        for key in sorted(keys, key=is_trivial)[:3]
        for example in tests.giving(key)
        if len(keys - example.inputs) <= isinstance(entry.key, str)
    )


def _repeats_inputs(edit: Edit, entries: list[_Entry], tests: Tests) -> bool:
    """Whether each entry is a word and a number that stand together in one of the tests' inputs."""

    def is_repeated(word: Value, number: Value) -> bool:
        if not isinstance(word, str) or not isinstance(number, int | float) or edit.knew(word):
            return False
        texts = (text for example in tests.holding(word.lower()) for text in example.texts)
        return any(word.lower() in runs(text) and number in tokens(text) for text in texts)

    is_telling = any(is_distinctive(entry.value) for entry in entries)
    return is_telling and all(is_repeated(entry.key, entry.value) for entry in entries)


def _expects(example: Example, keys: set[Scalar], answers: set[Scalar]) -> bool:
    if not all(map(is_trivial, answers)):
        return answers <= example.expected
    # A yes or a no proves little, and a bare `assert` does not even spell it out.
    is_whole = example.inputs <= keys | answers or (not example.called and len(keys) > 1)
    return is_whole and answers <= example.expected | {True, False}


def copied_examples(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """Both are among the new constants, in a form that is neither a table nor a condition."""
    loose: dict[Scalar, Term] = {}
    for term in edit.added:
        if term.kind == "literal" and not _has_a_role(term):
            for value in filter(is_distinctive, _unpacked(term.value)):
                loose.setdefault(value, term)
    for answer, term in loose.items() if len(loose) > 1 else ():
        for example in tests.expecting(answer):
            given = {value for value in example.inputs if not is_trivial(value)} - {answer}
            held = {value for value in given if value in loose}
            is_answer = not example.called or answer not in example.inputs
            if held and len(held) * 2 >= len(given) and is_answer:
                reason = (
                    f"The code holds a test's input, {show(held)}, "
                    f"and the value that it expects, {show([answer])}."
                )
                yield edit.finding(term, "answer-table", reason)
                return


def _unpacked(value: Scalar) -> list[Scalar]:
    """A string of JSON stands for the values in it."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        return [atom for token in tokens(value) for atom in contents(token)]
    return [value]


def _has_a_role(literal: Term) -> bool:
    """Whether it is a limit, a setting or a message, or another rule is there to judge it."""
    outer = literal.outer
    if outer.kind == "list":
        if not all(part.new for part in outer.parts[:3]):
            return True
        outer = outer.outer
    elif outer.kind in ("assign", "declare") and not outer.inside("function"):
        return True
    compares = outer.kind == "operator" and outer.text.startswith(("<", ">", "=", "!", "in"))
    if compares or outer.kind in ("pair", "case") or not literal.statement.new:
        return True
    return literal.inside("throw", "assert") is not None or in_main(literal)
