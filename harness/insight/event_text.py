"""The events that tell a run's story, each with a label and a tone. Both live views show these."""

from dataclasses import dataclass
from typing import Literal

from harness.eventlog import events as ev
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event, Moved, RolledBack
from harness.flow import events as fl
from harness.flow.definition import ANSWERED, SUCCEEDED
from harness.flow.state import FlowState
from harness.insight.formatting import describe, duration, headline
from harness.insight.replay import AnyState

Tone = Literal["", "active", "good", "warn", "bad"]

_FIXED: dict[type[Event], tuple[str, Tone]] = {
    ev.Staged: ("started", ""),
    ev.Interrupted: ("stopped", "warn"),
    ev.LeftOut: ("left out", "warn"),
    ev.Decided: ("decided", "active"),
    ev.StepDone: ("step done", "good"),
    ev.Noted: ("told", ""),
    ev.Malformed: ("malformed", "warn"),
    ev.Faulted: ("fault", "warn"),
    ev.Retried: ("new attempt", "warn"),
    ev.Applied: ("patch", "active"),
    RolledBack: ("rolled back", "warn"),
    fl.FlowStarted: ("started", ""),
    fl.Received: ("received", "active"),
    fl.Sensed: ("sensed", ""),
    fl.Unheeded: ("not taken", "warn"),
    fl.GuardFailed: ("guard", "warn"),
    fl.ActionRefused: ("refused", "warn"),
    fl.Continued: ("resumed", ""),
}
_TONES: dict[str, Tone] = {
    "running": "active",
    **dict.fromkeys(("ok", "verified", "nothing_to_fix", "finished", ANSWERED, SUCCEEDED), "good"),
    **dict.fromkeys(("unverified", "skipped", "cancelled", "not running"), ""),
    **dict.fromkeys(("failed", "error", "timed_out", "timeout", "unusable"), "bad"),
}


@dataclass(frozen=True)
class Entry:
    label: str
    tone: Tone
    text: str  # untrusted


def tone(word: str) -> Tone:
    """Of an outcome or a status. Refusals, conflicts and waits all call for attention."""
    return _TONES.get(word, "warn")


def entry(event: Event, state: AnyState) -> Entry | None:
    """None for the bookkeeping in between."""
    match event:
        case ev.Acted(action) if event.ok and action.tool in ("record_decision", "complete_step"):
            return None  # these, like the two below, have another event that says the same
        case ev.Tested(purpose="tool"):
            return None
        case ev.Stopped(outcome=Outcome.WAITING) if getattr(state, "approval", None):
            return None
        case ev.Replied():
            tokens = f"{event.prompt_tokens:,} + {event.completion_tokens:,} tokens"
            return Entry("model", "", event.text.strip() or f"{tokens}, {duration(event.seconds)}")
        case ev.ApprovalAsked():
            return Entry("asked", "warn", headline(event.action))
        case ev.Acted():
            why = "" if event.ok else f" → {event.problem}"
            return _worded(event.status, headline(event.action) + why)
        case ev.Tested():
            passed: Tone = "warn" if event.findings else "good"
            return Entry("tests", passed if event.passed else "bad", describe(event))
        case ev.Stopped() | fl.Halted():
            return _worded(event.outcome, event.reason)
        case ev.Approved():
            return Entry("approved", "good", "a person allowed it")
        case ev.Resumed(deliberate=True):
            return Entry("resumed", "", describe(event))
        case ev.Connected(allowed=False):
            return Entry("blocked", "warn", describe(event))
        case fl.Judged() | fl.ActionEnded():
            return _worded(event.outcome, describe(event).replace(f" {event.outcome}", "", 1))
        case Moved() if isinstance(state, FlowState):
            return Entry("moved", "active", describe(event))
    fixed = _FIXED.get(type(event))
    return Entry(*fixed, describe(event)) if fixed else None


def doing(state: AnyState) -> str:
    """What a working run is busy with."""
    if isinstance(state, FlowState):
        if work := state.began or state.node.ask or state.node.do or state.node.choose:
            return f"Asking the model: {work}" if state.node.ask else f"Carrying out {work}"
        if state.background:
            return f"Waiting for the model's verdict on {', '.join(state.background)}"
        return "Taking its next event"
    if state.phase == "ACTING" and state.pending:
        return f"Carrying out {headline(state.pending[0])}"
    driver = "the model" if state.task.driver == "model" else "its outside agent"
    return {
        "IDLE": "Not started yet",
        "STARTING": "Preparing the sandbox",
        "THINKING": f"Waiting for {driver}",
        "PARSING": "Judging the next action against the policy",
        "COMPLETING": "Checking the work",
    }.get(state.phase, "Choosing what is due")


def _worded(word: str, text: str) -> Entry:
    return Entry(word.replace("_", " "), tone(word), text)
