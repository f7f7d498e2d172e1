"""Reading a project's manifests on the host: as data, and never from outside the project."""

import json
import posixpath
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from sandbox.environment.found import Found
from sandbox.environment.trees import FolderTree, Tree
from sandbox.errors import InputError

_NOT_SOURCE = {"node_modules", "target", "build", "dist", "venv", "vendor", "__pycache__"}


class Manifests:
    """Remembers which files were consulted, as those are what the cache must be keyed by.

    A malformed manifest reads as empty: the tool that owns it explains it better, at set-up.
    A parser is imported only when there is a file for it, since every start comes through here.
    """

    def __init__(self, tree: Path | Tree) -> None:
        self.tree = FolderTree(tree) if isinstance(tree, Path) else tree
        self.consulted: set[str] = set()
        self.malformed = False

    def has(self, name: str) -> bool:
        """Whether it is a plain file in the project. If so, it counts as consulted."""
        if found := self.is_file(name):
            self.consulted.add(posixpath.normpath(name))
        return found

    def is_file(self, name: str) -> bool:
        return self.tree.is_file(name)

    def peek(self, name: str) -> str:
        """The text, without its becoming part of the cache's key."""
        data = self.tree.read(name)
        wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell writes, and pip reads
        text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def text(self, name: str) -> str:
        return self.peek(name) if self.has(name) else ""

    def toml(self, name: str) -> Any:
        """The data is shared, so leave it as it is."""
        try:
            return _toml(text) if (text := self.text(name)) else {}
        except (ValueError, RecursionError):
            self.malformed = True
            return {}

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.text(name) or "{}")
        except (ValueError, RecursionError):
            self.malformed = True
            return {}

    def yaml(self, name: str) -> Any:
        """Every value is `Found` text. The data is shared, so leave it as it is."""
        return _yaml(text, name) if (text := self.text(name)) else {}

    def found(self, text: str, name: str, *landmarks: str) -> Found:
        """Text from a file whose parser keeps no lines. Each landmark follows the one before."""
        content, at = self.peek(name), 0
        for landmark in landmarks:
            at = max(at, content.find(landmark, at))
        line = content.count("\n", 0, at) + 1
        return Found(text, f"{name}:{line}")

    def ini(self, name: str, text: str | None = None) -> dict[str, dict[str, str]]:
        """`text` stands in for the file's own."""
        if not (text := text or self.text(name)):
            return {}
        import configparser

        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
        try:
            parser.read_string(text)
        except configparser.Error:
            self.malformed = True
        return {title: dict(parser[title]) for title in parser.sections()}

    def names(self, folder: str = ".") -> list[str]:
        folders, files = self.tree.children(folder)
        return sorted(folders + files)

    def walk(self, depth: int, prefix: str = "") -> Iterator[str]:
        """Files at most `depth` folders down, leaving out hidden folders and build output."""
        folders, files = self.tree.children(prefix or ".")
        yield from (prefix + name for name in files)
        for name in folders if depth else ():
            if name[0] != "." and name not in _NOT_SOURCE:
                yield from self.walk(depth - 1, f"{prefix}{name}/")


@lru_cache(64)
def _yaml(text: str, name: str) -> Any:
    from sandbox.document import Document

    try:  # GitLab's `!reference` is read as a plain list
        return Document.parse(text.replace("!reference [", "["), name).as_text(Found)
    except InputError:
        return {}


def listed(value: Any) -> list[Any]:
    """For a key that takes one value or a list of them."""
    return value if isinstance(value, list) else [value] if value else []


def table(data: Any, *keys: str) -> dict[str, Any]:
    """The mapping under those keys, or an empty one if anything else is there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings(value: Any) -> list[str]:
    """The entries of a TOML list, or the lines of an INI value."""
    entries = value.splitlines() if isinstance(value, str) else value
    if not isinstance(entries, list):
        return []
    return [entry.strip() for entry in entries if isinstance(entry, str) and entry.strip()]


@lru_cache(maxsize=16)  # detection asks for one pyproject.toml dozens of times
def _toml(text: str) -> Any:
    import tomllib

    return tomllib.loads(text)
