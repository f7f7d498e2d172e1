"""pytest's plugins, Django, tox, nox and hatch: the real tools, in one image."""

from textwrap import dedent

import pytest

from harness.verify.execution.run_tests import run_tests
from harness.verify.runners.runner import Selection
from sandbox import Sandbox
from tests.rig import write

TOOLS = "pytest pytest-retry pytest-json-report pytest-cov pyfakefs hypothesis django tox nox hatch"
SETUP = [
    f"pip install --quiet --no-compile --upgrade {TOOLS}",
    # An installed copy that passes, where the workspace's fails.
    "echo 'def add(a, b): return a + b' >$(echo /opt/venv/lib/*/site-packages)/calc.py",
]
FILES = {
    "src/calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": """
        import calc, os, unittest

        class TestCalc(unittest.TestCase):
            def test_add(self): assert calc.add(1, 2) == 3
            def test_setting(self): assert os.environ["SETTING"] == "on"
    """,
    "tox.ini": """
        [tox]
        requires = not-installed
        envlist = py35, py

        [testenv]
        deps = not-installed
        setenv =
            SETTING = on
            PYTHONPATH = elsewhere
        commands_pre = python -m pip install not-installed
        commands = python -Im unittest discover tests
    """,
    "noxfile.py": """
        import nox

        @nox.session
        def tests(session):
            session.install(".", "not-installed")
            session.run("pytest", "tests", env={"SETTING": "on", "PYTHONPATH": "elsewhere"})

        @nox.session(python="3.5")
        def ancient(session): ...
    """,
    "pyproject.toml": """
        [project]
        name = "calc"
        version = "1"

        [tool.hatch.env]
        requires = ["not-installed"]
        collectors = { not-installed = {} }

        [tool.hatch.envs.default]
        dependencies = ["not-installed"]
        env-vars = { SETTING = "on" }
        scripts = { test = "pytest tests" }

        [tool.hatch.envs.hatch-test]
        env-vars = { SETTING = "on" }
    """,
    "honest/test_honest.py": """
        import os, unittest, pytest

        attempts = []

        @pytest.mark.flaky(retries=1)
        def test_retried():
            attempts.append(1)
            assert len(attempts) > 1

        def test_mocks(monkeypatch):
            for name in ("os.getpid", "os.write", "signal.setitimer", "signal.signal"):
                monkeypatch.setattr(name, None)

        def test_fake_files(fs):
            assert not os.path.exists("/workspace")

        class TestSubtests(unittest.TestCase):
            def test_one_is_skipped(self):
                with self.subTest(): self.skipTest("not here")
                with self.subTest(): ...
    """,
    "fuzz/test_fuzz.py": """
        from hypothesis import Phase, given, settings, strategies

        @settings(phases=[Phase.generate], database=None, derandomize=False)
        @given(strategies.uuids())
        def test_any(value): assert value.int % 2, value
    """,
    "site/manage.py": """
        import django.conf, django.core.management

        database = {"ENGINE": "django.db.backends.sqlite3"}
        django.conf.settings.configure(DATABASES={"default": database})
        django.core.management.execute_from_command_line()
    """,
    "site/test_site.py": """
        from django.test import TestCase, TransactionTestCase

        class Flushing(TransactionTestCase):
            def test_it(self): ...

        class Pages(TestCase):
            def test_it(self): self.assertHTMLEqual("<a/>", "<b/>")
    """,
}
ADD, SETTING = (f"tests/test_calc.py::TestCalc::test_{name}" for name in ("add", "setting"))


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    files = {path: dedent(text) for path, text in FILES.items()}
    with Sandbox(write(tmp_path_factory.mktemp("tools"), files), setup=SETUP) as started:
        yield started


def test_plugins_mocks_and_a_skipped_subtest_leave_a_green_suite_green(box):
    options = "--json-report --json-report-file=none --strict-config -p no:cacheprovider"
    report = run_tests(box, f"pytest honest {options}")
    assert report.green
    assert report.summary == "4 passed, 1 skipped"


def test_coverage_thresholds_do_not_fail_a_selection(box):
    command = "SETTING=on pytest tests --cov=src --cov-fail-under=99 && coverage report"
    report = run_tests(box, command, selection=Selection((SETTING,)))
    assert (report.tests, report.green) == ({SETTING: "passed"}, True)


def test_djangos_tests_each_have_a_result_even_in_parallel(box):
    report = run_tests(box, "cd site && python manage.py test --parallel 2 --failfast")
    assert report.tests == {
        "site/test_site.py::Pages::test_it": "failed",
        "site/test_site.py::Flushing::test_it": "passed",
    }
    assert (report.problem, report.script_failed) == (None, False)


@pytest.mark.parametrize("command", ["tox", "nox", "hatch test", "hatch run test"])
def test_an_environment_manager_tests_the_workspace_and_installs_nothing(box, command):
    files = box.list_files()
    report = run_tests(box, command)
    assert report.tests == {ADD: "failed", SETTING: "passed"}, report.output
    assert (report.problem, report.broken, report.script_failed) == (None, None, False)
    assert box.list_files() == files


def test_skipping_every_environment_is_not_green(box):
    assert "No nox environment" in run_tests(box, "nox -s ancient").broken


def test_hypothesis_tries_the_same_examples_in_each_run(box):
    first, second = (run_tests(box, "pytest fuzz").failures[0].message for _ in range(2))
    assert first == second
