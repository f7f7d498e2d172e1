"""Guessing from its name whether a CI file or job runs the project's main test suite."""

import re
from collections.abc import Iterable

_MAIN = re.compile(r"test|\bci\b|build|main|unit|linux|check|python|workflow", re.IGNORECASE)
_ASIDE = re.compile(
    r"(?<!continuous.)integration|e2e|end.to.end|nightly|bench|perf|codspeed|doc(?!ker)|release"
    r"|publish|deploy|miri|msrv|minim|oldest|lowest|fuzz|downstream|upstream|lint|wasm|example"
    r"|cross(?!.platform)|ssl|slow|next|wheel|browser",
    re.IGNORECASE,
)
_BOTH = re.compile(r"and.test|test(s|ing)?.and", re.IGNORECASE)


def is_aside(name: str) -> bool:
    return bool(_ASIDE.search(name)) and not _BOTH.search(name)


def by_promise(names: Iterable[str]) -> list[str]:
    """The names, with the likeliest first."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        return is_aside(name), "test" not in name.lower(), not _MAIN.search(name)

    return sorted(names, key=rank)
