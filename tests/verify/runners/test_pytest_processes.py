"""A command that starts pytest more than once, on the real engine."""

import pytest

from harness.verify.execution.run_tests import run_tests
from sandbox import Sandbox
from tests.rig import write

FILES = {
    "test_red.py": "def test_it(): assert 0",
    "test_green.py": "def test_it(): ...",
    "test_exits.py": "import os; os._exit(0)",
}
BOTH = {"test_red.py::test_it": "failed", "test_green.py::test_it": "passed"}
IN_ONE_PROCESS = "python -c 'import pytest, sys; [pytest.main([f]) for f in sys.argv[1:]]'"


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    with Sandbox(write(tmp_path_factory.mktemp("processes"), FILES), setup=[]) as started:
        yield started


def test_a_failure_does_not_keep_the_rest_of_the_command_from_running(box):
    report = run_tests(box, "pytest test_red.py && pytest test_green.py")
    assert (report.tests, report.exit_code, report.script_failed) == (BOTH, 1, False)


def test_a_script_may_call_pytest_twice(box):
    report = run_tests(box, f"{IN_ONE_PROCESS} test_red.py test_green.py")
    assert (report.tests, report.problem) == (BOTH, None)


def test_a_whole_report_does_not_cover_for_one_that_is_cut_short(box):
    assert "cut short" in run_tests(box, "pytest test_exits.py && pytest test_green.py").problem


def test_pytest_keeps_its_cache_out_of_the_workspace(box):
    assert "cachedir: /tmp/.pytest_cache" in run_tests(box, "pytest -v test_green.py").output
