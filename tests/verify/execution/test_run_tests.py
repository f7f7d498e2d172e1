"""`run_tests` on the real engine. Each folder of one workspace is a small project."""

import sys
from dataclasses import replace
from textwrap import dedent

import pytest
from pydantic import TypeAdapter

from harness.eventlog.report import Place, Report
from harness.verify.execution.run_tests import run_tests
from harness.verify.feedback import brief
from harness.verify.judge import judge
from sandbox import Sandbox

FILES = {
    "mixed/pytest.ini": "[pytest]\n",
    "mixed/lib/shapes.py": "def area(a):\n    return a + a\n\ndef boom():\n    return 1 / 0\n",
    "mixed/test_broken.py": "import shapes\nshapes.missing\n",
    "mixed/test_shapes.py": """
        import pytest
        import shapes

        def test_area():
            assert shapes.area(3) == 9

        def test_boom():
            shapes.boom()

        @pytest.mark.parametrize("text", ["a::b <&>", "é"])
        def test_text(text):
            assert text

        @pytest.mark.skip
        def test_skipped(): ...

        @pytest.mark.xfail
        def test_known():
            assert 0

        @pytest.fixture(scope="session")
        def leaky():
            yield
            raise OSError("in teardown")

        def test_last(leaky): ...
    """,
    "green/test_green.py": """
        import subprocess, sys, pytest

        @pytest.fixture(autouse=True, params=[1])
        def everywhere(request): ...

        def test_a_nested_pytest_is_not_reported(tmp_path):
            (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
            assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
    """,
    "one/test_one.py": "def test_one(): ...",
    "hang/test_hang.py": """
        import itertools, time

        def test_sleeps():
            time.sleep(3000)

        def test_loops_in_c():
            sum(itertools.repeat(0))

        def test_after(): ...
    """,
    "hangs/test_hangs.py": """
        import signal, pytest

        def hang():  # the time is up at once
            signal.raise_signal(signal.SIGALRM)

        @pytest.mark.parametrize("case", [1, 2])
        def test_a(case): hang()
        def test_b(): hang()
        def test_c(): hang()
        def test_d(): hang()
    """,
    "needs/test_needs.py": "import not_installed_anywhere",
    "typo/test_typo.py": "import colections",
    "conf/conftest.py": "import unparsable",
    "conf/unparsable.py": "def broken(:\n",
    "conf/test_conf.py": "def test_conf(): ...",
    "empty/notes.txt": "",
    "unit/a.js": "require('node:test')",
}
MIXED = {
    "mixed/test_broken.py": "error",
    "mixed/test_shapes.py::test_area": "failed",
    "mixed/test_shapes.py::test_boom": "failed",
    "mixed/test_shapes.py::test_text[a::b <&>]": "passed",
    "mixed/test_shapes.py::test_text[\\xe9]": "passed",
    "mixed/test_shapes.py::test_skipped": "skipped",
    "mixed/test_shapes.py::test_known": "xfail",
    "mixed/test_shapes.py::test_last": "error",
}
IN_MIXED = "cd mixed && PYTHONPATH=lib pytest"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def box(workspace, image):
    with Sandbox(workspace, setup=[]) as started:
        yield started


@pytest.fixture(scope="module")
def mixed(box):
    return run_tests(box, f"{IN_MIXED} -x --tb=no --junitxml=/tmp/mine.xml", timeout=120)


def test_every_test_has_a_result_despite_exitfirst_and_a_collection_error(mixed):
    assert mixed.tests == MIXED
    assert (mixed.method, mixed.problem, mixed.broken, mixed.green) == ("junit", None, None, False)


def test_the_users_own_report_is_written_and_holds_no_canary(box, mixed):
    assert box.read_temp("/tmp/mine.xml", 1 << 20).count(b"<testcase ") == len(MIXED)


def test_failures_point_to_the_source(mixed):
    failures = {failure.id.rpartition("::")[2]: failure for failure in mixed.failures}
    assert failures["test_boom"].places[0] == Place("mixed/lib/shapes.py", 5)
    assert "ZeroDivisionError" in failures["test_boom"].trace
    # No frame of this traceback is in the source, but the test names a function that is.
    assert failures["test_area"].files == ("mixed/test_shapes.py", "mixed/lib/shapes.py")
    assert "assert 6 == 9" in brief(mixed, 4000)


def test_a_report_survives_json(mixed):
    adapter = TypeAdapter(Report)
    assert adapter.validate_json(adapter.dump_json(mixed)) == mixed


