"""What goes over HTTP, in both directions. The OpenAPI document is made from these."""

from typing import Annotated, Any

from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from harness.eventlog.events import Status
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import encode
from harness.task.schema import BudgetSpec
from sandbox.errors import InputError

Name = Annotated[str, Field(min_length=1, max_length=200)]


class BadRequest(InputError):
    """The request is at fault, not the state of a run."""


class Json(JSONResponse):
    def render(self, content: object) -> bytes:
        return encode(content).encode()  # ASCII, so a file name that is not UTF-8 gets through


class _Sent(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Execute(_Sent):
    tool: Name
    args: dict[str, JsonValue] = Field(default_factory=dict)
    id: Name | None = Field(None, description="An id that was used before gives the same answer.")


class Reject(_Sent):
    reason: str = Field("", max_length=10_000, description="What the agent is told.")


class Resume(_Sent):
    budget: BudgetSpec | None = Field(None, description="Limits to put in place of the task's.")


class Send(_Sent):
    event: Name | None = None
    data: dict[str, JsonValue] | None = None
    id: Name | None = Field(None, description="An id that was used before changes nothing.")
    text: str | None = Field(None, description="Free text, for the model to turn into an event.")


class Executed(BaseModel):
    ok: bool
    output: str
    status: Status
    id: str = Field(description="Send the action again with this id to get its result again.")
    rule: str | None = Field(description="The rule that refused it, with its file and line.")
    exit_code: int | None
    state: str
    outcome: Outcome | None = Field(description="Null while the run takes more actions.")
    applied: bool


class Proposal(BaseModel):
    """Can be sent to `/execute` as it is."""

    tool: str
    args: dict[str, Any]


class Overview(BaseModel):
    """What `jevbox status --json` prints."""

    model_config = ConfigDict(extra="allow")

    run_id: str
    kind: str
    state: str
    outcome: str | None
    seq: int = Field(description="The number of the latest event.")
    live: bool = Field(description="Whether a process holds the run open.")


class Logged(BaseModel):
    run_id: str
    trace_id: str
    seq: int
    at: float
    kind: str
    data: dict[str, Any]


class Page(BaseModel):
    events: list[Logged]


class Problem(BaseModel):
    detail: str
