"""The figures of `stats` as text: groups side by side, then each score's histogram."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from harness.insight.formatting import dollars, duration

Group = Mapping[str, Any]

_ABREAST = 4
_BAR = 40


def tables(groups: Sequence[Group]) -> Iterator[str]:
    for _, of_a_kind in groupby(groups, key=lambda group: group["kind"]):
        alike = list(of_a_kind)
        for start in range(0, len(alike), _ABREAST):
            yield _table(alike[start : start + _ABREAST])
    for group in groups:
        for name, histogram in group["scores"].items():
            yield "\n".join([f"{group['group']}: {name}", *_bars(histogram)])


def _table(groups: Sequence[Group]) -> str:
    def row(title: str, key: str, show: Callable[[Any], str] = "{:,}".format) -> list[str]:
        return [title, *("-" if group[key] is None else show(group[key]) for group in groups)]

    def each(title: str, key: str, show: Callable[[float, Group], str]) -> list[list[str]]:
        names = dict.fromkeys(name for group in groups for name in group[key])
        cells = ([f"  {n}", *(show(g[key].get(n, 0), g) for g in groups)] for n in names)
        return [[title, *("" for _ in groups)], *cells] if names else []

    percent, agents = "{:.0%}".format, groups[0]["kind"] == "agent"
    rows = [
        row("", "group", str),
        row("runs", "runs"),
        *each("", "outcomes" if agents else "states", lambda count, _: f"{count:,}")[1:],
        *([row("solve rate", "solve_rate", percent)] if agents else []),
        row(f"{'turns' if agents else 'replies'} a run", "turns", lambda t: f"{t['mean']:.1f}"),
        row("model latency, median", "model_seconds", lambda spread: duration(spread["p50"])),
        row("model latency, 95%", "model_seconds", lambda spread: duration(spread["p95"])),
        row("actions", "actions"),
        row("  succeeded", "tool_success_rate", percent),
        row("  refused", "refusal_rate", percent),
        row("prompt tokens", "prompt_tokens"),
        row("reply tokens", "completion_tokens"),
        ["cost", *(dollars(group["cost"]) for group in groups)],
        *each("time a run", "seconds_by_state", lambda spent, g: duration(spent / g["runs"])),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "   ".join([title.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for title, *cells in rows
    )


def _bars(histogram: Mapping[str, Any]) -> Iterator[str]:
    """A threshold is drawn above the bin that holds it. Empty bins at either end are left out."""
    counts, width, marks = histogram["bins"], histogram["width"], histogram["thresholds"]
    used = [index for index, count in enumerate(counts) if count] + [mark["bin"] for mark in marks]
    for index in range(min(used), max(used) + 1):
        for mark in (mark for mark in marks if mark["bin"] == index):
            near = f"{mark['near']:,} of {histogram['count']:,} are within {width:.3g}"
            yield f"{'':10} ---- threshold {mark['value']:g}: {near}"
        low, count = histogram["low"] + index * width, counts[index]
        start = f"{low:.2f}" if width < 1000 else f"{low:.3g}"
        bar = "#" * math.ceil(count * _BAR / max(counts))
        yield f"{start:>10} | {bar} {f'{count:,}' if count else ''}".rstrip()
