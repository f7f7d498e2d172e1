"""Which of a sandboxed program's escape sequences reach the terminal. It does no I/O.

Only text and whole sequences from an allowlist come out. So every ESC that comes out begins an
allowed sequence, and dropping one part of the stream cannot join two others into something new.
"""

import codecs
import re

from harness.cli.terminal.modes import Modes

_NUMBERS = r"[0-9]{0,5}(?:[;:][0-9]{0,5}){0,31}"
# What may follow ESC. `Modes` looks further at those whose effect lasts.
_ALLOWED = "|".join(
    [
        rf"\[{_NUMBERS}[m@A-MPSXZ`abdefrsu]",  # style, move, erase, insert, scroll, margins
        r"\[[0-9]{0,5}T",  # with more numbers, it tracks the mouse
        rf"\[\?{_NUMBERS}[hl]",
        r"\[4[hl]|\[[0-6]? q|[78=>DEMc]|[()][B0]",
        r"\[[<>=][0-9]{0,3}(?:;[1-3])?u|\[>4(?:;[0-3]?)?m",  # keyboard protocols
        # Queries whose replies hold no text of the program's choosing.
        r"\[>?0?c|\[>0?q|\[(?:5|\??6|\?996)n|\[\?u|\[\??[0-9]{1,4}\$p|\[1[468]t",
        r"\](?:1[012]|4;[0-9]{1,3});\?(?:\x07|\x1b\\)",
    ]
)
_STRING = r"[\]PX^_k][^\x07\x18\x1a\x1b\x9c]*+"  # OSC, DCS, SOS, PM, APC, and screen's title
_BEGUN = rf"(?:\[[ -?]*+|{_STRING}|[ -/]*+)"
_ANY = rf"(?:\[[ -?]*+[@-~]?|{_STRING}(?:\x07|\x1b\\)?|[ -/]*+[0-~]?)"
_TEXT = r"[^\x00-\x06\x10-\x1f\x7f-\x9f]"  # with BEL, BS, tabs, line ends and the two shifts

_SEQUENCE = re.compile(rf"\x1b{_ANY}")
_KEPT_OR_DROPPED = re.compile(rf"((?:{_TEXT}++|\x1b(?:{_ALLOWED}))++)|\x1b{_ANY}")
_UNFINISHED = re.compile(rf"\x1b(?:{_STRING}\x1b|{_BEGUN})\Z")
_LONGEST = 256  # no allowed sequence is longer


class Splitter:
    """Decodes a stream into pieces that end inside no character and no sequence."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, chunk: bytes) -> str:
        text, self._held = self._held + self._decoder.decode(chunk), ""
        # A last ESC may be half of the ST that ends a string, so look from the one before.
        if found := _UNFINISHED.search(text, max(0, text.rfind("\x1b", 0, -1))):
            text, held = text[: found.start()], found[0]
            # What is left of a long one is still too long to be allowed.
            self._held = held if len(held) <= _LONGEST else held[:_LONGEST] + held[-1]
        return text


class Filter:
    def __init__(self) -> None:
        self.modes = Modes()  # as the output so far has left them
        self._splitter = Splitter()

    def feed(self, chunk: bytes) -> str:
        return self.modes.follow("".join(_KEPT_OR_DROPPED.findall(self._splitter.feed(chunk))))


def without_sequences(text: str) -> str:
    return _SEQUENCE.sub("", text)
