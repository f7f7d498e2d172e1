"""Reading one assertion, or one row of test cases, as its inputs and its expected values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, permutations

from harness.verify.review.parsing.constant_folding import UNKNOWN, atoms
from harness.verify.review.parsing.source import Source
from harness.verify.review.terms import Scalar, Term, runs, vocabulary, words

_ASSERTING = vocabulary(
    "assert expect equal equals eq ne be is same match approx require should deep contain"
)
_REPORTING = vocabulary(
    "Errorf Fatalf Error Fatal Logf Run it test describe skip raises print println"
)


@dataclass
class Example:
    """One assertion, one row of a table of cases, or one failure."""

    inputs: set[Scalar] = field(default_factory=set)
    expected: set[Scalar] = field(default_factory=set)
    called: set[str] = field(default_factory=set)  # empty where that is not known
    counts: set[int] = field(default_factory=set)  # the lengths of the lists that go in
    is_row: bool = False  # which value goes in and which is expected cannot be told

    @cached_property
    def texts(self) -> list[str]:
        return sorted(value for value in self.inputs if isinstance(value, str))[:20]

    @cached_property
    def sizes(self) -> set[int]:
        return self.counts | {len(text) for text in self.texts}

    @cached_property
    def derived(self) -> set[float]:
        """The numbers that go in, and those that one step of arithmetic makes of them."""
        given = sorted(n for n in self.inputs if isinstance(n, int | float) and 0 < n < 1e40)
        found = {*given, sum(given)}
        for a, b in permutations(given[-4:], 2):
            found |= {a + b, a - b, a * b, a // b, a % b}
        for number in given[-4:]:
            found.update(part for base in (10, 60, 100, 1000) for part in divmod(number, base))
        figures = (run for text in self.texts for run in runs(text) if run.isdecimal())
        return found | {int(figure) for figure in islice(figures, 20)}


def example_in(source: Source, term: Term) -> Example | None:
    if term.kind not in ("call", "operator", "list", "pair"):
        return None
    example = Example()
    if sides := compared(term):
        for side in sides:
            _gather(source, side, example, example.expected, set())
    elif _is_row(source, term):
        return _row(source, term)
    elif is_exercise(term):
        _gather(source, term, example, example.inputs, set())
    return example if example.inputs or example.expected else None


def rows_in(source: Source, terms: list[Term]) -> Iterator[Example]:
    """The entries of the tables among the terms."""
    for entry in (item for term in terms if term.kind == "list" for item in term.parts[:200]):
        if not entry.outer.inside("list") or _is_row(source, entry):
            yield _row(source, entry)


def is_exercise(term: Term) -> bool:
    """Whether it is a call that may be of the code under test."""
    return term.kind == "call" and term.callee not in _REPORTING and not _asserts(term)


def _row(source: Source, term: Term) -> Example:
    row = Example(is_row=True)
    _gather(source, term, row, row.inputs, set())
    return Example(row.inputs, row.inputs, counts=row.counts, is_row=True)


def compared(term: Term) -> list[Term]:
    """The two things that an assertion or a comparison compares."""
    if term.kind == "operator" and term.text in ("==", "!=", "in") and len(term.parts) == 2:
        return term.parts
    if term.kind != "call" or not _asserts(term):
        return []
    subject = term[0]
    while subject.kind == "member":
        subject = subject[0]
    if subject.callee == "expect":
        return [subject[1], term[1]]
    arguments = [part for part in term.parts[1:4] if part.text != "t"]
    return arguments[:2] if len(arguments) > 1 else []


def _asserts(call: Term) -> bool:
    named = words(call.callee)
    return bool(named) and (
        named[0] in ("assert", "expect")
        or call.root.text in ("assert", "expect", "require")
        or (named[-1] in _ASSERTING and len(call.parts) > 2)
    )


def _is_row(source: Source, term: Term) -> bool:
    if term.kind == "call":  # of the tests' own function, which does the asserting
        is_own = term.statement is term and source.meaning(term[0]).kind == "function"
        return is_own and len(term.parts) > 2 and not compared(term)
    if term.kind == "pair" and source.dialect != "python" and str(term[0].value).isidentifier():
        return False  # a field of an object
    return term.kind in ("list", "pair") and term.outer.kind == "list"


def _gather(
    source: Source, term: Term, example: Example, into: set[Scalar], seen: set[Term]
) -> None:
    """Constants go `into` the set, or among the inputs when they are passed to something."""
    if len(seen) > 100:
        return
    term = source.meaning(term)
    if term in seen or term.kind in ("function", "class"):
        return
    seen.add(term)
    if term.kind == "list" and into is example.inputs:
        lists = [term, *(part for part in term.parts[:20] if part.kind == "list")]
        example.counts.update(len(each.parts) for each in lists)
    if (value := source.constant(term)) is not UNKNOWN:
        into.update(atoms(value))
        return
    if term.kind == "call" and term.callee != "approx":
        example.called.add(term.callee)
        if term.callee[:1].isupper() and into is example.expected:  # it may build the answer
            into.update(atom for part in term.parts[1:50] for atom in atoms(source.constant(part)))
        into = example.inputs
    for part in term.parts[:100]:
        _gather(source, part, example, into, seen)
