"""Listening to a unittest result object, of whatever class, as the tests report to it."""

from __future__ import annotations

import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from . import doctest_skips, load_errors, settings, timeouts
from .locations import places
from .recorder import Recorder
from .unittest_loading import method

_EVENTS = (
    "startTest", "stopTest", "addSuccess", "addFailure", "addError", "addSkip", "addSubTest",
    "addExpectedFailure", "addUnexpectedSuccess",
)  # fmt: skip


class Listener:
    """It hears each event before the result does, so a patched result class can hide nothing."""

    _clock = staticmethod(time.monotonic)

    def __init__(self, recorder: Recorder, result: Any, tests: list[Any]) -> None:
        self._recorder = recorder
        self._result = result
        self._limit = ExitStack()
        self._started = 0.0
        self._owed = False  # a skipped subtest leaves its test with no result of its own
        self._settled = False
        self._members: dict[str, list[str]] = {}  # the tests of each module and class
        for test in tests:
            module = type(test).__module__
            for scope in (module, f"{module}.{type(test).__qualname__}"):
                self._members.setdefault(scope, []).append(test.jevbox_id)

    def __enter__(self) -> None:
        self._own = {name: vars(self._result).get(name) for name in _EVENTS}
        for name in _EVENTS:
            if hasattr(self._result, name):
                setattr(self._result, name, self._tap(name, getattr(self._result, name)))
        self._restart_clock()

    def __exit__(self, *_: object) -> None:
        self._limit.close()
        for name, own in self._own.items():
            vars(self._result).pop(name, None)
            if own:
                setattr(self._result, name, own)

    def _tap(self, name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        def tapped(test: Any, *arguments: Any, **options: Any) -> Any:
            getattr(self, name)(test, *arguments, *options.values())
            return real(test, *arguments, **options)

        return tapped

    def _restart_clock(self, test: str | None = None) -> None:
        self._limit.close()
        fail = timeouts.fail_test if test else timeouts.fail_fixture
        self._limit.enter_context(timeouts.time_limit(fail, test))

    def _ids(self, test: Any) -> list[str]:
        """What goes wrong around a class or a module is laid on its tests, as pytest does."""
        if hasattr(test, "jevbox_id"):
            return [test.jevbox_id]
        step, _, scope = str(test.id()).rstrip(")").partition(" (")
        if members := self._members.get(scope):
            self._restart_clock()
            return members if step.startswith("setUp") else members[-1:]
        return [str(test.id())]

    def _case(self, test: Any, result: str, trace: str = "", where: str = "", **more: str) -> None:
        self._settled = True
        if error := getattr(test, "jevbox_error", None):
            load_errors.record(self._recorder, error, result)
            return
        for name in self._ids(test):
            self._recorder.case(name, result, trace, where, 0, **more)

    def _failure(self, test: Any, result: str, raised: Any, heading: str = "") -> None:
        kind, error, frames = raised if isinstance(raised, tuple) else _unpacked(raised)
        summary = traceback.TracebackException(kind, error, frames)
        summary.stack[:] = [frame for frame in summary.stack if not _is_machinery(frame.filename)]
        message = "".join(summary.format_exception_only()).strip()[:1000]
        where = places(error, method(test))
        self._case(test, result, heading + "".join(summary.format()), where, message=message)

    def startTest(self, test: Any) -> None:
        name = self._ids(test)[0]
        self._owed = self._settled = False
        self._recorder.started(name)
        if message := settings.FATAL.get(name):
            test.setUp = lambda: timeouts.fail_test(message)
        self._restart_clock(name)
        self._started = self._clock()

    def stopTest(self, test: Any) -> None:
        if self._owed and not self._settled:
            self.addSuccess(test)
        self._restart_clock()

    def addSuccess(self, test: Any, *_: object) -> None:
        if doctest_skips.hollow(getattr(test, "_dt_test", None)):
            self._case(test, "skipped")
        else:
            self._settled = True
            self._recorder.passed(self._ids(test)[0], self._clock() - self._started)

    def addFailure(self, test: Any, raised: Any, *_: object) -> None:
        self._failure(test, "failure", raised)

    def addError(self, test: Any, raised: Any, *_: object) -> None:
        # As in pytest, an error is what goes wrong outside a test.
        ran = hasattr(test, "jevbox_id") and not hasattr(test, "jevbox_error")
        self._failure(test, "failure" if ran else "error", raised)

    def addSkip(self, test: Any, *_: object) -> None:
        where = places(sys.exc_info()[1])
        if not hasattr(test, "jevbox_id") and hasattr(test, "test_case"):
            self._owed = True
            self._recorder.subtest(self._ids(test.test_case)[0], skipped=True, places=where)
        else:
            self._case(test, "skipped", "", where)

    def addSubTest(self, test: Any, subtest: Any, raised: Any) -> None:
        if raised is None:
            self._recorder.subtest(self._ids(test)[0], skipped=False)
        else:
            self._failure(test, "failure", raised, f"{subtest}\n")

    def addExpectedFailure(self, test: Any, *_: object) -> None:
        self._case(test, "skipped", type="xfail")

    def addUnexpectedSuccess(self, test: Any, *_: object) -> None:
        self._case(test, "failure", message="It passed, but is marked as expected to fail.")


def _unpacked(failure: Any) -> tuple[Any, Any, Any]:
    """Twisted reports an object of its own."""
    return failure.type, failure.value, failure.tb


def _is_machinery(path: str) -> bool:
    return path.startswith(settings.FOLDER) or path.endswith("/unittest/case.py")
