"""Telling a file's encoding. The host and the sandbox share this, so both see the same text."""

from __future__ import annotations

import codecs
import re

SNIFFED = 8000  # bytes, as git looks at
_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16's, with which it begins
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARATIONS = (
    rb"(?:[^\n]*\n)??[ \t]*(?:#|//|/\*|--|;|%|\.\. )[^\n]*?coding[:=][ \t]*([-\w.]+)",
    rb"""<\?xml[^>]*encoding=["']([-\w.]+)""",
    rb"""(?is)\s*<.*?<meta[^>]*charset=["']?([-\w.]+)""",
    rb"""@charset "([-\w.]+)""",
    rb"""(?s)(?:#|msgid).*?\n"Content-Type: text/plain; charset=([-\w.]+)""",
)
_EXTENDS_ASCII = r"ascii|utf-8$|iso8859|cp(?:[478]\d\d|9\d\d|125\d)$|koi8|mac|shift|euc|gb|big5|tis"


class Encoding:
    """A codec and a byte order mark. If not `sure`, only the file's ASCII is known to be right."""

    def __init__(self, codec: str, bom: bytes = b"", sure: bool = True) -> None:
        self.codec, self.bom, self.sure = codec, bom, sure

    def shown(self, data: bytes) -> str:
        """Without the byte order mark, and with LF for CRLF, or for CR if every line ends so."""
        text = data[len(self.bom) :].decode(self.codec, "replace")
        return text.replace("\r\n" if "\n" in text else "\r", "\n")


def detect(data: bytes) -> Encoding | None:
    """None for a binary file."""
    for bom, codec in _BOMS:
        if data.startswith(bom):
            start = data[:SNIFFED].decode(codec, "replace")
            return None if "\0" in start else Encoding(codec, bom)
    if b"\0" in data[:SNIFFED]:
        return _unmarked_utf16(data[:SNIFFED])
    named = declared(data)
    if _is_valid(data, "utf-8"):
        if named and data.isascii():
            return Encoding(named)
        return Encoding("utf-8", sure=named in (None, "utf-8"))
    if named and _is_valid(data, named):
        return Encoding(named)
    if named == "utf-8" or _is_mostly_utf8(data):
        return Encoding("utf-8", sure=False)
    return Encoding("cp1252" if _is_valid(data, "cp1252") else "iso8859-1", sure=False)


def declared(data: bytes) -> str | None:
    """The codec that a coding comment, or the head of an XML, HTML, CSS or PO file, names."""
    head = data[:1024]
    for pattern in _DECLARATIONS if b"coding" in head or b"charset" in head else ():
        found = re.match(pattern, head)
        if found:
            try:
                name = codecs.lookup(re.sub("-(unix|dos|mac)$", "", found[1].decode())).name
            except LookupError:
                return None
            return name if re.match(_EXTENDS_ASCII, name) else None
    return None


def _is_valid(data: bytes, codec: str) -> bool:
    try:
        data.decode(codec)
    except UnicodeError:
        return False
    return True


def _is_mostly_utf8(data: bytes) -> bool:
    valid = data.decode("utf-8", "ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) >= len(data) - len(valid.encode())


def _unmarked_utf16(start: bytes) -> Encoding | None:
    """With no byte order mark, it takes text that is mostly ASCII and has no control character."""
    for codec in ("utf-16-le", "utf-16-be"):
        text = start.decode(codec, "replace")
        mostly_ascii = len(text.encode("ascii", "ignore")) * 2 > len(text) > 3
        if mostly_ascii and not re.search("[\0-\x08\x0e-\x1f\ufffd]", text[:-1]):
            return Encoding(codec)
    return None
