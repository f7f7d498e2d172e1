"""The hook for doctests that are run on their own. Those in a suite are unittest's or pytest's."""

from __future__ import annotations

import doctest
import sys
import time
from collections.abc import Callable
from typing import Any

from . import assertions, doctest_skips, exit_code, selection, settings, timeouts
from .activation import around, deactivated
from .locations import relative
from .recorder import Recorder


@around(doctest.DocTestFinder, "find")
def _find(real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return real(*arguments, **options)[:: -1 if settings.BACKWARDS else 1]


@around(doctest.DocTestRunner, "run")
def _run(
    real: Callable[..., Any], runner: Any, test: Any, compileflags: int | None = None,
    out: Callable[[str], object] | None = None, clear_globs: bool = True,
) -> Any:  # fmt: skip
    if not test.examples:
        return real(runner, test, compileflags, out, clear_globs)
    name = f"{relative(test.filename or '')}::{test.name}"
    results = doctest.TestResults(0, 0)
    show, printed, names = out or sys.stdout.write, [], dict(test.globs)

    def tee(text: str) -> None:
        printed.append(text)
        show(text)

    timeouts.prepare()
    exit_code.before_tests()
    with deactivated(), Recorder("doctest") as recorder:
        chosen = selection.chosen([name])
        recorder.collected(chosen)
        for _ in range(len(chosen) * (1 + settings.TWICE)):
            recorder.started(name)
            if message := settings.FATAL.get(name):
                recorder.case(name, "error", message=message)
                results = doctest.TestResults(1, 1)
                break
            started = time.monotonic()
            test.globs.update(names)
            with timeouts.time_limit(timeouts.fail_test, name):
                try:
                    results = real(runner, test, compileflags, tee, clear_globs)
                except (doctest.DocTestFailure, doctest.UnexpectedException) as stop:
                    tee(f"{stop.example.source}{getattr(stop, 'got', 'raised an exception')}\n")
                    results = doctest.TestResults(1, 1)
            _record(recorder, name, test, results, "".join(printed), time.monotonic() - started)
        if chosen:
            recorder.canary(assertions.wrong_doctest_fails())
    exit_code.after_tests("doctest", failed=recorder.failed)
    return results


def _record(recorder: Recorder, name: str, test: Any, results: Any, text: str, took: float) -> None:
    if results.failed:
        timed_out = [line for line in text.splitlines() if timeouts.TIMED_OUT in line]
        message = "".join(timed_out[-1:]) or text.partition("Failed example:")[2][:1000]
        recorder.case(name, "failure", text, message=" ".join(message.split()))
    elif not results.attempted or doctest_skips.hollow(test):
        recorder.case(name, "skipped")
    else:
        recorder.passed(name, took)


def main() -> None:
    """`python -m doctest`, but continuing after a file that has failures."""
    failures = []

    def continuing(real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        results = real(*arguments, **options)
        failures.append(results.failed)
        return doctest.TestResults(0, results.attempted)

    around(doctest, "testmod")(continuing)
    around(doctest, "testfile")(continuing)
    code = vars(doctest)["_test"]()
    with Recorder("doctest"):  # which says that it ran, even if it found no examples
        pass
    sys.exit(code or int(any(failures)))
