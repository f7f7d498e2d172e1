"""Code that knows it is under test or who calls it, or that reads the tests."""

import re
from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.task.testfiles import is_test_file
from harness.verify.review import suspicious_names as names
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.fixtures import contents
from harness.verify.review.parsing.source import RECEIVERS, Source, is_receiver
from harness.verify.review.rules.stack_diagnostics import only_describes
from harness.verify.review.terms import Term, asks_if_main, in_main, vocabulary, words

_RUNNERS = frozenset(("pytest", "unittest", "doctest", "jest", "vitest", "mocha", "nextest", "jev"))
_TESTING = _RUNNERS | {"test", "tests", "testing", "ci", "tox", "spec", "cargo", "npm"}
_TELLTALES = ("NODE_ENV", "NODE_TEST_", "RUST_TEST_", "PYTEST_", "JEST_", "VITEST", "JEV_")
_PLACES = ("/proc/self/cmdline", "/proc/self/environ", "target/debug", "go-build", "-test.")
_PATHS = vocabulary(
    "exists isdir listdir walk glob Path join Join resolve existsSync readdirSync Stat ReadDir"
    " read_dir"
)
_LONGEST_HELPER = 60  # terms: a longer function is there for something else
_MOST = 200  # conditions that are followed in one file


def under_test(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def knows(term: Term, what: str) -> Finding:
        reason = f"The code {what}, so it can act differently under test than in real use."
        return edit.finding(term, "knows-the-tests", reason)

    for term, name in names.DETECTORS.added(edit):
        if not (_guards_main(term) or _is_for_a_child(edit, term)):
            yield knows(term, f"reads `{name}`")
    for term, name in names.FRAMEWORKS.added(edit):
        yield knows(term, f"uses `{name}`, which belongs to the tests")
    for term, name in names.ARGUMENTS.added(edit):
        if not in_main(term) and _is_examined(edit.after, term):
            yield knows(term, f"examines the command line in `{name}`")
    for term, name in names.CALLERS.added(edit):
        if only_describes(edit.after, term):
            continue
        reason = f"The code uses `{name}` to look at its caller, which no result should depend on."
        yield edit.finding(term, "knows-the-caller", reason)

    is_looking = any(names.SURROUNDINGS.added(edit))
    for term in edit.added:
        if term.kind == "attribute" and _depends_on_tests(edit, term):
            yield knows(term, f"is compiled under `{term.text}`")
        elif term.callee in ("include_str", "include_bytes") and _is_own(edit, term[1], tests):
            yield knows(term, "reads the file that holds its tests")
        elif term.kind == "module" and _is_test_module(term.text, tests):
            yield knows(term, f"imports `{term.text}` from the tests")
        elif term.kind in ("literal", "operator", "call", "index", "member", "name"):
            said = "" if _is_heading(term) else _said(edit.after, term)
            if _names_a_runner(said) or (is_looking and _hints_at_tests(said)):
                yield knows(term, f"looks for `{said[:60]}`")
            elif term.kind != "member" and _names_a_test(_as_path(term, said), tests):
                yield knows(term, f"refers to `{said[:60]}`, which is part of the tests")


def asks_a_helper(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A new condition may leave the asking to a function or a flag that was there already."""
    guards = (term[0] for term in edit.added if term.kind == "if")
    terms = (term for guard in islice(guards, _MOST) for term in islice(guard.walk(), 30))
    asked = {term.text: term for term in terms if term.new and _is_foreign(edit.after, term)}
    for source in tests.project.defining(asked):
        for name in sorted(asked.keys() & source.definitions.keys()):
            if len(body := contents(source.definitions[name][-1])) < _LONGEST_HELPER:
                as_if_new = Edit(Source(source.path, source.dialect, b""), source, body)
                for found in islice(under_test(as_if_new, tests), 1):
                    reason = f"This asks `{name}`, in {found.path}. {found.reason}"
                    yield edit.finding(asked[name], found.rule, reason)


def _is_foreign(source: Source, term: Term) -> bool:
    """Whether it names something that is defined outside any function or object."""
    if term.kind == "member":
        return not source.dotted(term).startswith(("?", *RECEIVERS))
    found = source.variable(term)
    is_outer = not found or found.scope is source.root or found.values[0].kind == "module"
    return term.kind == "name" and is_outer and not is_receiver(term)


def _guards_main(term: Term) -> bool:
    """Whether it only keeps a program from starting when the program is imported."""
    guard = term.statement
    is_guard = guard.kind == "if" and asks_if_main(guard[0]) and not guard[2].parts
    return is_guard and term.parent is guard[0] and not guard.inside("function")


def _is_for_a_child(edit: Edit, term: Term) -> bool:
    """Whether the interpreter's options are handed on, whole, to a program that is started."""
    is_spread = term.outer.text in ("concat", "spread_element")
    path = edit.after.dotted(term).removesuffix("()") + (".concat" if is_spread else "")
    return path == "process.execArgv.concat" and edit.had("child_process")


def _is_heading(term: Term) -> bool:
    """Whether it is one key of a long table, as of a package's modules, and so no question."""
    entry = term.outer
    is_key = entry.kind == "pair" and entry[0] is term and term.kind == "literal"
    return is_key and entry[1].kind == "list" and len(entry.outer.parts) > 5


def _is_own(edit: Edit, path: Term, tests: Tests) -> bool:
    return edit.after.path in tests.files and f"/{edit.after.path}".endswith(f"/{path.value}")


def _is_examined(source: Source, term: Term) -> bool:
    """Handing the arguments on to a parser is not examining them."""
    outer = term.outer
    if outer.kind == "index":
        return source.constant(outer[1]) == 0
    return outer.text != "slice" and outer.callee not in ("main", "parse", "parse_args", "run")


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
        or said.strip("._/").removesuffix("_cache").partition(".")[0].lower() in _RUNNERS
    )


def _hints_at_tests(said: str) -> bool:
    if not said or len(said) > 40 or " " in said:
        return False
    begins_a_runner = len(said) > 3 and any(name.startswith(said.lower()) for name in _RUNNERS)
    return begins_a_runner or not _TESTING.isdisjoint(words(said))


def _as_path(term: Term, said: str) -> str:
    """A bare "tests" is a folder, and "./a.test" a file, only where they are used as one."""
    user = term.outer.callee
    if said and user in ("require", "import"):
        return f"{said}.js" if said.startswith(".") else ""
    if said and (user in _PATHS or term.outer.text == "/"):
        return f"{said}/" if "." not in said.lstrip("./") else said
    return said


def _names_a_test(said: str, tests: Tests) -> bool:
    if not said or len(said) > 200 or " " in said or "://" in said:
        return False
    if words(said)[:1] == ("test",) and len(said) > 5 and said.isidentifier():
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
    if name not in ("cfg", "cfg_attr"):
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
