"""The hooks act for the test command's own tools, and step aside for those that the tests start."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

__unittest = True  # keeps these frames out of unittest's tracebacks
_shim = sys.modules["jev_shim"]


def stand_down() -> dict[str, str]:
    """Leave the environment as the project has it. Returns the variables as they were."""
    before = dict(os.environ)
    _shim.stand_down()
    plugins = os.environ.pop("PYTEST_PLUGINS", "").split(",")
    if others := [name for name in plugins if name and not name.startswith(f"{__package__}.")]:
        os.environ["PYTEST_PLUGINS"] = ",".join(others)
    return {name: value for name, value in before.items() if os.environ.get(name) != value}


@contextmanager
def off_duty() -> Iterator[None]:
    before = stand_down()
    try:
        yield
    finally:
        os.environ.update(before)  # a script may run more tests after these


def around(owner: Any, name: str, *, always: bool = False) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated hook in place of a function, which becomes the hook's first argument."""

    def install(hook: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @wraps(real)
        def hooked(*arguments: Any, **options: Any) -> Any:
            if always or _shim.on_duty():
                return hook(real, *arguments, **options)
            return real(*arguments, **options)

        setattr(owner, name, hooked)

    return install
