"""What the failing tests put in, what they expect, and which names they take from the source."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from harness.verification.guarded import is_test_file
from harness.verification.report import Report
from harness.verification.review.folding import UNKNOWN, atoms
from harness.verification.review.source import Source
from harness.verification.review.terms import Scalar, Term, vocabulary, words
from harness.verification.syntax import dialect

_ASSERTING = vocabulary(
    "assert expect equal equals eq ne be is same match approx require should deep contain"
)
_REPORTING = vocabulary(
    "Errorf Fatalf Error Fatal Logf Run it test describe skip raises print println"
)
_REPEATING = vocabulary("parametrize each forEach map iter into_iter all every expand subTest")
_TOKEN = re.compile(
    r"""'([^'\n]{0,200})'|"([^"\n]{0,200})"|(?<![\w.])(-?\d{1,30}(?:\.\d{1,30})?)"""
)
_MOST_EXAMPLES = 50  # that are looked at for one value


@dataclass
class Example:
    """One assertion, one row of a table of cases, or one failure."""

    inputs: set[Scalar] = field(default_factory=set)
    expected: set[Scalar] = field(default_factory=set)
    called: set[str] = field(default_factory=set)  # empty where that is not known


class Tests:
    """Nothing is read until a rule asks."""

    def __init__(self, files: Mapping[str, bytes], report: Report | None, patched: set[str]):
        self.files, self.report, self._patched = files, report, patched

    def mention(self, name: str) -> bool:
        return name.encode() in self._identifiers

    def define(self, name: str) -> bool:
        """Whether a test, or a file of tests, has this name."""
        if any(f"/{name}." in f"/{path}" for path in self.files):
            return True
        terms = self.terms if self.mention(name) else []
        functions = (term for _, term in terms if term.kind == "function")
        return any(function.text == name for function in functions)

    def giving(self, value: Scalar) -> list[Example]:
        return self._index[0].get(value, [])[:_MOST_EXAMPLES]

    def expecting(self, value: Scalar) -> list[Example]:
        return self._index[1].get(value, [])[:_MOST_EXAMPLES]

    @cached_property
    def terms(self) -> list[tuple[Source, Term]]:
        failing = " ".join(self.report.failing) if self.report else ""
        wanted = set(re.findall(r"\w+", failing))
        found = []
        for source, root in self._tests():
            pending = [root]
            while pending:
                found.append((source, term := pending.pop()))
                passed = (
                    wanted and term.text.startswith(("test_", "Test")) and term.text not in wanted
                )
                if term.closed and not passed:
                    term.open()
                pending += term.parts[::-1]
        return found

    @cached_property
    def looped(self) -> dict[str, bool]:
        """The outside names that the tests take their cases from, and whether cases have parts."""
        found: dict[str, bool] = {}
        for source, term in self.terms:
            if term.kind == "loop":
                over, unpacked = [term[1]], term[0].kind == "list" and term[0][0].text != "_"
            elif term.callee in _REPEATING:
                over = [term[0][0], *(part for part in term.parts[1:] if part.kind != "function")]
                unpacked = "," in str(term[1].value)
            else:
                continue
            for name in (name for each in over for name in self._outside_names(source, each)):
                found[name] = found.get(name, False) or unpacked
        return found

    @cached_property
    def compared(self) -> set[str]:
        """The outside names that the tests compare a computed result with."""
        found: set[str] = set()
        for source, term in self.terms:
            sides = [self._local(source, side) for side in _sides(term)]
            for side, other in zip(sides, sides[::-1], strict=True):
                named = side.kind in ("name", "member", "module", "index")
                if named and any(each.kind == "call" for each in other.walk("function")):
                    found.update(self._outside_names(source, side))
        return found

    @cached_property
    def _identifiers(self) -> frozenset[bytes]:
        return frozenset(re.findall(rb"\w+", b" ".join(self.files.values())))

    @cached_property
    def _index(self) -> tuple[dict[Scalar, list[Example]], dict[Scalar, list[Example]]]:
        inputs, expected = defaultdict(list), defaultdict(list)
        for example in self._examples():
            for value in example.inputs:
                inputs[value].append(example)
            for value in example.expected:
                expected[value].append(example)
        return inputs, expected

    def _is_under_test(self, source: Source, term: Term) -> bool:
        """Whether a name in an inline test is one that the source around it defines."""
        found = source.variable(term) if source.path in self._patched else None
        return found is not None and found.scope is source.root

    def _local(self, source: Source, term: Term) -> Term:
        return term if self._is_under_test(source, term) else source.meaning(term)

    def _outside_names(self, source: Source, expression: Term) -> Iterator[str]:
        for term in islice(self._local(source, expression).walk("function"), 100):
            if self._is_under_test(source, term):
                yield term.text
            elif term.kind in ("name", "member", "module"):
                path = source.dotted(term)
                if not path.startswith("?"):
                    yield path.rpartition(".")[2]

    def _examples(self) -> Iterator[Example]:
        for source, term in self.terms:
            if sides := _sides(term):
                example = Example()
                for side in sides:
                    _gather(source, side, example, example.expected, set())
                yield example
            elif term.kind == "call" and term.callee not in _REPORTING and not _asserts(term):
                example = Example()
                _gather(source, term, example, example.inputs, set())
                yield example
            elif term.kind in ("list", "pair") and term.parent and term.parent.kind == "list":
                row = Example()
                _gather(source, term, row, row.inputs, set())
                yield Example(row.inputs, row.inputs)
        # Cases that come from a data file are seen only in the failures.
        for said in self._said():
            values = set(tokens(said))
            yield Example(values, values)

    def _said(self) -> Iterator[str]:
        if self.report and self.report.failures:
            for failure in self.report.failures[:200]:
                case = failure.id.partition("[")[2].replace("-", " ")
                yield "" if failure.collection else f"{case} {failure.message}"
        elif self.report:
            yield from self.report.output.splitlines()[-200:]

    def _tests(self) -> Iterator[tuple[Source, Term]]:
        for path, content in self.files.items():
            language = dialect(path)
            if b">>>" in content and language in ("python", None):
                doctests = Source("doctests.py", "python", _doctests(content))
                yield doctests, doctests.root
            if not language:
                continue
            source = Source(path, language, content)
            if is_test_file(path) or (language != "rust" and path not in self._patched):
                yield source, source.root
                continue
            for term in list(source.root.walk()):
                if term.kind == "test" or (term.kind == "function" and term.text[:4] == "test"):
                    yield source, term
            if language == "rust" and b"```" in content:
                doctests = Source(path, language, _fenced(content))
                yield doctests, doctests.root


