"""Private keys: finding their lines, and knowing a piece of one shown without its header."""

import re
from collections.abc import Iterator

from sandbox.secrets.words import Span, Words

_PRIVATE = re.compile(
    r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-Lines: \d+|AGE-SECRET-KEY-"
)
_PUBLIC = re.compile(r"BEGIN [A-Z0-9 ]{0,30}(?:CERTIFICATE|PUBLIC KEY)[A-Z ]{0,10}-{4,5}")
_SSH_PUBLIC = re.compile(r"AAAA(?:B3NzaC1|C3NzaC1|E2VjZHNh)")
_ENCODED = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{0,20}(?:UFJJVkFURS|BSSVZBVEUg|QUklWQVRF)")
_JWK = re.compile(r"""["'](?:d|p|q|dp|dq|qi)\\*["']\s*:\s*\\*["']([\w-]{40,})""")
_MARKERS = ("PRIVATE KEY", "Private-Lines", "AGE-SECRET-KEY-", "LS0tLS1CRUdJTi", "kty")

_BASE64 = r"[A-Za-z0-9+/]"
_PUNCTUATION = r"""(?:\\+[nrt]|\b[bru]["']|[^A-Za-z0-9+/-]|[+/]{1,2}\s){0,200}+"""
_NEXT_LINE = re.compile(rf"{_PUNCTUATION}({_BASE64}{{16,}}+=*)")
# Between full lines there may be anything: a cipher's name, or grep's path and line number.
_NEXT_FULL_LINE = re.compile(
    rf"(?s:(?!----).){{0,200}}?(?:(?<=\\[nrt])|(?<![A-Za-z0-9+/\\]))"
    rf"(?![0-9A-Fa-f]++\b)({_BASE64}{{60,}}+=*)"
)
_LAST_LINE = re.compile(rf"{_PUNCTUATION}({_BASE64}++=*){_PUNCTUATION}-{{4,5}} ?END")
_ENCODED_REST = re.compile(rf"{_BASE64}*=*")

_PIECES = Words("+/", shortest=12)
_PROBE = 24  # characters at either end of a word that must be a key's, if not all of it is


def find_keys(text: str) -> Iterator[Span]:
    """Where the lines of private keys are, as far as the text itself shows it."""
    if not any(marker in text for marker in _MARKERS):
        return
    for header in _PRIVATE.finditer(text):
        yield from _lines(text, header.end())
    for found in _ENCODED.finditer(text):
        if rest := _ENCODED_REST.match(text, found.start()):
            yield rest.span()
    if "kty" in text:
        yield from (found.span(1) for found in _JWK.finditer(text))


def _lines(text: str, position: int) -> Iterator[Span]:
    """The lines of base64 that follow a header, however they are quoted or prefixed."""
    start = position
    while line := _NEXT_LINE.match(text, position) or _NEXT_FULL_LINE.match(text, position):
        yield line.span(1)
        position = line.end()
    if position > start and (line := _LAST_LINE.match(text, position)):
        yield line.span(1)
