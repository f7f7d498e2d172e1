"""Remembering private keys, to recognise a piece of one that is shown without its header."""

import re
from collections.abc import Iterator

from sandbox.secrets.keys import find_keys, find_public
from sandbox.secrets.words import Span, Words, is_opaque

_SHORTEST = 12
_PIECES = Words("+/", _SHORTEST)
_EDGE = 24  # a word that starts or ends with this much of a key is a piece with something stuck on
_SLASH = re.compile(r"(?<!\\)\\++/")
_PADDING = re.compile("={0,2}")


def find_pieces(text: str) -> Iterator[Span]:
    """The words that could be pieces of a key."""
    for start, end in _PIECES.spans(text):
        if end - start >= _SHORTEST and is_opaque(text[start:end]):
            padding = _PADDING.match(text, end)
            yield start, padding.end() if padding else end


class KnownKeys:
    """The private keys that have been seen, and the public text that repeats parts of them."""

    def __init__(self) -> None:
        self._lines: set[str] = set()
        self._private = self._public = ""  # lines are joined, as output may wrap them elsewhere

    def __bool__(self) -> bool:
        return bool(self._lines)

    def learn(self, text: str) -> None:
        """Remember the keys and certificates that the text shows with their headers."""
        if "\\/" in text:  # JSON may escape a slash
            text = _SLASH.sub("/", text)
        lines = [text[start:end] for start, end in find_keys(text)]
        if not self._lines.issuperset(lines):
            self._lines.update(lines)
            self._private += " " + "".join(lines)
        public = "".join(text[start:end] for start, end in find_public(text))
        if public not in self._public:
            self._public += " " + public

    def holds(self, word: str) -> bool:
        """Whether a word is a piece of a private key. A certificate's copy of a modulus is not."""
        if word in self._lines:
            return True
        parts = (word[:_EDGE], word[-_EDGE:], word.lstrip("+"))  # a diff puts + before a line
        found = any(part in self._private and len(set(part)) > 4 for part in parts)
        return (found or word in self._private) and word.lstrip("+") not in self._public
