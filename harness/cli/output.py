"""Printing. Text from models, commands and files stays text."""

import errno
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from sandbox.errors import InputError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners obey `::name::` at the start of a line, and `##[name]` or `##vso[name]` anywhere.
_CI_COMMAND = re.compile(r"(?m)^([^\S\n]*:)(?=:)|(#)(?=#(?:vso)?\[)")


def plain(text: str) -> str:
    """Spell out what a terminal, or a CI runner that reads the log, would otherwise obey."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return _CI_COMMAND.sub(r"\1\2 ", text)


def plain_json(value: object, indent: int | None = None) -> str:
    """JSON in which a CI runner finds no command. It parses to the same value."""
    return json.dumps(value, default=vars, indent=indent).replace("##", r"#\u0023")


def line(text: str, width: int = 100) -> str:
    """The start of a text, on one line."""
    flat = " ".join(plain(text[: width * 4]).split())
    return flat if len(flat) <= width else flat[: width - 1] + "…"


def one_line(text: str) -> str:
    """All of a text that holds a file's name, with no line break that could pass for our own."""
    return plain(text.replace("\n", r"\n"))


def is_dumb() -> bool:
    """Whether the terminal obeys no escape sequences."""
    return os.environ.get("TERM") in ("dumb", "unknown")


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    try:
        print(plain(text), file=sys.stderr, flush=True)
    except OSError:  # there is nowhere left to say so
        discard(sys.stderr)


@contextmanager
def may_go_unread(stream: TextIO) -> Iterator[None]:
    """A reader that has left, as `| head` does, changes neither the work nor its exit code."""
    try:
        yield
    except OSError as error:
        if not is_unread(error):
            raise
        discard(stream)


def is_unread(error: OSError) -> bool:
    """Whether a write failed because its pipe, socket or terminal was closed."""
    return error.errno in (errno.EPIPE, errno.ECONNRESET, errno.EIO)


def discard(stream: TextIO) -> None:
    """Send the rest nowhere, or Python would try to flush it again as it exits."""
    with open(os.devnull, "wb") as void:  # noqa: PTH123
        os.dup2(void.fileno(), stream.fileno())


def emit(value: object) -> None:
    """One line of JSON on stdout."""
    print(plain_json(value), flush=True)


def needs_extra(extra: str, module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"This needs the `{extra}` extra: pip install 'jevbox[{extra}]'")
