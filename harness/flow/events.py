"""What can happen in an instance of a flow. A transition is the shared event `Moved`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.eventlog.record import Event
from harness.flow.definition import Flow, Json


@dataclass(frozen=True)
class FlowStarted(Event, kind="flow_started"):
    flow: Flow
    input: Json


@dataclass(frozen=True)
class Received(Event, kind="received"):
    """An outside event. Without a name, it is text for the sensor."""

    id: str
    name: str | None
    data: Json
    text: str | None
    sent: float

    @property
    def key(self) -> str:
        return f"event:{self.id}"


@dataclass(frozen=True)
class Taken(Event, kind="taken"):
    """A route was found for a queued signal."""

    id: str
    signal: str


@dataclass(frozen=True)
class Unheeded(Event, kind="unheeded"):
    """The state could not take a queued signal."""

    id: str
    signal: str
    reason: str


@dataclass(frozen=True)
class Consulted(Event, kind="consulted"):
    """A question was put to the model, with these messages."""

    role: str
    name: str
    messages: tuple[Json, ...]
    schema: Json


@dataclass(frozen=True)
class Judged(Event, kind="judged"):
    """What came of one model call. Only the `last` attempt at a question has any effect."""

    role: str  # worker, sensor or guard
    name: str
    outcome: str  # answered, insufficient_context or unusable
    answer: Json | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # the answer's numbers
    thresholds: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by score
    problem: str | None = None
    reply: str | None = None  # verbatim
    last: bool = True
    background: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = 0
    seconds: float = 0


@dataclass(frozen=True)
class Sensed(Event, kind="sensed"):
    """The text with this id now stands for a signal."""

    id: str
    signal: str


@dataclass(frozen=True)
class GuardFailed(Event, kind="guard_failed"):
    """A condition could not be worked out, so it did not pass."""

    condition: str
    problem: str


@dataclass(frozen=True)
class ActionBegan(Event, kind="action_began"):
    name: str
    values: Json


@dataclass(frozen=True)
class ActionEnded(Event, kind="action_ended"):
    name: str
    outcome: str  # succeeded, failed, timeout, interrupted or needs_approval
    result: Mapping[str, Any]


@dataclass(frozen=True)
class ActionRefused(Event, kind="action_refused"):
    name: str
    reason: str


@dataclass(frozen=True)
class Halted(Event, kind="halted"):
    outcome: Literal["cancelled", "error"]
    reason: str


@dataclass(frozen=True)
class Continued(Event, kind="continued"):
    """A halted or killed instance continues. Work that was cut short gets its whole deadline."""
