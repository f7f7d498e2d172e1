"""A CI job's matrix, with the entry that is most like a maintainer's own machine first."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import Any

from sandbox.environment.detection.versions import NEWEST_PYTHON, numbers
from sandbox.environment.manifests import listed, table

Entry = dict[str, Any]

_MOST = 256  # GitHub's own limit
_UNUSUAL = re.compile(
    r"nightly|beta|alpha|canary|\bdev\b|\drc|\d[ab]\d|pypy|graal|\dt\b|main\b|master|head\b|\btip\b"
    r"|\bmin|lowest|oldest|msrv|\bpre\b|arm\b|aarch|i?[36]86|wasm|musl|git\+",
    re.IGNORECASE,
)
_VERSION = re.compile(r"(py(py)?-?)?\d+\.[\w.-]+|ubuntu\S*|stable|beta|nightly")
_TOOLCHAIN = re.compile(r"(?i)py(thon)?([-_]?v\w*)?|(go|node|rust)([-_]?v\w*)?|toolchain")


def entries(matrix: Any) -> list[Entry]:
    axes = {name: listed(value) for name, value in table(matrix).items()}
    included, excluded = axes.pop("include", []), axes.pop("exclude", [])
    combined = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    rows = [
        row
        for row in islice(combined, _MOST if axes else 0)
        if not any(_matches(row, table(rule)) for rule in excluded[:_MOST])
    ]
    added = []
    for extra in map(table, included[:_MOST]):
        own = {name: value for name, value in extra.items() if name in axes}
        for row in (matching := [row for row in rows if _matches(row, own)]):
            row |= extra
        added += [] if matching else [extra]
    return sorted([*rows, *added] or [{}], key=_rank, reverse=True)


def varied(rows: Iterable[Entry]) -> Iterator[Entry]:
    """The first row, and each that has a new value which is no version: it may run other tests."""
    seen = set[tuple[str, str]]()
    for number, row in enumerate(rows):
        values = {(name, str(v)) for name, v in row.items() if not _VERSION.fullmatch(str(v))}
        if not number or values - seen:
            seen |= values
            yield row


def _matches(row: Entry, rule: Entry) -> bool:
    return all(row.get(name) == value for name, value in rule.items())


def _rank(entry: Entry) -> tuple[object, ...]:
    texts = {name: str(value) for name, value in entry.items()}
    unusual = sum(
        bool(_UNUSUAL.search(text))
        or (name.lower().startswith("py") and (3,) < numbers(text)[:2] > NEWEST_PYTHON)
        or (text == "true" and bool(re.search(r"experiment|allow|min|continue", name)))
        for name, text in texts.items()
    )
    newest = {
        name: (99,) if re.search(r"stable|latest|lts|^\d\.x", text) else numbers(text)
        for name, text in texts.items()
    }
    toolchain = [version for name, version in newest.items() if _TOOLCHAIN.fullmatch(name)]
    return -unusual, toolchain, -len(entry), list(newest.values())
