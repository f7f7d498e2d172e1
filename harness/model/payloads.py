"""Build the request for litellm, and read its response into a Reply."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from harness.model.errors import Malformed, Transient
from harness.model.jsontext import arguments_in
from harness.model.loading import load
from harness.model.reply import Message, Reply, ToolCall, ToolSpec, estimate_tokens
from harness.model.route import Route, api_key
from harness.model.settings import ModelSettings

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking_blocks", "reasoning_content", "provider_specific_fields")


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
        _mark_for_cache(copies, stable)
        if settings.reasoning_effort:  # litellm would leave 4,096 tokens beside the thinking
            max_tokens = max_tokens or route.model_info.get("max_output_tokens")
    request: dict[str, Any] = {
        "model": route.name,
        "messages": copies,
        "tools": [{"type": "function", "function": dict(vars(tool))} for tool in tools] or None,
        "api_base": settings.base_url,
        "api_key": api_key(settings),
        "max_tokens": max_tokens,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "seed": settings.seed,
        "reasoning_effort": settings.reasoning_effort,
        # A host program's own litellm retries, cache and callbacks must not apply to this call.
        "num_retries": 0,
        "max_retries": 0,
        "cache": {"no-cache": True, "no-store": True},
        "no-log": True,
    }
    if settings.base_url and settings.reasoning_effort and route.provider == "openai":
        request["allowed_openai_params"] = ["reasoning_effort"]  # the table lacks local models
    return {name: value for name, value in request.items() if value is not None}


def _mark_for_cache(messages: list[dict[str, Any]], stable: int) -> None:
    """Add cache marks for Claude, which caches a prompt only up to a mark, at a surcharge.

    Claude looks for an earlier entry at most 20 blocks back from a mark, and one reply may hold
    more calls than that. So the end of the previous prompt is marked too.
    """
    replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    ends = {1, stable, *replies[-1:]} if stable else ()
    for message in (messages[end - 1] for end in ends):
        if calls := message.get("tool_calls"):  # a mark on the message would go on its text, if any
            message["tool_calls"] = [*calls[:-1], calls[-1] | _CACHE_MARK]
        else:
            message.update(_CACHE_MARK)


def without_thinking(request: dict[str, Any]) -> dict[str, Any]:
    messages = [
        {name: value for name, value in message.items() if name not in _THINKING}
        for message in request["messages"]
    ]
    return {**request, "messages": messages}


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


def read_reply(route: Route, request: dict[str, Any], response: Any, seconds: float) -> Reply:
    if not response.choices:
        raise Transient(f"{route.name} sent a reply with no message in it")
    choice = response.choices[0]
    dumped = json.dumps(choice.message.model_dump(warnings=False), ensure_ascii=False, default=str)
    # Half a surrogate pair could be neither stored nor sent back.
    message = {
        name: value for name, value in json.loads(dumped.encode(errors="replace")).items() if value
    }
    if not any(message.get("provider_specific_fields", {}).values()):
        message.pop("provider_specific_fields", None)
    _make_ids_unique(message.get("tool_calls", ()))
    calls = tuple(_read_call(call) for call in message.get("tool_calls", ()))
    message.setdefault("content", None if calls else "")

    usage = getattr(response, "usage", None)
    prompt = max(0, getattr(usage, "prompt_tokens", 0) or 0)
    completion = max(0, getattr(usage, "completion_tokens", 0) or 0)
    estimated = not (prompt and completion)
    dropped = bool(prompt) and not calls and _tools_dropped(route, request, prompt)
    if estimated:
        prompt = prompt or estimate_tokens(f"{request['messages']}{request.get('tools', '')}")
        completion = completion or estimate_tokens(str(message))
        usage = load().Usage(prompt, completion, prompt + completion)
    return Reply(
        text=message["content"] or "",
        tool_calls=calls,
        message=message,
        cut_off=choice.finish_reason == "length",
        refusal="the provider filtered it" if choice.finish_reason == "content_filter" else None,
        prompt_tokens=prompt,
        cached_tokens=getattr(getattr(usage, "prompt_tokens_details", 0), "cached_tokens", 0) or 0,
        completion_tokens=completion,
        estimated=estimated,
        cost=cost(route, usage),
        seconds=seconds,
        tools_dropped=dropped,
    )


def _make_ids_unique(calls: Sequence[dict[str, Any]]) -> None:
    """Give each call its own id, which its result needs. Some servers repeat or omit ids."""
    taken = set()
    for call in calls:
        if not call.get("id") or call["id"] in taken:
            call["id"] = uuid4().hex[:9]  # Mistral takes no other length
        taken.add(call["id"])


def _read_call(call: dict[str, Any]) -> ToolCall:
    """Read a call, and fix its arguments in the message: bad JSON would fail every replay."""
    function = call.get("function") or {}
    taken = ToolCall(call["id"], function.get("name") or "", function.get("arguments") or "")
    try:
        arguments = arguments_in(taken.arguments)
    except Malformed:
        arguments = {}
    function["arguments"] = json.dumps(arguments, ensure_ascii=False)
    return taken


def _tools_dropped(route: Route, request: dict[str, Any], prompt_tokens: int) -> bool:
    """Whether the server counted too few prompt tokens to have included the tools."""
    if "tools" not in request or route.model_info.get("supports_function_calling"):
        return False
    tools = len(json.dumps(request["tools"]))
    text = sum(len(str(message.get("content") or "")) for message in request["messages"])
    # Beside a much longer prompt, the tools are lost in the error of this guess.
    return text < 4 * tools and prompt_tokens < text / 4.5 + tools / 8


def cost(route: Route, usage: Any) -> float | None:
    if "input_cost_per_token" in route.model_info:
        with suppress(Exception):  # litellm raises a bare Exception for a price that it lacks
            parts = load().cost_per_token(
                model=route.model,
                custom_llm_provider=route.provider,
                prompt_tokens=usage.prompt_tokens,
                completion_tokens=usage.completion_tokens,
                usage_object=usage,
            )
            return float(sum(parts)) or None
    return None
