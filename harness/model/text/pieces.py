"""Split a reply's answer into prose lines, fenced blocks and calls, in one pass."""

import re
from dataclasses import dataclass, field

from harness.model import thoughts
from harness.model.errors import Malformed
from harness.model.text import definitions, dialects
from harness.model.text.dialects import Calls, Tools
from harness.model.text.markers import REPLACE, SEARCH

_FENCE = re.compile(r"( *+)(`{3,}+|~{3,}+)([^`]*+)")
_DIFF = re.compile(
    r"(?:diff --git .*\n(?:(?:index|new file|deleted file) .*\n){0,2})?"
    r"--- .*\n\+\+\+ .*\n(?:[-+ @\\].*(?:\n|\Z)|\n(?=[ @]))++"
)
_MORE_DIFF = re.compile(r"(?:(?!diff |--- |```).*+\n){0,5}?(?!---)[-+]")
_ANSWER = re.compile(r"\s*+(?:<(?:answer|response)>|<\|(?:START_RESPONSE|begin_of_solution)\|>)")
_END_OF_TURN = re.compile(
    r"(?:<\|(?:im_end|eo[tm]_id|end|return|endoftext|END_RESPONSE|end_of_solution)\|>"
    r"|<｜end▁of▁sentence｜>|</(?:s|answer|response)>|\[END FINAL RESPONSE\]|\s)++\Z"
)
# Each of these may cost a pass over the text.
_MAX_THOUGHTS, _MAX_BAD_JSON, _MAX_CALLS = 32, 8, 256


@dataclass(frozen=True)
class Block:
    info: str
    body: str
    lead: str  # the line of prose before it
    closed: bool = True
    fence: str = "```"
    spaced: bool = field(default=False, compare=False)  # a blank line follows it


Piece = str | Block | Calls


def split(text: str, tools: Tools, *, cut_off: bool = False) -> list[Piece]:
    """The pieces of `text`, less its reasoning. Edits and code with no fence become blocks too."""
    text = plain(text).lstrip("\n")
    if (end := _END_OF_TURN.search(text, max(0, len(text) - 100))) and end[0].strip():
        text = text[: end.start()]
    return _Splitter(text, tools, cut_off).split()


def plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


