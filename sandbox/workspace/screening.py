"""Screening old text, from earlier versions of files and from commit messages, for secrets.

A run needs none of it, so the test is far stricter than the one for the checkout's own files.
"""

import re
from collections.abc import Iterable
from itertools import takewhile

from sandbox.secrets.keys import find_keys
from sandbox.secrets.passwords import find_passwords
from sandbox.secrets.tokens import find_tokens, opaque_words

_TELLING = 12
"""A shorter line, such as `return None`, is in two files by chance."""
_HEX = re.compile(r"[0-9a-fA-F]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}")
# In a hidden file: a variable's value, or the only word that it has.
_VALUE = re.compile(r"""(?m)^(?:export )?[A-Z][A-Z0-9_]*=["']?([^\s"']{8,})|\A(\S{8,})\s*\Z""")
# In a message: a word of letters and digits, on a line that speaks of secrets.
_SPOKEN = re.compile(rb"(?i)passw|passphrase|secret|token|credential|api.?key")
_MIXED = re.compile(rb"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{7,}")


class Screen:
    """Knows what the hidden files hold, since text may have been moved into them."""

    def __init__(self, hidden: Iterable[bytes]) -> None:
        self._lines, self._values = set[bytes](), set[str]()
        for data in hidden:
            text = data.decode("latin-1")
            self._lines.update(s for s in map(bytes.strip, data.splitlines()) if len(s) >= _TELLING)
            self._values.update(find_passwords(text), map("".join, _VALUE.findall(text)))

    def passes(self, lines: set[bytes]) -> bool:
        """Whether these stripped lines hold nothing hidden, random or named like a password."""
        text = b"\n".join(sorted(lines)).decode("latin-1")
        # In this order, `find_tokens` never has cause to load its slow library.
        searches = opaque_words, _HEX.finditer, find_passwords, find_tokens, find_keys
        return (
            self._lines.isdisjoint(lines)
            and not any(value in text for value in self._values)
            and not any(any(search(text)) for search in searches)
        )

    def start_of(self, message: bytes) -> bytes:
        """The lines before the first that does not pass."""
        lines = list(takewhile(self._may_say, message.splitlines()))
        return b"\n".join(lines)

    def _may_say(self, line: bytes) -> bool:
        return not (_SPOKEN.search(line) and _MIXED.search(line)) and self.passes({line.strip()})
