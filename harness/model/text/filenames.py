"""Which file a block is for, and how explicitly the model named it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from harness.model.text.pieces import Block

_PATH = re.compile(r"[\w./@+\[\]-]{1,300}")
_EXTENSION = re.compile(r"\.[A-Za-z][\w-]*\Z")
_ATTRIBUTE = re.compile(r"""\b(?:path|file|filename|title)=(?:"([^"]+)"|'([^']+)'|(\S+))""")
_LABEL = re.compile(
    r"(?:(?:new|updated|fixed) )?(?:file ?name|file|path|filepath|write_file):", re.I
)
_COMMENT = re.compile(r"(?:#|//|--|;|/\*|<!--) ?(.*?)(?:\*/|-->)?")
_CREATING = re.compile(r"\b(creat\w+|new file|save|named|called)\b", re.I)
_BARE_NAMES = ("Makefile", "Dockerfile", "LICENSE")
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Name:
    path: str | None = None
    labelled: bool = False  # by `path=` or `File:`, which cannot be meant as a command
    comment: bool = False  # on the block's first line
    mentioned: tuple[str, ...] = ()  # paths in the sentence before; no more than a hint


def language(block: Block) -> str:
    return re.split(r"[\s:{]", block.info, maxsplit=1)[0].lower()


def name_of(block: Block, files: Collection[str]) -> Name:
    info, lead = block.info[:_LONGEST_LINE], block.lead[-_LONGEST_LINE:]
    if found := _ATTRIBUTE.search(info):
        return Name(normalize_path(found[1] or found[2] or found[3]), labelled=True)
    words = re.split(r"[\s:]+", info)
    if len(words) <= 2 and (path := _path(words[-1], files, bare=len(words) == 2)):
        return Name(path)
    if name := path_on_own_line(lead, files):
        return name
    comment = _COMMENT.fullmatch(block.body[:_LONGEST_LINE].partition("\n")[0].strip())
    if comment and (name := path_on_own_line(comment[1], files)):
        return Name(name.path, comment=True)
    paths = (_path(word.rstrip("."), files) for word in _PATH.findall(lead))
    mentioned = tuple(dict.fromkeys(path for path in paths if path))
    if len(mentioned) == 1 and mentioned[0] not in files and _CREATING.search(lead):
        extension = mentioned[0].rpartition(".")[2]
        if f"`{mentioned[0]}`" in lead and language(block).startswith(extension):
            return Name(mentioned[0])
    return Name(mentioned=mentioned)


def normalize_path(path: str) -> str:
    """Drop a path's harmless prefixes. The policy decides whether the path is allowed."""
    return path.removeprefix("/workspace/").removeprefix("./")


def path_on_own_line(line: str, files: Collection[str]) -> Name | None:
    """The path that is alone on `line`, apart from Markdown and a label."""
    line = line.strip("#*` ")
    label = _LABEL.match(line)
    path = _path(line[label.end() if label else 0 :].strip("*`'\": "), files)
    return Name(path, labelled=bool(label)) if path else None


def _path(word: str, files: Collection[str], bare: bool = True) -> str | None:
    """`word` as a path, if it is one. With `bare`, a name with no extension may count."""
    path = normalize_path(word)
    if bare and (path in files or path.rpartition("/")[2] in _BARE_NAMES):
        return path
    return path if _PATH.fullmatch(path) and _EXTENSION.search(path) else None
