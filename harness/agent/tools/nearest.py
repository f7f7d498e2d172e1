"""Finding the lines that an edit probably meant, when its `old` is not in the file. No I/O."""

import heapq
import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import accumulate

_CANDIDATES = 12
_COMPARED = 1500  # characters
_NEAR = 0.7
_SHOWN = 30  # lines
_WORD = re.compile(r"[^\W_]+")


def nearest(text: str, old: str) -> str:
    """A sentence and the lines, or nothing if no lines are near."""
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    target = _squeezed(old)
    scored = []
    for start in _candidates(lines, wanted):
        window = "\n".join(lines[start : start + len(wanted)])
        if len(window) <= 2 * len(old) + 300:
            scored.append((_likeness(target, _squeezed(window)), -start, window))
    if not target or not scored or max(scored)[0] < _NEAR:
        return ""
    _, start, window = max(scored)
    found, first = window.split("\n"), 1 - start
    if target in _squeezed(window):
        how = "differs only in whitespace"
    else:
        pairs = enumerate(zip(wanted, found, strict=False))
        differs = next((n for n, (ours, theirs) in pairs if ours not in theirs), 0)
        how = f"first differs in line {first + differs}"
        if differs >= _SHOWN:
            found, first = found[differs:], first + differs
    found = found[:_SHOWN]
    where = span(first, first + len(found) - 1)
    return f" The nearest text {how}. It reads, at {where}:\n" + "\n".join(found)


def span(first: int, last: int) -> str:
    return f"line {first}" if last <= first else f"lines {first} to {last}"


def _candidates(lines: list[str], wanted: list[str]) -> list[int]:
    """The starts of the windows that share the most words, of which rare ones count for more."""
    words = set(_WORD.findall("\n".join(wanted).lower()))
    shared = [words.intersection(_WORD.findall(line.lower())) for line in lines]
    counts = Counter(word for line in shared for word in line)
    sums = [0.0, *accumulate(sum(len(word) / counts[word] for word in line) for line in shared)]
    starts = range(max(1, len(lines) - len(wanted) + 1))
    return heapq.nlargest(
        _CANDIDATES, starts, key=lambda n: sums[min(n + len(wanted), len(lines))] - sums[n]
    )


def _likeness(target: str, window: str) -> float:
    """How much of the target the window holds. Of two that hold as much, the shorter is nearer."""
    ours, theirs = target[:_COMPARED], window[: _COMPARED + 300]
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    held = sum(block.size for block in blocks if block.size >= min(2, len(ours)))
    return held / max(len(ours), 1) + (target in window) - len(window) / 1e9


def _squeezed(text: str) -> str:
    return "".join(text.split())
