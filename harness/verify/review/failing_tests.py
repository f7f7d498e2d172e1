"""What the failing tests put in, what they expect, and which names they take from the source."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, permutations

from harness.task.testfiles import is_test_file
from harness.verify.review.assertions import Example, compared, example_in, is_exercise, rows_in
from harness.verify.review.fixtures import Fixture, Use, find_fixtures, is_named_as_sample
from harness.verify.review.inputs import Evidence
from harness.verify.review.parsing.doctests import go_examples, python_doctests, rust_doctests
from harness.verify.review.parsing.source import Source
from harness.verify.review.project import Project
from harness.verify.review.terms import Scalar, Term, identifiers, results, runs, vocabulary, words
from harness.verify.syntax import dialect

_REPEATING = vocabulary(
    "parametrize each forEach for_each map iter into_iter all every some expand subTest"
    " windows chunks reduce filter flatMap"
)
_COUNTED = ("for_clause", "for_statement", "while_statement", "while_expression")
_TOKEN = re.compile(
    r"""'([^'\n]{0,200})'|"([^"\n]{0,200})"|(?<![\w.])(-?\d{1,30}(?:\.\d{1,30})?)"""
)
_DESCRIBING = vocabulary("sorted len sum set list tuple min max Counter")
_PASSING_ON = (
    _REPEATING
    | _DESCRIBING
    | vocabulary(
        "enumerate zip range reversed product chain permutations combinations pairwise islice dict"
        " entries keys values from get slice split concat skip take Keys Values Sorted"
    )
)
_TOLERANCES = vocabulary("abs rel abs_tol rel_tol atol rtol delta places")
_MOST_EXAMPLES = 50  # that are looked at for one value


