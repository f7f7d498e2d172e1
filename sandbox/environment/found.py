"""Text that remembers the file and line that it was read from."""

from typing import Self


class Found(str):
    source: str  # `file:line` or `file`; empty for a default

    def __new__(cls, text: str, source: str = "") -> Self:
        found = super().__new__(cls, text)
        found.source = source
        return found


def source_of(text: object) -> str:
    return text.source if isinstance(text, Found) else ""


def derived(text: str, origin: object) -> Found:
    """Text that was worked out from `origin`, and so has its source."""
    return Found(text, source_of(origin))
