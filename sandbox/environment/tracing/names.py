"""Picking paths and settings out of commands and manifests."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from sandbox.environment import extensions

WORD = re.compile(r"[\w./@+*-]{1,300}")

# Sections of a shared manifest that no installer reads. Any other may be a build plugin's.
_CHECKERS = re.compile(
    r"(tool:)?(ruff|black|isort|flake8|pycodestyle|pydocstyle|pep8|pylint|mypy|(based)?pyright|ty"
    r"|pytest|coverage|tox|codespell|typos|bandit|yapf|vulture|interrogate|importlinter|towncrier"
    r"|bumpversion|commitizen|cibuildwheel|eslintConfig|prettier|jest|mocha|ava|nyc|c8|xo)\b.*"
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


def is_source(path: str) -> bool:
    return path.endswith(_PROGRAM_SOURCE) or extensions.is_source(path)


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
