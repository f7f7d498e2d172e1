"""Turning the hooks on for the test command's own tools, and off for those that tests start."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from .settings import FOLDER

_PLUGIN = f"{__package__}.pytest_report"
__unittest = True  # keeps these frames out of unittest's tracebacks
_shim = sys.modules["jev_shim"]


def deactivate() -> None:
    """Leave the environment as the project has it."""
    _shim.deactivate()
    plugins = os.environ.pop("PYTEST_PLUGINS", "").split(",")
    if others := [name for name in plugins if name and name != _PLUGIN]:
        os.environ["PYTEST_PLUGINS"] = ",".join(others)


def activate() -> None:
    """Be ready for more tests, and keep what the project has done to the environment meanwhile."""
    os.environ["JEV_HOOKS"] = FOLDER
    ours = [("PATH", ":", f"{FOLDER}/bin"), ("PYTHONPATH", ":", FOLDER)]
    if "_pytest" in sys.modules:
        ours.append(("PYTEST_PLUGINS", ",", _PLUGIN))
    for name, separator, entry in ours:
        os.environ[name] = separator.join(filter(None, (entry, os.environ.get(name))))


@contextmanager
def deactivated() -> Iterator[None]:
    was_active = _shim.is_active()
    deactivate()
    try:
        yield
    finally:
        if was_active:
            activate()


def around(owner: Any, name: str, *, always: bool = False) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated hook in place of a function, which becomes the hook's first argument."""

    def install(hook: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @wraps(real)
        def hooked(*arguments: Any, **options: Any) -> Any:
            if always or _shim.is_active():
                return hook(real, *arguments, **options)
            return real(*arguments, **options)

        setattr(owner, name, hooked)

    return install
