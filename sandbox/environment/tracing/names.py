"""Picking paths and settings out of commands and manifests."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sandbox.environment import extensions

WORD = re.compile(r"[\w./@+*-]{1,300}")
ANY = "**"  # in a pattern, any text. One `*` stays within a folder
REQUIREMENTS = re.compile(
    r"(?i)(^|[\W_])(req(uire(ment)?)?s?|constraints?|dep(endencie)?s)(?![a-z]).*\.(txt|in|pip)$"
)

# Sections of a shared manifest that no installer reads. Any other may be a build plugin's.
_CHECKERS = re.compile(
    r"(tool:)?(ruff|black|isort|flake8|pycodestyle|pydocstyle|pep8|pylint|mypy|(based)?pyright|ty"
    r"|pytest|coverage|tox|codespell|typos|bandit|yapf|vulture|interrogate|importlinter|towncrier"
    r"|bumpversion|commitizen|cibuildwheel|eslintConfig|prettier|jest|mocha|ava|nyc|c8|xo)\b.*"
)
_PROSE = re.compile(
    r"(?i)(^|/)(readme|change(s|log)|history|news|licen[cs]e|authors)(\.txt)?$|\.(md|rst)$"
)
_PROGRAM_SOURCE = (".py", ".js", ".cjs", ".mjs", ".ts", ".go", ".rb", ".java")


def for_installers(sections: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sections.items() if not _CHECKERS.fullmatch(name)}


def leaves(data: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every string in a manifest, with the keys that lead to it."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from leaves(value, (*keys, key))
    elif isinstance(data, list):
        for value in data:
            yield from leaves(value, keys)
    elif isinstance(data, str):
        yield keys, data


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path))


def is_source(path: str) -> bool:
    return path.endswith(_PROGRAM_SOURCE) or extensions.is_source(path)


def select(paths: Iterable[str], pattern: str) -> list[str]:
    """The paths that match a pattern in which `**` crosses folders and `*` does not."""
    if "*" not in pattern:
        return [pattern] if pattern in paths else []
    # fnmatch's `*` is the wider of the two, and it never backtracks out of hand.
    found = fnmatch.filter(paths, re.sub(r"\*\*+/?", "*", pattern))
    return [path for path in found if ANY in pattern or path.count("/") == pattern.count("/")]


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
