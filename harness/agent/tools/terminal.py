"""A command's output as a person would have seen it: no colours, and each line's last frame."""

import re
from dataclasses import dataclass

_STYLE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@BCEH-JL-tv-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-B]|7)"
)
_LINE_START = re.compile(r"\x1b(?:\[[01]?G|\[2K|\[\d{2,9}D|\[u|8)")  # the last three, roughly
_LEFT = re.compile(r"\x1b\[(\d?)D")
_ERASE = re.compile(r"\x1b\[[0-?]*[KGDu]")
_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")
_WIDE = re.compile(r"(?:[^\0]\0){8,}+|(?:[^\0]\0\0\0){8,}+")  # UTF-16 or UTF-32


@dataclass(frozen=True)
class Screen:
    text: str
    frames: str  # the same, with all that was drawn over
    overdrawn: int


def render(output: str) -> Screen:
    if "\0" in output:  # as from `cat` of a UTF-16 file, where a secret would not be recognised
        output = _WIDE.sub(lambda run: run[0].replace("\0", ""), output)
    if "\x1b" in output:
        output = _LEFT.sub(lambda move: "\b" * int(move[1] or 1), output)
        output = _ERASE.sub("", _LINE_START.sub("\r", _STYLE.sub("", output)))
    output = output.replace("\r\n", "\n")
    if not any(mark in output for mark in "\r\b\x1b"):
        return Screen(output, output, 0)
    rows, row, drawn = [""], 0, []
    for index, piece in enumerate(_UP.split(output)):
        if index % 2:
            row = max(0, row - int(piece or 1))
            continue
        for number, line in enumerate(piece.split("\n")):
            row += number > 0
            if row == len(rows):
                rows.append("")
            if frames := [_backspaced(frame) for frame in line.split("\r") if frame.strip()]:
                rows[row] = frames[-1]
                drawn += frames
    overdrawn = len(drawn) - sum(map(bool, rows))
    return Screen("\n".join(rows), "\n".join(drawn), overdrawn)


def _backspaced(frame: str) -> str:
    if "\b" not in frame:
        return frame
    cells: list[str] = []
    at = 0
    for index, piece in enumerate(frame.split("\b")):
        at = max(0, at - (index > 0))
        cells[at : at + len(piece)] = piece
        at += len(piece)
    return "".join(cells)
