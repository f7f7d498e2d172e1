"""The live view in a terminal: a record that scrolls, and under it a panel of where the run is.

The run's thread only queues its records. Another thread does all the drawing. Untrusted text goes
through `plain` and into `Text`, which reads no markup.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from textwrap import wrap
from typing import Any, Self

from click import unstyle
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.text import Text

from harness.cli.approval import awaited_live, from_elsewhere
from harness.cli.output import line, plain
from harness.eventlog.events import Replied
from harness.eventlog.record import Record
from harness.eventlog.state import RunState
from harness.insight.event_text import labelled
from harness.insight.explanation import doing
from harness.insight.formatting import dollars, duration
from harness.insight.replay import AnyState, is_on_the_clock

FRAME = 0.2  # seconds
# The terminal's own colours, which its user has chosen to suit a light or dark background.
_STYLES = {"": "dim", "active": "blue", "good": "green", "warn": "yellow", "bad": "red"}
_TAIL, _STEPS, _BAR = 6, 5, 24


class Screen:
    """The live view. While it is entered, it is a listener for a run's log."""

    def __init__(self, state: AnyState, console: Console | None = None) -> None:
        self._state = state
        self._news: deque[tuple[Record, AnyState]] = deque()
        self._console = console or Console(stderr=True)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._ended = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def __call__(self, record: Record, state: AnyState) -> None:
        self._news.append((record, state))

    def __enter__(self) -> Self:
        self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._painter.join()

    def _paint(self) -> None:
        with suppress(OSError), self._live:  # a terminal that is closed must not end the run
            self._console.show_cursor()  # a killed process could not bring it back
            while not self._ended.is_set():
                self._frame()
                self._ended.wait(FRAME)
            self._frame()

    def _frame(self) -> None:
        lines: list[Text] = []
        width = self._console.width
        while self._news:
            record, self._state = self._news.popleft()
            lines += recorded(record, self._state, width)
        self._live.update(panel(self._state, time.time(), width), refresh=not lines)
        if lines:
            self._console.print(Group(*lines))  # which also draws the panel again


@dataclass(frozen=True)
class _Meter:
    name: str
    used: float | None  # None is unknown
    limit: float | None
    show: Callable[[Any], str]

    def row(self, width: int) -> Text:
        share = min(1, self.used / self.limit) if self.limit and self.used else 0
        full = round(share * width)
        return _row(
            (f"{self.name:<9}", "dim"),
            ("━" * full, "yellow" if share > 0.85 else "blue"),
            (("─" if self.limit and self.used is not None else "·") * (width - full), "dim"),
            (f" {self.show(self.used)}", ""),
            (f" of {self.show(self.limit)}" if self.limit else "", "dim"),
        )


def recorded(record: Record, state: AnyState, width: int) -> Iterator[Text]:
    """One line for an event, or up to three for one that went wrong, so that its reason shows."""
    shown, event = labelled(record.event, state), record.event
    if not shown or (isinstance(event, Replied) and not event.text.strip()):
        return
    at, label = f"{record.at - state.created:6.1f}s ", f"{shown.label:<10} "
    indent = len(at + label)
    room = max(20, width - indent)
    text = line(shown.text, 3 * room)
    first, *rest = _wrapped(text, room) if text and shown.tone in ("warn", "bad") else [text]
    style = "italic" if isinstance(event, Replied) else ""
    yield _row((at, "dim"), (label, _STYLES[shown.tone]), (first, style))
    yield from (_row((" " * indent + more, "")) for more in rest)


def panel(state: AnyState, now: float, width: int) -> RenderableType:
    name = state.task.task_id if isinstance(state, RunState) else state.flow.name
    rule = Rule(Text(f"── {line(name, 40)} · {state.run_id}", "dim"), align="left", style="dim")
    parts: list[RenderableType] = [
        rule,
        _row((f"{line(state.phase, 40)}  ", "bold blue"), (line(doing(state), width), "")),
    ]
    meters = [_Meter("in state", max(0, now - state.since), state.deadline, duration)]
    if isinstance(state, RunState):
        tail = unstyle(state.printed).rstrip().expandtabs().splitlines()[-_TAIL:]
        parts += [_row(("  │ ", "dim"), (plain(text[:width]), "dim")) for text in tail]
        if awaited_live(state):
            parts.append(Text(from_elsewhere(state), "yellow"))
        parts += _plan(state, width)
        meters += _budgets(state, now)
    else:
        parts.append(_row((line(" → ".join(state.path[-8:]), width), "dim")))
    return Group(*parts, *(meter.row(min(_BAR, width // 5)) for meter in meters))


def _plan(state: RunState, width: int) -> Iterator[Text]:
    """The steps around the current one."""
    plan, current, done = state.task.plan, state.step, {record.step for record in state.done}
    position = plan.index(current) if current else len(plan)
    start = max(0, min(position - 1, len(plan) - _STEPS))
    for number, step in enumerate(plan[start : start + _STEPS], start + 1):
        if step == current:
            mark, style = ("●", "blue"), ""
        else:
            mark, style = ("✓", "green") if step.id in done else ("○", "dim"), "dim"
        name = line(step.name, width), style
        yield _row(("  ", ""), mark, (f" {number}/{len(plan)} ", "dim"), name)


def _budgets(state: RunState, now: float) -> list[_Meter]:
    used, budget, count = state.usage, state.task.budget, "{:,}".format
    unlogged = max(0, now - state.at) if is_on_the_clock(state) else 0
    return [
        _Meter("turns", state.attempt_turns, budget.turns, count),
        _Meter("tokens", used.tokens, budget.tokens, count),
        _Meter("cost", used.cost, budget.cost, dollars),
        _Meter("time", used.seconds + unlogged, budget.seconds, duration),
    ]


def _wrapped(text: str, width: int) -> list[str]:
    return wrap(text, width, max_lines=3, placeholder="…", break_on_hyphens=False)


def _row(*parts: tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")
