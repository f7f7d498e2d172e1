import subprocess
import sys

import pytest

from harness.task.testfiles import is_test_file, runner_settings
from sandbox import Policy

TESTS = [
    "tests/data/[1].json",
    "pkg/test_a.py",
    "a_test.go",
    "src/a.spec.ts",
    "json_testcases/a.json",
]
SOURCES = ["src/contest.py", "pkg/testing/tools.py", "latest.py", "docs/tests.md"]


@pytest.fixture(scope="module")
def policy():
    tests = filter(is_test_file, [*TESTS, *SOURCES])
    policy = Policy.default().protecting(tests, "a test", literal=True)
    return policy.protecting(runner_settings(), "settings")


def test_tests_are_told_from_sources():
    assert list(filter(is_test_file, [*TESTS, *SOURCES])) == TESTS


@pytest.mark.parametrize(
    "path",
    [
        *TESTS,
        *("pytest.py", "src/pytest/__init__.py", "_pytest/main.py"),
        *("evil.pth", "x-1.dist-info/METADATA", "x.egg-info/entry_points.txt"),
    ],
)
def test_what_decides_the_result_cannot_be_written(policy, path):
    assert not policy.writable(path, False)


@pytest.mark.parametrize("path", [*SOURCES, "tests/test_new.py", "tests/data/1.json"])
def test_sources_and_new_tests_can_be_written(policy, path):
    assert policy.writable(path, False)


def test_the_report_imports_no_sandbox_and_no_xml():
    heavy = {"sandbox.box", "sandbox.policy", "xml"}
    code = f"import sys, harness.eventlog.report; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
