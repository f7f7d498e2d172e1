"""What a tool is: typed arguments, and a function from them to a result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from harness.eventlog.events import Status, View
from harness.eventlog.executor import Call
from harness.eventlog.record import Event, check_unicode
from harness.eventlog.state import RunState
from harness.model.protocol import ToolSpec
from sandbox import Sandbox
from sandbox.errors import InputError

if TYPE_CHECKING:
    from harness.agent.context import Bench
    from harness.agent.token_budget import TokenBudget


@dataclass(frozen=True)
class Use:
    """One use of a tool."""

    state: RunState
    bench: "Bench"
    box: Sandbox
    call: Call
    room: "TokenBudget"


@dataclass(frozen=True)
class Output:
    text: str
    status: Status = Status.OK
    seen: Mapping[str, View] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    rule: str | None = None
    exit_code: int | None = None
    cacheable: bool = False


@dataclass(frozen=True)
class Tool:
    function: Callable[[Use, Any], Output]
    arguments: type[BaseModel]
    description: str
    read_only: bool = False
    destructive: bool = False
    steering: bool = False  # allowed in every step

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self.arguments.model_json_schema()
        schema["properties"] = {key: _lean(value) for key, value in schema["properties"].items()}
        return ToolSpec(self.name, self.description, _lean(schema))

    def parse(self, args: Mapping[str, Any]) -> BaseModel:
        for name, value in args.items():
            check_unicode(f"The argument {name[:100]!a}", [name, value])
        try:
            return self.arguments.model_validate({k: v for k, v in args.items() if v is not None})
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()
            )
            takes = ", ".join(self.arguments.model_fields) or "no arguments"
            raise InputError(f"{self.name} takes {takes}. {faults[:500]}.") from error


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    """Every prompt carries the schemas, so they lose their titles and their nulls."""
    kinds = [kind for kind in schema.get("anyOf", ()) if kind != {"type": "null"}]
    if len(kinds) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | kinds[0]
    return {key: value for key, value in schema.items() if key != "title" and value is not None}
