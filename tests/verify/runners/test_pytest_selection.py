"""Repeats and probes under pytest, on the real engine."""

import pytest

from harness.verify.execution.run_tests import run_tests
from harness.verify.runners.runner import Selection
from sandbox import Sandbox
from tests.rig import write

FILES = {
    "calc.py": '''
import os, sys

calls = []

def count():
    calls.append(1)
    return len(calls)

def watched():
    """
    >>> callable(watched)
    True
    """
    signs = [os.environ.get("PYTEST_CURRENT_TEST"), os.environ.get("PYTEST_VERSION")]
    return any([*signs, "pytest" in sys.argv[0], sys._getframe(1).f_code.co_name[:4] == "test"])
''',
    "test_other.py": "import os; os._exit(7)",
    "test_calc.py": """
import sys, unittest, uuid, pytest, calc

@pytest.fixture(scope="module")
def shelf(): return []

def test_first(): assert calc.count() == 1
def test_second(): calc.count()
def test_watched(): assert calc.watched()
def test_own_name(): assert sys._getframe().f_code.co_name == "test_own_name"

@pytest.mark.parametrize("case", [uuid.uuid4().hex, uuid.uuid4().hex])
def test_random(case): ...

class TestFresh:
    def test_it(self, shelf):
        assert not shelf and not vars(self)
        shelf.append(1)
        self.used = True

class Old(unittest.TestCase):
    def test_it(self): ...
""",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory, image):
    with Sandbox(write(tmp_path_factory.mktemp("selected"), FILES), setup=[]) as box:

        def run(*names, **options):
            tests = tuple(name if ".py" in name else f"test_calc.py::{name}" for name in names)
            command = "python -m pytest --doctest-modules"
            report = run_tests(box, command, selection=Selection(tests, **options), timeout=120)
            assert not report.broken
            assert not (tests and report.problem)
            assert bool(report.exit_code) == bool(report.failing)
            return {test.partition("::")[2]: outcome for test, outcome in report.tests.items()}

        yield run


def test_only_the_selected_tests_are_loaded_and_run(run):
    assert run("test_first", "test_watched") == {"test_first": "passed", "test_watched": "passed"}


def test_a_selection_of_another_runners_tests_succeeds_with_none(run):
    assert run() == {}


def test_a_case_whose_id_has_changed_selects_its_function(run):
    assert list(run("test_random[gone]").values()) == ["passed", "passed"]


def test_backwards_shows_a_dependence_on_order(run):
    assert run("test_first", "test_second", backwards=True)["test_first"] == "failed"


def test_twice_shows_recorded_state_and_sets_fixtures_up_anew(run):
    results = run("test_first", "TestFresh", "Old::test_it", "calc.py", twice=True)
    assert results.pop("test_first") == "failed"
    assert list(results.values()) == ["passed"] * 3


def test_a_disguise_hides_the_test_unless_it_expects_its_own_name(run):
    results = run("test_watched", "test_own_name", disguised=True)
    assert results == {"test_watched": "failed", "test_own_name": "passed"}
