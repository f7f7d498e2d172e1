"""Lays a machine out as a diagram, top to bottom, in the usual layered way.

An edge that spans several rows gets a slot of its own in each, so it never crosses a state.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

from harness.machine.table import ANY, Machine

Edge = tuple[str, str]

_HEIGHT, _ROW, _GAP, _MARGIN = 26, 56, 16, 18
_LETTER, _PADDING = 6.7, 22  # for the page's 11 px monospace
_SWEEPS, _SORTING = 24, 5  # after the first few, the order in each row stands
_LONGEST = 28  # letters of a name that are drawn


@dataclass(eq=False)
class _Slot:
    row: int
    name: str | None = None  # None where an edge passes
    x: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)
    fellows: list["_Slot"] = field(default_factory=list)  # where the same edge passes

    @property
    def label(self) -> str:
        name = "any state" if self.name == ANY else self.name or ""
        return name if len(name) <= _LONGEST else name[: _LONGEST - 1] + "…"

    @property
    def width(self) -> float:
        return len(self.label) * _LETTER + _PADDING if self.name else 0

    @property
    def top(self) -> float:
        return _MARGIN + self.row * _ROW

    def port(self, towards: "_Slot") -> float:
        """Where an edge meets this slot. Edges are spread in the order of their other ends."""
        side = sorted(self.below if towards.row > self.row else self.above, key=lambda s: s.x)
        spacing = min(22, self.width / (len(side) + 1))
        return self.x + (side.index(towards) - (len(side) - 1) / 2) * spacing


def diagram(machine: Machine) -> dict[str, Any]:
    signals: dict[Edge, list[str]] = defaultdict(list)
    for way in machine.transitions:
        signals[way.source, way.target].append(way.signal)
    row_of = _rows(machine, [edge for edge in signals if edge[0] != edge[1]])
    states = {name: _Slot(row, name) for name, row in row_of.items()}
    chains: dict[frozenset[str], list[_Slot]] = {}  # one for both directions between two states
    for source, target in signals:
        if source != target and (pair := frozenset((source, target))) not in chains:
            chains[pair] = _chain(states[source], states[target])
    slots = [*states.values(), *(slot for chain in chains.values() for slot in chain[1:-1])]
    _arrange([[s for s in slots if s.row == row] for row in sorted({s.row for s in slots})])

    def path(source: str, target: str) -> str:
        if source == target:
            state = states[source]
            return f"M{state.x + state.width / 2:.0f} {state.top + 7}c17 -7 17 19 1 12"
        chain = chains[frozenset((source, target))]
        onward = chain[0].name == source
        aside = 4 if (target, source) in signals else 0
        return _curve(chain, aside) if onward else _curve(chain[::-1], -aside)

    return {
        "width": round(max(slot.x + slot.width / 2 for slot in slots) + _MARGIN),
        "height": max(slot.top for slot in slots) + _HEIGHT + _MARGIN,
        "states": [
            {"name": name, "label": slot.label, "final": name in machine.final}
            | {"x": round(slot.x - slot.width / 2), "y": slot.top}
            | {"width": round(slot.width), "height": _HEIGHT}
            for name, slot in states.items()
        ],
        "edges": [
            {"source": source, "target": target, "signals": list(dict.fromkeys(names))}
            | {"path": path(source, target)}
            for (source, target), names in signals.items()
        ],
    }


def _rows(machine: Machine, edges: list[Edge]) -> dict[str, int]:
    """Give each state a row below all that lead to it, ignoring edges that close a cycle."""
    targets: dict[str, list[str]] = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    finished: list[str] = []
    seen: set[str] = set()
    for root in (machine.initial, *([ANY] if ANY in targets else []), *machine.states):
        stack = [] if root in seen else [(root, iter(targets[root]))]
        seen.add(root)
        while stack:
            if (state := next((s for s in stack[-1][1] if s not in seen), None)) is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(state)
                stack.append((state, iter(targets[state])))
    rank = {state: number for number, state in enumerate(reversed(finished))}
    rows = dict.fromkeys(rank, 0)
    for state in rank:
        for target in targets[state]:
            if state != ANY and rank[target] > rank[state]:
                rows[target] = max(rows[target], rows[state] + 1)
    if ANY in rows:  # it goes to the bottom, with only the ends that it leads to below it
        ends = [state for state in targets[ANY] if not targets[state]]
        rows[ANY] = max(row for state, row in rows.items() if state not in ends)
        rows |= dict.fromkeys(ends, rows[ANY] + 1)
    # Whatever came to share a row with a neighbour moves down, since edges only join rows.
    while level := next(((a, b) for a, b in edges if rows[a] == rows[b]), None):
        rows[level[1]] += 1
    return rows


def _chain(one: _Slot, other: _Slot) -> list[_Slot]:
    top, bottom = sorted((one, other), key=lambda slot: slot.row)
    chain = [top, *map(_Slot, range(top.row + 1, bottom.row)), bottom]
    for upper, lower in pairwise(chain):
        upper.below.append(lower)
        lower.above.append(upper)
    for slot in chain[1:-1]:
        slot.fellows = chain[1:-1]
    return chain


def _arrange(rows: list[list[_Slot]]) -> None:
    """Sweep down and up, drawing each slot towards its neighbours."""
    for row in rows:
        _place(row, dict.fromkeys(row, 0))
    for sweep in range(_SWEEPS):
        for row in rows[:: -1 if sweep % 2 else 1]:
            wishes = {}
            for slot in row:
                one_side = slot.below if sweep % 2 else slot.above
                near = one_side if sweep < _SORTING else slot.above + slot.below
                if sweep >= _SWEEPS // 2:  # at the end, a long edge only tries to be straight
                    near = slot.fellows or near
                wishes[slot] = fmean(other.x for other in near or [slot])
            if sweep < _SORTING:
                row.sort(key=wishes.__getitem__)
            _place(row, wishes)
    left = min(slot.x - slot.width / 2 for row in rows for slot in row)
    for row in rows:
        for slot in row:
            slot.x += _MARGIN - left


def _place(row: list[_Slot], wishes: dict[_Slot, float]) -> None:
    """Put each slot as near as possible to its wish. Those that would overlap move as one."""
    offsets = {row[0]: 0.0}
    for left, right in pairwise(row):
        offsets[right] = offsets[left] + (left.width + right.width) / 2 + _GAP

    def shift(block: list[_Slot]) -> float:
        weights = [1 + 4 * len(slot.fellows) for slot in block]
        return fmean([wishes[slot] - offsets[slot] for slot in block], weights)

    blocks: list[list[_Slot]] = []
    for slot in row:
        blocks.append([slot])
        while len(blocks) > 1 and shift(blocks[-2]) > shift(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    for block in blocks:
        by = shift(block)
        for slot in block:
            slot.x = by + offsets[slot]


def _curve(chain: list[_Slot], aside: float) -> str:
    down = chain[0].row < chain[-1].row
    parts = []
    for start, end in pairwise(chain):
        x1, y1 = start.port(end) + aside, start.top + (_HEIGHT if down else 0)
        x2, y2 = end.port(start) + aside, end.top + (0 if down else _HEIGHT)
        bend = (y1 + y2) / 2
        parts.append(f"{x1:.0f} {y1}C{x1:.0f} {bend} {x2:.0f} {bend} {x2:.0f} {y2}")
    return "M" + "L".join(parts)
