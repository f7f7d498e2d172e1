"""Linters and type checkers as checks, on the real engine."""

import pytest

from harness.eventlog.report import Place
from harness.verify.execution.run_tests import run_tests
from harness.verify.judge import judge
from harness.verify.runners import journal
from harness.verify.runners.runner import Selection
from tests.verify.toolbox import edited, toolbox

FILES = {
    ".gitignore": "target\nCargo.lock\n",
    "py/ruff.toml": "lint.select = ['F']\n",
    "py/a.py": "import os\nimport os\nx: int = ''\ny: int = ''\n",
    "py/lint.sh": "ruff check .\n",
    "js/.eslintrc.json": '{"rules": {"no-undef": "error", "semi": "warn"}}',
    "js/a.js": "missing()\n",
    "js/tsconfig.json": '{"files": ["b.ts"], "compilerOptions": {"lib": ["es5"], "types": []}}',
    "js/b.ts": "let n: number = '';\n",
    "rs/Cargo.toml": '[package]\nname = "one"\nversion = "0.1.0"\nedition = "2021"\n',
    "rs/src/lib.rs": "pub fn one() -> u8 {\n    return 1;\n}\n",
}
UNUSED = "ruff::py/a.py::F401 `os` imported but unused"
TYPES = (
    "mypy::py/a.py::assignment Incompatible types in assignment "
    '(expression has type "str", variable has type "int")'
)
UNDEFINED = "eslint::js/a.js::no-undef 'missing' is not defined."
ASSIGNED = "tsc::js/b.ts::TS2322 Type 'string' is not assignable to type 'number'."


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    with toolbox(tmp_path_factory.mktemp("linted"), FILES) as started:
        yield started


def test_each_complaint_is_a_failed_test_and_every_check_runs(box):
    report = run_tests(box, "cd py && ruff check . && ruff format --check . && flake8 && mypy .")
    assert report.checks == ("ruff", "ruff format", "flake8", "mypy")
    assert set(report.failing) >= {
        UNUSED,
        "ruff format::py/a.py::unformatted File would be reformatted",
        "flake8::py/a.py::F811 redefinition of unused 'os' from line",
        TYPES,
        f"{TYPES} #2",
    }
    assert report.failures[-1].places == (Place("py/a.py", 4),)
    assert (report.exit_code, report.problem, report.script_failed) == (1, None, False)
    assert "py/a.py:2: F401" in report.output


def test_a_linter_that_the_command_lets_fail_is_no_check(box):
    assert run_tests(box, "ruff check py || true").green
    assert UNUSED in run_tests(box, "ruff check py || exit 1").failing


def test_ids_survive_a_shift_and_a_complaint_that_is_gone_is_fixed(box):
    before = run_tests(box, "ruff check py")
    with edited(box, "py/a.py", "import os", "\n\nimport os"):
        assert run_tests(box, "ruff check py").tests == before.tests
    with edited(box, "py/a.py", "import os\nimport os\n", ""):
        judgement = judge(before, run_tests(box, "ruff check py"))
    assert (judgement.reasons, judgement.fixed) == ((), before.failing)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("cd py && sh lint.sh", UNUSED),
        ("python -m ruff check --output-format github py", UNUSED),
        ("/opt/venv/bin/ruff check py", UNUSED),
        ("PATH=/opt/venv/bin:$PATH; ruff check py", UNUSED),
        ("/opt/venv/bin/mypy --pretty py", TYPES),
        ("cd js && eslint -f compact a.js", UNDEFINED),
        ("cd js && /usr/bin/eslint a.js", UNDEFINED),
        ("cd js && /usr/bin/tsc --noEmit", ASSIGNED),
    ],
)
def test_a_linter_is_found_however_it_is_started(box, command, complaint):
    assert complaint in run_tests(box, command).failing


def test_pyright_is_heard_once_though_python_starts_node_for_it(box):
    report = run_tests(box, "python -m pyright py")
    assert [failure.places for failure in report.failures] == [
        (Place("py/a.py", 3),),
        (Place("py/a.py", 4),),
    ]
    assert report.failing[0].startswith("pyright::py/a.py::reportAssignmentType Type")


def test_warnings_count_only_when_they_make_the_tool_fail(box):
    assert len(run_tests(box, "eslint js/a.js").failing) == 1
    assert len(run_tests(box, "eslint --max-warnings 0 js/a.js").failing) == 2
    lenient = run_tests(box, "cd rs && cargo clippy")
    assert (lenient.green, lenient.checks) == (True, ("clippy",))
    strict = run_tests(box, "cd rs && cargo clippy --all-targets -- -D warnings")
    assert strict.failing == (
        "clippy::rs/src/lib.rs::clippy::needless_return unneeded `return` statement",
    )


def test_a_tool_that_cannot_check_keeps_its_exit_code(box):
    crashed = run_tests(box, "ruff check --no-such-option && echo next")
    assert (crashed.exit_code, crashed.checks, crashed.tests) == (2, (), {})
    with edited(box, "py/a.py", "import os", "def ("):
        stopped = run_tests(box, "mypy py")
    assert (stopped.exit_code, stopped.checks, stopped.files) == (2, (), ("py/a.py",))


def test_under_a_selection_only_a_selected_check_runs(box):
    report = run_tests(box, "mypy py && ruff check py", selection=Selection((UNUSED, "a.py::b")))
    assert report.checks == ("ruff",)


def test_under_a_selection_tsc_still_builds(box):
    command = "tsc -p js --outDir /tmp/built && cat /tmp/built/b.js"
    assert "var n" in run_tests(box, command, selection=Selection(("a.js::b",))).output


def test_a_new_module_cannot_pose_as_the_linter(box):
    snapshot = box.snapshot
    box.write_file("mypy.py", b"", expected=None)
    report = run_tests(box, "python -m mypy py")
    box.restore(snapshot)
    assert report.problem == "The new file mypy.py could run in place of mypy."


@pytest.mark.parametrize(
    "data",
    [b"", b"{}\n", b'{"end": true}\n{"case": 1}', b"\xff", b"[" * 100_000, b'{"end": tr'],
)
def test_a_journal_that_does_not_reach_its_end_is_not_believed(data):
    assert "cut short" in journal.parse(data, "a linter").problem
