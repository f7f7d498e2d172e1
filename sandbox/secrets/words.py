"""Finding long words in text, fast enough to run on every file and every logged event."""

import re
from collections.abc import Iterator
from string import ascii_letters, digits

Span = tuple[int, int]

ESCAPE = r"(?:[nrtbf]|u[0-9a-f]{4})"  # what follows a backslash, in JSON or in source code

_ESCAPED = re.compile(rf"(?<=\\){ESCAPE}")
_HUMP = r"[A-Z]{1,5}+[a-z]{2,15}+|\d{1,4}+[A-Z][a-z]{4,15}+|As|At|By|Id|If|In|Is|No|Of|On|Or|To|Up"
_NAME = re.compile(rf"(?:[a-z]{{0,15}}+(?:{_HUMP})*+[A-Z]{{0,15}}+\d{{0,8}}+(?:[_/+-]|\Z))++")
_DIGEST = re.compile(r"[0-9a-f-]+|sha\d+-.*")


class Words:
    """Finds runs of letters, digits and `symbols`. A regular expression is ten times slower."""

    def __init__(self, symbols: str, shortest: int) -> None:
        alphabet = (ascii_letters + digits + symbols).encode()
        self._mask = bytes(ord("x" if byte in alphabet else " ") for byte in range(256))
        self._run = b"x" * shortest

    def spans(self, text: str) -> Iterator[Span]:
        """Where the words are. The letter of an escape such as `\\n` is no part of one."""
        masked, end = text.encode("latin-1", "replace").translate(self._mask) + b" ", 0
        while (start := masked.find(self._run, end)) >= 0:
            end = masked.find(b" ", start)
            escape = _ESCAPED.match(text, start)
            yield escape.end() if escape else start, end


def is_opaque(word: str) -> bool:
    """Whether a word may be random: it is not a name, a path or a digest."""
    return not (_NAME.fullmatch(word) or _DIGEST.fullmatch(word))
