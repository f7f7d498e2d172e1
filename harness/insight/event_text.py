"""The one table that turns events into text, for the terminal, the viewer, `log` and `explain`.

The text is untrusted: whoever shows it escapes it.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from click import unstyle

from harness.eventlog import events as ev
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Dropped, Event, Moved, Queued, RolledBack, encode
from harness.eventlog.state import RunState
from harness.flow import events as fl
from harness.flow.definition import ANSWERED, SUCCEEDED
from harness.insight.formatting import duration, headline, left_out, spending
from harness.insight.replay import AnyState, changed_files
from harness.machine.agent import Phase
from sandbox.errors import StorageError
from sandbox.wording import some

E = TypeVar("E", bound=Event)
Tone = Literal["", "active", "good", "warn", "bad"]

_TONES: dict[str, Tone] = {
    "running": "active",
    **dict.fromkeys(("ok", "verified", "nothing_to_fix", "finished", ANSWERED, SUCCEEDED), "good"),
    **dict.fromkeys(("unverified", "skipped", "cancelled", "not running"), ""),
    **dict.fromkeys(("failed", "error", "timed_out", "timeout", "unusable"), "bad"),
}


@dataclass(frozen=True)
class Line:
    label: str  # empty for bookkeeping, which the live views leave out
    tone: Tone
    text: str
    alone: str = ""  # the text where no label stands beside it, if that differs
    progress: bool = False  # whether it is printed while a run works, outside a terminal


def tone(outcome: str) -> Tone:
    """The tone of an outcome or a status. Refusals, conflicts and waits all call for attention."""
    return _TONES.get(outcome, "warn")


def describe(event: Event) -> str:
    """Any event as text that needs no label."""
    line = ROWS[event.kind](event)
    return line.alone or line.text


def labelled(event: Event, state: AnyState) -> Line | None:
    """The event as the live views show it, or None if they leave it out."""
    if isinstance(state, RunState):
        waits = isinstance(event, ev.Stopped) and event.outcome == Outcome.WAITING
        # The panel shows an agent's state, and `ApprovalAsked` has said why it waits.
        if isinstance(event, Moved) or (waits and state.approval):
            return None
    line = _in_context(event, state)
    return line if line.label else None


def progress(event: Event, state: AnyState) -> str | None:
    """The event as plain progress output, or None. An agent's move says what is now starting."""
    line = _in_context(event, state)
    text = line.alone or line.text
    if not isinstance(state, RunState):
        return text if line.label or line.progress else None
    match event:
        case Moved(target=Phase.THINKING) if state.task.driver == "model":
            step = f", step {state.step.id}: {state.step.name}" if state.step else ""
            return spending(state) + step
        case Moved(target=Phase.ACTING):
            agent = state.task.agent
            return f"{agent.name} is working" if agent else state.pending[0].title
        case Moved(target=Phase.STARTING):
            return f"run {state.run_id}"
        case Moved(target=Phase.COMPLETING):
            return "checking the work"
        case ev.Staged() if state.tests_first:
            return "running the tests before any change"
        case ev.Printed(setup=True):
            return "".join(text.strip().splitlines()[-1:])
    return text if line.progress else None


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _in_context(event: Event, state: AnyState) -> Line:
    """An agent in the sandbox reports no results, so its snapshots are worth showing."""
    if type(event) is ev.Changed and isinstance(state, RunState) and state.task.agent:
        with suppress(StorageError):  # `gc` may have removed the snapshot
            text = f"the patch now has {some(changed_files(state)) or 'no file'}"
            return Line("changed", "active", text, progress=True)
    return ROWS[event.kind](event)


def _bookkeeping(text: str) -> Line:
    return Line("", "", text)


def _fields(event: Event) -> Line:
    given = {name: value for name, value in vars(event).items() if value is not None}
    return _bookkeeping(" ".join(f"{name}={encode(value)}" for name, value in given.items()))


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))


def _ended(outcome: str, detail: str | None, name: str = "") -> Line:
    """A line whose label and tone are those of an outcome."""
    alone = _joined(": ", _joined(" ", name, outcome), detail)
    return Line(outcome.replace("_", " "), tone(outcome), _joined(": ", name, detail), alone)


