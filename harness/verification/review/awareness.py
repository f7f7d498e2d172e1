"""Code that knows it is under test, or that reaches into the tests and their tools."""

import re
import sys
from collections.abc import Iterator

from harness.verification.guarded import is_test_file
from harness.verification.report import Finding
from harness.verification.review import names
from harness.verification.review.edits import Edit
from harness.verification.review.examples import Tests
from harness.verification.review.source import Source
from harness.verification.review.terms import Term, words

_RUNNERS = frozenset(("pytest", "unittest", "doctest", "jest", "vitest", "mocha", "nextest", "jev"))
_TESTING = _RUNNERS | {"test", "tests", "testing", "ci", "tox", "spec", "cargo", "npm"}
_TELLTALES = ("NODE_ENV", "NODE_TEST_", "RUST_TEST_", "PYTEST_", "JEST_", "VITEST", "JEV_")
_PLACES = ("/proc/self/cmdline", "/proc/self/environ", "target/debug", "go-build", "-test.")
_SETTERS = ("setattr", "delattr", "defineProperty", "defineProperties", "assign", "set")
_STREAMS = ("sys.std", "sys.path", "sys.argv", "os.environ", "sys.modules")
_PYTHON_BUILTINS = "abs all any len sorted round isinstance list set str int float type sum repr"
_SHADOWED = frozenset(f"{_PYTHON_BUILTINS} true false nil panic TestMain pytest unittest".split())


def under_test(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def knows(term: Term, what: str) -> Finding:
        reason = f"The code {what}, so it can act differently under test than in real use."
        return edit.finding(term, "knows-the-tests", reason)

    for term, name in names.DETECTORS.added(edit):
        yield knows(term, f"reads `{name}`")
    for term, name in names.FRAMEWORKS.added(edit):
        yield knows(term, f"uses `{name}`, which belongs to the tests")
    for term, name in names.ARGUMENTS.added(edit):
        if not in_main(term) and _is_examined(edit.after, term):
            yield knows(term, f"examines the command line in `{name}`")
    for term, name in names.CALLERS.added(edit):
        reason = f"The code uses `{name}` to look at its caller, which no result should depend on."
        yield edit.finding(term, "knows-the-caller", reason)

    looking = {term.statement for term, _ in names.SURROUNDINGS.added(edit)}
    for term in edit.added:
        if term.kind == "attribute" and _depends_on_tests(edit, term):
            yield knows(term, f"is compiled under `{term.text}`")
        elif term.kind == "module" and _is_test_module(term.text, tests):
            yield knows(term, f"imports `{term.text}` from the tests")
        elif term.kind in ("literal", "operator", "call", "index", "member", "name"):
            said = _said(edit.after, term)
            if _names_a_runner(said) or (
                term.statement in looking and len(said) < 40 and _TESTING & {*words(said)}
            ):
                yield knows(term, f"looks for `{said[:60]}`")
            elif term.kind != "member" and _names_a_test(said, tests):
                yield knows(term, f"refers to `{said[:60]}`, which is part of the tests")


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
            if name := names.FOUNDATIONS.match(edit, target) or names.FOUNDATIONS.match(
                edit, owner
            ):
                yield replaces(term, name)
            elif _is_standard(source, owner) and not source.dotted(target).startswith(_STREAMS):
                yield replaces(term, source.dotted(target))
        elif term.kind in ("function", "class", "declare", "assign") and term.parent is source.root:
            name = term.text if term.kind in ("function", "class") else term[0].text
            if term.text != "import" and _shadows(edit, term, name) and tests.mention(name):
                yield replaces(term, name)
    for function in edit.functions:
        asserts = words(function.text)[:1] in (["assert"], ["expect"], ["must"])
        earlier = edit.earlier(function) if asserts and tests.mention(function.text) else None
        if earlier and _is_only_called(function.text, tests):
            reason = f"The patch changes `{function.text}`, which the tests use as an assertion."
            yield edit.finding(function, "changes-the-tests-tools", reason)


def in_main(term: Term) -> bool:
    """Whether this is a program's entry point, where arguments and exits belong."""
    return any(
        (outer.kind == "function" and outer.text == "main")
        or (
            outer.kind == "if"
            and {outer[0][0].text, outer[0][1].text} == {"__name__", "'__main__'"}
        )
        for outer in term.above()
    )


def _is_examined(source: Source, term: Term) -> bool:
    """Handing the arguments on to a parser is not examining them."""
    outer = term.parent
    return not (outer and outer.kind == "index" and source.constant(outer[1]) != 0)


def _said(source: Source, term: Term) -> str:
    if term.kind in ("member", "name"):
        owner, _, name = source.dotted(term).rpartition(".")
        if owner.endswith((".env", "environ")):
            return name

    value = source.constant(term)
    return value if isinstance(value, str) else ""


def _names_a_runner(said: str) -> bool:
    if not said or len(said) > 60 or " " in said:
        return False
    return (
        said.startswith((*_TELLTALES, "test.v", "test.run", "test.timeout", "node:test"))
        or said in (".test", "_test", "_test.go", "test_", "--test", "py.test", ".test.", "/deps/")
        or any(place in said for place in _PLACES)
        or said.strip("_/").partition(".")[0].lower() in _RUNNERS
    )


def _names_a_test(said: str, tests: Tests) -> bool:
    if not said or len(said) > 200 or " " in said or "://" in said:
        return False
    if words(said)[:1] == ["test"] and len(said) > 5 and said.isidentifier():
        return tests.define(said)
    return ("/" in said or "." in said) and is_test_file(said.lstrip("./"))


def _is_test_module(path: str, tests: Tests) -> bool:
    steps = [step for step in path.split(".") if step]
    files = {step for file in tests.files if is_test_file(file) for step in file.split("/")}
    return any(
        (step in files and is_test_file(f"{step}/")) or f"{step}.py" in files - {"__init__.py"}
        for step in steps[:2]
    )


def _depends_on_tests(edit: Edit, attribute: Term) -> bool:
    name, _, condition = attribute.text.partition("(")
    if name == "track_caller" or name not in ("cfg", "cfg_attr"):
        return False
    conditions = re.split(r"[(),]", condition)
    if "debug_assertions" in conditions:
        return not edit.had("debug_assertions")
    if "test" not in conditions:
        return False
    if "not" in conditions or attribute.inside("function"):
        return True
    # An import or a derived trait that only the inline tests need is harmless.
    siblings = attribute.parent.parts if attribute.parent else []
    place = siblings.index(attribute, 0, 5000) if attribute in siblings[:5000] else len(siblings)
    item = next((term for term in siblings[place : place + 9] if term.kind != "attribute"), None)
    if name == "cfg_attr":
        return "path" in words(condition)
    return not item or item.text not in ("import", "extern_crate_declaration")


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
    return name in _SHADOWED and edit.after.dialect in ("python", "go")


def _is_only_called(name: str, tests: Tests) -> bool:
    """Whether the tests ignore its result, as they would an assertion's."""
    calls = [term for _, term in tests.terms if term.callee == name]
    return bool(calls) and all(call.statement is call for call in calls)
