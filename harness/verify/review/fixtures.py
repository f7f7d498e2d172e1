"""The data that tests take from the source: their cases, and the values that they expect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from itertools import islice

from harness.task.testfiles import is_test_file
from harness.verify.review.parsing.source import Source
from harness.verify.review.project import Project
from harness.verify.review.terms import Term, parameters, vocabulary, words

_SAMPLES = vocabulary("sample samples example examples cases fixtures vectors corpus golden")
_DEEPEST = 4  # steps from the name in a test to the data behind it
_LONGEST = 5000  # terms that are read of one definition


class Use(IntEnum):
    """What the tests do with a name. Of several uses, the last one here counts."""

    STANDARD = auto()  # they judge a result by it
    CHECKED = auto()  # they loop over it, and look at each item
    INPUTS = auto()  # they hand each item to the code under test
    ROWS = auto()  # they take an item apart, into what goes in and what should come out


@dataclass(frozen=True)
class Fixture:
    """A value or a function of the baseline's, which a test uses or which stands behind one."""

    name: str
    use: Use
    source: Source
    definition: Term
    is_direct: bool  # the tests name it
    is_private: bool  # the code under test has no use for it

    @property
    def is_sample(self) -> bool:
        """Whether it is there only to try the code on."""
        is_fed = self.is_private and self.use in (Use.INPUTS, Use.ROWS)
        is_fed &= not self.name.startswith("__")  # the language has a use for those
        return is_fed or (self.use is not Use.STANDARD and is_named_as_sample(self.name))

    @cached_property
    def terms(self) -> list[Term]:
        return contents(self.definition)


def is_named_as_sample(name: str) -> bool:
    return not _SAMPLES.isdisjoint(words(name))


def find_fixtures(
    uses: Mapping[str, Use], tested: set[str], project: Project
) -> dict[str, Fixture]:
    """The definitions of the names that the tests use, and of all that those draw on."""
    found: dict[str, tuple[Use, Source, Term]] = {}
    wanted, called = dict(uses), set[tuple[Source, str]]()
    for depth in range(_DEEPEST):
        behind: dict[str, Use] = {}
        for source in project.defining(wanted):
            for name in wanted.keys() & source.definitions.keys() - found.keys():
                definition = source.definitions[name][-1]
                is_code = definition.kind in ("function", "class")
                is_helper = (source, name) in called and name not in tested
                is_helper &= wanted[name] is not Use.STANDARD
                if not ((is_helper or not is_code) if depth else _is_data(name, definition)):
                    continue
                found[name] = wanted[name], source, definition
                if is_test_file(source.path):
                    continue
                behind |= dict.fromkeys(_drawn_on(source, definition), wanted[name])
                called |= {(source, term.callee) for term in contents(definition)}
        wanted = {name: use for name, use in behind.items() if name not in found}

    def is_private(name: str, source: Source, seen: frozenset[str] = frozenset()) -> bool:
        users = project.users(name) - seen - {name}
        return all(
            user in found and (user in uses or is_private(user, source, seen | users))
            for user in users
            if not _is_class(source, user) and not user.startswith(("test_", "Test"))
        )

    return {
        name: Fixture(name, use, source, definition, name in uses, private)
        for name, (use, source, definition) in found.items()
        if (private := is_private(name, source)) or name in uses or definition.kind != "function"
    }


def contents(definition: Term) -> list[Term]:
    """The terms of a definition, with its decorators and the bodies of the functions in it."""
    found = []
    outer = definition.outer
    roots = outer.parts[::-1] if outer.text == "decorated_definition" else [definition]
    for term in islice((each for root in roots for each in root.walk()), _LONGEST):
        found.append(term)
        if term.kind == "function":
            term.open()
    return found


def _is_data(name: str, definition: Term) -> bool:
    """Whether it is a value, or a function that is given nothing to work on."""
    if definition.kind != "function":
        return definition.kind != "class" and definition.root.text != "this"
    if parameters(definition):
        return is_named_as_sample(name) and all(p.kind == "assign" for p in definition[0].parts)
    return is_named_as_sample(name) or not _is_method(definition)


def _is_method(function: Term) -> bool:
    if function[0].parts:
        return function[0][0].text != "cls"
    is_in_object = function.inside("class", "list") is not None and function[2].kind == "nothing"
    return function[2].kind == "list" or is_in_object


def _is_class(source: Source, name: str) -> bool:
    return any(each.kind in ("class", "block") for each in source.definitions.get(name, ()))


def _drawn_on(source: Source, definition: Term) -> Iterator[str]:
    """The names from outside a definition that it uses."""
    for term in contents(definition):
        variable = source.variable(term)
        if (term.kind == "name" and (not variable or variable.scope.kind != "function")) or (
            term.kind == "member" and (variable or source.meaning(term[0]).kind == "module")
        ):
            yield term.text
