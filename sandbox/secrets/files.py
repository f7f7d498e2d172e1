"""Deciding whether a file holds a secret. Hiding a file that a run needs breaks the run."""

import posixpath
import re
from collections.abc import Iterator

from sandbox.secrets.keys import BLOCK, find_keys, sections
from sandbox.secrets.passwords import find_passwords, is_stand_in
from sandbox.secrets.tokens import find_tokens, opaque_words
from sandbox.secrets.words import is_opaque

_CODE = re.compile(
    r"\.(?:py[ix]?|[cm]?[jt]sx?|vue|svelte|go|rs|[ch](?:pp|xx)?|cc|cs|java|kts?|scala|rb|php|swift"
    r"|dart|exs?|erl|hs|lua|p[lm]|r|sql|proto|s?css|html?|jinja2?|j2|md|mdx|rst|adoc|pot?|mo|map"
    r"|svg|snap|lock)$|(?:^|/)docs?/.*\.txt$"
)
_LOCAL_CODE = re.compile(r"secrets?\.|credentials?\.|(?:^|[._-])local[._-]")
_FIXTURE = re.compile(
    r"(?:^|[/._-])(?:tests?|testing|testdata|specs?|fixtures?|examples?|samples?|conftest)[/._-]"
)
_DER_KEY = re.compile(rb"\x30(?:\x82..|\x81.|[\x2e-\x7f])\x02\x01(?:\x00[\x02\x30]|\x01\x04)", re.S)
_PREFIXED = re.compile(r"(?:[a-z][a-z0-9]{1,7}[_-]){1,3}[A-Za-z0-9]{30,200}")
_WIDE = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


def holds_secret(path: str, data: bytes) -> bool:
    """Whether the file holds a private key, a provider's token or, as configuration, a password.

    Tests and examples are expected to hold made-up keys and passwords. Only a token that looks
    real counts there. A long file is data, so only its ends are searched for tokens and passwords.
    """
    path = path.lower()
    is_code, is_fixture = bool(_CODE.search(path)), bool(_FIXTURE.search(path))
    encoding = _WIDE.get(data[:2], "latin-1")
    if not is_fixture and (_DER_KEY.match(data) or _holds_key(data, encoding)):
        return True
    ends = data if len(data) <= 2 * BLOCK else data[:BLOCK] + b"\n\n" + data[-BLOCK:]
    text = ends.decode(encoding, "replace")
    is_real = _looks_real if is_code or is_fixture else _may_be_real
    if any(opaque_words(text)) and any(map(is_real, _tokens(text))):
        return True
    if is_fixture or (is_code and not _LOCAL_CODE.search(posixpath.basename(path))):
        return False
    return any(find_passwords(text, quoted=is_code))


def _holds_key(data: bytes, encoding: str) -> bool:
    blocks = (data[start : start + BLOCK] for start in range(0, len(data), BLOCK))
    texts = (section.decode(encoding, "replace") for section in sections(blocks))
    return any(any(opaque_words(text)) and any(find_keys(text)) for text in texts)


def _tokens(text: str) -> Iterator[str]:
    yield from (text[start:end] for start, end in find_tokens(text))
    # Of a provider that no pattern knows: its name says what it is, and its shape agrees.
    for start, end in opaque_words(text):
        if _PREFIXED.fullmatch(text, start, end):
            yield from filter(_PREFIXED.fullmatch, find_passwords(text[max(0, start - 60) : end]))


def _may_be_real(token: str) -> bool:
    return not is_stand_in(token) and is_opaque(token)


def _looks_real(token: str) -> bool:
    """Made-up tokens repeat themselves or say what they are. A JWT in code is test data."""
    made_up = re.search(r"(?i)^eyJ|test|fake|dummy|abcdef|123456|(.{1,4})\1{5}", token)
    return not made_up and _may_be_real(token)
