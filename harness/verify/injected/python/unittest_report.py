"""The hook for unittest. Every runner, Django's too, ends up calling one outermost suite."""

from __future__ import annotations

import copy
import sys
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from . import assertions, exit_code, hide_identity, selection, settings, timeouts
from .activation import around, deactivated
from .recorder import Recorder
from .unittest_loading import leaves, method, name_tests
from .unittest_results import Listener

__unittest = True


def _run(real: Callable[..., Any], suite: Any, result: Any, *more: Any, **options: Any) -> Any:
    tests = list(leaves(suite))
    name_tests(tests)
    chosen = selection.chosen(test.jevbox_id for test in tests)
    # The tests that were asked for may be in a module that does not load.
    chosen |= {test.jevbox_id for test in tests if _holds_selected(test)}
    tests = [test for test in tests if test.jevbox_id in chosen]
    rounds = list(_rounds(suite, chosen)) if selection.ACTIVE else [suite]
    result.failfast = False  # every test needs a result
    timeouts.prepare()
    exit_code.before_tests()
    with deactivated(), Recorder("unittest") as recorder:
        recorder.collected(test.jevbox_id for test in tests)
        if settings.DISGUISED:
            hide_identity.process()
            for test in tests:
                hide_identity.function(method(test))
        listener = Listener(recorder, result, tests)
        tests.clear()  # a suite lets go of each test, and what it holds, once it has run
        with listener:
            for each in rounds:
                real(each, result, *more, **options)
                result._previousTestClass = None  # so that its fixtures are set up anew
        recorder.canary(_canaries_fail())
    exit_code.after_tests("unittest", failed=recorder.failed)
    return result


def _holds_selected(test: Any) -> bool:
    return hasattr(test, "jevbox_error") and selection.reaches_into(test.jevbox_id)


def _rounds(suite: Any, chosen: set[str]) -> Iterator[Any]:
    """Django's tests that empty the database come last, in whatever order the rest are run."""
    for last in (False, True):
        wanted = {t.jevbox_id for t in leaves(suite) if _empties_database(t) == last} & chosen
        for _ in range(1 + settings.TWICE if wanted else 0):
            yield _pruned(suite, wanted)


def _empties_database(test: Any) -> bool:
    django: Any = sys.modules.get("django.test.testcases")
    return bool(
        django
        and isinstance(test, django.TransactionTestCase)
        and not isinstance(test, django.TestCase)
    )


def _pruned(test: Any, wanted: set[str]) -> Any:
    """A copy with only these tests. Its suites keep their classes, which may do set-up."""
    twin = copy.copy(test)
    if isinstance(test, unittest.BaseTestSuite):
        kept = [part for part in test if any(leaf.jevbox_id in wanted for leaf in leaves(part))]
        twin._tests = [_pruned(part, wanted) for part in kept][:: -1 if settings.BACKWARDS else 1]
    elif hasattr(test, "_dt_test"):  # a doctest forgets its module's names
        twin._dt_test = copy.copy(test._dt_test)
        twin._dt_test.globs = dict(test._dt_test.globs)
    elif settings.TWICE:
        selection.allow_twice(method(test))
    return twin


def _canaries_fail() -> bool:
    """They run last, when all the project's code has had its chance, and are shown to nobody."""

    def plain(case: unittest.TestCase) -> None:
        assertions.standard_library()

    def in_subtest(case: unittest.TestCase) -> None:
        with case.subTest():
            raise ValueError

    methods = {f"test_{settings.CANARY}{n}": each for n, each in enumerate((plain, in_subtest))}
    canary = type("Test", (unittest.TestCase,), methods)
    failed: set[str] = set()
    result: Any = unittest.TestResult()
    result.addFailure = result.addError = lambda test, raised: failed.add(test.id())
    result.addSubTest = lambda test, subtest, raised: raised and result.addError(test, raised)
    unittest.TestSuite(map(canary, methods))(result)
    return len(failed) == len(methods)


around(unittest.BaseTestSuite, "__call__")(_run)
around(unittest.TestSuite, "run")(_run)
