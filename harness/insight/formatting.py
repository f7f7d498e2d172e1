"""Each event in a few words. The text is untrusted: whoever shows it escapes it."""

from collections.abc import Iterator, Sequence

from click import unstyle

from harness.eventlog import events as ev
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event, Moved, RolledBack, encode
from harness.eventlog.state import RunState
from harness.flow import lines as flow_lines
from sandbox.wording import some


def describe(event: Event) -> str:
    match event:
        case Moved():
            return f"{event.source} -> {event.target} ({event.signal})"
        case RolledBack():
            return f"back to event {event.to}"
        case ev.Created():
            return event.task.goal
        case ev.Staged():
            taken = f", taking in {', '.join(event.taken)}" if event.taken else ""
            return f"the sandbox is up{taken}"
        case ev.Interrupted():
            return "the action was stopped, and its edits so far are kept"
        case ev.Changed():
            return f"snapshot {event.snapshot[:12]}" if event.snapshot else "no file is changed"
        case ev.LeftOut():
            return left_out(event.paths) if event.paths else "the patch leaves nothing out"
        case ev.Tested():
            verdict = "passed" if event.passed else "failed"
            what = "run_tests" if event.purpose == "tool" else event.purpose
            remarks = (*event.reasons, *map(str, event.findings))
            return " ".join([f"{what} {verdict}: {event.report.summary}.", *remarks])
        case ev.Briefed():
            return f"the failures point to {', '.join(reversed(event.files)) or 'no source file'}"
        case ev.Asked():
            return f"{len(event.messages)} messages"
        case ev.Replied():
            tokens = f"{event.prompt_tokens:,} + {event.completion_tokens:,} tokens"
            return f"{tokens} in {event.seconds:.1f} s. {event.text}".strip()
        case ev.Proposed():
            return "; ".join(action.title for action in event.actions)
        case ev.Intended():
            return f"allowed by {event.rule}" if event.rule else "allowed"
        case ev.Acted():
            why = "" if event.ok else f": {event.problem}"
            return f"{headline(event.action)} -> {event.status}{why}"
        case ev.Printed():
            return unstyle(event.tail)
        case ev.Faulted():
            return event.reason
        case ev.Resumed():
            model = f", with the model {event.model['name']}" if event.model else ""
            return f"by a person{model}" if event.deliberate else "after a wait"
        case ev.Decided():
            return event.decision
        case ev.StepDone():
            return f"step {event.step} is done. {event.summary}"
        case ev.Connected():
            return f"{event.address}: {'allowed' if event.allowed else event.reason}"
        case ev.ApprovalAsked():
            return f"{event.action.title}: {event.reason}"
        case ev.Applied():
            return "taken out of the checkout" if event.undone else "put into the checkout"
        case ev.Stopped():
            return f"{event.outcome}: {event.reason}"
    if text := flow_lines.describe(event):
        return text
    values = ((name, value) for name, value in vars(event).items() if value not in (None, ""))
    return " ".join(v if isinstance(v, str) else f"{name}={encode(v)}" for name, v in values)


def left_out(paths: Sequence[str]) -> str:
    return f"not in the patch (ignored, scratch or empty): {some(paths)}"


def spending(state: RunState) -> str:
    used, turns = state.usage, state.task.budget.turns
    count = f"{state.attempt_turns}/{turns}" if turns else used.turns
    return f"turn {count}, {used.tokens:,} tokens, {cost(used.cost)}"


def next_command(state: RunState) -> str | None:
    """What a person would most likely type now."""
    run = state.run_id
    if state.approval:
        return f"jevbox approve {run}   (or: jevbox reject {run} --reason WHY)"
    if state.applied:
        return f"jevbox diff {run}   (to take it out: jevbox apply {run} --undo)"
    take = f"jevbox diff {run}, then jevbox apply {run}"
    if (state.outcome and state.outcome.finishes) or not state.can_resume:
        return take if state.snapshot else None
    if state.outcome == Outcome.CONFLICT and state.task.one_action:
        return f"jevbox diff {run}   (once the checkout no longer clashes: jevbox resume {run})"
    failed = state.task.driver != "model" and state.outcome == Outcome.FAILED
    if state.phase == "FINISHED" or state.outcome == Outcome.INVALID or failed:
        return f"jevbox diff {run}" if state.snapshot else None
    resume = " ".join([f"jevbox resume {run}", *_larger_budgets(state)])
    if state.partial and state.snapshot and state.task.one_action:
        return f"{take}   (or, to run the command again from its start: {resume})"
    return resume


def stopped_edits(state: RunState) -> Iterator[str]:
    """What has become of the edits of actions that were stopped part-way."""
    if state.partial and state.resting:
        yield "the patch has what the stopped command had edited so far, not verified"
    # A model's run goes on from the second try, but a command's edits are all that it is for.
    for seq in state.set_aside if state.task.one_action else ():
        yield f"the edits of an earlier try: jevbox diff {state.run_id} --at {seq}"


def _larger_budgets(state: RunState) -> list[str]:
    """A flag for each budget that is spent, without which a resume would stop at once."""
    limits = vars(state.task.budget)
    # Twice the limit, or more if the run went far past it.
    return [
        f"--max-{name} {2 * limits[name] * (used // limits[name]):.12g}"
        for name, used in state.spent(state.task.budget).items()
    ]


def headline(action: ev.Action) -> str:
    first, *rest = action.title.splitlines() or [""]
    return first[:80] + ("…" if rest or first[80:] else "")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(0, seconds) * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.{int(seconds < 9.95)}f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172800 else f"{seconds / 86400:.1f} d"


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.{4 if 0 < amount < 0.1 else 2}f}"


def cost(amount: float | None) -> str:
    """`dollars`, for a sentence: no column heading says what is unknown there."""
    return "cost unknown" if amount is None else dollars(amount)
