"""Turning a flow file into the form that its instances store."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.fix import fix_task
from harness.flow import checks, expressions
from harness.flow.definition import (
    NO_EVENT,
    SENSOR,
    Action,
    EventType,
    Flow,
    Json,
    Node,
    Question,
    Role,
    Route,
    SandboxSettings,
)
from harness.flow.spec import ActionSpec, EventSpec, FlowSpec, PromptSpec, Routes, RouteSpec
from harness.machine.table import ANY
from harness.task.definition import Task
from harness.task.loading import Flags, load_task
from harness.task.plugin_files import plugin_files
from harness.task.policy import policy_of
from harness.task.schema import TaskSpec
from sandbox.document import Document, Location
from sandbox.errors import InputError
from sandbox.policy.loading import find

_SANDBOX_KEYS = {"workspace", "policy", "image", "setup", "backend"}
_CONFIDENCE: Json = {"type": "number", "minimum": 0, "maximum": 1}
_MODEL_RETRIES = 2  # of a failed connection; a flow has a fallback to go to


@dataclass(frozen=True)
class Draft:
    flow: Flow
    problems: tuple[str, ...]  # each with its file and line


def load_flow(path: str | os.PathLike[str], flags: Flags | None = None) -> Flow:
    """Load a flow file, and refuse one that `flow check` would find fault with."""
    draft = read_flow(path, flags)
    if draft.problems:
        raise InputError("\n".join(draft.problems))
    return draft.flow


def read_flow(path: str | os.PathLike[str], flags: Flags | None = None) -> Draft:
    """Read and check a flow file. No plugin is loaded, so none of its author's code runs."""
    doc, flags = Document.load(path), flags or Flags()
    spec = doc.validate(FlowSpec)
    located = list(_all_routes(spec))
    routes = tuple(route for route, _ in located)
    base = _base_task(doc, spec, flags)
    flow = Flow(
        name=spec.name or Path(path).stem,
        input=_object(spec.input),
        states={
            name: Node(**state.model_dump(exclude={"on"})) for name, state in spec.states.items()
        },
        routes=routes,
        rules=spec.rules,
        questions=dict(_questions(spec, routes)),
        actions=_actions(doc, spec, base, flags),
        events={name: _event_type(spec, event) for name, event in spec.events.items()},
        model=base.model and {**base.model, "retries": _MODEL_RETRIES},
        site=SandboxSettings(base.workspace, base.policy, base.image, base.setup, base.backend)
        if any(action.run for action in spec.actions.values())
        else None,
        plugins=base.plugins,
    )
    found = checks.problems(flow, spec, located)
    return Draft(flow, tuple(dict.fromkeys(f"{doc.where(*at)}: {what}" for at, what in found)))


def _base_task(doc: Document, spec: FlowSpec, flags: Flags) -> Task:
    """Read the keys that a flow shares with a task file, with the task file's own code."""
    keys = spec.model_dump(include=_SANDBOX_KEYS | {"model", "plugins"}, exclude_none=True)
    shared = Document({"goal": "flow", **keys}, doc.name)
    shared.path = doc.path
    return load_task(shared, flags)


def _all_routes(spec: FlowSpec) -> Iterator[tuple[Route, Location]]:
    for name, state in spec.states.items():
        yield from _routes(name, state.on, ("states", name, "on"))
    yield from _routes(ANY, spec.on, ("on",))


def _routes(source: str, written: Routes, at: Location) -> Iterator[tuple[Route, Location]]:
    for key, choices in written.items():
        for signal in key.split(","):
            for index, choice in enumerate(choices if isinstance(choices, tuple) else [choices]):
                way = choice if isinstance(choice, RouteSpec) else RouteSpec(to=choice)
                route = Route(source, signal.strip(), way.to, way.condition, way.confirm, way.doubt)
                yield route, (*at, key, index)


def _questions(spec: FlowSpec, routes: tuple[Route, ...]) -> Iterator[tuple[str, Question]]:
    bounds: dict[str, dict[str, set[float]]] = defaultdict(lambda: defaultdict(set))
    for text in (*spec.rules.values(), *filter(None, (route.condition for route in routes))):
        for name, field, number in expressions.bounds(text):
            bounds[name][field].add(number)

    for name, written in spec.questions.items():
        if written.answer:
            thresholds = {field: tuple(sorted(found)) for field, found in bounds[name].items()}
            worker = _question(spec, name, written, "worker", written.answer)
            yield name, replace(worker, thresholds=thresholds)
        else:
            yield name, _multiple_choice(spec, name, written, "guard", verdict=["yes", "no"])
    if spec.sensor:
        events = [*spec.sensor.events, NO_EVENT]
        yield SENSOR, _multiple_choice(spec, SENSOR, spec.sensor, "sensor", event=events)


