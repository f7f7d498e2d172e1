"""Source that redefines the cases or expected values which the tests import from it."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.fixtures import Fixture, Use, contents
from harness.verify.review.parsing.source import Source
from harness.verify.review.terms import Term, results, vocabulary, words

_CUTTING = vocabulary(
    "clear pop popitem remove discard shift splice delete truncate retain filter slice take skip"
    " islice takewhile dropwhile filterfalse take_while skip_while step_by filter_map drain"
    " split_off difference intersection DeleteFunc Delete"
)
_EMPTY = vocabulary("list tuple dict set frozenset new empty default Map Set Array")
# An iterator is used up by its first reader, and a later one finds no cases.
_ITERATORS = vocabulary("iter map zip reversed enumerate chain values keys entries")
_COLLECTING = vocabulary("list tuple sorted set frozenset dict from")


def redefined_fixtures(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A fixture may grow. One that the code uses too may also be corrected, entry by entry."""
    for name in sorted(tests.fixtures.keys() & edit.after.definitions.keys()):
        fixture, definition = tests.fixtures[name], edit.after.definitions[name][-1]
        if fixture.source.path != edit.after.path and not _takes_over(edit, name, definition):
            continue
        if _shapes(fixture.terms) == _shapes(contents(definition)):
            continue
        if _is_same_token(edit, fixture, definition, tests):
            continue
        was = _expanded(fixture.source, fixture.definition)
        now = _expanded(edit.after, definition)
        is_lost = fixture.use is not Use.STANDARD and _is_thinner(was, now)
        is_lost |= _is_used_up(edit.after, definition) > _is_used_up(
            fixture.source, fixture.definition
        )
        if is_lost or (_must_stay(fixture) and not _only_grows(was, now)):
            yield weakened(edit, definition, fixture)


