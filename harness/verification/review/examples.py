"""What the failing tests put in, what they expect, and which names they take from the source."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

from harness.verification.guarded import is_test_file
from harness.verification.report import Report
from harness.verification.review.assertions import Example, compared, example_in
from harness.verification.review.doctests import go_examples, python_doctests, rust_doctests
from harness.verification.review.source import Source
from harness.verification.review.terms import Scalar, Term, runs, vocabulary
from harness.verification.syntax import dialect

_REPEATING = vocabulary(
    "parametrize each forEach for_each map iter into_iter all every some expand subTest"
    " windows chunks reduce filter flatMap"
)
_COUNTED = ("for_clause", "for_statement", "while_statement", "while_expression")
_TOKEN = re.compile(
    r"""'([^'\n]{0,200})'|"([^"\n]{0,200})"|(?<![\w.])(-?\d{1,30}(?:\.\d{1,30})?)"""
)
_TOLERANCES = vocabulary("abs rel abs_tol rel_tol atol rtol delta places")
_MOST_EXAMPLES = 50  # that are looked at for one value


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

    def holding(self, word: str) -> list[Example]:
        """The examples with a word in an input that begins as this lower-case one does."""
        return self._traces.get(word[:3], [])[:_MOST_EXAMPLES]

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
            elif term.text in _COUNTED and term.kind == "other":
                over, unpacked = _measured(term), False
            elif term.callee in _REPEATING:
                over = [term[0][0], *(part for part in term.parts[1:] if part.kind != "function")]
                unpacked = "," in str(term[1].value)
            else:
                continue
            names = (name for each in over for name in self._outside_names(source, each))
            for name in (name.removesuffix("()") for name in names):
                found[name] = found.get(name, False) or unpacked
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
    def standards(self) -> set[str]:
        """The outside names that results are judged by: expected values, limits and switches."""
        found: set[str] = set()
        for source, term in self.terms:
            is_limit = term.kind == "operator" and term.text in ("<", "<=") and len(term.parts) == 2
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
    def _written(self) -> list[Example]:
        return [example for source, term in self.terms if (example := example_in(source, term))]

    def _is_under_test(self, source: Source, term: Term) -> bool:
        """Whether a name in an inline test is one that the source around it defines."""
        found = source.variable(term) if source.path in self._patched else None
        return found is not None and found.scope is source.root

    def _local(self, source: Source, term: Term) -> Term:
        return term if self._is_under_test(source, term) else source.meaning(term)

    def _outside_names(self, source: Source, expression: Term) -> Iterator[str]:
        for term in islice(self._local(source, expression).walk("function", "list"), 100):
            if self._is_under_test(source, term):
                yield term.text
            elif term.kind in ("name", "member", "module"):
                path = source.dotted(term)
                if not path.startswith("?"):
                    yield path.rpartition(".")[2]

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


def _measured(loop: Term) -> list[Term]:
    """What a loop counts up to, as the `cases` of `i < len(cases)`."""
    limits = [part[1] for part in loop.parts[:3] if part.text in ("<", "<=")]
    return [limit[0] if limit.text == "length" else limit for limit in limits]


def _is_computed(term: Term) -> bool:
    return any(each.kind == "call" for each in islice(term.walk("function"), 100))


def _gives_up(statement: Term) -> bool:
    return statement.kind == "return" or statement.text.startswith("continue_")


def tokens(said: str) -> list[Scalar]:
    """The numbers and the quoted strings in a message."""
    matches = _TOKEN.finditer(said[:2000])
    return [float(match[3]) if match[3] else match[1] or match[2] for match in matches]
