"""What goes to a model and what comes back, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Message = Mapping[str, Any]  # one chat message, in OpenAI's format


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(self.parameters.get("required", ()))


@dataclass(frozen=True)
class ToolCall:
    """A native call as the server sent it: `arguments` may not even be JSON."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    message: dict[str, Any] = field(default_factory=dict)  # to replay, signatures and all
    cut_off: bool = False
    refusal: str | None = None  # why the provider refused or filtered the reply; never `cut_off`
    prompt_tokens: int = 0
    cached_tokens: int = 0  # how many of the prompt's tokens were read from the provider's cache
    completion_tokens: int = 0
    estimated: bool = False  # the server gave no token counts
    cost: float | None = None  # US dollars; None when the price is unknown
    seconds: float = 0.0
    tools_dropped: bool = False  # the server's prompt count is too small to include the tools


@dataclass(frozen=True)
class ParsedCall:
    """A tool call parsed from a reply, by either protocol. Only a native call has an id."""

    tool: str
    args: dict[str, Any]
    call_id: str | None = None


@dataclass(frozen=True)
class Parsed:
    """A parsed reply: either its `calls`, or a `problem` to send back to the model."""

    calls: tuple[ParsedCall, ...] = ()
    problem: str | None = None


def estimate_tokens(text: str) -> int:
    """Estimate tokens, erring high: code and other scripts take about three bytes a token."""
    return (len(text.encode(errors="replace")) + 2) // 3
