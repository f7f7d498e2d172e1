"""Showing a run on stderr while it works: live in a terminal, and as plain lines elsewhere."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import islice
from typing import TYPE_CHECKING

from harness.cli import approval
from harness.cli.output import is_dumb, line, note, one_line
from harness.eventlog import events as ev
from harness.eventlog.patches import hidden_files
from harness.eventlog.record import Record
from harness.eventlog.state import RunState
from harness.insight import tracing
from harness.insight.event_text import progress
from harness.insight.replay import AnyState
from sandbox.wording import some

if TYPE_CHECKING:
    from harness.runs.run import ActiveRun

Listener = Callable[[Record, AnyState], None]

_BACKLOG = 200  # events that a view shows from while it stood aside


class View:
    """A listener that shows a run, and can step aside while something else has the terminal."""

    def __init__(self, state: AnyState, quiet: bool) -> None:
        self._state, self._quiet = state, quiet
        self._showing = ExitStack()
        self._listener: Listener | None = None
        self._missed: deque[tuple[Record, AnyState]] = deque(maxlen=_BACKLOG)
        self._lock = threading.Lock()

    def __call__(self, record: Record, state: AnyState) -> None:
        with self._lock:
            self._state = state
            if self._listener:
                self._listener(record, state)
            else:
                self._missed.append((record, state))

    def open(self, catch_up: bool = False) -> None:
        with self._lock:
            shows = nullcontext(_print_quietly) if self._quiet else display(self._state)
            self._listener = self._showing.enter_context(shows)
            for missed in self._missed if catch_up else ():
                self._listener(*missed)
            self._missed.clear()

    def close(self) -> None:
        with self._lock:
            self._listener = None
        self._showing.close()

    @contextmanager
    def aside(self, catch_up: bool) -> Iterator[None]:
        """`catch_up` says whether the events of that time are shown afterwards."""
        self.close()
        try:
            yield
        finally:
            self.open(catch_up)


@contextmanager
def shown(run: "ActiveRun", quiet: bool = False) -> Iterator[View]:
    """Show and trace a run. `quiet` shows only what set-up prints, since that can take minutes.

    The files that a new baseline hides are named at the end, where no live view draws over them.
    """
    tracing.attach(run.log)
    baseline, view = run.state.baseline, View(run.state, quiet)
    view.open()
    run.watch(view)
    try:
        yield view
    finally:
        run.log.listeners.remove(view)
        view.close()
    if run.state.baseline != baseline:
        for notice in _notices(hidden_files(run.state, run.sandboxes.files)):
            note(f"jevbox: {one_line(notice)}")


def display(state: AnyState) -> AbstractContextManager[Listener]:
    """Give the listener that shows a run of any kind, from this state on."""
    if sys.stderr.isatty() and not is_dumb():
        from harness.cli.live_view import Screen

        return Screen(state)
    return nullcontext(_print_line)


def _print_quietly(record: Record, state: AnyState) -> None:
    if _live_question(record, state) or (
        isinstance(record.event, ev.Printed) and record.event.setup
    ):
        _print_line(record, state)


def _print_line(record: Record, state: AnyState) -> None:
    if isinstance(state, RunState) and (asked := _live_question(record, state)):
        note("\n".join([*approval.question(asked), approval.from_elsewhere(state)]))
    elif (text := progress(record.event, state)) is not None:
        note(f"{record.at - state.created:7.1f}s {state.phase:<10} {line(text, 160)}")


def _live_question(record: Record, state: AnyState) -> ev.ApprovalAsked | None:
    if isinstance(state, RunState) and isinstance(record.event, ev.ApprovalAsked):
        return approval.awaited_live(state)
    return None


def _notices(hidden: dict[str, str]) -> list[str]:
    """Name the hidden files, in one line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in hidden.items():
        by_reason.setdefault(reason, []).append(path)
    return [
        f"hidden: {some(paths, 5)}. {reason} `unhide` in the policy lets it in."
        for reason, paths in islice(by_reason.items(), 10)
    ]
