"""Giving typed text the line ends of the text that it replaces. No I/O."""

from collections.abc import Sequence
from difflib import SequenceMatcher

_THOROUGH = 500  # lines. With more, the commonest ones are matched only beside others


def is_mixed(text: str) -> bool:
    return 0 < text.count("\r\n") < text.count("\n")


def is_cr(text: str) -> bool:
    """Whether its lines end in CR alone, as on the classic Mac OS."""
    return "\r" in text and "\n" not in text


def like(old: str, typed: str, otherwise: str = "\n") -> str:
    """`typed` has LF. A line that stays keeps its end, and a new one takes its neighbour's."""
    if not is_mixed(old):
        return typed.replace("\n", "\r\n" if "\r\n" in old else "\n" if "\n" in old else otherwise)
    *before, _ = old.split("\n")
    *after, last = typed.split("\n")
    ends = ["\r\n" if line.endswith("\r") else "\n" for line in before]
    origins = _origins([line.removesuffix("\r") for line in before], after)
    return "".join(line + ends[at] for line, at in zip(after, origins, strict=True)) + last


def _origins(before: Sequence[str], after: Sequence[str]) -> list[int]:
    """For each line of `after`, the line of `before` that it is, replaces or follows."""
    most = min(len(before), len(after))
    head = next((n for n in range(most) if before[n] != after[n]), most)
    tail = next((n for n in range(most - head) if before[~n] != after[~n]), most - head)
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    changes = SequenceMatcher(None, old, new, autojunk=len(new) > _THOROUGH).get_opcodes()
    middle = [
        max(0, head + min(start + n, end - 1))
        for _, start, end, first, last in changes
        for n in range(last - first)
    ]
    return [*range(head), *middle, *range(len(before) - tail, len(before))]
