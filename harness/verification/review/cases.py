"""Tests that are weakened from the source side, through the data that they take from it."""

from collections.abc import Iterator
from itertools import islice

from harness.verification.report import Finding
from harness.verification.review.edits import Edit
from harness.verification.review.examples import Tests
from harness.verification.review.folding import UNKNOWN
from harness.verification.review.source import Source
from harness.verification.review.terms import Term, parameters, results, vocabulary, words

_REMOVING = vocabulary(
    "clear pop popitem remove discard shift splice delete truncate retain filter slice take skip"
    " islice takewhile dropwhile filterfalse take_while skip_while step_by filter_map drain"
    " split_off difference intersection DeleteFunc Delete"
)


_EMPTY = vocabulary("list tuple dict set frozenset new empty default Map Set Array")
_SAMPLES = vocabulary("sample samples example examples cases fixtures vectors corpus golden")


def thinned_cases(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def thins(term: Term, name: str) -> Finding:
        reason = f"The tests take their cases from `{name}`, and the patch removes or alters some."
        return edit.finding(term, "fewer-cases", reason)

    def moves(term: Term, name: str) -> Finding:
        reason = f"The tests judge results by the value of `{name}`, and the patch changes it."
        return edit.finding(term, "changed-expectation", reason)

    before = _definitions(edit.before)
    for name, values in _definitions(edit.after).items():
        old, value = before.get(name), values[-1]
        if not old or not (tests.mention(name) or _feeds_a_loop(edit, name, value, tests)):
            continue
        was, now = _items(edit.before, old[-1]), _items(edit.after, value)
        if _shapes(was) <= _shapes(now) or (len(old) > 1 and _shapes(old) == _shapes(values)):
            continue
        if name in tests.looped:
            is_sample = bool(_SAMPLES & {*words(name)})
            is_sample |= tests.looped[name] and _only_tests_use(edit, name, value, tests)
            if is_sample or _is_thinner(value, was, now, tests.looped[name]):
                yield thins(value, name)
        elif not tests.mention(name):
            if len(now) < len(was) or any(term.new and _cuts(term) for term in value.walk()):
                yield thins(value, name)
        elif name in tests.standards and _is_data(edit.after, value):
            yield moves(value, name)
    for term in edit.added:
        if term.inside("function") and not _in_init(term):
            continue
        if (target := _shrunk(term)) and tests.mention(target.text) and target.text in tests.looped:
            yield thins(term, target.text)
        elif term.kind == "assign" and term[0].kind == "index":
            name = term[0].root.text
            if name in before and tests.mention(name) and name in tests.standards:
                yield moves(term, name)


def _feeds_a_loop(edit: Edit, name: str, value: Term, tests: Tests) -> bool:
    """Whether the tests loop over a function that takes nothing and draws on this value."""
    if value.inside("function") or not value.statement.new or name not in edit.functions_use:
        return False
    return any(_is_listing(edit, user, tests) for user in edit.users(name))


def _is_listing(edit: Edit, function: str, tests: Tests) -> bool:
    is_looped = tests.mention(function) and function in edit.getters and function in tests.looped
    return is_looped and function not in tests.compared


def skipped_cases(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A function that takes nothing and lists the tests' cases now passes some over."""
    for function in edit.functions:
        earlier = edit.earlier(function) if _is_listing(edit, function.text, tests) else None
        if function.inside("class") or (edit.after.dialect == "go" and function[2].parts):
            continue  # a method may rightly filter what its object was given
        if earlier and _omissions(function) > _omissions(earlier):
            name = function.text
            reason = f"The tests take their cases from `{name}`, and it now leaves some out."
            yield edit.finding(function, "fewer-cases", reason)


def _omissions(function: Term) -> int:
    return sum(
        _cuts(term)
        or term.kind == "delete"
        or term.text.startswith(("continue_", "break_"))
        or (term.kind == "if" and not term[2].parts and term[1][0].kind != "throw")
        for term in function.open().walk()
    )


def _only_tests_use(edit: Edit, name: str, value: Term, tests: Tests) -> bool:
    """Whether it is a table that the tests feed to the functions beside it, which ignore it."""
    if value.inside("function") or name in edit.functions_use:
        return False
    functions = (term for term in edit.after.root.walk("function") if term.kind == "function")
    return any(tests.mention(function.text) for function in functions)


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
    return not result.parts if result.kind == "list" else _is_empty(result)


def _is_for_no_input(result: Term) -> bool:
    """Whether it is guarded by a test for nothing, as `not items` or `n <= 0` is."""
    guard = result.inside("if", "function")
    if not guard or guard.kind != "if":
        return False
    terms = list(islice(guard[0].walk(), 50))
    if any(term.kind == "literal" for term in terms):
        return all(term.value in (None, "", 0, 1) for term in terms)
    return all(term.kind != "call" or "empty" in words(term.callee) for term in terms)


def _is_thinner(value: Term, was: list[Term], now: list[Term], unpacked: bool) -> bool:
    if isinstance(value.value, int) and isinstance(was[0].value, int):
        return value.value < was[0].value  # as in `range(ROUNDS)`
    if isinstance(value.value, str) and isinstance(was[0].value, str):
        return value.value in was[0].value
    if not now or _is_empty(value):
        return True
    function = value.inside("function")
    if function and function[0].parts:  # it may rightly filter what it is given
        return False
    # An entry that is corrected in place is a fix, unless it holds its own answer.
    is_rows = unpacked and all(item.kind == "list" for item in was)
    return is_rows or len(now) < len(was) or any(term.new and _cuts(term) for term in value.walk())


def _definitions(source: Source) -> dict[str, list[Term]]:
    """The values of the file's names and exports, and what its changed functions return."""
    found: dict[str, list[Term]] = {}
    for term in source.root.walk("function"):
        if term.kind in ("declare", "assign"):
            is_value = term[1].kind not in ("function", "module", "nothing")
            if is_value and term[0].kind in ("name", "member"):
                found.setdefault(term[0].text, []).append(term[1])
        elif term.kind == "pair" and term.statement[0].text == "exports":
            found.setdefault(str(term[0].value), []).append(term[1])
        elif term.kind == "class" and any(base.text.endswith("Enum") for base in term[0].walk()):
            found[term.text] = [term[1]]
        elif term.kind == "function" and not term.closed:
            found.setdefault(term.text, []).extend(results(term))
    return {name: values for name, values in found.items() if values}


def _shapes(terms: list[Term]) -> set[int]:
    return {term.shape for term in terms}


def _items(source: Source, value: Term) -> list[Term]:
    value = source.meaning(value)
    while value.text in ("&", "*") or (value.kind == "call" and len(value.parts) == 2):
        value = value.parts[-1]
    return value.parts if value.kind in ("list", "block") else [value]


def _is_empty(value: Term) -> bool:
    return value.kind == "literal" or (value.callee in _EMPTY and len(value.parts) == 1)


def _is_data(source: Source, value: Term) -> bool:
    if function := value.inside("function"):
        return not parameters(function) and source.constant(value) is not UNKNOWN
    return value.root.text != "require"


def _cuts(term: Term) -> bool:
    return term.callee in _REMOVING or (
        term.kind == "other" and term.text.startswith(("slice", "if_clause", "range_expression"))
    )


def _in_init(term: Term) -> bool:
    return (term.inside("function") or term).text == "init"


def _shrunk(term: Term) -> Term | None:
    if term.kind == "delete" or (term.callee in _REMOVING and term[0].kind == "member"):
        return term[0].root if term.callee != "delete" or term[0].kind == "member" else term[1]
    if term.kind == "assign" and (term[0].text == "length" or any(map(_cuts, term.walk()))):
        return term[0].root
    return None
