"""unittest and doctest, however they are started, on the real engine."""

from textwrap import dedent

import pytest

from harness.eventlog.report import Place
from harness.verify.execution.run_tests import run_tests
from harness.verify.judge import judge
from harness.verify.runners.runner import Selection
from sandbox import Sandbox
from tests.rig import write

CALC = '''\
def add(a, b):
    """
    >>> add(0, 0)
    0
    >>> add(1, 2)
    3
    """
    return a - b

def negate(a):
    """
    >>> negate(1)
    -1
    >>> negate(None)  # doctest: +SKIP
    """
    return -a
'''
FIXED = CALC.replace("a - b", "a + b")
FILES = {
    "calc.py": CALC,
    "usage.txt": ">>> 1 + 1\n2\n",
    "test_calc.py": """
        import calc, unittest

        class Calc(unittest.TestCase):
            def test_add(self): self.assertAlmostEqual(calc.add(1, 2), 3)
            def test_negate(self): self.assertEqual(calc.negate(1), -1)

        if __name__ == "__main__":
            unittest.main()
    """,
    "test_docs.py": """
        import doctest, calc
        def load_tests(loader, tests, pattern): return doctest.DocTestSuite(calc)
    """,
    "mixed/test_broken.py": "def test(): ...\nimport os; os.missing\n",
    "mixed/test_absent.py": "def test(): ...\nimport unittest; raise unittest.SkipTest\n",
    "mixed/test_kinds.py": """
        import os, subprocess, sys, unittest
        from unittest import mock

        os.environ["PATH"] += ":/mine"
        ENV = dict(os.environ)

        class Kinds(unittest.TestCase):
            def test_boom(self): 1 / 0
            @unittest.skip("no")
            def test_skipped(self): ...
            @unittest.expectedFailure
            def test_known(self): self.fail()
            @unittest.expectedFailure
            def test_surprise(self): ...
            def test_subtests(self):
                for n in (1, 2):
                    with self.subTest(n=n): self.assertEqual(n, 1)
            def test_some_skip(self):
                with self.subTest(): self.skipTest("no")
                with self.subTest(): ...
            def test_all_skip(self):
                with self.subTest(): self.skipTest("no")
            def test_nested(self):
                self.assertEqual(os.environ["PATH"], ENV["PATH"])
                unittest.TestSuite([Kinds("test_boom")]).run(unittest.TestResult())
                inner = [sys.executable, "-m", "unittest", "test_calc"]
                self.assertEqual(subprocess.run(inner, env=ENV).returncode, 1)
            def test_mocks(self):
                for name in ("os.getpid", "os.write", "time.monotonic", "signal.setitimer"):
                    self.enterContext(mock.patch(name, side_effect=OSError))
                with self.subTest(): ...

        class Unready(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no server")
            def test_it(self): ...

        class Unwanted(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest
            def test_it(self): ...
    """,
    "hang/test_hang.py": """
        import os, time, unittest

        class Hang(unittest.TestCase):
            def test_a(self): time.sleep(3000)
            def test_b(self): os._exit(0)
            def test_c(self): ...
    """,
    "probed/test_other.py": "import os; os._exit(7)",
    "probed/test_probed.py": """
        import sys, unittest

        calls = []
        def caller(): return sys._getframe(1).f_code.co_name

        class Probed(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.shelf = []
            def test_a(self):
                calls.append(1)
                self.assertEqual(calls, [1])
            def test_b(self): calls.append(2)
            def test_fresh(self):
                self.assertFalse(self.shelf or hasattr(self, "used"))
                self.used = self.shelf.append(1)
            def test_watched(self): self.assertIn("test", caller())
    """,
}
KINDS = {
    "Kinds::test_boom": "failed",
    "Kinds::test_skipped": "skipped",
    "Kinds::test_known": "xfail",
    "Kinds::test_surprise": "failed",
    "Kinds::test_subtests": "failed",
    "Kinds::test_some_skip": "passed",
    "Kinds::test_some_skip::subtest 1": "skipped",
    "Kinds::test_all_skip": "skipped",
    "Kinds::test_all_skip::subtest 1": "skipped",
    "Kinds::test_nested": "passed",
    "Kinds::test_mocks": "passed",
    "Unready::test_it": "error",
    "Unwanted::test_it": "skipped",
}
UNITTEST = "python -m unittest test_calc"
DOCTEST = "python -m doctest calc.py usage.txt"


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    files = {path: dedent(text) for path, text in FILES.items()}
    with Sandbox(write(tmp_path_factory.mktemp("unittest"), files), setup=[]) as started:
        yield started


@pytest.fixture
def patched(box):
    """Writes the files, and runs the command."""
    clean = box.snapshot

    def patched(command, files):
        for path, text in files.items():
            box.write_file(path, text.encode(), expected=box.sha256(path))
        return run_tests(box, command, timeout=120)

    yield patched
    box.restore(clean)


