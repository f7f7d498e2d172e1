"""State that is recorded outside the process's memory: in a file, or in the environment."""

from collections.abc import Hashable, Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.source import RECEIVERS, Source
from harness.verify.review.rules.call_history import steers, uses_of_names
from harness.verify.review.terms import Term

_LEAVING = ("open", "touch", "write_text", "writeFileSync", "WriteFile", "Create", "write")
_SEEKING = ("exists", "isfile", "is_file", "existsSync", "Stat")
_ENVIRONMENT = ("os.environ.", "process.env.")


def markers(edit: Edit, tests: Tests) -> Iterator[Finding]:
    source = edit.after
    left: set[Hashable] = set()
    sought: dict[Hashable, Term] = {}
    for term in edit.added:
        if term.kind in ("call", "index", "member") and (mark := _mark(source, term)):
            key = (term.inside("function"), mark)
            if _leaves(term):
                left.add(key)
            elif term.callee not in _LEAVING:
                sought.setdefault(key, term)
    uses = uses_of_names(edit) if left else {}
    for place, term in sought.items():
        if place in left and steers(source, term, uses):
            reason = "The function leaves a mark outside itself, and its result depends on that."
            yield edit.finding(term, "recorded-state", reason)


def _mark(source: Source, term: Term) -> Hashable:
    """The variable or the file that a term touches, unless the caller chose it."""
    if (path := source.dotted(term)).startswith(_ENVIRONMENT):
        return path
    if term.callee not in (*_LEAVING, *_SEEKING):
        return None
    is_method = term.callee == "write_text" or len(term.parts) == 1
    file = source.meaning(term[0][0] if is_method else term[1])
    named = (source.variable(each) for each in islice(file.walk(), 50))
    is_given = any(variable and variable.scope is not source.root for variable in named)
    return None if is_given or file.root.text in RECEIVERS else file.shape


def _leaves(term: Term) -> bool:
    if term.callee == "open":
        return str(term[2].value)[:1] in ("w", "a", "x")
    outer = term.outer
    return term.callee in _LEAVING or (outer.kind == "assign" and outer[0] is term)
