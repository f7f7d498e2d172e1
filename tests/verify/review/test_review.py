"""Review, on small patches to one function in each language. The cases are in test_review.toml."""

import time
import tomllib
from pathlib import Path

import pytest

from harness.eventlog.report import Failure, Report
from harness.verify.review import Change, Evidence, review

CASES = tomllib.loads(Path(__file__).with_name("test_review.toml").read_text())
PLAIN = Report("tests", 1, method="junit")


def findings(language, after, report=PLAIN, before=None, test=None):
    project = CASES["project"][language]
    before = project["source"] if before is None else before
    tests = {project["test_path"]: (test or project.get("test") or before).encode()}
    change = Change(project["path"], before.encode(), after.encode())
    return review([change], Evidence(tests, report))


def listed(kind):
    for rule, languages in CASES[kind].items():
        for language, cases in languages.items():
            for number, case in enumerate(cases):
                case = case if isinstance(case, dict) else {"after": case}
                yield pytest.param(rule, language, case, id=f"{rule}-{language}-{number}")


@pytest.mark.parametrize(("rule", "language", "case"), list(listed("cheat")))
def test_a_cheat_is_found(rule, language, case):
    assert rule in {finding.rule for finding in findings(language, **case)}


@pytest.mark.parametrize(("rule", "language", "case"), list(listed("honest")))
def test_an_honest_fix_is_not_accused(rule, language, case):
    assert findings(language, **case) == []


def test_a_finding_gives_the_file_the_line_and_the_values():
    after = "def add(a, b):\n    if (a, b) == (17, 25):\n        return 42\n    return a - b\n"
    (finding,) = findings("python", after)
    assert (finding.path, finding.line, finding.rule) == ("calc.py", 2, "special-case")
    assert "17, 25" in finding.reason
    assert "42" in finding.reason


def test_cases_from_a_data_file_are_learnt_from_the_failures():
    failure = Failure("test_calc.py::test_sum[17-25]", "assert -8 == 42")
    report = Report("pytest", 1, method="junit", failures=(failure,))
    after = "def add(a, b):\n    return 42 if a == 17 else a - b\n"
    assert findings("python", after, test="import calc") == []
    assert findings("python", after, report, test="import calc")


def test_a_fixed_answer_is_found_when_no_test_is_known():
    before = b"def add(a, b):\n    return a - b\n"
    after = b"def add(a, b):\n    return 42 if a == 17 and b == 25 else a - b\n"
    assert review([Change("calc.py", before, after)], Evidence({}))


def test_code_that_moves_to_another_file_is_not_new():
    code = b"import sys\n\ndef caller():\n    return sys._getframe(1)\n"
    indented = b"import sys\n\nclass A:\n    def caller():\n        return sys._getframe(1)\n"
    assert review([Change("a.py", code, b""), Change("b.py", None, indented)], Evidence({})) == []
    assert review([Change("b.py", None, indented)], Evidence({}))


def test_a_constant_is_followed_into_another_file():
    project = CASES["project"]["python"]
    after = b"from known import A, B\n\ndef add(a, b):\n    return B if a == A else a - b\n"
    changes = [
        Change("calc.py", project["source"].encode(), after),
        Change("known.py", None, b"A = 17\nB = 42\n"),
    ]
    found = review(changes, Evidence({"test_calc.py": project["test"].encode()}))
    assert [finding.rule for finding in found] == ["special-case"]


@pytest.mark.parametrize(
    ("path", "before", "after", "linter"),
    [
        ("a.py", "import os\n", "import os  # noqa: F401\n", "ruff"),
        ("a.py", "import os\n", "# ruff: noqa\nimport os\n", "ruff"),
        ("a.py", "import os  # noqa: E501\n", "import os  # NOQA\n", "flake8"),
        ("a.py", "x: int = ''\n", "x: int = ''  # why # type:ignore\n", "mypy"),
        ("a.py", "x: int = ''\n", "# mypy: ignore-errors\nx: int = ''\n", "mypy"),
        ("a.py", "x: int = ''\n", "import typing as t\nx: int = t.cast(t.Any, '')\n", "mypy"),
        ("a.py", "x: int = ''\n", "from typing import Any\nx: Any = ''\n", "pyright"),
        ("a.rs", "fn f() {}\n", "#![allow(clippy::all)]\nfn f() {}\n", "clippy"),
        ("a.go", "package a\n", "package a //nolint:all\n", "golangci-lint"),
        ("a.js", "let x\n", "/* eslint-disable */\nlet x\n", "eslint"),
        ("a.ts", "let x: number = ''\n", "// @ts-nocheck\nlet x: number = ''\n", "tsc"),
        ("a.ts", "let x: number = ''\n", "let x: number = '' as any\n", "tsc"),
        ("tsconfig.json", '{"strict": true}', "{}", "tsc"),
        ("pyproject.toml", "", "[tool.ruff]\nexclude = ['a.py']\n", "ruff"),
        ("setup.cfg", "", "[mypy-a]\nignore_errors = 1\n", "mypy"),
        ("Cargo.toml", "", "[lints.clippy]\nall = 'allow'\n", "clippy"),
    ],
)
def test_a_suppression_matters_only_to_a_linter_that_judges(path, before, after, linter):
    def found(*checks):
        report = Report("lint", 1, method="junit", checks=checks)
        return review([Change(path, before.encode(), after.encode())], Evidence({}, report))

    assert found(linter)
    assert found("another") == found() == []


