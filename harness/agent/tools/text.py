"""Between a file's bytes and the text that a model reads and types. No I/O."""

import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass

from harness.agent.tools import line_ends
from harness.agent.tools.injected.encoding import SNIFFED, Encoding, declared, detect
from harness.agent.tools.nearest import nearest, span
from sandbox.errors import FileError
from sandbox.wording import some

_BINARY = Encoding("utf-8", sure=False)
_NAMES = {"iso8859-1": "Latin-1", "cp1252": "Windows-1252"}
_WORD = re.compile(r"(?:\w|[^\x00-\x7f])+")
_PLACES = 20  # that a message names


@dataclass(frozen=True)
class Edited:
    data: bytes
    where: str  # the lines that now hold the new text


def is_binary(data: bytes) -> bool:
    return detect(data) is None


def readable(data: bytes) -> str:
    """Decoded, without a byte order mark, and with LF for CRLF."""
    return (detect(data) or _BINARY).shown(data)


def remark(data: bytes) -> str:
    """What `readable` hides that a reader should know: an unusual encoding, or mixed line ends."""
    encoding, remarks = detect(data) or _BINARY, []
    if not encoding.sure:
        remarks.append(f"its encoding is not certain; shown as {_name(encoding)}")
    elif encoding.codec != "utf-8" and (b"\0" in data or not data.isascii()):
        remarks.append(_name(encoding))
    if line_ends.is_mixed(data.decode(encoding.codec, "replace")):
        remarks.append("its lines end in both LF and CRLF, and each keeps its own")
    return "; ".join(remarks)


def rewritten(current: bytes, text: str) -> bytes:
    """`text` with the encoding, byte order mark and line ends of the file that it replaces."""
    encoding = detect(current) or Encoding("utf-8")
    old = current[len(encoding.bom) :].decode(encoding.codec, "replace")
    if encoding.bom:
        text = text.removeprefix("\ufeff")
    if line_ends.is_cr(old):
        text = text.replace("\r\n", "\n").replace("\n", "\r")
    elif "\r\n" in old and not ("\r\n" in text and line_ends.is_mixed(old)):
        text = line_ends.like(old, text.replace("\r\n", "\n"))
    return _encoded(text, encoding, old, typed=text)


def edited(current: bytes, old: str, new: str, everywhere: bool) -> Edited:
    """Replace `old`, whichever line ends it was typed with. No other byte changes."""
    encoding = detect(current) or _BINARY
    text = _exact(current, encoding)
    if is_cr := line_ends.is_cr(text):
        text, old, new = (re.sub("\r\n?", "\n", each) for each in (text, old, new))
    flat, wanted, typed = (each.replace("\r\n", "\n") for each in (text, old, new))
    starts = _matches(flat, wanted, typed, everywhere)
    crlfs = [found.start() - n for n, found in enumerate(re.finditer("\r\n", text))]  # in flat
    last_end = flat.rfind("\n")

    def unflat(offset: int) -> int:
        return offset + bisect_left(crlfs, offset)

    parts, kept, end = [], 0, -1
    for start in starts:
        if end < start:  # of the match's line
            end = flat.find("\n", start) if start <= last_end else last_end
        own = "\r\n" if text.startswith("\r\n", unflat(max(end, 0))) else "\n"
        first, last = unflat(start), unflat(start + len(wanted))
        parts += [text[kept:first], line_ends.like(text[first:last], typed, own)]
        kept = last
    result = "".join([*parts, text[kept:]])
    data = _encoded(result.replace("\n", "\r") if is_cr else result, encoding, text, typed)
    growth = typed.count("\n") - wanted.count("\n")
    lines = [line + n * growth for n, line in enumerate(_lines(flat, starts))]
    if len(lines) > 1:
        return Edited(data, f"{len(lines)} places, at {_listed(lines)}")
    return Edited(data, span(lines[0], lines[0] + typed.removesuffix("\n").count("\n")))


def _matches(flat: str, wanted: str, typed: str, everywhere: bool) -> list[int]:
    # Not by a regular expression: a slow one holds the interpreter's lock past any deadline.
    starts, start = [], flat.find(wanted)
    while start >= 0:
        starts.append(start)
        overlap = not everywhere and len(starts) < _PLACES
        start = flat.find(wanted, start + (1 if overlap else len(wanted)))
    if len(starts) > 1 and not everywhere:
        raise FileError(
            f"`old` is in the file more than once: {len(starts)} times, at "
            f"{_listed(_lines(flat, starts))}. Add the lines around the one you mean, "
            "or set replace_all."
        )
    if starts:
        return starts
    why = "`old` is not in the file. It must match exactly, spaces included."
    if "\ufffd" in wanted:
        why += " \ufffd stands for a byte that cannot be typed, so edit on either side of it."
    elif len(typed.strip()) >= 10 and flat.count(typed) == 1:
        why += f" `new` is there already, at {_listed(_lines(flat, [flat.find(typed)]))}."
    raise FileError(why + nearest(re.sub("[\udc80-\udcff]", "\ufffd", flat), wanted))


def _lines(flat: str, offsets: list[int]) -> list[int]:
    lines, line, counted = [], 1, 0
    for offset in offsets:
        line, counted = line + flat.count("\n", counted, offset), offset
        lines.append(line)
    return lines


def _listed(lines: list[int]) -> str:
    distinct = list(map(str, dict.fromkeys(lines)))
    return f"line{'s' * (len(distinct) > 1)} {some(distinct, _PLACES)}"


def _exact(data: bytes, encoding: Encoding) -> str:
    """Text that encodes to these same bytes."""
    body = data[len(encoding.bom) :]
    with suppress(UnicodeError):
        text = body.decode(encoding.codec, "surrogateescape")
        if text.encode(encoding.codec, "surrogateescape") == body:
            return text
    raise FileError(
        f"Nothing was written: the file is {_name(encoding)}, but some of its bytes would not "
        "survive being decoded and encoded again. Change it with a command."
    )


def _encoded(text: str, encoding: Encoding, old: str, typed: str) -> bytes:
    """A file whose declaration is changed is written in the encoding that it then declares."""
    was, now = (declared(each[:SNIFFED].encode(errors="replace")) for each in (old, text))
    is_wide = encoding.codec.startswith(("utf-16", "utf-32"))
    if now and now != was and encoding.sure and not (encoding.bom or is_wide):
        encoding = Encoding(now)
    if not (encoding.sure or typed.isascii()):
        known = set(_WORD.findall(old))
        if new := [word for word in _WORD.findall(typed) if not (word.isascii() or word in known)]:
            raise FileError(
                f"Nothing was written: the file's encoding is not certain, as it is not plain "
                f"UTF-8 and declares no encoding that fits, so {new[0][:40]!r} could be written "
                "in the wrong one. Type only ASCII, or convert the file with iconv first."
            )
    try:
        return encoding.bom + text.encode(encoding.codec, "surrogateescape")
    except UnicodeEncodeError as error:
        raise FileError(
            f"Nothing was written: the file's encoding, {_name(encoding)}, has no "
            f"{text[error.start]!r}. Use an escape, or convert the file first."
        ) from None


def _name(encoding: Encoding) -> str:
    return _NAMES.get(encoding.codec, encoding.codec.upper())