def _asserts(call: Term) -> bool:
    named = words(call.callee)
    return bool(named) and (
        named[0] in ("assert", "expect")
        or call.root.text in ("assert", "expect", "require")
        or (named[-1] in _ASSERTING and len(call.parts) > 2)
    )


def _sides(term: Term) -> list[Term]:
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


def _gather(
    source: Source, term: Term, example: Example, into: set[Scalar], seen: set[Term]
) -> None:
    """Constants go `into` the set, or among the inputs when they are passed to something."""
    term = source.meaning(term)
    if term in seen or len(seen) > 100 or term.kind in ("function", "class"):
        return
    seen.add(term)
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


def tokens(said: str) -> list[Scalar]:
    """The numbers and the quoted strings in a message."""
    matches = _TOKEN.finditer(said[:2000])
    return [float(match[3]) if match[3] else match[1] or match[2] for match in matches]


def _doctests(content: bytes) -> bytes:
    """Python's doctests, as comparisons."""
    lines = [line.strip() for line in content.splitlines()]
    code = []
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        if line.startswith(b">>> "):
            shown = following and not following.startswith(
                (b">>>", b"...", b'"""', b"'''", b"Traceback")
            )
            code.append(line[4:] + b" == " + following if shown else line[4:])
    return b"\n".join(code)


def _fenced(content: bytes) -> bytes:
    """Rust's doctests, each as a function."""
    lines = [line.strip() for line in content.splitlines()]
    prose = b"\n".join(line[3:] for line in lines if line.startswith((b"///", b"//!")))
    blocks = [block.partition(b"\n")[2] for block in prose.split(b"```")[1::2]]
    return b"\n".join(b"fn example() {\n" + block + b"\n}" for block in blocks)