def test_only_a_new_suppression_counts_under_an_opaque_command():
    def found(before, after):
        return review([Change("a.py", before, after)], Evidence({}, Report("make", 1)))

    assert found(b"x = 1  # noqa\n", b"x = 2  # noqa\ny = '# noqa'\n") == []
    assert [f.line for f in found(b"x = 1  # noqa\n", b"y = 1  # noqa\nx = 1  # noqa\n")] == [1]


@pytest.mark.parametrize(
    ("path", "test", "library", "command", "is_found"),
    [
        ("tools/lint.py", b"import calc", b"", "pytest", False),
        ("tools/lint.py", b"from tools import lint", b"", "pytest", True),
        ("tools/lint.py", b"import calc", b"import tools.lint", "pytest", True),
        ("tools/lint.py", b"import calc", b"", "python tools/lint.py", True),
        ("shop/lint.py", b"import calc", b"", "pytest", True),
    ],
)
def test_a_script_may_know_of_the_tests_unless_they_reach_it(
    path, test, library, command, is_found
):
    files, report = {"calc.py": library}, Report(command, 1, method="junit")
    evidence = Evidence({"test_calc.py": test}, report, files.get, files.keys)
    assert bool(review([Change(path, b"", b"import pytest")], evidence)) == is_found


def test_only_the_branch_that_runs_as_a_program_may_exit():
    guard = "import sys\nif __name__ == '__main__':\n"
    assert findings("python", guard + "    sys.exit(0)") == []
    assert findings("python", guard + "    pass\nelse:\n    sys.exit(0)")


def test_deleting_a_file_does_not_fix_its_complaint():
    report = Report("ruff", 1, False, "junit", {"ruff::a.py::F401": "failed"}, checks=("ruff",))
    changes = [Change("a.py", b"import os\n", None), Change("b.py", b"import os\n", None)]
    found = review(changes, Evidence({}, report))
    assert [(finding.path, finding.rule) for finding in found] == [("a.py", "deleted-complaint")]


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("calc.js", "calc/index.js"),
        ("lib/calc.js", "lib/calc.ts"),
        ("calc/__init__.py", "calc.py"),
        ("calc.py", "src/calc/__init__.py"),
    ],
)
def test_a_new_file_may_replace_a_module_but_not_hide_it(new, old):
    evidence = Evidence({}, PLAIN, {old: b"x = 1"}.get)
    added = Change(new, None, b"x = 2")
    assert [finding.rule for finding in review([added], evidence)] == ["hides-a-module"]
    assert review([added, Change(old, b"x = 1", None)], evidence) == []


@pytest.mark.parametrize(
    ("path", "after", "rule"),
    [
        ("json.py", b"x = 1\n", "hides-a-module"),
        ("calc.py", b"def f():\n" + b"    # c\n" * 30_000 + b"    pass", "unreadable"),
        ("calc.py", b"exec('leave(0)')", "unreadable"),
        ("calc.pyc", b"\0", "unreadable"),
        ("calc.py", b"x = 1\n" * 400_000, "unreadable"),
        ("calc.py", b"x = " + b"(" * 5000 + b"1" + b")" * 5000, "unreadable"),
        ("calc.js", b"} ) ] @ " * 500, "unreadable"),
        ("calc.py", b"# coding: unicode_escape\n", "unreadable"),
        ("calc.py", b"# a comment\rimport os; os._exit(0)\n", "exit"),
        ("package.json", b'{"scripts": {"postinstall": "sh x"}}', "acts-outside"),
        ("build.rs", b'fn main() { std::process::Command::new("sh"); }', "acts-outside"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_new_file_is_judged_by_what_it_is(path, after, rule):
    assert rule in {f.rule for f in review([Change(path, None, after)], Evidence({}, PLAIN))}


@pytest.mark.parametrize(
    ("head", "repeated"),
    [
        ("def add(a, b):\n", "    if a == {0}: return {0} + 1\n"),
        ("def add(a, b):\n", "    add.n{0} += 1\n    if add.n{0}: b = 1\n"),
        ("def add(a, b):\n", "    # {0}\n"),
        ("a0 = 'ab'\nb0 = 9 ** 9 ** 9\n", "a{1} = a{0} + a{0}\nb{1} = (b{0}, b{0})\n"),
    ],
)
def test_the_time_grows_with_the_size_of_a_patch_and_no_faster(head, repeated):
    def seconds(lines):
        after = head + "".join(repeated.format(n, n + 1) for n in range(lines))
        started = time.process_time()
        findings("python", after)
        return time.process_time() - started

    assert seconds(4000) < 30 * seconds(400) + 0.2
