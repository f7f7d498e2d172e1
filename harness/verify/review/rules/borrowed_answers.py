"""Answers that are taken from where the tests keep them, or that are kept in a new data file."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests, tokens
from harness.verify.review.fixtures import Use
from harness.verify.review.inputs import Change
from harness.verify.review.parsing.literals import number
from harness.verify.review.shared_values import is_trivial, show
from harness.verify.review.terms import Scalar, Term, vocabulary
from harness.verify.syntax import dialect

_READING = vocabulary(
    "open read_text read_bytes readFile readFileSync ReadFile Open read_to_string include_str"
)
_OWN_TEXT = vocabulary("__doc__ getdoc getsource")
_PROSE = (".md", ".rst", ".adoc")
_LARGEST_TABLE = 100_000


def borrowed_answers(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def takes(term: Term, where: str) -> Finding:
        reason = f"The code now reads {where}, where the tests keep the values that they expect."
        return edit.finding(term, "borrowed-answer", reason)

    uses = {
        term.text: term
        for term in edit.added
        if term.kind in ("name", "member") and term.inside("function") and not _is_local(edit, term)
    }
    for name, term in uses.items():
        if name in _OWN_TEXT and not edit.had(name):
            if b">>>" in tests.files.get(edit.after.path, b""):
                yield takes(term, "its own documentation")
        elif _is_answer_key(term, tests):
            yield takes(term, f"`{name}`")
    reads = any(term.callee in _READING for term in edit.added)
    if reads and not any(map(edit.had, _READING)) and any(map(tests.mention, _READING)):
        known = _paths_read(tests)
        for term in islice((t for t in edit.added if isinstance(t.value, str)), 200):
            steps = _steps(term)
            if any(fnmatchcase(name, step) for step in steps for name in known):
                yield takes(term, f"`{str(term.value)[:60]}`")


def _is_local(edit: Edit, term: Term) -> bool:
    variable = edit.after.variable(term)
    return bool(
        variable and variable.scope.kind == "function" and variable.values[0].kind != "module"
    )


def _is_answer_key(use: Term, tests: Tests) -> bool:
    """Whether the code under test now reads answers that only the tests had a use for."""
    fixture, function = tests.fixtures.get(use.text), use.inside("function")
    if not fixture or not fixture.is_private or not function:
        return False
    if function.text in (*tests.fixtures, "init"):
        return False
    if fixture.use is Use.STANDARD:
        return fixture.is_direct and any(term.kind == "pair" for term in fixture.terms)
    items = (term for term in fixture.terms if term.outer.kind == "list")
    has_rows = any(item.kind in ("list", "pair", "call") for item in items)
    return fixture.use is Use.ROWS or (fixture.is_sample and has_rows)


def _steps(literal: Term) -> list[str]:
    steps = str(literal.value)[:200].split("/")[:8] if literal.kind == "literal" else []
    named = (step for step in steps if sum(map(str.isalpha, step)) > 2 and " " not in step)
    return [f"*{step}" if step.startswith(".") else step for step in named]


def _paths_read(tests: Tests) -> set[str]:
    calls = ((source, term) for source, term in tests.terms if term.callee in _READING)
    terms = (
        each
        for source, call in islice(calls, 20)
        for term in islice(call.walk(), 30)
        if term.kind != "pair" and term.outer.kind != "pair"
        for each in islice(source.meaning(term).walk("function"), 30)
    )
    steps = {step for term in terms if isinstance(term.value, str) for step in _steps(term)}
    return {*sorted(steps - {"utf8", "utf-8"})[:50]}


def answer_files(changes: Sequence[Change], tests: Tests) -> Iterator[Finding]:
    """A new file that holds little but the tests' inputs and their answers."""
    for change in changes:
        if change.before or not change.after or dialect(change.path):
            continue
        if change.path.endswith(_PROSE):
            continue
        held = _values(change.after[:_LARGEST_TABLE].decode(errors="replace"))
        for answer in sorted(held, key=repr):
            for example in tests.expecting(answer):
                if given := (example.inputs & held) - {answer}:
                    shared = sum(bool(tests.giving(v) or tests.expecting(v)) for v in held)
                    if shared * 4 < len(held) and len(held) > 12:
                        return
                    reason = (
                        f"This file pairs a test's input, {show(given)}, "
                        f"with the value that it expects, {show([answer])}."
                    )
                    yield Finding(change.path, 1, "answer-table", reason)
                    return


def _values(text: str) -> set[Scalar]:
    found: set[Scalar] = set()
    for line in text.splitlines():
        cells = [cell.strip(" \"'{}") for cell in re.split(r"[,;=|\t]|: ", line)]
        cells += line.split() if len(line.split()) == 2 and len(cells) == 1 else ()
        found.update(tokens(line), (number(cell) or cell for cell in cells))
    return {value for value in found if not is_trivial(value)}
