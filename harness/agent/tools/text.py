"""Between a file's bytes and the text that a model reads and types. No I/O."""

import codecs
import re
from bisect import bisect_left

from sandbox.errors import FileError

_LINE_END = rb"(?:\r\n|(?<!\r)\n)"


def readable(data: bytes) -> str:
    """Without a byte order mark, and with LF if every line ends in CRLF."""
    text = data.decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n") if _is_crlf(data) else text


def rewritten(current: bytes, text: str) -> bytes:
    """`text` with the byte order mark and line ends of the file that it replaces."""
    data = text.encode()
    if _is_crlf(current):
        data = re.sub(_LINE_END, b"\r\n", data)
    if current.startswith(codecs.BOM_UTF8) and not data.startswith(codecs.BOM_UTF8):
        data = codecs.BOM_UTF8 + data
    return data


def edited(current: bytes, old: str, new: str, everywhere: bool) -> bytes:
    """Replace `old`, whichever line ends it was typed with. No other byte changes."""
    # Not by a regular expression: a slow one holds the interpreter's lock past any deadline.
    flat, wanted = current.replace(b"\r\n", b"\n"), old.encode().replace(b"\r\n", b"\n")
    if (start := flat.find(wanted)) < 0:
        raise FileError("`old` is not in the file. It must match exactly, spaces included.")
    if not everywhere and flat.find(wanted, start + 1) >= 0:
        raise FileError("`old` is in the file more than once. Add the lines around it.")
    crlfs = [found.start() - n for n, found in enumerate(re.finditer(b"\r\n", current))]  # in flat
    typed, last_end = new.encode().replace(b"\r\n", b"\n"), flat.rfind(b"\n")

    def unflat(offset: int) -> int:
        return offset + bisect_left(crlfs, offset)

    parts, kept = [], 0
    while start >= 0:
        end = flat.find(b"\n", start) if start <= last_end else last_end  # of the match's line
        is_crlf = current.startswith(b"\r\n", unflat(max(end, 0)))
        parts += [
            current[kept : unflat(start)],
            typed.replace(b"\n", b"\r\n") if is_crlf else typed,
        ]
        kept, start = unflat(start + len(wanted)), flat.find(wanted, start + len(wanted))
    return b"".join([*parts, current[kept:]])


def _is_crlf(data: bytes) -> bool:
    return 0 < data.count(b"\r\n") == data.count(b"\n")
