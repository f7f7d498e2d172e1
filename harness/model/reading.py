"""Read a provider's completion into a Reply: its calls, its token counts and its cost."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from harness.model.draft import Completion
from harness.model.errors import Malformed
from harness.model.jsontext import arguments_in
from harness.model.loading import load
from harness.model.reply import Reply, ToolCall, estimate_tokens
from harness.model.route import Route

_FILTERED = ("content_filter", "refusal", "sensitive")
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")


def read_reply(
    route: Route, request: dict[str, Any], completion: Completion, seconds: float
) -> Reply:
    dumped = json.dumps(completion.message, ensure_ascii=False, default=str)
    # A stream may split a surrogate pair, and half of one could be neither stored nor sent back.
    dumped = dumped.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    message = {
        name: value for name, value in json.loads(dumped.encode(errors="replace")).items() if value
    }
    if not any(message.get("provider_specific_fields", {}).values()):
        message.pop("provider_specific_fields", None)
    refusal = message.pop("refusal", None)
    if completion.finish_reason in _FILTERED:
        refusal = refusal or "the provider's safety filter stopped the reply"
    if refusal:  # a call that the filter interrupted may look whole
        message.pop("tool_calls", None)
    _make_ids_unique(message.get("tool_calls", ()))
    calls = tuple(_read_call(call) for call in message.get("tool_calls", ()))
    message.setdefault("content", None if calls else "")

    usage = completion.usage
    prompt, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    # Some servers count thinking in the total only, and still bill it.
    written = max(written, _count(usage, "total_tokens") - prompt if prompt and written else 0)
    estimated = not (prompt and (written or refusal))
    dropped = bool(prompt) and not calls and _tools_dropped(route, request, prompt)
    if estimated:
        prompt = prompt or estimate_tokens(f"{request['messages']}{request.get('tools', '')}")
        written = written or estimate_tokens(str(message))
    counts = {"prompt_tokens": prompt, "completion_tokens": written}
    reported = _reported_cost(usage)
    return Reply(
        text=message["content"] or "",
        tool_calls=calls,
        message=message,
        cut_off=completion.finish_reason in _CUT_OFF and not refusal,
        refusal=refusal,
        prompt_tokens=prompt,
        cached_tokens=_count(usage.get("prompt_tokens_details"), "cached_tokens")
        or _count(usage, "prompt_cache_hit_tokens"),
        completion_tokens=written,
        estimated=estimated,
        cost=listed_cost(route, {**usage, **counts}) if reported is None else reported,
        seconds=seconds,
        tools_dropped=dropped,
    )


def _count(counts: Any, name: str) -> int:
    value = counts.get(name) if isinstance(counts, Mapping) else None
    return max(0, value) if type(value) is int else 0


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
    if "tools" not in request or route.calls_tools:
        return False
    tools = len(json.dumps(request["tools"]))
    text = sum(len(str(message.get("content") or "")) for message in request["messages"])
    # Beside a much longer prompt, the tools are lost in the error of this guess.
    return text < 4 * tools and prompt_tokens < text / 4.5 + tools / 8


def _reported_cost(usage: Mapping[str, Any]) -> float | None:
    parts = [usage.get("cost")]
    if usage.get("is_byok"):  # OpenRouter's cost is then only its fee
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost") or 0)
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return float(sum(amounts)) if amounts == parts else None


def listed_cost(route: Route, usage: Mapping[str, Any]) -> float | None:
    """The cost by litellm's price table."""
    if "input_cost_per_token" in route.model_info:
        litellm = load()
        with suppress(Exception):  # litellm raises a bare Exception for a price that it lacks
            parts = litellm.cost_per_token(
                model=route.bare_model,
                custom_llm_provider=route.provider,
                prompt_tokens=usage["prompt_tokens"],
                completion_tokens=usage["completion_tokens"],
                usage_object=litellm.Usage(**usage),
            )
            return float(sum(parts)) or None
    return None
