"""The live table of a batch. It is drawn on stderr, and only if that is a terminal."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harness.batch.scheduler import Batch
from harness.batch.shared_budget import SharedBudget
from harness.cli.output import line
from harness.eventlog.state import RunState
from harness.insight.formatting import cost, headline
from harness.machine.agent import Phase

if TYPE_CHECKING:
    from rich.console import RenderableType

_FRAME = 6  # lines of the screen that are not rows


@contextmanager
def shown(batch: Batch, outcomes: Counter[str]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live

    # Lines printed meanwhile pass through the console, to go above the table, and must stay whole.
    console = Console(stderr=True, soft_wrap=True)
    with Live(
        console=console,
        get_renderable=lambda: table(batch, outcomes, console.height - _FRAME),
        refresh_per_second=2,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ):
        yield


def table(batch: Batch, outcomes: Counter[str], rows: int) -> "RenderableType":
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    narrow = (Column(name, no_wrap=True) for name in ("run", "task", "state", "for", "turn"))
    wide = Column("doing", no_wrap=True, ratio=1)
    runs = Table(*narrow, wide, box=None, pad_edge=False, expand=True)
    live = batch.live()
    for state, awaited in live[: max(rows, 1)]:
        runs.add_row(*map(Text, _row(state, awaited)))
    slots = [
        f"{kind} {each.taken}/{each.count}" + (f" (+{each.waiting} queued)" if each.waiting else "")
        for kind, each in batch.slots.items()
    ]
    if pause := batch.throttle.paused_for():
        slots.append(f"rate-limited for {pause:.0f} s")
    footer = (
        f"{len(live)} live; slots: {', '.join(slots)}",
        f"{tally(outcomes)}; {spending(batch.budget)}",
    )
    return Group(runs, *(Text(text, "dim", no_wrap=True, overflow="ellipsis") for text in footer))


def tally(outcomes: Counter[str]) -> str:
    counts = sorted(outcomes.copy().items())  # other threads add to it
    return ", ".join(f"{count} {outcome}" for outcome, count in counts) or "no task has ended"


def spending(budget: SharedBudget) -> str:
    return f"{budget.tokens:,} tokens, {cost(budget.cost)}, {budget.seconds:.0f} s"


def _row(state: RunState, awaited: str | None) -> tuple[str, ...]:
    doing = state.printed.strip().rpartition("\n")[2]
    if agent := state.task.agent:
        asked = state.approval
        doing = f"{agent.name} asks: {headline(asked.action)}" if asked else f"{agent.name} {doing}"
    elif state.phase == Phase.ACTING and state.pending:
        doing = state.pending[0].title
    phase = f"queued: {awaited}" if awaited else state.phase
    seconds = f"{time.time() - state.since:.0f} s"
    task = line(state.task.task_id, 24)
    return state.run_id, task, phase, seconds, str(state.usage.turns), line(doing)