def _staged(event: ev.Staged) -> Line:
    return Line("started", "", _joined(", taking in ", "the sandbox is up", ", ".join(event.taken)))


def _changed(event: ev.Changed) -> Line:
    return _bookkeeping(
        f"snapshot {event.snapshot[:12]}" if event.snapshot else "no file is changed"
    )


def _tested(event: ev.Tested) -> Line:
    by_tool = event.purpose == "tool"  # then its `Acted` says the same
    what = "run_tests" if by_tool else event.purpose
    verdict = "passed" if event.passed else "failed"
    if event.passed and event.report.failing:
        verdict = "found no new failure"
    remarks = (*event.reasons, *map(str, event.findings), *event.unchecked)
    text = " ".join([f"{what} {verdict}: {event.report.summary}.", *remarks])
    passed: Tone = "warn" if event.findings else "good"
    return Line("" if by_tool else "tests", passed if event.passed else "bad", text, progress=True)


def _briefed(event: ev.Briefed) -> Line:
    files = ", ".join(reversed(event.files))
    return _bookkeeping(f"the failures point to {files or 'no source file'}")


def _replied(event: ev.Replied) -> Line:
    tokens = f"{event.prompt_tokens:,} + {event.completion_tokens:,} tokens"
    text = event.text.strip() or f"{tokens}, {duration(event.seconds)}"
    return Line("model", "", text, f"{tokens} in {event.seconds:.1f} s. {event.text}".strip())


def _acted(event: ev.Acted) -> Line:
    if event.action.tool == ev.RUN_AGENT:
        text = event.problem or "the agent has ended"
        return Line("agent", tone(event.status), text, progress=not event.ok)
    action, status = headline(event.action), event.status
    has_own_event = event.ok and event.action.tool in ("record_decision", "complete_step")
    label, problem = "" if has_own_event else status.replace("_", " "), event.problem
    text, alone = _joined(" → ", action, problem), _joined(": ", f"{action} -> {status}", problem)
    return Line(label, tone(status), text, alone, progress=status != ev.Status.OK)


def _hooked(event: ev.Hooked) -> Line:
    action = headline(event.action)
    if event.reverted:
        undone = f"{some(list(event.reverted))} → {next(iter(event.reverted.values()))}"
        return Line("undone", "warn", undone, f"undone: {undone}", progress=True)
    if not event.ok:
        return _acted(event)
    return Line("allowed", "good", action, f"{action} -> allowed", progress=True)


def _metered(event: ev.Metered) -> Line:
    tokens = f"{event.prompt_tokens:,} + {event.completion_tokens:,} tokens"
    return Line("model", "", f"{event.model}: {tokens}, {duration(event.seconds)}")


def _step_done(event: ev.StepDone) -> Line:
    return Line("step done", "good", f"step {event.step} is done. {event.summary}", progress=True)


def _connected(event: ev.Connected) -> Line:
    if event.allowed:
        return _bookkeeping(f"{event.address}: allowed")
    if event.own:
        return _bookkeeping(f"{event.address}: refused; the agent's own call home")
    text = event.reason if event.address in event.reason else f"{event.address}: {event.reason}"
    return Line("blocked", "warn", text, f"blocked {text}")


def _approval_asked(event: ev.ApprovalAsked) -> Line:
    return Line("asked", "warn", headline(event.action), f"{event.action.title}: {event.reason}")


def _resumed(event: ev.Resumed) -> Line:
    model = f", with the model {event.model['name']}" if event.model else ""
    by_person = Line("resumed", "", f"by a person{model}")
    return by_person if event.deliberate else _bookkeeping("after a wait")


def _applied(event: ev.Applied) -> Line:
    return Line("patch", "active", f"{'taken out of' if event.undone else 'put into'} the checkout")


def _flow_started(event: fl.FlowStarted) -> Line:
    return Line("started", "", f"{event.flow.name} in {event.flow.initial}: {as_json(event.input)}")


def _received(event: fl.Received) -> Line:
    parts = (event.name or "text", as_json(event.data) if event.data else None, event.text)
    return Line("received", "active", _joined(" ", *parts, f"(id {event.id})"))


