"""Showing a run on stderr while it works: live in a terminal, and as plain lines elsewhere."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from typing import TYPE_CHECKING

from harness.cli.output import line, note, one_line
from harness.eventlog import events as ev
from harness.eventlog.patches import hidden_files
from harness.eventlog.record import Record
from harness.insight import tracing
from harness.insight.event_text import progress
from harness.insight.replay import AnyState
from sandbox.wording import some

if TYPE_CHECKING:
    from harness.runs.run import ActiveRun

Listener = Callable[[Record, AnyState], None]


@contextmanager
def shown(run: "ActiveRun", quiet: bool = False) -> Iterator[None]:
    """Show and trace a run. `quiet` shows only what set-up prints, since that can take minutes.

    The files that a new baseline hides are named at the end, where no live view draws over them.
    """
    tracing.attach(run.log)
    baseline = run.state.baseline
    with nullcontext(_print_setup) if quiet else display(run.state) as listener:
        run.watch(listener)
        try:
            yield
        finally:
            run.log.listeners.remove(listener)
    if run.state.baseline != baseline:
        for notice in _notices(hidden_files(run.state, run.sandboxes.files)):
            note(f"jevbox: {one_line(notice)}")


def display(state: AnyState) -> AbstractContextManager[Listener]:
    """Give the listener that shows a run of any kind, from this state on."""
    if sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
        from harness.cli.live_view import Screen

        return Screen(state)
    return nullcontext(_print_line)


def _print_setup(record: Record, state: AnyState) -> None:
    if isinstance(record.event, ev.Printed) and record.event.setup:
        _print_line(record, state)


def _print_line(record: Record, state: AnyState) -> None:
    if (text := progress(record.event, state)) is not None:
        note(f"{record.at - state.created:7.1f}s {state.phase:<10} {line(text, 160)}")


def _notices(hidden: dict[str, str]) -> list[str]:
    """Name the hidden files, in one line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in hidden.items():
        by_reason.setdefault(reason, []).append(path)
    return [
        f"hidden: {some(paths, 5)}. {reason} `unhide` in the policy lets it in."
        for reason, paths in islice(by_reason.items(), 10)
    ]
