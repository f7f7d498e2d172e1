"""Parsing Python that is not ours, without printing its warnings or raising its errors."""

import ast
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Two threads inside `catch_warnings` at once would leave the host's warnings turned off, and
# Python 3.11 shares the depth count of `ast.parse` between threads.
_lock = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore warnings, and leave the block if the text is malformed or too deep."""
    errors = suppress(SyntaxError, ValueError, RecursionError, MemoryError)
    with _lock, warnings.catch_warnings(action="ignore"), errors:
        yield


def parse(source: str | bytes) -> ast.Module | None:
    with quietly():
        return ast.parse(source)
    return None
