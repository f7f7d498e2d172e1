"""A flow as its runs store it: whole and resolved, so a waiting instance needs no file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.machine.table import ANY, Machine, Transition
from harness.task.definition import Task

Json = Mapping[str, Any]
Role = Literal["worker", "sensor", "guard"]

STAY = "stay"  # in place of a target: take the signal, and do not move
SENSOR = "sensor"
NO_EVENT = "none"  # the sensor's answer for a text that reports none of its events

ANSWERED, INSUFFICIENT, UNUSABLE = "answered", "insufficient_context", "unusable"
SUCCEEDED, FAILED, INTERRUPTED, REFUSED = "succeeded", "failed", "interrupted", "refused"
TIMEOUT, NEEDS_APPROVAL = "timeout", "needs_approval"
JUDGEMENT_OUTCOMES = (ANSWERED, INSUFFICIENT, UNUSABLE)
OUTCOMES = (*JUDGEMENT_OUTCOMES, SUCCEEDED, FAILED, INTERRUPTED, NEEDS_APPROVAL, REFUSED, TIMEOUT)


@dataclass(frozen=True)
class Question:
    """Something that a model is asked. `schema` is the JSON Schema of its answer."""

    name: str
    role: Role
    text: str
    schema: Json
    sees: tuple[str, ...]
    timeout: float  # of one attempt
    attempts: int
    confidence: float | None = None  # a sensor or guard that is less sure than this is in doubt
    thresholds: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by answer field


@dataclass(frozen=True)
class Action:
    """Something that a flow does. Exactly one of `run`, `call`, `task` and `apply` is set."""

    name: str
    run: str | None = None
    call: str | None = None
    task: Task | None = None
    apply: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)  # expressions, by name
    repeatable: bool = False
    may_ask: bool = False  # the task's policy has rules that need a person's approval


@dataclass(frozen=True)
class EventType:
    """An event that the outside world may send."""

    about: str
    schema: Json
    updates: tuple[str, ...] = ()  # input fields that its data replaces
    early: Literal["keep", "ignore"] = "keep"

    @property
    def needs_data(self) -> bool:
        return bool(self.schema.get("required") or self.schema.get("minProperties"))


@dataclass(frozen=True)
class Route:
    source: str  # or ANY
    signal: str
    target: str  # or STAY
    condition: str | None = None
    confirm: str | None = None  # a yes/no question
    doubt: str | None = None  # the target when that question has no sure answer

    @property
    def guard(self) -> str | None:
        parts = (self.condition, self.confirm and f"model confirms {self.confirm}")
        return " and ".join(filter(None, parts)) or None

    def transition(self, doubtful: bool = False) -> Transition:
        if doubtful:
            guard = f"model doubts {self.confirm}"
            return Transition(self.source, self.signal, self.doubt or STAY, guard)
        return Transition(self.source, self.signal, self.target, self.guard)


@dataclass(frozen=True)
class Node:
    """A state. One that neither asks nor acts waits."""

    ask: str | None = None
    do: str | None = None
    choose: str | None = None  # an expression that names an action, which `allow` must list
    allow: tuple[str, ...] = ()
    start: str | None = None  # a question that is put in the background
    deadline: float | None = None
    final: bool = False

    @property
    def work(self) -> str | None:
        return self.ask or self.do or self.choose


@dataclass(frozen=True)
class SandboxSettings:
    """Where a flow's commands run."""

    workspace: str
    policy: str  # `Policy.to_json()`
    image: str | None
    setup: tuple[str, ...] | None
    backend: str


@dataclass(frozen=True)
class Flow:
    name: str
    input: Json  # a JSON Schema
    states: Mapping[str, Node]  # the first is the initial one
    routes: tuple[Route, ...]
    rules: Mapping[str, str]
    questions: Mapping[str, Question]
    actions: Mapping[str, Action]
    events: Mapping[str, EventType]
    model: Json | None = None  # the fields of `ModelSettings`
    site: SandboxSettings | None = None
    plugins: tuple[str, ...] = ()

    @property
    def initial(self) -> str:
        return next(iter(self.states))

    @property
    def sensed(self) -> list[str]:
        """The events that the sensor may turn a text into."""
        sensor = self.questions.get(SENSOR)
        answers = sensor.schema["properties"]["event"]["enum"] if sensor else ()
        return [name for name in answers if name != NO_EVENT]

    @property
    def machine(self) -> Machine:
        ways = (route.transition(doubtful) for route in self.routes for doubtful in (False, True))
        return Machine(
            self.initial,
            tuple(way for way in ways if way.target != STAY),
            {name: node.deadline for name, node in self.states.items() if node.deadline},
            frozenset(name for name, node in self.states.items() if node.final),
        )

    def senses_in(self, state: str) -> bool:
        """Whether this state could do anything with an event that the sensor finds."""
        return any(self.leaving(state, event) for event in self.sensed)

    def leaving(self, state: str, signal: str | None = None) -> list[Route]:
        """The routes from a state, in order: its own, then those of every state but a final one."""
        sources = (state,) if self.states[state].final else (state, ANY)
        return [
            route
            for source in sources
            for route in self.routes
            if route.source == source and signal in (None, route.signal)
        ]