def _judged(event: fl.Judged) -> Line:
    answer = as_json(event.answer) if event.answer else None
    return _ended(event.outcome, event.problem or answer, event.name)


def _guard_failed(event: fl.GuardFailed) -> Line:
    return Line("guard", "warn", f"`{event.condition}` did not pass: {event.problem}")


def _row(event: type[E], line: Callable[[E], Line]) -> dict[str, Callable[[Any], Line]]:
    return {event.kind: line}


ROWS = {
    # Every kind of run.
    **_row(Moved, lambda e: Line("moved", "active", f"{e.source} -> {e.target} ({e.signal})")),
    **_row(RolledBack, lambda e: Line("rolled back", "warn", f"back to event {e.to}")),
    **_row(Dropped, _fields),
    **_row(Queued, _fields),
    # Agent runs.
    **_row(ev.Created, lambda e: _bookkeeping(e.task.goal)),
    **_row(ev.Staged, _staged),
    **_row(ev.Changed, _changed),
    **_row(ev.Interrupted, lambda _: Line("stopped", "warn", "the action's edits so far are kept")),
    **_row(ev.LeftOut, lambda e: Line("left out", "warn", left_out(e.paths))),
    **_row(ev.Background, lambda e: _bookkeeping("; ".join(e.commands.values()) or "none")),
    **_row(ev.Tested, _tested),
    **_row(ev.Briefed, _briefed),
    **_row(ev.Asked, lambda e: _bookkeeping(f"{len(e.messages)} messages")),
    **_row(ev.Replied, _replied),
    **_row(ev.Adapted, _fields),
    **_row(ev.Proposed, lambda e: _bookkeeping("; ".join(action.title for action in e.actions))),
    **_row(ev.Malformed, lambda e: Line("malformed", "warn", e.reason, progress=True)),
    **_row(ev.Intended, lambda e: _bookkeeping(_joined(" by ", "allowed", e.rule))),
    **_row(ev.Printed, lambda e: _bookkeeping(unstyle(e.tail))),
    **_row(ev.Acted, _acted),
    **_row(ev.Hooked, _hooked),
    **_row(ev.Metered, _metered),
    **_row(ev.Noted, lambda e: Line("told", "", e.text, progress=True)),
    **_row(ev.Decided, lambda e: Line("decided", "active", e.decision)),
    **_row(ev.StepDone, _step_done),
    **_row(ev.Connected, _connected),
    **_row(ev.Faulted, lambda e: Line("fault", "warn", e.reason, progress=True)),
    **_row(ev.ApprovalAsked, _approval_asked),
    **_row(ev.Approved, lambda _: Line("approved", "good", "a person allowed it")),
    **_row(ev.Retried, lambda e: Line("new attempt", "warn", e.lesson, progress=True)),
    **_row(ev.Resumed, _resumed),
    **_row(ev.Applied, _applied),
    **_row(ev.Stopped, lambda e: _ended(e.outcome, e.reason)),
    # Instances of flows.
    **_row(fl.FlowStarted, _flow_started),
    **_row(fl.Received, _received),
    **_row(fl.Taken, lambda e: _bookkeeping(e.signal)),
    **_row(fl.Unheeded, lambda e: Line("not taken", "warn", f"{e.signal}: {e.reason}")),
    **_row(fl.Consulted, lambda e: _bookkeeping(f"{e.name}, as {e.role}")),
    **_row(fl.Judged, _judged),
    **_row(fl.Sensed, lambda e: Line("sensed", "", f"the text means {e.signal}")),
    **_row(fl.GuardFailed, _guard_failed),
    **_row(fl.ActionBegan, lambda e: Line("", "", f"{e.name} {as_json(e.values)}", progress=True)),
    **_row(fl.ActionEnded, lambda e: _ended(e.outcome, as_json(e.result), e.name)),
    **_row(fl.ActionRefused, lambda e: Line("refused", "warn", e.reason)),
    **_row(fl.Halted, lambda e: _ended(e.outcome, e.reason)),
    **_row(fl.Continued, lambda _: Line("resumed", "", "continuing")),
}
