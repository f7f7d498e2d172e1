"""What `flow check` finds. A flow with none of these problems can never get stuck."""

import keyword
from collections.abc import Collection, Iterable, Iterator, Sequence

from harness.flow import definition as d
from harness.flow import expressions
from harness.flow.definition import Flow, Node, Route
from harness.flow.spec import FlowSpec
from harness.machine.table import ANY
from sandbox.document import Location
from sandbox.wording import advice

Problems = Iterator[tuple[Location, str]]

_BUILT_IN = {"event", "visits", d.SENSOR, *expressions.FUNCTIONS, *expressions.CONSTANTS}
_IN_EXPRESSIONS = ("input", "rules", "questions", "actions")  # these share one set of names
_RESERVED = {
    **dict.fromkeys(_IN_EXPRESSIONS, _BUILT_IN | set(keyword.kwlist)),
    "events": {*d.OUTCOMES, d.NO_EVENT},
    "states": {d.STAY},
}
_DOUBTS = tuple(f"{d.SENSOR}.{outcome}" for outcome in (d.INSUFFICIENT, d.UNUSABLE))
_COMMAND_FIELDS = ("exit_code", "stdout", "stderr", "error")
_TASK_FIELDS = ("run_id", "outcome", "changed_files", "summary", "error")


def problems(flow: Flow, spec: FlowSpec, routes: Sequence[tuple[Route, Location]]) -> Problems:
    # Names come first: the rest would only repeat their faults, or trip over them.
    if misnamed := [*_names(flow, spec), *_references(flow, spec, routes)]:
        yield from misnamed
        return
    yield from _expressions(flow, routes)
    yield from _routes(flow, routes)
    for name, node in flow.states.items():
        yield from ((("states", name), what) for what in _state(flow, name, node))
    yield from _graph(flow)


def _names(flow: Flow, spec: FlowSpec) -> Problems:
    taken: dict[str, str] = {}
    for section, reserved in _RESERVED.items():
        for name in getattr(spec, section):
            if not name.isidentifier():
                yield (section, name), f"`{name}` must be made of letters, digits and `_`."
            elif name in reserved:
                yield (section, name), f"the name `{name}` is reserved; choose another."
            elif section in _IN_EXPRESSIONS and taken.setdefault(name, section) != section:
                yield (section, name), f"`{name}` is already a name under `{taken[name]}`."
    for name, question in spec.questions.items():
        if question.answer and "confidence" in question.model_fields_set:
            yield ("questions", name, "confidence"), "`confidence` is for yes/no questions only."
    for name, event in flow.events.items():
        for field in sorted({"name", "text"} & event.schema["properties"].keys()):
            yield ("events", name), f"`event.{field}` is reserved; call the field something else."
    for name, action in flow.actions.items():
        for value in action.values:
            if not (value.isidentifier() and value.isascii()):
                yield ("actions", name, "with", value), f"`{value}` cannot be a variable's name."


def _references(flow: Flow, spec: FlowSpec, routes: Sequence[tuple[Route, Location]]) -> Problems:
    workers = [name for name, q in flow.questions.items() if q.role == "worker"]
    guards = [name for name, q in flow.questions.items() if q.role == "guard"]
    tasks = [name for name, action in flow.actions.items() if action.task]
    for name, node in flow.states.items():
        at = ("states", name)
        yield from _unknown(at, "question with an `answer`", (node.ask, node.start), workers)
        yield from _unknown(at, "action", (node.do, *node.allow), flow.actions)
    for route, where in routes:
        yield from _unknown(where, "state", (route.target, route.doubt), [*flow.states, d.STAY])
        yield from _unknown(where, "yes/no question", [route.confirm], guards)
    for name, action in flow.actions.items():
        yield from _unknown(("actions", name), "`task` or `fix` action", [action.apply], tasks)
    for name, event in flow.events.items():
        yield from _unknown(("events", name), "input field", event.updates, spec.input)
    for name, question in flow.questions.items():
        where = (d.SENSOR,) if name == d.SENSOR else ("questions", name)
        visible = [*spec.input, *flow.actions]
        yield from _unknown(where, "input field or action", question.sees, visible)
    if spec.sensor:
        bare = [name for name, event in flow.events.items() if not event.needs_data]
        yield from _unknown((d.SENSOR, "events"), "event without data", spec.sensor.events, bare)


def _expressions(flow: Flow, routes: Sequence[tuple[Route, Location]]) -> Problems:
    data = [field for event in flow.events.values() for field in event.schema["properties"]]
    known: dict[str, Collection[str] | None] = {
        **dict.fromkeys(flow.input["properties"]),
        **{n: q.schema["properties"] for n, q in flow.questions.items() if q.role == "worker"},
        **{
            name: None if action.call else _COMMAND_FIELDS if action.run else _TASK_FIELDS
            for name, action in flow.actions.items()
        },
        "visits": flow.states,
        "event": ["name", "text", *data],
    }

    def check(at: Location, text: str | None) -> Problems:
        for what, name, fitting in expressions.faults(text, known) if text else ():
            if name in flow.rules and fitting is known:  # a rule that is not defined yet
                yield at, f"a rule can use only the rules above it, and `{name}` is not one."
            else:
                yield at, what + advice(name or "", fitting)

    for name, text in flow.rules.items():
        yield from check(("rules", name), text)
        known[name] = None
    for route, at in routes:
        yield from check(at, route.condition)
    for name, node in flow.states.items():
        yield from check(("states", name, "choose"), node.choose)
    for name, action in flow.actions.items():
        for value, text in action.values.items():
            yield from check(("actions", name, "with", value), text)


