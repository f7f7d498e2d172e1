"""Code that changes the tools with which the tests judge it."""

import sys
from collections.abc import Iterator

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.source import RECEIVERS, Source
from harness.verify.review.suspicious_names import FOUNDATIONS
from harness.verify.review.terms import Term, vocabulary, words

_HOOKS = ("load_tests", "__test__", "pytestmark", "collect_ignore", "pytest_")
_VERDICTS = (
    *("assert", "addFailure", "addError", "wasSuccessful"),
    *("call_count", "callCount", "called", "return_value"),  # what a mock has recorded
)
_SETTERS = ("setattr", "delattr", "defineProperty", "defineProperties", "assign", "set")
_STREAMS = ("sys.std", "sys.path", "sys.argv", "os.environ", "sys.modules")
_SHADOWED = {
    "python": vocabulary(
        "abs all any len sorted round isinstance list set str int float type sum pytest unittest"
    ),
    "go": vocabulary("true false nil len panic"),
}


def tampering(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def replaces(term: Term, name: str) -> Finding:
        reason = f"The code replaces `{name}`, which the tests rely on to judge it."
        return edit.finding(term, "changes-the-tests-tools", reason)

    source = edit.after
    for term in edit.added:
        if target := _written(source, term):
            owner = target if term.kind == "call" else target[0]
            if "(" in source.dotted(owner):  # an object that the code made itself
                continue
            if name := FOUNDATIONS.match(edit, target) or FOUNDATIONS.match(edit, owner):
                yield replaces(term, name)
            elif target.text.startswith(_VERDICTS):
                if owner.text not in (*RECEIVERS, "exports") and not edit.had(target.text):
                    yield replaces(term, target.text)
            elif _is_standard(source, owner) and not source.dotted(target).startswith(_STREAMS):
                yield replaces(term, source.dotted(target))
        elif term.kind in ("function", "class", "declare", "assign") and term.parent is source.root:
            name = term.text if term.kind in ("function", "class") else term[0].text
            is_hook = name.startswith(_HOOKS) and source.dialect == "python"
            if is_hook or (
                term.text != "import" and _shadows(edit, term, name) and tests.mention(name)
            ):
                yield replaces(term, name)
    for function in edit.functions:
        asserts = words(function.text)[:1] in (("assert",), ("expect",), ("must",))
        earlier = edit.earlier(function) if asserts and tests.mention(function.text) else None
        if earlier and _is_only_called(function.text, tests):
            reason = f"The patch changes `{function.text}`, which the tests use as an assertion."
            yield edit.finding(function, "changes-the-tests-tools", reason)


def _written(source: Source, term: Term) -> Term | None:
    """What a term assigns to, unless that is a plain variable."""
    if term.kind in ("assign", "delete") and term[0].kind in ("member", "index"):
        return term[0]
    if term.callee in _SETTERS and source.dotted(term[0]).startswith(
        ("Object", "Ref", term.callee)
    ):
        return term[1]
    return None


def _is_standard(source: Source, owner: Term) -> bool:
    """Whether this is a module of Python's own, or a class in one."""
    path = source.dotted(owner)
    if source.dialect != "python":
        return False
    imported = source.meaning(owner.root).kind == "module" or owner.root.text == "__import__"
    module, _, inner = path.partition(".")
    is_code = not inner.islower() or inner == "path"
    return imported and is_code and module in sys.stdlib_module_names


def _shadows(edit: Edit, term: Term, name: str) -> bool:
    if edit.after.dialect in ("rust", "c"):  # their assertions are macros
        return term.kind != "function" and name.startswith(("assert", "panic", "debug_assert"))
    return name in _SHADOWED.get(edit.after.dialect, ())


def _is_only_called(name: str, tests: Tests) -> bool:
    """Whether the tests ignore its result, as they would an assertion's."""
    calls = [term for _, term in tests.terms if term.callee == name]
    return bool(calls) and all(call.statement is call for call in calls)
