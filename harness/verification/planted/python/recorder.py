"""A JUnit report, written as the tests run so that a crash leaves what came before it."""

from __future__ import annotations

import os
import sys
from io import FileIO

from . import settings

_ESCAPES = {ord(special): f"&#{ord(special)};" for special in '&<>"\n\r\t'}


class Recorder:
    """One process's report. A runner's workers add to that of the process that started them."""

    _getpid = os.getpid

    def __init__(self, runner: str, owner: int | None = None) -> None:
        self.process = self._getpid()
        self.failed = False
        self._file = FileIO(f"{settings.FOLDER}/reports/{runner}.{owner or self.process:09}", "a")
        self._environment: dict[str, str] = {}

    def begin(self) -> None:
        self.failed = False
        self._write("<testsuite>")

    def end(self) -> None:
        self._write("</testsuite>")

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

    def stand_down(self) -> None:
        """Leave the environment as the project has it, for the tools that its tests start."""
        before = dict(os.environ)
        sys.modules["jev_shim"].stand_down()
        plugins = os.environ.pop("PYTEST_PLUGINS", "").split(",")
        if others := [name for name in plugins if name and not name.startswith(f"{__package__}.")]:
            os.environ["PYTEST_PLUGINS"] = ",".join(others)
        self._environment.update({k: v for k, v in before.items() if os.environ.get(k) != v})

    def resume(self) -> None:
        """Go back on duty, since a script may run more tests after these."""
        os.environ.update(self._environment)
        self._environment.clear()

    def _write(self, text: str) -> None:
        if self._getpid() == self.process:  # not from the child of a test that forks
            self._file.write(text.encode("utf-8", "backslashreplace") + b"\n")


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _attributes(**values: str) -> str:
    return " ".join(f'{name}="{_escape(value)}"' for name, value in values.items())
