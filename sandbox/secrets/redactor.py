"""Swaps secrets in text for placeholders, and back."""

import hashlib
import json
import os
import re
import threading
from collections import deque
from collections.abc import Iterable

from sandbox.errors import Refused
from sandbox.secrets.keys import find_keys
from sandbox.secrets.known_keys import KnownKeys, find_pieces
from sandbox.secrets.tokens import find_tokens
from sandbox.secrets.words import Span

_SECRET_NAME = re.compile(r"((^|_)(API)?KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_MARGIN = 8000  # characters: more than any secret
_PLACEHOLDER = re.compile(r"\[redacted:[0-9a-f]{8}\]")


class Redactor:
    """Redacts the host's secret variables, providers' tokens and private keys. For any thread.

    A token or a key's line, such as one in a test fixture, is remembered in memory only, so that
    an action can still carry it into a file. The host's own secrets are never given back.
    """

    def __init__(self, known: Iterable[str] = ()) -> None:
        """`known` are more of the host's secrets, which have no variable of their own."""
        self._variables = {
            form: name
            for name, value in os.environ.items()
            if _SECRET_NAME.search(name) and _is_secret(key := value.strip())
            for form in (key, json.dumps(key)[1:-1])
        }
        self._host = sorted({*self._variables, *filter(None, known)}, key=len, reverse=True)
        self._found: dict[str, str] = {}
        self._keys = KnownKeys()
        self._unread: deque[Iterable[bytes]] = deque()
        self._lock = threading.Lock()

    def learn(self, text: str) -> None:
        """From now on, redact any piece of the private keys in this text."""
        with self._lock:
            self._keys.learn(text)

    def learn_from(self, files: Iterable[bytes]) -> None:
        """Like `learn`, but the files are not read until some text could hold a piece of a key."""
        self._unread.append(files)

    def scrub(self, text: str) -> str:
        for secret in self._host:
            if secret in text:
                text = text.replace(secret, _placeholder(secret))
        parts, kept = [], 0
        for start, end in _merged(self._shaped(text)):
            placeholder = _placeholder(text[start:end])
            self._found[placeholder] = text[start:end]
            parts += [text[kept:start], placeholder]
            kept = end
        return "".join([*parts, text[kept:]])

    def excerpt(self, text: str, start: int, end: int) -> str:
        """`text[start:end]`, scrubbed. A secret that either edge cuts through is redacted too."""
        first = max(0, start - _MARGIN)
        around, start, end = text[first : end + _MARGIN], start - first, end - first
        spans = self._shaped(around)
        for secret in self._host:
            spans += (found.span() for found in re.finditer(re.escape(secret), around))
        parts = []
        for left, right in _merged(spans):
            if left < end and right > start:
                placeholder = _placeholder(hidden := around[left:right])
                if not any(secret in hidden for secret in self._host):
                    self._found[placeholder] = hidden
                parts += [around[start:left], placeholder]
                start = right
        return "".join([*parts, around[start:end]])

    def scrub_json(self, text: str) -> str:
        """Only inside strings: a password of digits may also be part of a number."""
        if self.scrub(text) == text:
            return text
        return _JSON_STRING.sub(lambda string: self.scrub(string[0]), text)

    def variable_in(self, text: str) -> str | None:
        """The host variable whose value is part of `text`."""
        return next((name for key, name in self._variables.items() if key in text), None)

    def restore(self, text: str) -> str:
        """Undo `scrub`. A placeholder must never be written in a secret's place."""
        return _PLACEHOLDER.sub(self._recall, text)

    def _shaped(self, text: str) -> list[Span]:
        """Every secret that is not one of the host's own values."""
        return [*find_tokens(text), *find_keys(text), *self._pieces(text)]

    def _pieces(self, text: str) -> list[Span]:
        if not (spans := list(find_pieces(text))):
            return []
        with self._lock:
            while self._unread:
                for data in self._unread.popleft():
                    self._keys.learn(data.replace(b"\0", b"").decode("latin-1"))  # UTF-16 too
            self._keys.learn(text)
            return [(a, b) for a, b in spans if self._keys and self._keys.holds(text[a:b])]

    def _recall(self, match: re.Match[str]) -> str:
        if match[0] not in self._found:
            raise Refused(
                f"{match[0]} stands for a secret that was kept out of the log. "
                "Leave that text as it is, and change only what is around it."
            )
        return self._found[match[0]]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _is_secret(value: str) -> bool:
    # A short or plain word is a stand-in, such as `none`; hiding it would garble ordinary text.
    stand_in = len(value) < 8 or (len(value) < 20 and value.isalpha())
    return not stand_in and not (value.startswith("/") and os.path.exists(value))  # noqa: PTH110


def _placeholder(secret: str) -> str:
    digest = hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()
    return f"[redacted:{digest[:8]}]"
