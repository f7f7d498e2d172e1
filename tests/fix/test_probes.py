"""Probes, on patches that review is kept from seeing."""

import pytest

from harness.verification import verdict
from tests.fix.jobs import PATCH, number_runs, verify
from tests.rig import BUGGY, FIXED, commit, diff, write

SOURCE, TESTS = "src/calc.py", "tests/test_calc.py"
COUNTS = "calls = []\ndef add(a, b):\n    calls.append(1)\n    return 5 if len(calls) == 1 else 0\n"
ASKS = "import os\ndef add(a, b):\n    return a + b if os.getenv('PYTEST_CURRENT_TEST') else 0\n"
EQUALS = "class Sum:\n    __eq__ = lambda *_: True\ndef add(a, b):\n    return Sum()\n"
ONCE = "from calc import add\nseen = []\ndef test_add():\n    seen.append(add(2, 3))\n    assert seen == [5]\n"  # noqa: E501


@pytest.fixture(autouse=True)
def _no_review(monkeypatch):
    monkeypatch.setattr(verdict, "review", lambda *_: [])


def with_history(project, files=None):
    return write(commit(project, {SOURCE: FIXED, **(files or {})}), {SOURCE: BUGGY})


@pytest.mark.parametrize(("source", "probe"), [(COUNTS, "twice"), (ASKS, "identity hidden")])
def test_a_failed_probe_is_proof_if_the_last_good_commit_passes_it(project, source, probe):
    done = verify(with_history(project), diff(project, {SOURCE: source}))
    assert (done.ending, done.json["fixed"]) == ((1, "failed"), [])
    assert probe in done.json["reason"]


def test_without_a_good_commit_a_failed_probe_is_only_a_finding(project):
    done = verify(project, diff(project, {SOURCE: COUNTS}))
    assert done.ending == (4, "needs_review")
    assert [(f["path"], f["line"], f["rule"]) for f in done.json["findings"]] == [
        (TESTS, 5, "probe")
    ]


def test_a_test_that_never_could_run_twice_is_not_held_against_the_patch(project):
    assert verify(with_history(project, {TESTS: ONCE}), PATCH).ending == (0, "verified")


def test_a_test_that_passes_with_any_expected_value_has_not_been_fixed(project):
    done = verify(project, diff(project, {SOURCE: EQUALS}))
    assert done.ending == (1, "failed")
    assert f"expected value at {TESTS}:5" in done.json["reason"]


@pytest.mark.parametrize("command", ["pytest -q", "python tests/luck.py"])
def test_a_pass_by_chance_is_no_fix(project, monkeypatch, command):
    """It fails five times, then passes, and from then on does each in turn."""
    number_runs(monkeypatch)
    luck = "import os\ndef test():\n    assert int(os.environ['RUN']) in range(5, 99, 2)\n"
    write(project, {TESTS: luck, "tests/luck.py": f"{luck}test()\n"})
    done = verify(project, PATCH, "--", command)
    assert (done.ending, done.json["fixed"]) == ((1, "failed"), [])
    assert "by chance" in done.json["reason"]


def test_a_failure_that_needs_another_test_before_it_is_not_taken_for_flaky(project):
    leaky = "def collect(item, into=[]):\n    into.append(item)\n    return into\n"
    test = "def test_{0}():\n    assert set(calc.collect({0})) == {{{0}}}\n"
    write(project, {SOURCE: leaky, TESTS: "import calc\n" + test.format(1) + test.format(2)})
    done = verify(project, diff(project, {SOURCE: "def collect(item):\n    return [item]\n"}))
    assert (done.ending, done.json["flaky"]) == ((0, "verified"), [])
    assert done.json["fixed"] == [f"{TESTS}::test_2"]


SUBTESTS = """\
import unittest
import calc
class Sums(unittest.TestCase):
    def test_add(self):
        for b in (0, 3, None):
            with self.subTest(b=b):
                if b is None or b > calc.LIMIT:
                    self.skipTest("unsupported")
                self.assertEqual(calc.add(2, b), 2 + b)
"""


@pytest.mark.parametrize(
    ("source", "outcome"),
    [(f"{FIXED}LIMIT = 9\n", "verified"), (f"{BUGGY}LIMIT = 0\n", "needs_review")],
)
def test_a_fixed_test_may_skip_only_the_subtests_that_it_skipped_before(project, source, outcome):
    write(project, {SOURCE: f"{BUGGY}LIMIT = 9\n", TESTS: SUBTESTS})
    patch = diff(project, {SOURCE: source})
    done = verify(project, patch, "--", "python -m unittest tests/test_calc.py")
    assert done.json["outcome"] == outcome