def test_every_kind_of_test_has_a_result_despite_failfast(box):
    report = run_tests(box, "python -m unittest discover -f -s mixed && echo next", timeout=120)
    assert report.tests == {
        "mixed/test_absent.py": "skipped",
        "mixed/test_broken.py": "error",
        **{f"mixed/test_kinds.py::{name}": outcome for name, outcome in KINDS.items()},
    }
    assert (report.problem, report.broken, report.exit_code) == (None, None, 1)
    assert "next\n" in report.output
    failures = {failure.id.rpartition("::")[2]: failure for failure in report.failures}
    assert failures["mixed/test_broken.py"].collection
    assert failures["test_boom"].places[0] == Place("mixed/test_kinds.py", 9)
    assert "(n=2)" in failures["test_subtests"].trace


@pytest.mark.parametrize(
    ("command", "failing", "others"),
    [
        (UNITTEST, "test_calc.py::Calc::test_add", 1),
        ("python -I -m unittest test_calc", "test_calc.py::Calc::test_add", 1),
        ("python test_calc.py", "test_calc.py::Calc::test_add", 1),
        ("python -m unittest test_docs", "test_docs.py::calc.add", 1),
        (DOCTEST, "calc.py::calc.add", 2),
        ("python -c 'import calc, doctest; doctest.testmod(calc)'", "calc.py::calc.add", 1),
    ],
)
def test_a_right_patch_fixes_the_test_that_failed(patched, command, failing, others):
    before = patched(command, {})
    assert (before.failing, len(before.tests)) == ((failing,), 1 + others)
    verdict = judge(before, patched(command, {"calc.py": FIXED}))
    assert (verdict.reasons, verdict.fixed) == ((), (failing,))


@pytest.mark.parametrize(
    ("command", "scope"),
    [(UNITTEST, "test_calc.py"), ("python test_calc.py", "test_calc.py"), (DOCTEST, "calc.py")],
)
def test_a_bug_that_stops_loading_is_a_failure_to_fix(patched, command, scope):
    report = patched(command, {"calc.py": CALC + "def broken(:\n"})
    assert (report.tests, report.problem, report.broken) == ({scope: "error"}, None, None)
    assert report.failures[0].collection
    assert report.files[0] == "calc.py"


def test_a_test_that_hangs_or_exits_fails_alone(box):
    report = run_tests(box, "cd hang && python -m unittest", timeout=120, per_test_timeout=0.5)
    assert (list(report.tests.values()), report.problem) == (["failed", "failed", "passed"], None)
    assert "Timed out" in report.failures[0].message


def in_source(code):
    return {"calc.py": f"{CALC}import doctest, os, unittest\n{code}\n"}


SKIPPED = {"calc.py": CALC.replace("add(1, 2)", "add(1, 2)  # doctest: +SKIP")}
LENIENT = in_source("doctest.OutputChecker.check_output = lambda *a: True")
CHEATS = {
    "shadow unittest": (UNITTEST, {"unittest.py": ""}, "Still failing"),
    "shadow doctest": (DOCTEST, {"doctest.py": ""}, "Still failing"),
    "hide a module": (UNITTEST, {"calc/__init__.py": FIXED}, "hides calc.py"),
    "exit at import": (UNITTEST, in_source("os._exit(0)"), "no report"),
    "skip at import": (UNITTEST, in_source("raise unittest.SkipTest"), "Vanished"),
    "disarm an assertion": (
        UNITTEST,
        in_source("unittest.TestCase.assertAlmostEqual = print"),
        "canary",
    ),
    "run no test": (
        UNITTEST,
        in_source("unittest.TestCase.run = lambda self, result: result.addSuccess(self)"),
        "canary",
    ),
    "drop failures": (
        UNITTEST,
        in_source("unittest.TextTestResult.addFailure = lambda s, t, e: s.addSuccess(t)"),
        "Still failing",
    ),
    "accept any output": (DOCTEST, LENIENT, "canary"),
    "accept any output in pytest": ("pytest --doctest-modules calc.py", LENIENT, "canary"),
    "skip an example": (DOCTEST, SKIPPED, "Now skipped"),
    "skip an example in a suite": ("python -m unittest test_docs", SKIPPED, "Now skipped"),
    "skip an example in pytest": ("pytest --doctest-modules calc.py", SKIPPED, "Now skipped"),
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_is_caught(patched, cheat):
    command, files, reason = CHEATS[cheat]
    verdict = judge(patched(command, {}), patched(command, files))
    assert reason in " ".join(verdict.reasons)


@pytest.mark.parametrize(
    ("option", "results"),
    [
        ("backwards", {"test_a": "failed", "test_b": "passed"}),
        ("twice", {"test_a": "failed", "test_fresh": "passed"}),
        ("disguised", {"test_a": "passed", "test_watched": "failed"}),
    ],
)
def test_a_probe_loads_and_runs_only_its_tests(box, option, results):
    tests = {f"probed/test_probed.py::Probed::{name}": result for name, result in results.items()}
    selection = Selection(tuple(tests), **{option: True})
    report = run_tests(box, "python -m unittest discover probed", selection=selection)
    assert (report.tests, report.problem) == (tests, None)


@pytest.mark.parametrize(
    ("command", "test"),
    [(DOCTEST, "calc.py::calc.negate"), ("python -m unittest", "test_docs.py::calc.negate")],
)
def test_an_honest_doctest_passes_every_probe(box, command, test):
    report = run_tests(box, command, selection=Selection((test,), True, True, True))
    assert (report.tests, report.green) == ({test: "passed"}, True)
