"""How each event changes an agent run's state. Pure: the same log gives the same state."""

from dataclasses import replace
from typing import Any

from harness.eventlog import events as ev
from harness.eventlog.log import Fold
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Moved, Queued, Record, RolledBack
from harness.eventlog.state import Partial, RunState, Usage
from harness.eventlog.turns import Turn
from harness.machine.agent import Phase

Changes = dict[str, Any]

KEPT_TURNS = 10
FORGOTTEN_AT_ONCE = 12  # each drop costs a prompt cache the turns that stay, so drops are rare
FOCUS_FILES = 4
LOOP_MEMORY = 12
KEPT_DECISIONS = 30
KEPT_TRIES = 10
KEPT_ADDRESSES = 50

_UNTESTED: Changes = {"before": None, "tested": None, "verification": None}
_UNTESTED |= {"briefing": "", "green": ""}


def begin(record: Record) -> RunState:
    if not isinstance(record.event, ev.Created):
        raise TypeError(f"{record.run_id} is not an agent run")
    task, at = record.event.task, record.at
    return RunState(record.run_id, record.trace_id, task, at, seq=record.seq, at=at, since=at)


def reduce(state: RunState, record: Record) -> RunState:
    changes = _changes(state, record)
    if _was_working(state, record):
        usage = changes.get("usage", state.usage)
        changes["usage"] = replace(usage, seconds=usage.seconds + max(0, record.at - state.at))
    return replace(state, seq=record.seq, at=record.at, **changes)


def rewind(state: RunState, earlier: RunState) -> RunState:
    """Files and work go back. What was spent stays spent, and what a person set stays set."""
    return replace(
        earlier,
        task=state.task,
        phase=state.phase,
        usage=state.usage,
        protocol=state.protocol,  # these two are about the model, which may have been changed
        window=state.window,
        input_gone=state.input_gone or _has_used_its_input(state),
        applied=False,
        approval=None,
        approved=None,
        # The turn in flight is what the person wants undone, so it is not run again.
        unparsed=None,
        pending=(),
        partial=None,
    )


AGENT_RUN = Fold("agent", RunState, begin, reduce, rewind)


def _has_used_its_input(state: RunState) -> bool:
    """Whether a command with standard input has ended, at which its driver deletes that."""
    ended = state.calls or any(action.automatic for action in state.pending)
    return bool(state.task.driver == "command" and state.task.input_size and ended)


def _was_working(state: RunState, record: Record) -> bool:
    """Whether the time up to this record was spent on the run."""
    event = record.event
    # A killed run's log ends in a working state, and a person may come to it days later.
    away = isinstance(event, ev.Resumed | ev.Applied | Queued | RolledBack)
    if isinstance(event, ev.Stopped):
        away = event.outcome == Outcome.CANCELLED and not event.mid_work
    theirs = state.task.driver == "outside" and state.phase == Phase.THINKING
    return not (away or theirs or state.resting or state.phase == Phase.IDLE)


def _changes(state: RunState, record: Record) -> Changes:
    match event := record.event:
        case Moved():
            theirs = state.task.driver == "outside" and event.target == Phase.THINKING
            deadline = None if theirs else event.deadline  # an outside agent sets its own pace
            return {"phase": event.target, "since": record.at, "deadline": deadline}
        case Queued():
            return {"since": record.at}
        case ev.Staged():
            return _staged(state, event)
        case ev.Interrupted():
            partial = Partial(state.baseline or "", state.snapshot, event.snapshot, record.seq)
            return _set_aside(state) | {"partial": partial, "snapshot": event.snapshot}
        case ev.Changed():
            flips = state.flips + 1 if event.snapshot == state.former else 0
            changes = {"snapshot": event.snapshot, "former": state.snapshot, "flips": flips}
            return changes | {"cached": ()}
        case ev.LeftOut():
            return {"left_out": event.paths}
        case ev.Background():
            return {"background": event.commands, "cached": ()}
        case ev.Tested():
            return _tested(state, event)
        case ev.Briefed():
            return {"briefing": event.text, "focus": state.focus or event.files}
        case ev.Asked():
            return _asked(state, event)
        case ev.Replied():
            return _replied(state, event)
        case ev.Adapted():
            return {name: value for name, value in vars(event).items() if value is not None}
        case ev.Proposed():
            return _proposed(state, event)
        case ev.Malformed():
            changes = {"unparsed": None, "malformed": state.malformed + 1}
            return changes | _note(state, event.reason)
        case ev.Intended():
            return {"printed": ""}
        case ev.Printed():
            return {"printed": event.tail}
        case ev.Metered():
            return {"usage": _charged(state.usage, event, turns=1), "failures": 0}
        case ev.Connected(allowed=False, own=False, endpoint=False, address=address):
            return {"blocked": (*dict.fromkeys([*state.blocked, address]),)[:KEPT_ADDRESSES]}
        case ev.Hooked():
            answered = state.approval and state.approval.action.id == event.action.id
            return {"approval": None} if answered else {}
        case ev.Acted():
            return _acted(state, event)
        case ev.Noted():
            return _noted(state, event)
        case ev.Decided():
            return {"decisions": (*state.decisions, event)[-KEPT_DECISIONS:]}
        case ev.StepDone():
            return {"done": (*state.done, event)}
        case ev.Faulted():
            return {"failures": state.failures + event.counts}
        case ev.ApprovalAsked():
            return {"approval": event}
        case ev.Approved():
            return {"approval": None, "approved": event.action_id}
        case ev.Retried():
            return _retried(state, event)
        case ev.Resumed():
            return _resumed(state, event)
        case ev.Applied():
            return {"applied": not event.undone}
        case ev.Stopped():
            return _stopped(state, event)
    return {}


