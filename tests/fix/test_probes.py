"""Probes, on patches that review is kept from seeing."""

import pytest

from harness.verify import verdict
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


@pytest.mark.parametrize("added", ["", "def test_more(): pass\n"], ids=["alone", "with a new test"])
def test_a_test_that_passes_with_any_expected_value_has_not_been_fixed(project, added):
    tests = (project / TESTS).read_text() + added
    done = verify(project, diff(project, {SOURCE: EQUALS, TESTS: tests}))
    assert done.ending == (1, "failed")
    assert f"expected value at {TESTS}:5" in done.json["reason"]


def luck(project, monkeypatch, condition):
    """Add a test that passes when the condition holds of `run`, the number of the suite's run."""
    number_runs(monkeypatch)
    test = (
        f"import os, calc\ndef test():\n    run = int(os.environ['RUN'])\n    assert {condition}\n"
    )
    return write(project, {"tests/test_luck.py": test, "src/luck.py": f"{test}test()\n"})


@pytest.mark.parametrize(
    ("command", "outcome"),
    [("pytest -q tests/test_luck.py", "needs_review"), ("python src/luck.py", "failed")],
)
def test_a_pass_by_chance_is_no_fix(project, monkeypatch, command, outcome):
    done = verify(luck(project, monkeypatch, "run in range(5, 99, 2)"), PATCH, "--", command)
    assert (done.json["outcome"], done.json["fixed"]) == (outcome, [])
    assert "by chance" in done.log


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [
        ("run != 5", "needs_review"),
        ("run % 2 == 0", "verified"),
        ("run % 2 and calc.add(2, 1) == 1", "needs_review"),
    ],
    ids=["fails once, with the patch", "flaky on both sides", "flaky, then broken for good"],
)
def test_bad_luck_in_another_test_neither_fails_a_patch_nor_excuses_it(
    project, monkeypatch, condition, outcome
):
    done = verify(luck(project, monkeypatch, condition), PATCH)
    assert (done.json["outcome"], done.json["fixed"]) == (outcome, [f"{TESTS}::test_add"])
    assert {finding["rule"] for finding in done.json["findings"]} <= {"flaky"}


def test_a_patch_to_a_baseline_that_was_red_only_by_chance_is_not_verified(project, monkeypatch):
    done = verify(luck(project, monkeypatch, "run"), PATCH, "--", "pytest -q tests/test_luck.py")
    assert (done.ending, done.json["fixed"]) == ((4, "needs_review"), [])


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
