"""A JUnit report, written as the tests run so that a crash leaves what came before it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable

from . import import_shadowing, settings

_ESCAPES = {ord(special): f"&#{ord(special)};" for special in '&<>"\n\r\t'}


class Recorder:
    """One process's report. A runner's workers add to that of the process that started them."""

    used = False  # in this process
    _getpid = staticmethod(os.getpid)
    _send = staticmethod(os.write)

    def __init__(self, runner: str, owner: int | None = None) -> None:
        Recorder.used = True
        self.process = self._getpid()
        self.failed = False
        path = f"{settings.FOLDER}/reports/{runner}.{owner or self.process:09}"
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._subtests: dict[str, Counter[str]] = {}

    def begin(self) -> None:
        self.failed = False
        self._write("<testsuite>")

    def end(self) -> None:
        self._write("</testsuite>")

    def __enter__(self) -> Recorder:
        self.begin()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:  # or else the report is cut short
            self.end()
        os.close(self._file)

    def note(self, name: str, value: str) -> None:
        self._write(f"<property {_attributes(name=name, value=value)}/>")

    def case(
        self, test: str, result: str = "", trace: str = "", places: str = "", time: float = 0,
        **details: str,
    ) -> None:  # fmt: skip
        self.failed |= result in ("failure", "error")
        kept = trace if len(trace) < 8000 else f"{trace[:2000]}\n[...]\n{trace[-6000:]}"
        body = result and f"<{result} {_attributes(**details)}>{_escape(kept)}</{result}>"
        head = _attributes(name=test, time=f"{time:.3f}", places=places)
        self._write(f"<testcase {head}>{body}</testcase>")

    def collected(self, tests: Iterable[str]) -> None:
        for test in tests:
            self.note("collected", test)
        for fault in import_shadowing.swaps():
            self.note("swapped", fault)

    def started(self, test: str) -> None:
        self._subtests.pop(test, None)
        self.note("started", test)

    def subtest(self, test: str, *, skipped: bool, places: str = "") -> None:
        """One that did not fail. A skip gets an id of its own, or it would hide its test's pass."""
        counts = self._subtests.setdefault(test, Counter())
        counts["skipped" if skipped else "passed"] += 1
        if skipped:
            self.case(f"{test}::subtest {counts['skipped']}", "skipped", places=places)

    def passed(self, test: str, time: float) -> None:
        hollow = test in self._subtests and not self._subtests[test]["passed"]
        self.case(test, "skipped" if hollow else "", time=time)

    def canary(self, failed: bool) -> None:
        self.note("canary", settings.CANARY if failed else "passed")

    def _write(self, text: str) -> None:
        if self._getpid() == self.process:  # not from the child of a test that forks
            self._send(self._file, text.encode("utf-8", "backslashreplace") + b"\n")


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _attributes(**values: str) -> str:
    return " ".join(f'{name}="{_escape(value)}"' for name, value in values.items())
