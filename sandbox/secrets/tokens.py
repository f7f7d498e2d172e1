"""Providers' tokens, found by the patterns of detect-secrets and a few that it lacks."""

import re
import warnings
from collections.abc import Iterator
from functools import cache

from sandbox.secrets.words import ESCAPE, Span, Words, is_opaque

_OWN = {  # the key is a substring of every match, and far quicker to look for
    "sk-": r"sk-(?=[\w-]*\d)[\w-]{20,}",
    "github_pat_": r"github_pat_\w{30,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "AIza": r"AIza[\w-]{35}",
    "hf_": r"hf_[A-Za-z0-9]{30,}",
    "pypi-": r"pypi-AgE[\w-]{40,}",
    ".eyJ": r"eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]{10,}",
}
_UNUSED = {
    "AzureStorageKeyDetector",  # matches every SHA-512 in a lock file
    "BasicAuthDetector",  # a password, which is no token: see `passwords`
    "JwtTokenDetector",  # matches source maps, and takes quadratic time
    "PrivateKeyDetector",  # finds only the start of a key: see `keys`
}
_BACKTRACKS = r"(?:.{0,100}\n?){0,2}"  # in one pattern; it costs seconds on a lock file
_WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"  # the text may be JSON, with escaped line ends
_SHORTEST = 20
_WORDS = Words("_-+/", _SHORTEST)
_LONGEST = 400  # a longer word is encoded data
_CONTEXT = 60  # characters on each side of a word that a pattern may need
_WORD = re.compile(r"[\w-]+", re.ASCII)
_BACKSLASHED = re.compile(rf"\\+{ESCAPE}?")


def find_tokens(text: str) -> Iterator[Span]:
    """Where the tokens are. Spans come in no order, and may overlap."""
    for marker, shape in _OWN.items():
        if marker in text:
            yield from (found.span() for found in re.finditer(_WORD_START + shape, text))
    for start, end in _windows(text):
        window = _BACKSLASHED.sub(lambda escape: " " * len(escape[0]), text[start:end])
        for pattern in _library():
            for found in pattern.finditer(window):
                if span := _token(found):
                    yield start + span[0], start + span[1]


def opaque_words(text: str) -> Iterator[Span]:
    """Where the words are that are long enough for a token, and may be random."""
    return ((start, end) for start, end in _WORDS.spans(text) if is_opaque(text[start:end]))


def _windows(text: str) -> Iterator[Span]:
    """The text around opaque words. Most text has none, and never loads the library."""
    first = last = 0
    for start, end in opaque_words(text):
        if end - start <= _LONGEST:
            if start - _CONTEXT > last:
                if last:
                    yield first, last
                first = max(0, start - _CONTEXT)
            last = end + _CONTEXT
    if last:
        yield first, last


def _token(found: re.Match[str]) -> Span | None:
    """The whole token of a match, which may hold context too, or only the token's start."""
    group = found.lastindex if found.lastindex and len(found[found.lastindex]) >= 16 else 0
    text, token = found.string, found[group].strip('=:" \t\r\n')
    start = text.index(token, found.start(group))
    if start and _WORD.fullmatch(text[start - 1]):
        return None
    rest = _WORD.match(text, start + len(token))
    end = rest.end() if rest else start + len(token)
    return (start, end) if end - start >= _SHORTEST else None


@cache
def _library() -> tuple[re.Pattern[str], ...]:
    """The patterns alone: a detector could also send what it finds to the provider, to check it."""
    import logging

    shown_by = warnings.showwarning
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    if warnings.showwarning is not shown_by:  # importing it diverts all of the host's warnings
        logging.captureWarnings(False)
    return tuple(
        pattern
        for detector in get_mapping_from_secret_type_to_class().values()
        if issubclass(detector, RegexBasedDetector) and detector.__name__ not in _UNUSED
        for pattern in detector().denylist
        if _BACKTRACKS not in pattern.pattern
    )
