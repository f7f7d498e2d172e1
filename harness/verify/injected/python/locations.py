"""Where in the workspace to look for the cause of a failure or a skip."""

from __future__ import annotations

import os
import sys
from traceback import extract_tb, format_exception_only, format_list, walk_tb
from types import FunctionType, ModuleType

from .settings import WORKSPACE


def relative(path: str) -> str:
    """The path as a test's id has it."""
    path = os.path.abspath(path)
    return path[len(WORKSPACE) :] if path.startswith(WORKSPACE) else path


def trace_lines(error: BaseException) -> list[str]:
    """The error as Python prints it, but with only the workspace's frames."""
    frames = [f for f in extract_tb(error.__traceback__) if f.filename.startswith(WORKSPACE)]
    return format_list(frames) + format_exception_only(type(error), error)


def places(error: BaseException | None, function: object = None) -> str:
    """The traceback's workspace frames, innermost first; then the code that the test names."""
    if error and error.__context__ and "Skip" in type(error).__name__:
        error = error.__context__
    traceback = error.__traceback__ if error is not None else None
    frames = [(frame.f_code.co_filename, line) for frame, line in walk_tb(traceback)]
    frames.reverse()
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    named = [getattr(function, "__globals__", {}).get(name) for name in names]
    for module in [thing for thing in named if type(thing) is ModuleType]:
        named += [vars(module).get(name) for name in names]
    for thing in named:
        if type(thing) is FunctionType:
            frames.append((thing.__code__.co_filename, thing.__code__.co_firstlineno))
        elif issubclass(type(thing), type):
            frames.append((getattr(sys.modules.get(thing.__module__), "__file__", ""), 1))
    ours = (f"{path}:{line}" for path, line in frames if path and path.startswith(WORKSPACE))
    return "\n".join(list(dict.fromkeys(ours))[:20])
