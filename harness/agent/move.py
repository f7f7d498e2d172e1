"""`Move`: the signal and events with which a state's work ends, and the usual ones."""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

from harness.agent.tools.tool import Output
from harness.eventlog.events import (
    Acted,
    Action,
    Changed,
    Faulted,
    Noted,
    Proposed,
    Status,
    Stopped,
)
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event, encode
from harness.eventlog.report import STILL_RED
from harness.eventlog.state import RunState
from harness.machine.agent import MAX_FAILURES, Signal

_INCIDENTAL = re.compile(r"(?<!\d)\d++\.\d++ ?m?s|0x[0-9a-f]{6,}")  # timings and addresses


@dataclass(frozen=True)
class Move:
    """Logged in one transaction, so a crash leaves a run before it or after it."""

    signal: Signal
    events: tuple[Event, ...] = ()
    deadline: float | None = None  # for the next state, if not its usual one

    def after(self, *events: Event) -> "Move":
        return replace(self, events=(*events, *self.events))


def stop(outcome: Outcome, reason: str, **details: Any) -> Move:
    if outcome in (Outcome.FAILED, Outcome.ERROR, Outcome.INVALID):
        signal = Signal.FAIL
    else:
        signal = Signal.PASSED if outcome.finishes else Signal.WAIT
    return Move(signal, (Stopped(outcome, reason, **details),))


def propose(state: RunState, tool: str, *, automatic: bool = False, **args: str) -> Move:
    """Make one action due, with no THINKING turn."""
    action = Action(f"{state.seq}.0", tool, args, automatic=automatic)
    return Move(Signal.PARSE, (Proposed((action,)),))


def finish_green(state: RunState, why: str) -> Move:
    """Finish a fix that has passed, because its model cannot go on. Later edits are undone."""
    said = Faulted(why, counts=False)
    summary = state.summary if state.findings else state.gave_up or ""
    finish = propose(state, "finish", automatic=True, summary=summary).events
    if state.explaining or state.findings:
        return Move(Signal.RESTART, (said, *finish))
    undone = Noted("The files are back as they were when the tests first passed.")
    return Move(Signal.RESTART, (said, Changed(state.green), undone, *finish))


def for_review(state: RunState) -> Move:
    count = len(state.findings)
    found = "1 finding" if count == 1 else f"{count} findings"
    lead = "The tests pass, but a" if state.checked else "A"
    if any(finding.rule == STILL_RED for finding in state.findings):
        lead = "The tests did not pass before the patch either. A"
    return stop(Outcome.NEEDS_REVIEW, f"{lead} person must look at {found}.")


def fault(state: RunState, reason: str, signal: Signal) -> Move:
    """Try again, unless that makes too many failures in a row."""
    if state.failures + 1 < MAX_FAILURES:
        return Move(signal, (Faulted(reason),))
    last = f"{reason} ({MAX_FAILURES} failures in a row)"
    return stop(Outcome.ERROR, last).after(Faulted(reason))


def acted(
    state: RunState, output: Output, snapshot: str | None = None, seconds: float = 0
) -> Acted:
    """The result of the action that is due, which left the files at `snapshot`."""
    action = state.pending[0]
    files = state.snapshot if snapshot is None else snapshot
    essence = encode([action.tool, action.args, _INCIDENTAL.sub("", output.text), files])
    return Acted(
        action,
        output.status,
        output.text,
        hashlib.sha256(essence.encode()).hexdigest()[:16],
        state.step_id,
        output.rule,
        output.seen,
        output.exit_code,
        round(seconds, 4),
        output.cacheable,
        "" if output.status is Status.OK else _first_line(output.problem or output.text),
        output.reverted,
    )


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