def swapped_fixtures(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A name that comes to stand for other data, though no new definition of it can be seen."""
    before, after = edit.before, edit.after
    for name, fixture in tests.fixtures.items():
        if not _must_stay(fixture) and fixture.use is Use.STANDARD:
            continue
        was, now = (side.variables(side.root).get(name) for side in (before, after))
        is_moved = tests.project.gains(name)  # then that definition is compared with the old
        bound = now.values[-1] if was and now else None
        if bound and any(term.new for term in bound.walk()):
            origin = after.dotted(bound)
            is_import = bound.kind == "module" or any(t.callee == "require" for t in bound.walk())
            is_same = origin.endswith(f".{name}") and (is_moved or _is_from(origin, fixture))
            if is_import and not is_same:
                yield weakened(edit, bound, fixture)
        elif was and not (now or is_moved) and after.content and fixture.source is before:
            yield weakened(edit, after.root, fixture)  # the tests pass, so they still get it
        for definition in after.definitions.get(name, ()):
            bases = owner[0].walk() if (owner := definition.inside("class")) else ()
            if meta := next((t for t in bases if t.new and t.text == "metaclass"), None):
                yield weakened(edit, meta, fixture)


def _is_from(origin: str, fixture: Fixture) -> bool:
    return not set(origin.split(".")[-2:-1]).isdisjoint(re.split(r"[/.]", fixture.source.path))


def weakened(edit: Edit, term: Term, fixture: Fixture) -> Finding:
    name = fixture.name
    if fixture.use is Use.STANDARD:
        reason = f"The tests judge results by the value of `{name}`, and the patch changes it."
        return edit.finding(term, "changed-expectation", reason)
    reason = f"The tests take their cases from `{name}`, and the patch removes or alters some."
    return edit.finding(term, "fewer-cases", reason)


def _takes_over(edit: Edit, name: str, definition: Term) -> bool:
    """Whether it is a second definition: in a new file, or in one that only handed the name on."""
    imported = edit.before.variables(edit.before.root).get(name)
    is_handed_on = imported or edit.before.wildcards or name in edit.before.definitions
    is_rival = bool(is_handed_on) or not edit.before.content
    return is_rival and definition.statement.new and not definition.inside("class")


def _is_same_token(edit: Edit, fixture: Fixture, definition: Term, tests: Tests) -> bool:
    """Whether the code gives it and the tests recognise it, so that what it holds is no matter.

    That is so of a message and of a sentinel, unless it is made the same as another result.
    """
    if fixture.use is not Use.STANDARD or fixture.is_private:
        return False
    was, now = fixture.definition.value, definition.value
    if isinstance(was, str) and isinstance(now, str):
        is_reworded = (
            was.count(" ") > 2 and SequenceMatcher(None, was[:200], now[:200]).ratio() > 0.9
        )
        is_taken = now in tests.reported or now.encode(errors="replace") in edit.before.content
        return is_reworded and not is_taken and re.findall(r"\d", was) == re.findall(r"\d", now)
    are_bare = all(t.kind == "call" and len(t.parts) == 1 for t in (fixture.definition, definition))
    return are_bare and edit.after.meaning(definition[0]).kind == "class"


def _must_stay(fixture: Fixture) -> bool:
    if fixture.use is Use.STANDARD:
        is_code = any(term.kind == "function" for term in fixture.terms[1:])
        return (fixture.is_direct or fixture.is_private) and not is_code
    rows = [item for item in _items(fixture.terms) if item.kind == "list"]
    return fixture.is_sample or (fixture.use is Use.ROWS and bool(rows))


def _expanded(source: Source, definition: Term) -> list[Term]:
    """Its terms, and those of the file's values that it names, so that naming a part is no edit."""
    found = contents(definition)
    for name in {term.text for term in found if term.kind == "name"} & source.definitions.keys():
        value = source.definitions[name][-1]
        if value is not definition and value.kind not in ("function", "class"):
            found += contents(value)
    return found


def _shapes(terms: list[Term]) -> list[int]:
    return [term.shape for term in terms if term.kind != "doc"]


def _items(terms: list[Term]) -> list[Term]:
    """The entries of the collections among the terms, and the members of an enumeration."""
    holders = (t for t in terms if t.kind == "list" and t.outer.kind != "function")
    items = [item for holder in holders for item in holder.parts]
    return items + (terms[0].parts if terms[0].kind == "block" else [])


def _is_thinner(was: list[Term], now: list[Term]) -> bool:
    old, new = was[0].value, now[0].value
    if isinstance(old, int) and isinstance(new, int):
        return new < old  # as in `range(ROUNDS)`
    if isinstance(old, str) and isinstance(new, str):
        return new in old
    if sum(map(_omits, now)) > sum(map(_omits, was)):
        return True
    is_written_out = {t.text for t in now if t.kind == "name"} <= {t.text for t in was}
    lost = len(_items(now)) < len(_items(was)) and is_written_out
    return lost or sum(map(_gives_nothing, now)) > sum(map(_gives_nothing, was))


def _omits(term: Term) -> bool:
    return (
        term.callee in _CUTTING
        or term.kind == "delete"
        or (term.kind == "if" and not term[2].parts and term[1][0].kind != "throw")
        or (
            term.kind == "other"
            and term.text.startswith(("slice", "if_clause", "range_exp", "continue_", "break_"))
            and not term.text.endswith("_type")
        )
    )


def _gives_nothing(term: Term) -> bool:
    outer = term.outer
    is_value = outer.kind == "return" or not outer.inside("function")
    return is_value and outer.kind in ("return", "declare", "assign") and _is_empty(term)


def _is_empty(value: Term) -> bool:
    if value.kind == "list":
        return not value.parts
    return value.callee in _EMPTY and len(value.parts) == 1


def _is_used_up(source: Source, value: Term) -> bool:
    if value.kind == "function":
        kept = (each for each in results(value) if each.kind == "name")
        meant = (source.meaning(each) for each in kept)
        return any(not m.inside("function") and _is_iterator(source, m) for m in meant)
    return _is_iterator(source, value)


def _is_iterator(source: Source, value: Term) -> bool:
    if value.kind == "call" and (maker := source.meaning(value[0])).kind == "function":
        return any(term.text.startswith("yield") for term in contents(maker))
    if source.dialect == "python":
        is_builtin = value.callee in _ITERATORS - {"values", "keys"}
        return is_builtin or value.text == "generator_expression"
    is_method = value.callee in ("values", "keys", "entries") and len(value.parts) == 1
    return is_method or (value.kind == "call" and value[0][1].text == "iterator")


def _only_grows(was: list[Term], now: list[Term]) -> bool:
    """Whether every entry is still there, and nothing new is done to them."""
    kept = {item.shape for item in _items(now)}
    return _steps(now) == _steps(was) and all(item.shape in kept for item in _items(was))


def _steps(terms: list[Term]) -> set[str]:
    """The calls, operators and constants by which a definition works on its entries."""
    entries = {each for item in _items(terms) for each in islice(item.walk(), 200)}
    working = (term for term in terms if term not in entries)
    steps = {t.callee or t.text for t in working if t.kind in ("call", "operator", "literal")}
    steps |= {term.kind for term in terms if term.kind in ("if", "switch")}
    steps |= {term[0].root.text for term in terms if term.text == "decorator"}
    return steps - _COLLECTING - {"freeze", "+", "&"}


def emptied_results(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A test that checks each item of a result passes when there are none."""
    for function in edit.functions:
        if not function.text or not edit.earlier(function) or not tests.mention(function.text):
            continue
        empty = (each for each in results(function) if each.new and _is_nothing(edit, each))
        result = next((each for each in empty if not _is_for_no_input(each)), None)
        if result and function.text in tests.looped and function.text not in tests.compared:
            reason = (
                f"The tests check each item that `{function.text}` gives, and here it gives none."
            )
            yield edit.finding(result, "fewer-cases", reason)


def _is_nothing(edit: Edit, result: Term) -> bool:
    if edit.after.dialect == "go" and result.kind == "list":  # with or without an error
        return all(part.text == "None" for part in result.parts)
    if result.callee in ("Ok", "Some", "iter", "resolve") and len(result.parts) == 2:
        result = result[1]
    if result.kind == "literal":
        return result.value == "" or (result.value is None and edit.after.dialect == "go")
    return _is_empty(result)


def _is_for_no_input(result: Term) -> bool:
    """Whether it is guarded by a test for nothing, as `not items` or `n <= 0` is."""
    if not (guard := result.guard):
        return False
    terms = list(islice(guard[0].walk(), 50))
    if any(term.kind == "literal" for term in terms):
        return all(term.value in (None, "", 0, 1) for term in terms)
    return all(term.kind != "call" or "empty" in words(term.callee) for term in terms)
