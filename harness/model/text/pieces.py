"""Split a reply into prose lines, fenced blocks and JSON values, in one pass."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from harness.model.errors import Malformed
from harness.model.jsontext import decode_at

_FENCE = re.compile(r"( *+)(`{3,}+|~{3,}+)([^`]*+)")
_CALL = re.compile(r'\{\s*+"(?:name|tool|tool_name|function|type|action|arguments|id)"\s*+:')
_EDIT = re.compile(r"<{5,9} ?SEARCH")
EDIT_END = re.compile(r"^>{5,9} ?REPLACE.*", re.M)
_DIFF = re.compile(r"--- .*\n\+\+\+ .*\n(?:[-+ @\\].*(?:\n|\Z)|\n(?=[ @]))++")
_MAX_BAD_JSON = 8  # each failure costs a pass over the text, to find its line number


@dataclass(frozen=True)
class Block:
    info: str
    body: str
    lead: str  # the line of prose before it
    closed: bool = True
    fence: str = "```"


@dataclass(frozen=True)
class Json:
    value: Any


def split(text: str, tools: Collection[str]) -> Iterator[str | Block | Json]:
    """Split a reply into pieces. Edits and diffs with no fence become blocks too."""
    position, lead, bad_json = 0, "", 0
    while position < len(text):
        line, after = _line_at(text, position)
        piece: str | Block
        if fence := _FENCE.fullmatch(line):
            piece, after = _fenced(text, after, fence, lead)
        elif _EDIT.match(line):
            end = EDIT_END.search(text, position)
            after = end.end() if end else len(text)
            piece = Block("", text[position:after] + "\n", lead, closed=bool(end), fence="")
        elif diff := _DIFF.match(text, position):
            after = diff.end()
            piece = Block("diff", diff[0], lead, fence="")
        else:
            piece = line
            # The search runs a little past the line, since `{` often stands alone on one.
            while (call := _CALL.search(text, position, after + 80)) and call.start() < after:
                piece = ""
                try:
                    value, position = decode_at(text, call.start())
                except Malformed as error:
                    bad_json += 1
                    near = text[call.start() : call.start() + 200]
                    if bad_json > _MAX_BAD_JSON or any(f'"{tool}"' in near for tool in tools):
                        raise Malformed(f"In your call, {error}. Send it again, whole.") from None
                    break
                yield Json(value)
                after = max(after, position)
        if isinstance(piece, Block):
            lead = ""
            yield piece
        elif piece.strip():
            lead = piece.strip()
            yield lead
        position = after


def _line_at(text: str, position: int) -> tuple[str, int]:
    end = text.find("\n", position)
    return (text[position:], len(text)) if end < 0 else (text[position:end], end + 1)


def _fenced(text: str, position: int, opening: re.Match[str], lead: str) -> tuple[Block, int]:
    """Read a fenced block. Unlike in CommonMark, a fence with a language opens an inner one."""
    indent, mark, info = opening.groups()
    lines, depth = [], 1
    while position < len(text):
        line, position = _line_at(text, position)
        fence = _FENCE.fullmatch(line)
        if fence and fence[2].startswith(mark) and len(fence[1]) < len(indent) + 4:
            depth += 1 if fence[3].strip() else -1
            if not depth:
                break
        lines.append(line + "\n")
    if all(line.startswith(indent) for line in lines if line.strip()):  # a block in a list item
        lines = [line.removeprefix(indent) for line in lines]
    return Block(info.strip(), "".join(lines), lead, closed=not depth, fence=mark), position
