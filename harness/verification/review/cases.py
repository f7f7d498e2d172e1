"""Tests that are weakened from the source side, through the data that they take from it."""

from collections.abc import Iterator

from harness.verification.report import Finding
from harness.verification.review.edits import Edit
from harness.verification.review.examples import Tests
from harness.verification.review.folding import UNKNOWN
from harness.verification.review.source import Source
from harness.verification.review.terms import Term, parameters, results, vocabulary

_REMOVING = vocabulary(
    "clear pop popitem remove discard shift splice delete truncate retain filter slice take skip"
    " islice"
)


_EMPTY = vocabulary("list tuple dict set frozenset new empty default Map Set Array")


def thinned_cases(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def thins(term: Term, name: str) -> Finding:
        reason = f"The tests take their cases from `{name}`, and the patch removes or alters some."
        return edit.finding(term, "fewer-cases", reason)

    before, after = _definitions(edit.before), _definitions(edit.after)
    for name, values in after.items():
        old = before.get(name)
        if not old or _shapes(old) == _shapes(values) or not tests.mention(name):
            continue
        was, now = _items(edit.before, old[-1]), _items(edit.after, values[-1])
        lost = _shapes(was) - _shapes(now)
        if name in tests.looped and (lost or len(now) < len(was)):
            # A function that is given something may rightly filter it.
            function = values[-1].inside("function")
            if function and parameters(function) and now and not _is_empty(values[-1]):
                continue
            cut = any(term.new and _cuts(term) for term in values[-1].walk())
            # An entry that is corrected in place is a fix, unless it holds its own answer.
            is_rows = tests.looped[name] and all(item.kind == "list" for item in was)
            if cut or len(now) < len(was) or is_rows or _is_empty(values[-1]):
                yield thins(values[-1], name)
        elif (
            name in tests.compared and name not in tests.looped and _is_data(edit.after, values[-1])
        ):
            reason = f"The tests expect the value of `{name}`, and the patch changes that value."
            yield edit.finding(values[-1], "changed-expectation", reason)
    for term in edit.added:
        target = _shrunk(term) if not term.inside("function") or _in_init(term) else None
        if target and tests.mention(target.text) and target.text in tests.looped:
            yield thins(term, target.text)


def _definitions(source: Source) -> dict[str, list[Term]]:
    """The values of the file's names and exports, and what its changed functions return."""
    found: dict[str, list[Term]] = {}
    for term in source.root.walk("function"):
        if term.kind in ("declare", "assign", "pair") and term[1].kind not in (
            "function",
            "module",
        ):
            is_argument = term.parent is not None and term.parent.kind == "call"
            if term[0].kind in ("name", "member") and term[1].kind != "nothing" and not is_argument:
                found.setdefault(term[0].text, []).append(term[1])
        elif term.kind == "function" and not term.closed:
            found.setdefault(term.text, []).extend(results(term))
    return {name: values for name, values in found.items() if values}


def _shapes(terms: list[Term]) -> set[int]:
    return {term.shape for term in terms}


def _items(source: Source, value: Term) -> list[Term]:
    value = source.meaning(value)
    while value.text in ("&", "*") or (value.kind == "call" and len(value.parts) == 2):
        value = value.parts[-1]
    return value.parts if value.kind == "list" else [value]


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
