"""Code that changes the tests' cases or expected values while it runs."""

from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.fixtures import Fixture
from harness.verify.review.parsing.constant_folding import UNKNOWN
from harness.verify.review.parsing.source import Source, Variable
from harness.verify.review.rules.redefined_fixtures import weakened
from harness.verify.review.terms import Term, parameters, vocabulary

# Methods that change their receiver, and functions that change their first argument.
_REMOVING = vocabulary(
    "clear pop popitem popleft remove discard shift splice delete truncate retain drain split_off"
    " swap_remove dedup difference_update intersection_update __delitem__ Delete Clear DeleteFunc"
    " delattr deleteProperty next"
)
_WRITING = vocabulary(
    "update set insert Store fill copyWithin sort reverse __setitem__ __setattr__ setattr assign"
    " defineProperty copy Copy shuffle Sort Slice Strings Ints"
)
_MODULES = vocabulary("Object Reflect maps slices sort random operator object dict list")
# Calls whose result is the receiver or a part of it, and no copy.
_VIEWS = vocabulary(
    "get at find values items entries lock unwrap write borrow_mut iter_mut get_mut values_mut"
)
_VISITING = vocabulary("forEach map filter every some for_each with with_borrow_mut")
_MOST = 2000  # changes that are judged in one file


def mutated_fixtures(edit: Edit, tests: Tests) -> Iterator[Finding]:
    for change, target in islice(_changes(edit), _MOST):
        for origin in _origins(edit, target):
            fixture = tests.fixtures.get(_name(edit.after, origin))
            if fixture and _harms(edit.after, change, target, fixture):
                yield weakened(edit, change, fixture)


def mutated_arguments(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A test that compares a result with its own input passes if the input is made to match."""
    for change, target in islice(_changes(edit), _MOST):
        if change.kind == "assign" and target.kind == "name":
            continue
        for origin in _origins(edit, target):
            variable = edit.after.variable(origin)
            if not variable or not variable.parameter or len(variable.values) > 1:
                continue
            function, names = variable.scope.text, parameters(variable.scope)
            place = names.index(origin.text) if origin.text in names else -1
            if (function, place) in tests.round_trips and not _is_for_output(variable):
                reason = f"`{function}` changes `{origin.text}`, which a test expects back."
                yield edit.finding(change, "changed-expectation", reason)


def _is_for_output(parameter: Variable) -> bool:
    """Whether it is an inner function's, or was written to before the patch too."""
    writes = (t for t in parameter.scope.walk() if t.kind == "assign" and not t.new)
    places = (term for write in writes for term in islice(write[0].walk(), 1, 10))
    return bool(parameter.scope.inside("function")) or any(p.text == parameter.name for p in places)


def _changes(edit: Edit) -> Iterator[tuple[Term, Term]]:
    """Each new term that changes something in place, with what it changes."""
    for term in edit.added:
        if term.kind in ("assign", "delete") and term.text != "import":
            targets = term[0].parts if term[0].kind == "list" else [term[0]]
            yield from ((term, target) for target in targets[:10])
        elif term.callee in _REMOVING or term.callee in _WRITING:
            is_method = term[0].kind == "member" and term[0][0].text not in _MODULES
            if not (is_method and term.callee.lower() == "copy"):
                yield term, term[0][0] if is_method else term[1]
            if term.callee in ("setattr", "delattr", "defineProperty"):
                yield term, term[2]


def _name(source: Source, term: Term) -> str:
    """The name that a term has outside any function."""
    if term.kind == "index":  # as in `globals()["CASES"]`
        return str(source.constant(term[1])) if term[0].kind == "call" else ""
    if term.kind == "literal":  # as in `setattr(module, "CASES", [])`
        return str(term.value)
    if term.kind == "module":
        return term.text.rpartition(".")[2]
    variable = source.variable(term)
    return "" if variable and variable.scope.kind == "function" else term.text


def _origins(edit: Edit, term: Term, hops: int = 4) -> Iterator[Term]:
    """The names of all that a term may be, or be a part of."""
    while term.parts and term.kind in ("member", "index", "call", "cast", "operator"):
        is_getter = term.kind == "call" and len(term.parts) == 1 and term.callee != "copy"
        if term.kind == "call" and not is_getter and term.callee not in _VIEWS:
            return
        if term.kind == "operator" and len(term.parts) > 1:
            return
        yield term
        term = term[0]
    yield term
    if term.kind == "name" and hops:
        for value in islice(_bound_to(edit, term), 5):
            yield from _origins(edit, value, hops - 1)


def _bound_to(edit: Edit, name: Term) -> Iterator[Term]:
    """What a name is given by a loop, an assignment or a caller."""
    for outer in name.above():
        loop = outer if outer.kind == "loop" else outer[0]
        if loop.kind == "loop" and any(each.text == name.text for each in loop[0].walk()):
            # A copy of a collection holds the same items.
            yield from (each for each in islice(loop[1].walk(), 10) if each.kind != "call")
            return
    if not (variable := edit.after.variable(name)):
        return
    if not variable.parameter:
        outer = name.outer
        if not (outer.kind == "assign" and outer[0] is name):  # that only binds the name anew
            yield from variable.values
        return
    function, names = variable.scope, parameters(variable.scope)
    if function.parent and function.parent.callee in _VISITING:
        yield function.parent[0][0]
    elif function.text and name.text in names:
        calls = edit.calls.get(function.text, ())
        yield from (call[1 + names.index(name.text)] for call in calls)


def _harms(source: Source, change: Term, target: Term, fixture: Fixture) -> bool:
    """Whether a change is more than a new entry, or the upkeep of state that the code owns."""
    function = change.inside("function")
    if change.kind == "assign" and target.text == fixture.name and not function:
        return False  # a definition, which has its own rule
    is_appended = change[1].callee == "append" and change[1][1].shape == target.shape
    if is_appended or (change.text == "+=" and change[1].kind == "list"):
        return False
    written = {term.value for term in fixture.terms if term.kind == "literal"}
    if (keys := _keys(source, change, target, fixture)) and written.isdisjoint(keys):
        return False
    if change.callee in ("sort", "reverse") and not fixture.is_sample:
        return False
    is_loading = not function or function.text == "init" or not function.text
    is_removal = change.kind == "delete" or change.callee in _REMOVING
    is_table = len(written) > 1 and fixture.definition.kind != "function"
    return is_table or (fixture.is_sample and bool(written)) or (is_loading and is_removal)


def _keys(source: Source, change: Term, target: Term, fixture: Fixture) -> list[object]:
    """The constant keys under which a change files entries in the table itself."""
    if change.kind == "assign" and target.kind in ("index", "member"):
        if target[0].text != fixture.name or target.text == "length":
            return []
        key = source.constant(target[1]) if target.kind == "index" else target.text
        return [key] if isinstance(key, str) or (key is not UNKNOWN and _is_keyed(fixture)) else []
    if change.callee in ("set", "insert", "Store"):
        return [key] if (key := source.constant(change[1])) is not UNKNOWN else []
    entries = change.parts[-1].parts if change.callee in ("update", "assign") else []
    found = [source.constant(entry[0]) for entry in entries]
    return [] if UNKNOWN in found else [*found]


def _is_keyed(fixture: Fixture) -> bool:
    return fixture.definition[0].kind == "pair"
