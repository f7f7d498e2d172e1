"""What a tool is: typed arguments, and a function from them to a result."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel, ValidationError

from harness.agent.token_budget import TokenBudget
from harness.eventlog.events import Status, View
from harness.eventlog.executor import Call
from harness.eventlog.record import Event, Record, check_unicode
from harness.eventlog.state import RunState
from harness.model import ToolSpec
from sandbox import CommandResult, Sandbox
from sandbox.errors import Conflict, InputError, JevboxError, Refused
from sandbox.secrets import Redactor

if TYPE_CHECKING:
    from harness.verify.tester import Tester


@dataclass(frozen=True)
class ToolContext:
    """All that one call of a tool may touch. What it has to log goes into its `Output`."""

    state: RunState
    box: Sandbox
    call: Call
    budget: TokenBudget
    redactor: Redactor
    tester: "Tester"
    run_command: Callable[[Callable[..., CommandResult]], CommandResult]  # see `Driver`
    results_after: Callable[[int], Iterator[Record]]  # of earlier actions, after an event's number


@dataclass(frozen=True)
class Output:
    text: str
    status: Status = Status.OK
    seen: Mapping[str, View] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    rule: str | None = None
    exit_code: int | None = None
    cacheable: bool = False
    problem: str = ""  # why it did not go well, if the text's first line does not say
    reverted: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, error: JevboxError) -> "Output":
        """What the model is told of an error that its action met."""
        if isinstance(error, Refused):
            return cls(f"Refused: {error}", Status.REFUSED, rule=error.rule, problem=str(error))
        return cls(str(error), Status.CONFLICT if isinstance(error, Conflict) else Status.FAILED)


@dataclass(frozen=True)
class Tool:
    function: Callable[[ToolContext, Any], Output]  # gives the name, and the arguments' model
    description: str
    read_only: bool = False
    destructive: bool = False
    always_allowed: bool = False  # even in a step that lists its tools

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _context, args = inspect.signature(self.function).parameters.values()
        return cast(type[BaseModel], args.annotation)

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
            takes = ", ".join(self.spec.parameters["properties"]) or "no arguments"
            raise InputError(f"{self.name} takes {takes}. {faults[:500]}.") from error


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    """Every prompt carries the schemas, so they lose their titles and their nulls."""
    kinds = [kind for kind in schema.get("anyOf", ()) if kind != {"type": "null"}]
    if len(kinds) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | kinds[0]
    return {key: value for key, value in schema.items() if key != "title" and value is not None}
