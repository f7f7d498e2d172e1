"""Whether a block really ends at its closing fence, or was cut short by a fence in its content."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from harness.model.errors import Malformed
from harness.model.text import definitions
from harness.model.text.filenames import language, name_of
from harness.model.text.markers import PATCH_FILES, PROSE_FILES
from harness.model.text.pieces import Block

SCRIPTS = (".sh", ".bash", ".zsh")

_SHELL_TOKEN = re.compile(
    r"""\\(?s:.)|(?<![^\s;])#.*|\$'(?:\\.|[^\\'])*+'|'[^']*+'|"(?:\\(?s:.)|[^\\"])*+"|<<<"""
    r"""|\(\(.{0,200}?\)\)|<<(?P<tabs>-)?[ \t]*+(?P<word>(?:'[^'\n]*+'|"[^"\n]*+"|[\w\\.!@%-])++)"""
    r"""|(?P<quote>['"])|\n"""
)
_FENCE = re.compile(r"^(?:`{3,}|~{3,})", re.M)
_FILE_OF = {"python": "a.py", "py": "a.py", "markdown": "a.md", "md": "a.md"}
_LONGER_FENCE = "If it holds a fence of its own, fence it with four backticks, or more than it has."


def followers(blocks: list[Block], cut_off: bool) -> list[Block | None]:
    """For each block, the later one that could be the rest of it.

    A bare fence in a block's content closes it early. The next fence then opens a block with no
    language, or else a fence is left with no partner.
    """
    found: list[Block | None] = []
    bare: dict[str, Block | None] = {"```": Block("", "", "", closed=False) if cut_off else None}
    hiding: dict[str, Block] = {}  # by the fence that a later block leaves with no partner
    for block in reversed(blocks):
        found.append(hiding.get(block.fence) or bare.get(block.fence) if block.fence else None)
        bare[block.fence] = None if block.info else block
        fences = Counter(_FENCE.findall(block.body))
        if not (block.closed or block.info):
            fences[block.fence] = 1
        for fence, count in fences.items():
            if count % 2 or not block.closed:
                hiding[fence] = replace(block, closed=False)
    return found[::-1]


def refuse_cut_file(block: Block, path: str, rest: Block | None, files: Collection[str]) -> None:
    """Refuse a block for `path`, which may be unknown, unless `rest` is plainly no part of it."""
    kind = path or _FILE_OF.get(language(block))
    if kind and kind.endswith(SCRIPTS):
        refuse_cut_command(block.body, rest)
    elif not kind or not rest:
        return
    elif kind.endswith((".py", ".pyi")):  # a fence can only be in a string, which is then open
        if re.search("\"\"\"|'''", block.body) and not definitions.read(block.body):
            raise _unclear(path)
    else:
        name = name_of(rest, files)
        introduced = block.spaced and (name.path or rest.lead.endswith(":"))
        holds_fences = kind.endswith(PROSE_FILES + PATCH_FILES)
        if not rest.closed or not (name.labelled or (introduced and not holds_fences)):
            raise _unclear(path)


def refuse_cut_diff(rest: Block | None) -> None:
    """Refuse a diff that goes on after its fence, as when a context line has lost its space."""
    if rest and (not rest.closed or rest.lead.startswith(("+", "-", "@@"))):
        raise _unclear("your diff")


def refuse_cut_command(command: str, rest: Block | None) -> None:
    """Refuse shell code that ends in a heredoc, which bash would write as far as it goes."""
    waiting: list[re.Match[str]] = []
    command, position = command + "\n", 0
    while token := _SHELL_TOKEN.search(command, position):
        position = token.end()
        if token["quote"]:
            if rest:
                raise _unclear("your command")
            return
        if token["word"]:
            waiting.append(token)
        elif token[0] == "\n":
            for heredoc in waiting:
                position = _after_heredoc(command, position, heredoc)
            waiting = []


def _after_heredoc(command: str, position: int, heredoc: re.Match[str]) -> int:
    word = re.sub(r"""['"\\]""", "", heredoc["word"])
    while (end := command.find("\n", position)) >= 0:
        line, position = command[position:end], end + 1
        if (line.lstrip("\t") if heredoc["tabs"] else line) == word:
            return position
    raise Malformed(
        f"Your heredoc has no line {word[:40]} before its block ends, so nothing was done. Send "
        f"the whole command in one ```bash block. {_LONGER_FENCE}"
    )


def _unclear(what: str) -> Malformed:
    return Malformed(
        f"It is not clear where {what or 'your block'} ends, so nothing was done. {_LONGER_FENCE} "
        "Open every other block with its language."
    )