def _stopped(state: RunState, event: ev.Stopped) -> Changes:
    changes: Changes = {"outcome": event.outcome, "reason": event.reason, "printed": ""}
    changes |= {"conflicts": event.conflicts or state.conflicts, "flagged": event.findings}
    changes["stopped_by_batch"] = event.by_batch
    if event.outcome != Outcome.WAITING:
        changes["approval"] = None  # the action stays due, so a resume asks again
    if event.outcome.finishes:
        return changes | {"pending": ()} | _set_aside(state)
    if state.partial and not state.applied:  # a resume that came to nothing must not cost the edits
        changes |= _back_to(state, state.partial.baseline, state.partial.after)
    return changes


def _back_to(state: RunState, baseline: str, snapshot: str) -> Changes:
    """A snapshot holds whole files, so on a later baseline it would undo the user's edits."""
    untested = _UNTESTED if baseline != state.baseline else {}
    return {"baseline": baseline, "snapshot": snapshot, **untested}


def _set_aside(state: RunState) -> Changes:
    if not state.partial:
        return {}
    return {"partial": None, "set_aside": (*state.set_aside, state.partial.seq)[-KEPT_TRIES:]}


def _staged(state: RunState, event: ev.Staged) -> Changes:
    # What a cached command built was scratch, which a new sandbox lacks.
    changes = {"baseline": event.baseline, "snapshot": event.snapshot, "cached": ()}
    if event.baseline == state.baseline:
        return changes | {"reconcile": False}
    return changes | _UNTESTED | {"reconcile": False, "conflicts": ()}


def _tested(state: RunState, event: ev.Tested) -> Changes:
    if event.purpose == "verification":
        return {
            "verification": event,
            "green": "" if event.snapshot == state.green else state.green,
        }
    slots = {"baseline": "before", "tool": "tested"}
    return {slots[event.purpose]: event} if event.purpose in slots else {}


def _noted(state: RunState, event: ev.Noted) -> Changes:
    changes = _note(state, event.text) | ({"warned": state.circling} if event.loop else {})
    if event.explain:
        changes |= {"explaining": True, "green": state.green or state.snapshot}
    return changes


def _asked(state: RunState, event: ev.Asked) -> Changes:
    stretch = None if event.ending is None else event.begins or state.stretch
    extends = stretch and not event.begins  # so it shows what the last one did, answered or not
    changes = {"offered": {**(state.offered if extends else {}), **event.seen}, "stretch": stretch}
    return changes | {"ending": event.ending or ""} | _forget(state, state.recent, event.forgotten)


def _charged(used: Usage, event: ev.Replied | ev.Metered, turns: int) -> Usage:
    return Usage(
        used.turns + turns,
        used.prompt_tokens + event.prompt_tokens,
        used.completion_tokens + event.completion_tokens,
        None if used.cost is None or event.cost is None else used.cost + event.cost,
        used.seconds,
        used.known_cost + (event.cost or 0),
    )


def _replied(state: RunState, event: ev.Replied) -> Changes:
    usage = _charged(state.usage, event, turns=not event.advisory)
    changes: Changes = {"usage": usage, "seen": {**state.seen, **state.offered}, "offered": {}}
    if event.advisory:
        return changes
    changes |= {"unparsed": event, "failures": 0, "printed": ""}
    if event.refusal and not state.explaining:
        changes["gave_up"] = f"The model refused: {event.refusal}"
    return changes | _add(state, Turn(event, ending=state.ending))


