"""Screening old text, from earlier versions of files and from commit messages, for secrets.

A run needs none of it, so the test is far stricter than the one for the checkout's own files.
"""

import re
from collections.abc import Iterable, Iterator, Set
from itertools import takewhile

from sandbox.secrets.keys import find_keys
from sandbox.secrets.passwords import find_passwords
from sandbox.secrets.tokens import find_tokens, opaque_words

_TELLING = 12
"""A shorter line, such as `return None`, is in two files by chance."""
_SHORTEST = 6  # of a value that is compared
_HEX = re.compile(r"[0-9a-fA-F]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}")
# In a private file: a variable's value, or the only word that it has.
_VALUE = re.compile(r"""(?m)^(?:export )?[A-Z][A-Z0-9_]*=["']?([^\r\n"'#]{8,})|\A(\S{8,})\s*\Z""")
# Text in quotes that is not a key, and what follows the first `=` or `:` of a line.
_QUOTED = re.compile(r"""(["'])([^\n]{0,400}?)\1([ \t]*:)?""")
_ASSIGNED = re.compile(r"(?m)^[^=:\n]*+[=:](.*?)(?: #.*)?$")

_KEYWORD = re.compile(
    r"(?i:passw|passphrase|secret|token(?!i[sz])|credential|auth(?!or(?!i[sz]))|bearer|login"
    r"|webhook|identified by|://[^\s/@]+@|(?:api|access|private|[_-])key(?!word)"
    r"|(?<![a-z])(?:pwd?|psk|pin|creds?|salt|pepper|dsn|key[_-]|key\W{0,3}[:=]\s*[\"'])(?![a-z])"
    r"|[_-]pass(?![a-z])|(?<![a-z])pass(?:[_-]|\W{0,3}[:=]))|[a-z](?:Key|Pass|Pwd?)(?![a-z])"
)
# In these languages a value has quotes or is a number, unless it is in a comment.
_SOURCE = re.compile(r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|[ch](?:pp)?|cc|cs|java|kt|rb|php|swift)$")
_LITERAL = re.compile(r"""["'`#]|//|/\*|\d{4}""")
_BLOCK = re.compile(r"\s*(?:async|def|class|if|elif|for|while|with|func|function|fn|pub)\b")
_WORD = re.compile(r"""[^\s"'`]{10,}""")
_JUMP = re.compile(r"(?i)[a-z](?=\d)|\d(?=[a-z])|[!@#$%^&*+](?=[a-z\d])")
_RANDOM = 4
"""A word with this many jumps, between letters, digits and symbols, is taken for random."""


class Screen:
    """Knows what the private files hold, since text may have been moved into them."""

    def __init__(self, private: Iterable[bytes]) -> None:
        self._lines, self._values, self._literals = set[str](), set[str](), set[str]()
        for data in private:
            text = data.decode("latin-1")
            self._lines.update(s for s in map(str.strip, _lines(data)) if len(s) >= _TELLING)
            self._values.update(find_passwords(text))
            self._values.update("".join(value).strip() for value in _VALUE.findall(text))
            self._literals.update(_literals(text))
        self._values.discard("")

    def passes(self, data: bytes, path: str = "", known: Set[bytes] = frozenset()) -> bool:
        """Whether the text, less its `known` lines, holds nothing private, random or secret."""
        is_source, lines = bool(_SOURCE.search(path)), _lines(data)
        new = [n for n, line in enumerate(data.splitlines()) if line not in known]
        text = "\n".join(lines[n].strip() for n in new)
        valued = {n for n in new if (_LITERAL.search(lines[n]) if is_source else lines[n].strip())}
        # In this order, `find_tokens` never has cause to load its slow library.
        searches = _random_words, opaque_words, _HEX.finditer, find_passwords, find_tokens
        return (
            valued.isdisjoint(_named_secret(lines) if valued else ())
            and self._lines.isdisjoint(text.split("\n"))
            and self._literals.isdisjoint([*_literals(text), *(() if is_source else text.split())])
            and not any(value in text for value in self._values)
            and not any(any(search(text)) for search in (*searches, find_keys))
        )

    def start_of(self, message: bytes) -> bytes:
        """The lines before the first that does not pass."""
        lines = list(takewhile(self.passes, message.splitlines()))
        return b"\n".join(lines)


def _lines(data: bytes) -> list[str]:
    return [line.decode("latin-1") for line in data.splitlines()]


def _literals(text: str) -> Iterator[str]:
    quoted = (value for _, value, colon in _QUOTED.findall(text) if not colon)
    assigned = (value.strip(" \t\r\"',;") for value in _ASSIGNED.findall(text))
    return (value for value in (*quoted, *assigned) if len(value) >= _SHORTEST)


def _random_words(text: str) -> Iterator[str]:
    return (word for word in _WORD.findall(text) if len(_JUMP.findall(word)) >= _RANDOM)


def _named_secret(lines: list[str]) -> Iterator[int]:
    """The lines that have a keyword, follow one that has, or are indented under one.

    A value may stand apart from its name. The name of a function, or a condition, names no value.
    """
    follows, under = False, None  # `under` is the indent of the outermost line with a keyword
    for number, line in enumerate(lines):
        if not (stripped := line.lstrip()):
            continue
        indent, named = len(line) - len(stripped), bool(_KEYWORD.search(line))
        if under is not None and indent <= under:
            under = None
        if named or follows or under is not None:
            yield number
        follows = named
        if named and under is None and not _BLOCK.match(line):
            under = indent
