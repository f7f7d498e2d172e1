"""Tests that unittest or doctest could not load: an ordinary bug, with a result of its own."""

from __future__ import annotations

import os
import re
import sys
import traceback
from pathlib import Path

from .locations import places, relative, trace_lines
from .recorder import Recorder
from .settings import WORKSPACE

_DECLARES_TESTS = re.compile(rb"def test|def load_tests|>>> ")


def _files(error: BaseException) -> list[str]:
    """The workspace files that were being loaded, outermost first."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        files.append(error.filename)
    paths = (os.path.abspath(file) for file in files if os.path.isfile(file))
    return [path for path in paths if path.startswith(WORKSPACE)]


def scope(error: BaseException) -> str:
    """The file or folder whose tests were lost. It is the root where that cannot be told."""
    for file in _files(error)[:1]:
        if file.endswith("/__init__.py"):
            return relative(os.path.dirname(file))
        if _DECLARES_TESTS.search(Path(file).read_bytes()):
            return relative(file)
    return "."


def record(recorder: Recorder, error: BaseException, result: str = "error") -> None:
    lines = trace_lines(error)
    where = "" if isinstance(error, SyntaxError) else places(error)
    message = lines[-1].strip()
    recorder.case(scope(error), result, "".join(lines), where, type="collection", message=message)


def report_crash(error: BaseException) -> None:
    """If this process died on its way to the tests, say so."""
    if isinstance(error, Exception) and not Recorder.used and (runner := _intended_runner(error)):
        with Recorder(runner) as recorder:
            record(recorder, error)


def _intended_runner(error: Exception) -> str | None:
    if "django" in sys.modules and re.search(
        r"(^|[ /])(test|runtests\.py)( |$)", " ".join(sys.argv)
    ):
        return "unittest"
    main = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "")
    script = b"".join(Path(file).read_bytes() for file in _files(error)[:1])
    if main == "doctest" or re.search(rb"doctest\.test(mod|file)\(", script):
        return "doctest"
    if main == "unittest.__main__" or re.search(rb"unittest\.main\(|TextTestRunner\(", script):
        return "unittest"
    return None