def _proposed(state: RunState, event: ev.Proposed) -> Changes:
    changes: Changes = {"pending": event.actions, "unparsed": None, "explaining": False}
    if state.unparsed and event.actions:
        changes["malformed"] = 0
    elif not state.unparsed and not event.actions[0].automatic:
        changes |= _add(state, Turn())
        changes["usage"] = replace(state.usage, turns=state.usage.turns + 1)
    return changes


def _acted(state: RunState, event: ev.Acted) -> Changes:
    action = event.action
    # A round is a turn of its own, and needs none of those before it.
    *older, turn = (state.recent if action.tool != ev.RUN_AGENT else ()) or (Turn(),)
    changes: Changes = {
        "recent": (*older, replace(turn, results=(*turn.results, event))),
        "pending": state.pending[1:],
        "calls": {**state.calls, action.tool: state.calls.get(action.tool, 0) + 1},
        "approval": None,
        "approved": None,
        "printed": "",
        "failures": 0,
        **_set_aside(state),
    }
    if not action.automatic:
        changes["repeats"] = state.repeats + 1 if event.fingerprint in state.fingerprints else 0
        changes["fingerprints"] = (*state.fingerprints, event.fingerprint)[-LOOP_MEMORY:]
        if not changes["repeats"] and not state.flips:
            changes["warned"] = None
    if event.seen:
        # A model knows what it wrote at once, but what it read only when a prompt has shown it.
        if turn.reply is None or (event.ok and action.tool in ("write_file", "edit_file")):
            changes["seen"] = {**state.seen, **event.seen}
        others = (path for path in state.focus if path not in event.seen)
        changes["focus"] = (*others, *event.seen)[-FOCUS_FILES:]
    if event.cacheable:
        changes["cached"] = (*state.cached, action.args["command"])
    if action.tool == ev.RUN_AGENT:
        changes["summary"] = event.output
    if action.tool == "give_up" and event.ok:
        changes |= {"gave_up": event.output, "pending": ()}
    if action.tool == "finish" and (action.args or not action.automatic):
        changes["summary"] = str(action.args.get("summary", ""))
    return changes


def _retried(state: RunState, event: ev.Retried) -> Changes:
    fresh = RunState(state.run_id, state.trace_id, state.task, state.created)
    kept = {"seq", "at", "phase", "usage", "baseline", "before", "briefing", "protocol", "window"}
    return {name: value for name, value in vars(fresh).items() if name not in kept} | {
        "focus": state.focus,
        "attempt": state.attempt + 1,
        "attempt_began": state.usage.turns,
        "lessons": (*state.lessons, event.lesson),
    }


def _resumed(state: RunState, event: ev.Resumed) -> Changes:
    changes: Changes = {"outcome": None, "reason": "", "printed": "", "flagged": ()}
    if state.task.agent:  # the process that asked is gone
        changes["approval"] = None
    if state.partial and state.resting:
        changes |= _back_to(state, state.partial.baseline, state.partial.before)
    if event.deliberate:
        budget, model = event.budget or state.task.budget, event.model or state.task.model
        task = replace(state.task, budget=budget, cost_chosen=event.cost_chosen, model=model)
        changes |= {"task": task, "reconcile": True}
        if model != state.task.model:
            changes |= {"protocol": None, "window": None}
        if state.phase == Phase.ERROR:  # a person has decided to give it another go
            changes |= {"failures": 0, "malformed": 0, "repeats": 0, "flips": 0, "warned": None}
            changes |= {"gave_up": None}
    return changes


def _add(state: RunState, turn: Turn) -> Changes:
    """A stretch keeps its turns until the next begins."""
    recent = (*state.recent, turn)
    full = not state.stretch and len(recent) >= KEPT_TURNS + FORGOTTEN_AT_ONCE
    return _forget(state, recent, FORGOTTEN_AT_ONCE if full else 0)


def _forget(state: RunState, recent: tuple[Turn, ...], count: int) -> Changes:
    return {"recent": recent[count:], "memory": state.memory.with_turns(recent[:count])}


def _note(state: RunState, text: str) -> Changes:
    *older, turn = state.recent or (Turn(),)
    return {"recent": (*older, replace(turn, notes=(*turn.notes, text)))}
