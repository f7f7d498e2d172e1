"""Finding the lines of private keys, and of the certificates and public keys that go with them."""

import re
from collections.abc import Iterable, Iterator

from sandbox.secrets.words import ESCAPE, Span, is_opaque

# In both tables, the key is text that comes with every match, and is far quicker to look for.
_HEADERS = {
    "PRIVATE KEY": re.compile(r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"),
    "Private-Lines": re.compile(r"Private-Lines: \d+"),  # PuTTY
}
_BARE_RSA = re.compile(r"MII(?<!\\MII)[A-Za-z0-9+/]{3}IBA(?:DAN|AK)")  # with no header at all
_ONE_LINE = {
    "AGE-SECRET-KEY-": re.compile(r"AGE-SECRET-KEY-(1[0-9A-Z]{58})"),
    "LS0tLS1CRUdJTi": re.compile(  # PEM in base64 once more, as Kubernetes keeps it
        r"(LS0tLS1CRUdJTi\w{0,20}(?:UFJJVkFURS|BSSVZBVEUg|QUklWQVRF)[\w+/]{40,}=*)", re.ASCII
    ),
    "kty": re.compile(r"""["'](?:d|p|q|dp|dq|qi)\\*["']\s*:\s*\\*["']([\w-]{40,})"""),  # JWK
}
_PUBLIC = re.compile(r"BEGIN [A-Z0-9 ]{0,30}(?:CERTIFICATE|PUBLIC KEY)[A-Z ]{0,10}-{4,5}")
_SSH_PUBLIC = re.compile(r" (AAAA(?:B3NzaC1|C3NzaC1|E2VjZHNh)[A-Za-z0-9+/]+)")

_WORD = re.compile(rf"\\++{ESCAPE}?|([A-Za-z0-9+/]++={{0,2}})")
_BLANK = re.compile(r"(?:\s|\\+[nrt])*+")
_REACH = 200  # characters between two lines: quotes, a cipher's name, or grep's path and number

BLOCK = 1 << 20
_OVERLAP = 1 << 15  # more than any key
_THOROUGH = 16  # blocks


def sections(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The parts of a file to search for keys, from its blocks. Each key is whole in one of them.

    Far into a file only PEM is looked for, which is ten times quicker.
    """
    carried = b""
    for number, block in enumerate(blocks):
        section = carried + block
        if number < _THOROUGH or b"PRIVATE KEY" in section:
            yield section
        carried = section[-_OVERLAP:]


def find_keys(text: str) -> Iterator[Span]:
    """Where the lines of private keys are, as far as the text itself shows it."""
    for marker, header in _HEADERS.items():
        for found in header.finditer(text) if marker in text else ():
            yield from _lines(text, found.end())
    for found in _BARE_RSA.finditer(text):
        yield from _lines(text, found.start())
    for marker, shape in _ONE_LINE.items():
        if marker in text:
            yield from (found.span(1) for found in shape.finditer(text))


def find_public(text: str) -> Iterator[Span]:
    """Where the lines of certificates and public keys are."""
    for header in _PUBLIC.finditer(text) if "-BEGIN " in text else ():
        yield from _lines(text, header.end())
    if " AAAA" in text:
        yield from (found.span(1) for found in _SSH_PUBLIC.finditer(text))


def _lines(text: str, header_end: int) -> Iterator[Span]:
    """The lines of base64 that follow a header, however they are quoted or prefixed."""
    last = header_end
    short: list[Span] = []  # words that are the key's only if its footer comes next
    for word in _WORD.finditer(text, header_end):
        start, end = word.span()
        if start - last > _REACH:
            return
        if "----" in text[last:start]:
            yield from short if last > header_end else ()
            return
        if not word[1]:
            continue
        is_base64, is_next = is_opaque(word[1].rstrip("=")), _BLANK.fullmatch(text, last, start)
        is_line = (is_base64 or is_next) and end - start >= (16 if is_base64 and is_next else 40)
        if is_line:
            yield start, end
            last, short = end, []
        elif (is_base64 and end - start >= 8) or (word[1][-1] == "=" and len(word[1]) % 4 == 0):
            short.append((start, end))
