"""Guessing from its name whether a CI file or job runs the project's main test suite."""

import re
from collections.abc import Iterable

MOST_ENTRIES = 12  # of one matrix, whose first entries may run linters and not tests

_MAIN = re.compile(r"test|\bci\b|build|main|unit|linux|check|python|workflow", re.IGNORECASE)
_ASIDE = re.compile(
    r"integration|e2e|end.to.end|nightly|bench|perf|codspeed|doc|release|publish|deploy|miri|msrv"
    r"|minim|oldest|lowest|fuzz|downstream|upstream|lint|wasm|cross|example|ssl|slow|next|wheel",
    re.IGNORECASE,
)


def by_promise(names: Iterable[str]) -> list[str]:
    """The names, with the likeliest first."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        return bool(_ASIDE.search(name)), "test" not in name.lower(), not _MAIN.search(name)

    return sorted(names, key=rank)
