"""The keys of a flow file."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from harness.task.schema import ModelSpec, Prose
from sandbox.document import Strict
from sandbox.policy.spec import Text, Texts

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_ANNOTATIONS = {"default", "description", "title", "examples", "then", "else"}


def _seconds(written: object) -> object:
    if isinstance(written, int | float) and not isinstance(written, bool):
        return written
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) *([smhd])", str(written).strip()):
        return float(found[1]) * _UNITS[found[2]]
    raise ValueError("should be a time, such as 30s, 5m, 2h or 3d")


def _expand_shorthand(written: object) -> object:
    if isinstance(written, str):
        return {"type": written}
    return {"enum": written} if isinstance(written, list) else written


def _subschemas(schema: object) -> Iterator[dict[str, Any]]:
    """The schema, and all those within it."""
    from referencing.jsonschema import DRAFT202012

    if isinstance(schema, dict):  # it may also be true or false
        yield schema
        for inner in DRAFT202012.subresources_of(schema):
            yield from _subschemas(inner)


def _valid_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a type, a list or a JSON Schema ({error.message})") from None
    # JSON Schema ignores what it does not know, so a misspelt `minimum` would check nothing.
    known = {word for word in Draft202012Validator.VALIDATORS if word[0] != "$"} | _ANNOTATIONS
    for part in _subschemas(schema):
        if unknown := part.keys() - known:
            raise ValueError(f"`{min(unknown)}` is not a JSON Schema keyword that a flow may use")
    if "default" in schema and not Draft202012Validator(schema).is_valid(schema["default"]):
        raise ValueError("its default does not fit it")
    return schema


def _path(written: str) -> str:
    if "\0" in written:
        raise ValueError("a path cannot hold a NUL character")
    return written


Duration = Annotated[
    float,
    Field(gt=0, le=3650 * 86400),
    BeforeValidator(_seconds, json_schema_input_type=float | str),
]
Fields = dict[
    str,
    Annotated[
        dict[str, Any],
        BeforeValidator(_expand_shorthand, json_schema_input_type=str | list[Any] | dict[str, Any]),
        AfterValidator(_valid_schema),
    ],
]


class RouteSpec(Strict):
    to: Text = Field(description="A state, or `stay`.")
    condition: Text | None = Field(None, alias="if", description="An expression.")
    confirm: Text | None = Field(None, description="A yes/no question; the model must say yes.")
    doubt: Text | None = Field(None, description="Where to go if the model is unsure or unusable.")


Routes = dict[str, Text | RouteSpec | Annotated[tuple[Text | RouteSpec, ...], Field(min_length=1)]]


class StateSpec(Strict):
    ask: Text | None = Field(None, description="A question that the model answers here.")
    do: Text | None = Field(None, description="An action that runs here.")
    choose: Text | None = Field(None, description="An expression that names the action to run.")
    allow: Texts = Field((), description="The only actions that `choose` may name.")
    start: Text | None = Field(None, description="A question to put in the background.")
    deadline: Duration | None = None
    final: bool = False
    on: Routes = Field({}, description="By signal. The first route that passes is taken.")


class PromptSpec(Strict):
    """The keys that questions and the sensor share."""

    ask: Prose
    sees: Texts | None = Field(None, description="Input fields and actions; by default, the input.")
    confidence: float = Field(0.8, gt=0, le=1, description="Less than this is doubt.")
    timeout: Duration = Field(60, description="Of one attempt.")
    attempts: int = Field(2, ge=1, le=10)


class QuestionSpec(PromptSpec):
    answer: Fields = Field({}, description="Without fields, it is a yes/no question for `confirm`.")


class SensorSpec(PromptSpec):
    events: Texts = Field(description="The only events that text may be turned into.")


class EventSpec(Strict):
    about: Text = Field("", description="What it means; the sensor is told this.")
    data: Fields = {}  # noqa: RUF012
    updates: Texts = Field((), description="Input fields that its data may replace.")
    early: Literal["keep", "ignore"] = Field(
        "keep", description="What becomes of one sent before the state that would take it."
    )


class ActionSpec(Strict):
    run: Prose | None = Field(None, description="A command, run in a sandbox.")
    task: Annotated[Text, AfterValidator(_path)] | None = Field(None, description="A task file.")
    fix: Text | None = Field(None, description="A test command for `jevbox fix`.")
    apply: Text | None = Field(None, description="A `task` or `fix` action whose patch to apply.")
    call: Text | None = Field(None, description="A plugin's function.")
    values: dict[str, Text] = Field({}, alias="with", description="Expressions, by name.")
    repeatable: bool = Field(False, description="After a kill, a `run` or `call` may run again.")


class FlowSpec(Strict):
    """A workflow for jevbox."""

    name: Text | None = None
    input: Fields = Field({}, description="A field is required unless it has a default.")
    rules: dict[str, Text] = Field({}, description="Named expressions.")
    questions: dict[str, QuestionSpec] = {}  # noqa: RUF012
    sensor: SensorSpec | None = None
    events: dict[str, EventSpec | Text | None] = {}  # noqa: RUF012
    actions: dict[str, ActionSpec] = {}  # noqa: RUF012
    states: dict[str, StateSpec] = Field(min_length=1, description="The first is the initial one.")
    on: Routes = Field({}, description="Routes that every state has, except final ones.")
    model: ModelSpec | Text | None = None
    workspace: Text | None = Field(None, description="For actions; relative to this file.")
    policy: Text | None = Field(None, description="For `run` and `fix`: a file or a preset.")
    image: Text | None = None
    setup: Texts | None = Field(None, description="Commands that install the dependencies.")
    backend: Literal["docker", "bwrap"] | None = None
    plugins: Texts = Field((), description="Files, relative to this one, or entry point names.")