class _Splitter:
    """Reasoning is found in the same pass, since a tag in a block or in a call is only content."""

    def __init__(self, text: str, tools: Tools, cut_off: bool) -> None:
        self.text, self.tools, self.cut_off = text, tools, cut_off
        self.call_start = dialects.starts(tools)
        self.pieces: list[Piece] = []
        self.next_match: dict[re.Pattern[str], re.Match[str] | None] = {}
        self.thoughts = self.bad_json = self.calls = 0

    def split(self) -> list[Piece]:
        position = self._begin(0)
        while position < len(self.text):
            position = self._take(position)
        return self.pieces

    def _begin(self, position: int) -> int:
        """Start on the answer, at the top or after reasoning. All of it may be bare Python."""
        self.thoughts += 1
        if self.thoughts > _MAX_THOUGHTS:
            raise Malformed("Your reply goes in and out of reasoning. Think once, and then act.")
        if wrapper := _ANSWER.match(self.text, position):
            position = wrapper.end()
        # What follows is a new text, so that a call that must start a line may start here.
        self.text, self.next_match = self.text[position:], {}
        if not self.cut_off and (code := _bare_python(self.text.strip())):
            self.pieces.append(Block("python", code + "\n", "", fence=""))
            return len(self.text)
        return 0

    def _take(self, position: int) -> int:
        text = self.text
        line, after = _line_at(text, position)
        lead = last if self.pieces and isinstance(last := self.pieces[-1], str) else ""
        if fence := _FENCE.fullmatch(line):
            block, after = _fenced(text, after, fence, lead)
        elif SEARCH.match(line + "\n"):
            end = REPLACE.search(text, position)
            after = end.end() if end else len(text)
            block = Block("", text[position:after] + "\n", lead, closed=bool(end), fence="")
        elif diff := _DIFF.match(text, position):
            after = diff.end()
            if _MORE_DIFF.match(text, after):
                problem = "It is not clear where your diff ends. Put it in a ```diff block."
                return self._unless_a_draft(position, Malformed(problem))
            block = Block("diff", diff[0], lead, fence="")
        else:
            return self._take_prose(position, after)
        if _may_end_reasoning(block):
            raise Malformed(
                "Your reasoning seems to end inside a block, so nothing was done. Send only the "
                "action. If that tag belongs in the block, fence it with four backticks."
            )
        self.pieces.append(block)
        return after

    def _take_prose(self, start: int, after: int) -> int:
        text, position = self.text, start
        tag = self._first(thoughts.TAG, position, after)
        while call := self._first(self.call_start, position, tag.start() if tag else after):
            try:
                found, position = dialects.read_at(text, call, self.tools)
            except Malformed as error:
                self.bad_json += 1
                near = text[call.start() : call.start() + 200]
                meant = not call["json"] or any(f'"{tool}"' in near for tool in self.tools)
                if meant or self.bad_json > _MAX_BAD_JSON:
                    return self._unless_a_draft(call.start(), error)
                position = call.end()
                continue
            if found.calls:
                self.calls += 1
                if self.calls > _MAX_CALLS:
                    raise Malformed("Your reply holds too many calls. Send a few at a time.")
                self.pieces.append(found)
            if found.calls or position > after:
                return position
            if tag and tag.start() < position:  # it was in the data
                tag = self._first(thoughts.TAG, position, after)
        if tag:
            return self._take_thought(tag)
        if line := text[start:after].strip():
            self.pieces.append(line)
        return after

    def _first(self, pattern: re.Pattern[str], start: int, end: int) -> re.Match[str] | None:
        """The first match that starts in the range. One search serves every line up to it."""
        found = self.next_match.get(pattern)
        if pattern not in self.next_match or (found and found.start() < start):
            found = self.next_match[pattern] = pattern.search(self.text, start)
        return found if found and found.start() < end else None

    def _take_thought(self, tag: re.Match[str]) -> int:
        if tag["start"]:
            return self._begin(thoughts.end_of(self.text, tag))
        around = self.text[tag.start() - 1 : tag.start()] + self.text[tag.end() : tag.end() + 2]
        in_a_sentence = re.fullmatch(r"""[ ("'](?: [a-z]|[,.)"'].?)""", around, re.S)
        if in_a_sentence and not all(isinstance(piece, str) for piece in self.pieces):
            raise Malformed(
                f"It is not clear whether {tag[0]} ends your reasoning, so nothing was done. Send "
                "the actions again. To mention such a tag, put it in `backticks`."
            )
        self.pieces.clear()
        return self._begin(tag.end())

    def _unless_a_draft(self, position: int, problem: Malformed) -> int:
        """Raise `problem`, unless it turns out to lie in reasoning."""
        if (end := thoughts.unopened_end(self.text, position)) is None:
            raise problem
        self.pieces.clear()
        return self._begin(end)


def _may_end_reasoning(block: Block) -> bool:
    """Whether a draft's unmatched fence may have taken in the end of the reasoning."""
    if block.closed and len(block.fence) > 3:
        return False
    if not thoughts.unopened_end(f"{block.info}\n{block.body}"):
        return False
    return not (block.closed and block.info.startswith("py") and definitions.read(block.body))


def _bare_python(text: str) -> str | None:
    """Asked for code and nothing else, a model may leave out one fence, or both."""
    if text.count("```") == 1:
        text = re.sub(r"\A```(?:python)?\n|\n```\Z", "", text).strip()
    opens_as_code = text.startswith(("def ", "class ", "import ", "from "))
    return text if opens_as_code and definitions.read(text) else None


def _line_at(text: str, position: int) -> tuple[str, int]:
    end = text.find("\n", position)
    return (text[position:], len(text)) if end < 0 else (text[position:end], end + 1)


def _fenced(text: str, position: int, opening: re.Match[str], lead: str) -> tuple[Block, int]:
    """Read a fenced block. Unlike in CommonMark, a fence with a language opens an inner one."""
    indent, mark, info = opening.groups()
    # An indented fence is content: a diff's context, say. In Python it is likelier a slip.
    deepest = len(indent) + (3 if info.startswith("py") else 0)
    lines, depth = [], 1
    while position < len(text):
        line, position = _line_at(text, position)
        fence = _FENCE.fullmatch(line)
        if fence and fence[2].startswith(mark) and len(fence[1]) <= deepest:
            depth += 1 if fence[3].strip() else -1
            if not depth:
                break
        lines.append(line + "\n")
    if all(line.startswith(indent) for line in lines if line.strip()):  # a block in a list item
        lines = [line.removeprefix(indent) for line in lines]
    spaced = text.startswith("\n", position)
    return Block(info.strip(), "".join(lines), lead, not depth, mark, spaced), position