def _question(
    spec: FlowSpec, name: str, written: PromptSpec, role: Role, answer: Mapping[str, Json]
) -> Question:
    sees = tuple(spec.input) if written.sees is None else written.sees
    schema = _object(answer)
    return Question(name, role, written.ask, schema, sees, written.timeout, written.attempts)


def _multiple_choice(
    spec: FlowSpec, name: str, written: PromptSpec, role: Role, **choices: list[str]
) -> Question:
    """Build the question of a guard or a sensor, which picks an answer and says how sure it is."""
    answer: dict[str, Json] = {field: {"enum": values} for field, values in choices.items()}
    question = _question(spec, name, written, role, answer | {"confidence": _CONFIDENCE})
    least = written.confidence
    return replace(question, confidence=least, thresholds={"confidence": (least,)})


def _event_type(spec: FlowSpec, written: EventSpec | str | None) -> EventType:
    event = written if isinstance(written, EventSpec) else EventSpec()
    schema = dict(_object(event.data))
    # Without defaults: a field that an update leaves out must stay as it is.
    updated = {
        name: {word: value for word, value in spec.input.get(name, {}).items() if word != "default"}
        for name in event.updates
    }
    schema["properties"] = updated | schema["properties"]
    if updated:
        schema["minProperties"] = 1
    about = written if isinstance(written, str) else event.about
    return EventType(about, schema, event.updates, event.early)


def _actions(doc: Document, spec: FlowSpec, base: Task, flags: Flags) -> dict[str, Action]:
    tasks = {}
    for name, action in spec.actions.items():
        at = ["actions", name]
        if sum(map(bool, (action.run, action.task, action.fix, action.apply, action.call))) != 1:
            raise doc.error(at, "give one of `run`, `task`, `fix`, `apply` and `call`.")
        try:
            tasks[name] = _task(doc, spec, action, base, flags)
        except InputError as error:
            raise doc.error(at, str(error)) from error
    profiles = [file for task in tasks.values() if task and task.agent for file in task.agent.files]
    return {name: _action(doc, spec, name, base, task, profiles) for name, task in tasks.items()}


def _action(
    doc: Document, spec: FlowSpec, name: str, base: Task, task: Task | None, profiles: list[Path]
) -> Action:
    action, may_ask = spec.actions[name], False
    if task:
        workspace = Path(task.workspace)
        policy = policy_of(task).protecting_itself(
            workspace, *profiles, *_flow_files(doc, spec, base, workspace)
        )
        task = replace(task, policy=policy.to_json())
        may_ask = bool(policy.rules["shell.ask"] or policy.rules["tools.ask"])
    repeatable = action.repeatable or bool(task or action.apply)  # these resume, and never redo
    return Action(
        name, action.run, action.call, task, action.apply, action.values, repeatable, may_ask
    )


def _task(
    doc: Document, spec: FlowSpec, action: ActionSpec, base: Task, flags: Flags
) -> Task | None:
    """Build a `task` or `fix` action's task. It never applies its patch: `apply` does that."""
    folder, flags = _folder(doc), replace(flags, apply=False)
    in_flow = replace(flags, workspace=base.workspace)
    if action.task:
        written = Document.load(folder / action.task)
        own = written.validate(TaskSpec).model_fields_set
        task = load_task(written, flags if "workspace" in own else in_flow)
        return task if "model" in own or task.agent else replace(task, model=base.model)
    if not action.fix:
        return None
    keys: dict[str, Any] = spec.model_dump(include={"image", "setup", "backend"}, exclude_none=True)
    if spec.workspace:  # the policy's absolute globs are read against it
        keys["workspace"] = str(folder / os.path.expanduser(spec.workspace))  # noqa: PTH111
    if spec.policy and not flags.policy:
        keys["policy"] = str(find(spec.policy, folder, None).path or spec.policy)
    return replace(fix_task(action.fix, in_flow, keys), model=base.model)


def _flow_files(doc: Document, spec: FlowSpec, base: Task, workspace: Path) -> list[Path]:
    """The flow's files. No patch may write its routes, or a plugin that the host then loads."""
    tasks = [(_folder(doc) / a.task).resolve() for a in spec.actions.values() if a.task]
    plugins = [file for name in base.plugins for file in plugin_files(name, workspace)]
    return [*filter(None, [doc.path]), *plugins, *policy_of(base).sources, *tasks]


def _folder(doc: Document) -> Path:
    return doc.path.parent if doc.path else Path()


def _object(fields: Mapping[str, Json]) -> Json:
    return {
        "type": "object",
        "properties": dict(fields),
        "required": [name for name, field in fields.items() if "default" not in field],
        "additionalProperties": False,
    }