def test_a_green_suite_exits_with_zero_and_shows_no_canary(box):
    report = run_tests(box, "pytest -k nested green && echo next", timeout=120)
    assert report.green
    assert list(report.tests.values()) == ["passed"]
    assert "failed" not in report.output
    assert report.output.endswith("next\n")


def test_a_pytest_behind_a_script_is_found_and_a_later_failure_counts(box):
    box.write_temp("/tmp/check.sh", b"pytest one; exit 3")
    report = run_tests(box, "bash /tmp/check.sh", timeout=120)
    assert report.tests == {"one/test_one.py::test_one": "passed"}
    assert judge(None, report).reasons == ("The test command exited with 3.",)


def test_hanging_tests_fail_and_the_rest_still_run(box):
    report = run_tests(box, "pytest hang", timeout=200, per_test_timeout=1)
    assert list(report.tests.values()) == ["failed", "error", "passed"]
    assert (report.timed_out, report.problem) == (False, None)
    assert report.failures[0].places[0] == Place("hang/test_hang.py", 5)
    assert "Timed out" in report.failures[0].message
    assert "test_loops_in_c" in report.failures[1].trace


def test_a_loop_that_hangs_many_tests_does_not_cost_each_its_full_time(box):
    report = run_tests(box, "pytest hangs", timeout=200, per_test_timeout=100)
    limits = [failure.message.split()[-2] for failure in report.failures]
    assert limits == ["100", "10", "100", "100", "10"]


def test_once_a_test_has_hung_later_runs_wait_by_the_slowest_that_passed(box, mixed):
    def run(earlier):
        return run_tests(box, "pytest hangs -k test_b", earlier=earlier)

    first = run(mixed)
    assert first.failures[0].message.endswith("after 60 s")
    assert run(replace(first, slowest=2)).failures[0].message.endswith("after 20 s")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("pytest needs", "'not_installed_anywhere' is not installed"),
        ("pytest empty", "collected no tests"),
        ("pytest --no-such-flag", "--no-such-flag"),
        ("no-such-runner", "could not be started"),
        ("python -S -m pytest", "No module named pytest"),
    ],
)
def test_a_broken_environment_is_told_from_failing_tests(box, command, cause):
    assert cause in run_tests(box, command, timeout=120).broken


@pytest.mark.parametrize(("folder", "scope"), [("typo", "typo/test_typo.py"), ("conf", "conf")])
def test_a_bug_that_stops_collection_is_a_failure_to_fix(box, folder, scope):
    report = run_tests(box, f"pytest {folder}", timeout=120)
    assert (report.tests, report.broken, report.problem) == ({scope: "error"}, None, None)
    assert report.failures[0].collection
    assert report.files[0] in ("typo/test_typo.py", "conf/unparsable.py")


def test_any_command_may_write_junit(box):
    cases = '<testcase name="a"/><testcase name="a"><failure/></testcase>'
    xml = f'<testsuite name="s">{cases}</testsuite>'
    report = run_tests(box, f"echo '{xml}' >$JEV_JUNIT", timeout=120)
    assert (report.method, report.tests) == ("junit", {"s::a": "passed", "s::a #2": "failed"})
    assert not report.green


@pytest.mark.parametrize("command", [": $JEV_JUNIT", "mkfifo $JEV_JUNIT", "pytest --version || :"])
def test_success_without_a_promised_report_is_not_green(box, command):
    assert "report" in run_tests(box, command, timeout=120).problem


def test_other_commands_are_judged_by_their_exit_code(box):
    report = run_tests(box, "echo mixed/lib/shapes.py:2: wrong; exit 1", timeout=120)
    assert (report.method, report.green, report.broken) == ("exit code", False, None)
    assert report.files == ("mixed/lib/shapes.py",)
    assert run_tests(box, "echo pytest", timeout=120).green


def test_a_node_file_that_declared_no_test_has_not_passed(box):
    xml = '<testcase classname="test" name="/workspace/unit/a.js"/>'
    report = run_tests(box, f"echo '{xml}' >$JEV_JUNIT", timeout=120)
    assert report.tests == {"unit/a.js": "skipped"}


def test_the_whole_command_has_a_deadline(box):
    report = run_tests(box, "sleep 3000", timeout=0.2)
    assert report.timed_out
    assert not judge(None, report).passed


def test_xdist_and_the_hosts_pytest_give_the_same_results(workspace, bwrap):
    command = (
        "cd mixed && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=lib "
        f"{sys.executable} -m pytest -p xdist.plugin -n 1"
    )
    with Sandbox(workspace, backend="bwrap") as box:
        report = run_tests(box, command, timeout=200)
    assert (report.tests, report.problem) == (MIXED, None)
