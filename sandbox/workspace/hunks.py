"""A file's change as the hunks that its patch shows, and the file with only some of them."""

import io
import re
from collections.abc import Iterable
from typing import NamedTuple

_HEADER = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Hunk(NamedTuple):
    text: bytes  # as in the patch, from its @@ line
    old: slice  # of the file's lines
    new: slice


def hunks_of(patch: bytes) -> list[Hunk]:
    """`patch` is git's, for one file. A binary file has none."""
    headers = list(_HEADER.finditer(patch))
    ends = [header.start() for header in headers[1:]] + [len(patch)]
    return [
        Hunk(patch[found.start() : end], _span(*found.group(1, 2)), _span(*found.group(3, 4)))
        for found, end in zip(headers, ends, strict=False)
    ]


def with_hunks(old: bytes, new: bytes, chosen: Iterable[Hunk]) -> bytes:
    """Lines are copied from the two versions, not from the patch, so every byte is exact."""
    lines, theirs = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    for hunk in reversed(list(chosen)):
        lines[hunk.old] = theirs[hunk.new]
    return b"".join(lines)


def _span(first: bytes, count: bytes | None) -> slice:
    length = 1 if count is None else int(count)
    start = int(first) - 1 if length else int(first)  # an empty range names the line before it
    return slice(start, start + length)
