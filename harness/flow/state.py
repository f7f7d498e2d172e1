"""The state of an instance, and how each event changes it. Pure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.eventlog.log import Fold
from harness.eventlog.record import Moved, Record
from harness.flow import events as ev
from harness.flow.definition import REFUSED, UNUSABLE, Flow, Json, Node

FINISHED, WAITING = "finished", "waiting"


@dataclass(frozen=True)
class Pending:
    """An outside event or a late verdict, which no state has dealt with yet."""

    id: str
    signal: str | None  # None until the sensor has read the text
    at: float
    event: ev.Received | None = None


@dataclass(frozen=True)
class FlowState:
    run_id: str
    trace_id: str
    flow: Flow
    input: Json
    created: float

    seq: int
    at: float
    phase: str
    since: float
    deadline: float | None  # seconds after `since`
    path: tuple[str, ...]
    entered: int = 1  # the record that began this visit
    last_move: Moved | None = None
    halted: ev.Halted | None = None

    began: str | None = None  # the action that this visit has started
    result: str | None = None  # the outcome of this visit's work, still to be routed
    queue: tuple[Pending, ...] = ()
    background: tuple[str, ...] = ()  # questions with no verdict yet
    latest: ev.Received | None = None
    results: Mapping[str, Json] = field(default_factory=dict)  # by question or action
    unheeded: int = 0
    unusable: int = 0  # questions that took their fallback
    why_unusable: str = ""  # of the latest of them

    @property
    def node(self) -> Node:
        return self.flow.states[self.phase]

    @property
    def due(self) -> float | None:
        """When the deadline passes."""
        return self.since + self.deadline if self.deadline else None

    @property
    def outcome(self) -> str | None:
        """Why the instance is at rest, or None while there is work to do."""
        if self.halted:
            return self.halted.outcome
        if self.node.work or self.queue or self.background:
            return None
        return FINISHED if self.node.final else WAITING

    @property
    def accepts(self) -> list[str]:
        """The outside events that this state has a route for."""
        signals = {route.signal for route in self.flow.leaving(self.phase)}
        return [name for name in self.flow.events if name in signals]

    def facts(self, event: ev.Received | None = None) -> dict[str, Any]:
        """All that an expression can name, apart from the rules."""
        event, visits = event or self.latest, Counter(self.path)
        return {
            **self.input,
            **self.results,
            "visits": {name: visits[name] for name in self.flow.states},
            "event": {**event.data, "name": event.name, "text": event.text} if event else {},
        }

    def overview(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            "trace_id": self.trace_id,
            "flow": self.flow.name,
            "model": self.flow.model["name"] if self.flow.model else None,
            "state": self.phase,
            "path": list(self.path),
            "outcome": self.outcome,
            "reason": self.halted.reason if self.halted else "",
            "since": self.since,
            "deadline": self.deadline,
            "seq": self.seq,
            "accepts": self.accepts,
            "unheeded": self.unheeded,
            "unusable": self.unusable,
            "why_unusable": self.why_unusable,
            "input": self.input,
            "results": self.results,
        }


def begin(record: Record) -> FlowState:
    if not isinstance(event := record.event, ev.FlowStarted):
        raise TypeError(f"{record.run_id} is not an instance of a flow")
    flow, at = event.flow, record.at
    node = flow.states[flow.initial]
    return FlowState(
        record.run_id,
        record.trace_id,
        flow,
        event.input,
        created=at,
        seq=record.seq,
        at=at,
        phase=flow.initial,
        since=at,
        deadline=node.deadline,
        path=(flow.initial,),
        background=(node.start,) if node.start else (),
    )


def reduce(state: FlowState, record: Record) -> FlowState:
    return replace(state, seq=record.seq, at=record.at, **_changes(state, record))


FLOW_RUN = Fold("flow", FlowState, begin, reduce)


def _changes(state: FlowState, record: Record) -> dict[str, Any]:
    match event := record.event:
        case Moved():
            return _moved(state, event, record)
        case ev.Received():
            updates = state.flow.events[event.name].updates if event.name else ()
            # New facts hold from their arrival, so that no decision is made on old ones.
            return {
                "input": {**state.input, **{k: v for k, v in event.data.items() if k in updates}},
                "queue": (*state.queue, Pending(event.key, event.name, event.sent, event)),
            }
        case ev.Sensed():
            sensed = (
                replace(p, signal=event.signal) if p.id == event.id else p for p in state.queue
            )
            return {"queue": tuple(sensed)}
        case ev.Taken() | ev.Unheeded():
            gone = next(pending for pending in state.queue if pending.id == event.id)
            return {
                "queue": tuple(pending for pending in state.queue if pending is not gone),
                "latest": gone.event or state.latest,
                "unheeded": state.unheeded + isinstance(event, ev.Unheeded),
            }
        case ev.Judged(last=True):
            changes = _judged(state, event, record) if event.role == "worker" else {}
            if event.outcome == UNUSABLE:
                why = f"{event.name}: {event.problem}"
                changes |= {"unusable": state.unusable + 1, "why_unusable": why}
            return changes
        case ev.ActionBegan():
            return {"began": event.name}
        case ev.ActionEnded():
            return {"result": event.outcome, "results": {**state.results, event.name: event.result}}
        case ev.ActionRefused():
            return {"result": REFUSED}
        case ev.Halted():
            return {"halted": event}
        case ev.Continued():
            return {"halted": None, "since": record.at if state.node.work else state.since}
    return {}


def _moved(state: FlowState, move: Moved, record: Record) -> dict[str, Any]:
    start = state.flow.states[move.target].start
    return {
        "phase": move.target,
        "since": record.at,
        "deadline": move.deadline,
        "path": (*state.path, move.target),
        "entered": record.seq,
        "last_move": move,
        "began": None,
        "result": None,
        "background": tuple(dict.fromkeys(filter(None, (*state.background, start)))),
    }


def _judged(state: FlowState, judged: ev.Judged, record: Record) -> dict[str, Any]:
    # An earlier answer to the same question must not stand in for one that did not come.
    results = {name: value for name, value in state.results.items() if name != judged.name}
    if judged.answer is not None:
        results[judged.name] = judged.answer
    if not judged.background:
        return {"results": results, "result": judged.outcome}
    verdict = Pending(f"verdict:{record.seq}", f"{judged.name}.{judged.outcome}", record.at)
    return {
        "results": results,
        "queue": (*state.queue, verdict),
        "background": tuple(name for name in state.background if name != judged.name),
    }