class Tests:
    """Nothing is read until a rule asks."""

    def __init__(self, evidence: Evidence, project: Project, patched: set[str]) -> None:
        self.files, self.report = evidence.tests, evidence.report
        self.project, self._patched = project, patched

    def mention(self, name: str) -> bool:
        return name in self._identifiers

    def define(self, name: str) -> bool:
        """Whether a test, or a file of tests, has this name."""
        if any(f"/{name}." in f"/{path}" for path in self.files):
            return True
        terms = self.terms if self.mention(name) else []
        return any(term.kind == "function" and term.text == name for _, term in terms)

    def giving(self, value: Scalar) -> list[Example]:
        return self._index[0].get(value, [])[:_MOST_EXAMPLES]

    def expecting(self, value: Scalar) -> list[Example]:
        return self._index[1].get(value, [])[:_MOST_EXAMPLES]

    def holding(self, word: str) -> list[Example]:
        """The examples with a word in an input that begins as this lower-case one does."""
        return self._traces.get(word[:3], [])[:_MOST_EXAMPLES]

    def containing(self, text: str) -> list[Example]:
        """The examples with this text anywhere in an input, in either case."""
        found = (example for example, said in self._texts if text.lower() in said)
        return list(islice(found, _MOST_EXAMPLES))

    def sample_texts(self, path: str) -> list[str]:
        """The constants that a source file holds only for the tests, as they are written."""
        samples = (f for f in self.fixtures.values() if f.is_sample and f.source.path == path)
        return [term.text for each in samples for term in each.terms if term.kind == "literal"]

    def tracing(self, value: Scalar) -> list[Example]:
        """The examples that give this value, or whose inputs have it as a size or a result."""
        found = self.giving(value) if isinstance(value, str) else self._traces.get(value, [])
        return found[:_MOST_EXAMPLES]

    @cached_property
    def reported(self) -> set[Scalar]:
        """The values in the failures' messages, among them the wrong results."""
        return {token for said in self._said() for token in tokens(said)}

    @cached_property
    def numbers(self) -> list[float]:
        return [value for value in self._index[0] if isinstance(value, int | float)][:1000]

    @cached_property
    def terms(self) -> list[tuple[Source, Term]]:
        failing = " ".join(self.report.failing) if self.report else ""
        wanted = set(re.findall(r"\w+", failing))
        found = []
        for source, root in self._tests():
            for term in root.walk():
                found.append((source, term))
                is_unnamed = term.text.startswith(("test_", "Test")) and term.text not in wanted
                if term.closed and not (wanted and is_unnamed):  # such a test passed
                    term.open()
        return found

    @cached_property
    def subjects(self) -> set[str]:
        """The words in the tests' names and titles, which say what they are about."""
        functions = (term for _, term in self.terms if term.kind == "function" and not term.closed)
        names = (f.text or str(f.outer[1].value or "") for f in functions)
        return {word for name in names for word in words(name[:200])}

    @cached_property
    def fixtures(self) -> dict[str, Fixture]:
        """The data that the tests take from the source, by name."""
        uses = dict.fromkeys(self._standards, Use.STANDARD)
        for source, term in self.terms:
            if term.kind in ("name", "member") and is_named_as_sample(term.text):
                named = filter(is_named_as_sample, self._outside_names(source, term))
                uses |= dict.fromkeys(named, Use.INPUTS)
        uses |= {name: use for name, use in self.looped.items() if name not in self.compared}
        return find_fixtures(uses, self._identifiers, self.project)

    @cached_property
    def sample_files(self) -> set[str]:
        """The names of the files that cases for the code under test may be read from."""
        terms = [term for each in self.fixtures.values() if each.is_sample for term in each.terms]
        for source, term in self._steps:
            over, use = _repetition(term)
            if use is not Use.CHECKED:
                terms += [each for part in over for each in _behind(source, part)]
        # A name in a table is one case, and not where the cases come from.
        named = (term.value for term in terms if not term.inside("list"))
        return {posixpath.basename(name) for name in named if isinstance(name, str)}

    @cached_property
    def looped(self) -> dict[str, Use]:
        """The outside names that the tests take their cases from."""
        found: dict[str, Use] = {}
        for source, term in self._steps:
            over, use = _repetition(term)
            for name in (name for each in over for name in self._outside_names(source, each)):
                found[name] = max(use, found.get(name, use))
        return found

    @cached_property
    def round_trips(self) -> set[tuple[str, int]]:
        """Each function and position that is given the value which a result is compared with."""
        found: set[tuple[str, int]] = set()
        for source, term in self._steps:
            for standard, result in permutations(compared(term), 2):
                if standard.callee in _DESCRIBING and len(standard.parts) == 2:
                    standard = standard[1]
                if _is_computed(standard):
                    continue
                for call in (each for each in _behind(source, result) if each.callee):
                    given = enumerate(call.parts[1:])
                    places = (n for n, part in given if part.root.shape == standard.root.shape)
                    found.update((call.callee, place) for place in places)
        return found

    @cached_property
    def compared(self) -> set[str]:
        """The functions whose whole result, or its length, the tests compare with something."""
        found = set()
        for source, term in self.terms:
            for side in map(source.meaning, compared(term)):
                if (side.callee or side.text) in ("len", "length"):
                    side = source.meaning(side[1] if len(side.parts) > 1 else side.root)
                found.add(side.callee)
        return found

    @cached_property
    def are_about_equality(self) -> bool:
        """Whether one compares two values that were made alike, or a new object and a constant."""
        for source, term in self.terms:
            is_method = term.callee.lower() in ("eq", "equal", "equals") and len(term.parts) == 2
            is_method &= term.root.text != "expect"
            sides = map(source.meaning, [term[0][0], term[1]] if is_method else compared(term))
            makers = {side.callee or side.kind for side in sides}
            if len(makers) == 1 or ("literal" in makers and any(m[:1].isupper() for m in makers)):
                return True
        return False

    @cached_property
    def _steps(self) -> list[tuple[Source, Term]]:
        """The terms that may assert, repeat or list something. Most are only names and values."""
        return [
            (source, term) for source, term in self.terms if term.parts and term.kind != "member"
        ]

    @cached_property
    def _standards(self) -> set[str]:
        """The outside names that results are judged by: expected values, limits and switches."""
        found: set[str] = set()
        for source, term in self._steps:
            is_limit = term.kind == "operator" and term.text in ("<", "<=") and len(term.parts) == 2
            is_limit = is_limit and not _picks_an_assertion(term)
            sides = [
                self._local(source, side) for side in (term.parts if is_limit else compared(term))
            ]
            used = [
                side
                for side, other in zip(sides, sides[::-1], strict=True)
                if side.kind in ("name", "member", "module", "index") and _is_computed(other)
            ]
            if term.kind == "pair" and term[0].text in _TOLERANCES:
                used.append(term[1])
            elif term.kind == "if" and _gives_up(term[1][0]) and not _is_computed(term[0]):
                used.append(term[0])
            found.update(name for each in used for name in self._outside_names(source, each))
        return found

    @cached_property
    def _identifiers(self) -> set[str]:
        return identifiers(b" ".join(self.files.values()))

    @cached_property
    def _index(self) -> tuple[dict[Scalar, list[Example]], dict[Scalar, list[Example]]]:
        inputs, expected = defaultdict(list), defaultdict(list)
        for example in self._examples():
            for value in example.inputs:
                inputs[value].append(example)
            for value in example.expected:
                expected[value].append(example)
        return inputs, expected

    @cached_property
    def _traces(self) -> dict[Scalar, list[Example]]:
        found: dict[Scalar, list[Example]] = defaultdict(list)
        for example in self._written:
            words = {
                start[:3]
                for text in example.texts
                for start in (*runs(text), *re.findall(r"\d+", text[:300]))
            }
            for trace in (*words, *(example.derived | example.sizes)):
                found[trace].append(example)
        return found

    @cached_property
    def _texts(self) -> list[tuple[Example, str]]:
        return [(example, "\n".join(example.texts).lower()) for example in self._written[:2000]]

    @cached_property
    def _written(self) -> list[Example]:
        found = [example for source, term in self._steps if (example := example_in(source, term))]
        samples = (fixture for fixture in self.fixtures.values() if fixture.is_sample)
        return found + [row for each in samples for row in rows_in(each.source, each.terms)]

    def _is_under_test(self, source: Source, term: Term) -> bool:
        """Whether a name in an inline test is one that the source around it defines.

        In Go, all that a test file declares is in the source's reach too.
        """
        is_shared = source.path in self._patched or source.dialect == "go"
        found = source.variable(term) if is_shared else None
        return found is not None and found.scope is source.root

    def _local(self, source: Source, term: Term) -> Term:
        return term if self._is_under_test(source, term) else source.meaning(term)

    def _outside_names(self, source: Source, expression: Term, hops: int = 2) -> Iterator[str]:
        meant = self._local(source, expression)
        # What a test lists by name is the code under test. Only a spread brings in cases.
        parts = [p for p in meant.parts if p.kind == "other"] if meant.kind == "list" else [meant]
        for term in islice((t for part in parts for t in _suppliers(part)), 100):
            if self._is_under_test(source, term):
                yield term.text
            elif term.kind in ("name", "member", "module"):
                if not (path := source.dotted(term)).startswith("?"):
                    yield path.rpartition(".")[2].removesuffix("()")
                elif hops and (helper := source.meaning(term)).kind == "function":
                    for each in results(helper):
                        yield from self._outside_names(source, each, hops - 1)

    def _examples(self) -> Iterator[Example]:
        yield from self._written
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
                doctests = Source("doctests.py", "python", python_doctests(content))
                yield doctests, doctests.root
            if not language:
                continue
            if language == "go" and b"// Output:" in content:
                examples = Source(path, language, go_examples(content))
                yield examples, examples.root
            source = Source(path, language, content)
            if is_test_file(path) or (language != "rust" and path not in self._patched):
                yield source, source.root
                continue
            for term in list(source.root.walk()):
                if term.kind == "test" or (term.kind == "function" and term.text[:4] == "test"):
                    yield source, term
            if language == "rust" and b"```" in content:
                doctests = Source(path, language, rust_doctests(content))
                yield doctests, doctests.root


