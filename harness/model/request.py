"""Build the request that litellm is given."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.model.errors import Quirk
from harness.model.reply import Message, ToolSpec
from harness.model.route import Route, api_key
from harness.model.settings import ModelSettings

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_CLAUDE_OUTPUT_TOKENS = 32_000  # every Claude since version 4 can write this many


def build_request(
    settings: ModelSettings,
    route: Route,
    messages: Sequence[Message],
    tools: Sequence[ToolSpec],
    max_tokens: int | None,
    stable: int,
) -> dict[str, Any]:
    copies = [dict(message) for message in messages]
    max_tokens = min(filter(None, (max_tokens, settings.max_tokens)), default=None)
    if route.is_claude:
        _mark_for_cache(copies, stable, route)
        # Bedrock's default is 4,096 tokens, and so is litellm's beside a thinking budget.
        if route.provider != "openrouter":  # which would set aside credit for all of them
            unlisted = _CLAUDE_OUTPUT_TOKENS if "claude" in route.model else None
            max_tokens = max_tokens or route.model_info.get("max_output_tokens", unlisted)
    # OpenAI's Responses API would otherwise make every optional argument required.
    lenient = {"strict": False} if route.is_gpt else {}
    request: dict[str, Any] = {
        "model": route.name,
        "messages": copies,
        "tools": [{"type": "function", "function": vars(tool) | lenient} for tool in tools] or None,
        "api_base": _api_base(settings, route),
        "api_key": api_key(settings),
        "max_tokens": max_tokens,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "seed": settings.seed,
        "reasoning_effort": settings.reasoning_effort,
        "stream": True,
        "stream_options": {"include_usage": True},
        # A host program's own litellm retries, cache and callbacks must not apply to this call.
        "num_retries": 0,
        "max_retries": 0,
        "cache": {"no-cache": True, "no-store": True},
        "no-log": True,
    }
    if settings.base_url and settings.reasoning_effort and route.provider == "openai":
        request["allowed_openai_params"] = ["reasoning_effort"]  # the table lacks local models
    if route.provider == "openrouter":  # for a small window, it would cut out the prompt's middle
        request["extra_body"] = {"plugins": [{"id": "context-compression", "enabled": False}]}
    return {name: value for name, value in request.items() if value is not None}


def _api_base(settings: ModelSettings, route: Route) -> str | None:
    url = settings.base_url
    return url.removesuffix("/v1") if url and route.provider == "anthropic" else url


def _mark_for_cache(messages: list[dict[str, Any]], stable: int, route: Route) -> None:
    """Add cache marks for Claude, which caches a prompt only up to a mark, at a surcharge.

    Claude looks for an earlier entry at most 20 blocks back from a mark, and one reply may hold
    more calls than that. So the end of the previous prompt is marked too.
    """
    if route.provider == "openrouter":
        # It takes a mark only on a part, and a message must keep its form once the mark moves on.
        for message in messages:
            if message["role"] != "assistant" and isinstance(message.get("content"), str):
                message["content"] = [{"type": "text", "text": message["content"]}]
    replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    ends = {1, stable, *replies[-1:]} - {0} if stable else ()
    for message in (messages[end - 1] for end in ends):
        if calls := message.get("tool_calls"):  # a mark on the message would go on its text, if any
            message["tool_calls"] = [*calls[:-1], calls[-1] | _CACHE_MARK]
        else:
            message.update(_CACHE_MARK)


def _unbuffer(request: dict[str, Any], route: Route) -> None:
    """Have Claude send its thinking and a long argument as they come, and not fall silent."""
    always_thinks = route.model_info.get("thinking_always_on") and route.provider != "openrouter"
    if always_thinks and request.get("reasoning_effort") != "none":
        request["thinking"] = {"type": "adaptive", "display": "summarized"}
    if route.provider == "anthropic" and route.model_info and "tools" in request:
        request["tools"] = [tool | {"eager_input_streaming": True} for tool in request["tools"]]


def with_quirks(request: dict[str, Any], route: Route, quirks: Collection[Quirk]) -> dict[str, Any]:
    """The request in the form that this server has been found to take."""
    request = dict(request)
    if route.is_claude and Quirk.BUFFERED not in quirks:
        _unbuffer(request, route)
    if Quirk.NO_STREAM in quirks:
        del request["stream"]
    if Quirk.NO_STREAM in quirks or Quirk.NO_STREAM_OPTIONS in quirks:
        del request["stream_options"]
    if Quirk.MAX_COMPLETION_TOKENS in quirks and "max_tokens" in request:
        request["max_completion_tokens"] = request.pop("max_tokens")
    if Quirk.RESPONSES_API in quirks and route.provider in ("openai", "azure"):
        request["model"] = f"{route.provider}/responses/{route.bare_model}"
    return request


def with_schema(request: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return {**request, "response_format": json.loads(json.dumps(shape))}  # litellm edits it


def with_schema_in_prompt(request: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    words = f"Reply with only JSON that fits this schema: {json.dumps(schema)}"
    *earlier, last = request["messages"]
    if last["role"] == "user" and isinstance(last["content"], str):
        # Some chat templates refuse two user messages in a row.
        ending = [{**last, "content": f"{last['content']}\n\n{words}"}]
    else:
        ending = [last, {"role": "user", "content": words}]
    return {**request, "messages": earlier + ending}