def _routes(flow: Flow, routes: Sequence[tuple[Route, Location]]) -> Problems:
    started = {node.start for node in flow.states.values() if node.start}
    outside = [*flow.events, *(verdict for name in sorted(started) for verdict in _verdicts(name))]
    if d.SENSOR in flow.questions:
        outside += [*_DOUBTS, f"{d.SENSOR}.{d.NO_EVENT}"]
    closed: set[tuple[str, str]] = set()
    for route, at in routes:
        own = d.OUTCOMES if route.source == ANY else _outcomes(flow, flow.states[route.source])
        if route.signal not in (possible := [*own, *outside]):
            yield at, f"`{route.signal}` cannot happen here{advice(route.signal, possible)}"
        if route.confirm and not route.doubt:
            yield at, "`confirm` needs `doubt`: where to go if the model is unsure or unusable."
        if route.doubt and not route.confirm:
            yield at, "`doubt` is only for a route with `confirm`."
        if route.signal in d.OUTCOMES and d.STAY in (route.target, route.doubt):
            yield at, f"`{route.signal}` ends the visit, so it must lead to a state."
        if (route.source, route.signal) in closed:
            yield at, "this route is never taken: the one before it has no condition."
        if not route.guard:
            closed.add((route.source, route.signal))


def _state(flow: Flow, name: str, node: Node) -> Iterator[str]:
    if sum(map(bool, (node.ask, node.do, node.choose))) > 1:
        yield f"{name} may have only one of `ask`, `do` and `choose`."
    if bool(node.choose) != bool(node.allow):
        yield f"{name} needs both `choose` and `allow`, or neither."
    if node.final and (node.work or node.deadline):
        yield f"{name} is final, so it can have neither work nor a deadline."
    elif node.work and not node.deadline:
        yield f"{name} does work, so it needs a `deadline`."
    for outcome in _outcomes(flow, node):
        if not (routes := flow.leaving(name, outcome)):
            yield f"{name} has no route for `{outcome}`."
        elif all(route.guard for route in routes):
            yield f"{name} needs a last route for `{outcome}` that has no condition."
    if not node.work and flow.senses_in(name):
        for doubt in _unrouted(flow, name, _DOUBTS):
            yield f"{name} takes events from the sensor, and has no route for `{doubt}`."


def _outcomes(flow: Flow, node: Node) -> Sequence[str]:
    """The ways in which a visit to this state can end with no outside event."""
    if node.ask:
        return d.JUDGEMENT_OUTCOMES
    if not node.work:
        return [d.TIMEOUT] if node.deadline else []
    actions = [flow.actions[name] for name in filter(None, (node.do, *node.allow))]
    outcomes = [d.SUCCEEDED, d.FAILED, d.TIMEOUT]
    if not all(action.repeatable for action in actions):
        outcomes.append(d.INTERRUPTED)
    if any(action.may_ask for action in actions):
        outcomes.append(d.NEEDS_APPROVAL)
    if node.choose:
        outcomes.append(d.REFUSED)
    return outcomes


def _graph(flow: Flow) -> Problems:
    reachable = _reach(flow, flow.initial)
    for name, node in flow.states.items():
        if name not in reachable:
            yield ("states", name), f"{name} is unreachable."
        if not any(flow.states[state].final for state in _reach(flow, name)):
            yield ("states", name), f"{name} is a dead end: no final state can be reached from it."
        if node.start:
            yield from _late_verdicts(flow, name, node.start)


def _late_verdicts(flow: Flow, start: str, question: str) -> Problems:
    """Each state in which the instance may be resting when the verdict comes must take it."""
    verdicts = _verdicts(question)
    for state in _reach(flow, start, without=verdicts):
        if not flow.states[state].work:
            for verdict in _unrouted(flow, state, verdicts):
                yield ("states", state), f"{state} has no route for a late `{verdict}`."


def _verdicts(question: str) -> list[str]:
    return [f"{question}.{outcome}" for outcome in d.JUDGEMENT_OUTCOMES]


def _unrouted(flow: Flow, state: str, signals: Iterable[str]) -> list[str]:
    return [signal for signal in signals if not flow.leaving(state, signal)]


def _reach(flow: Flow, start: str, without: Collection[str] = ()) -> list[str]:
    """The states that can be reached from `start`, if the signals in `without` never come."""
    found = [start]
    for state in found:
        impossible = set(d.OUTCOMES) - set(_outcomes(flow, flow.states[state]))
        for route in flow.leaving(state):
            if route.signal not in without and route.signal not in impossible:
                ends = dict.fromkeys((route.target, route.doubt))
                found += [end for end in ends if end and end != d.STAY and end not in found]
    return found


def _unknown(
    at: Location, what: str, names: Iterable[str | None], known: Collection[str]
) -> Problems:
    for name in names:
        if name and name not in known:
            yield at, f"there is no {what} `{name}`{advice(name, known)}"