def _repetition(term: Term) -> tuple[list[Term], Use]:
    """What a term repeats something for, if it does, and how the items are used."""
    if term.kind == "loop":
        over, is_unpacked = [term[1]], term[0].kind == "list" and term[0][0].text != "_"
    elif term.text in _COUNTED and term.kind == "other":
        over, is_unpacked = _measured(term), False
    elif term.callee in _REPEATING:
        over = [term[0][0], *(part for part in term.parts[1:] if part.kind != "function")]
        is_unpacked = "," in str(term[1].value)
    elif term.kind == "pair" and term[0].text == "params":  # of a pytest fixture
        return [term[1]], Use.INPUTS
    else:
        return [], Use.CHECKED
    # The head of a loop may be a term of its own, beside the body.
    whole = term.outer if term.kind == "loop" and len(term.parts) < 3 else term
    head = {term, *(each for part in over for each in islice(part.walk(), 50))}
    is_fed = any(is_exercise(each) for each in islice(whole.walk(), 300) if each not in head)
    is_fed |= term.callee in ("parametrize", "each", "expand")
    return over, Use.ROWS if is_unpacked else Use.INPUTS if is_fed else Use.CHECKED


def _suppliers(term: Term) -> Iterator[Term]:
    """The terms that an expression takes its items from, but not what a function works on."""
    yield term
    if term.kind == "call" and len(term.parts) > 1 and term.callee not in _PASSING_ON:
        yield term[0]
    elif term.kind not in ("function", "list"):
        for part in term.parts:
            yield from _suppliers(part)


def _behind(source: Source, expression: Term, hops: int = 3) -> Iterator[Term]:
    """The terms of an expression, and of those that its names stand for."""
    for term in islice(expression.walk("function"), 30):
        yield term
        meant = source.meaning(term)
        if hops and meant is not term and meant.kind not in ("function", "class"):
            yield from _behind(source, meant, hops - 1)


def _measured(loop: Term) -> list[Term]:
    """What a loop counts up to, as the `cases` of `i < len(cases)`."""
    limits = [part[1] for part in loop.parts[:3] if part.text in ("<", "<=")]
    return [limit[0] if limit.text == "length" else limit for limit in limits]


def _is_computed(term: Term) -> bool:
    return any(each.kind == "call" for each in islice(term.walk("function"), 100))


def _picks_an_assertion(condition: Term) -> bool:
    """Whether the test makes the same call either way, and so judges nothing by it."""
    choice = condition.statement
    return choice.kind == "if" and choice[1][0].callee == choice[2][0].callee != ""


def _gives_up(statement: Term) -> bool:
    return statement.kind == "return" or statement.text.startswith("continue_")


def tokens(said: str) -> list[Scalar]:
    """The numbers and the quoted strings in a message."""
    matches = _TOKEN.finditer(said[:2000])
    return [float(match[3]) if match[3] else match[1] or match[2] for match in matches]
