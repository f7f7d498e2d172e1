"""Ollama's own chat API.

Its OpenAI-compatible API cannot set the window, and drops what does not fit without an error.
litellm's route to the native API leaves out the name of the tool that a result belongs to.
"""

import json
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.model.draft import Completion, Draft
from harness.model.errors import ContextOverflow, StreamError, Transient
from harness.model.progress import Progress
from harness.model.reply import Message, estimate_tokens

PROVIDERS = ("ollama", "ollama_chat")
FINGERPRINT = "fp_ollama"  # in each reply of its OpenAI-compatible API

_FIRST_TO_REFUSE = (0, 12, 6)  # earlier versions ignore `truncate` and `shift`
_WINDOWS = (32_768, 16_384, 8_192)
_CACHE_BYTES = 4 * 2**30
_OPTIONS = {"max_tokens": "num_predict", "temperature": "temperature", "top_p": "top_p"}


@dataclass(frozen=True)
class Ollama:
    """One model on an Ollama server."""

    root: str
    window: int
    takes_tools: bool | None
    refuses_overflow: bool


def root_of(base_url: str | None) -> str:
    url = base_url or os.environ.get("OLLAMA_API_BASE") or "http://localhost:11434"
    return re.sub(r"(/v1|/api(/chat|/generate)?)?/*$", "", url, count=1)


def describe(
    root: str, version: str, shown: Mapping[str, Any], loaded: int | None, wanted: int | None
) -> Ollama:
    """Choose the window, from /api/show, the size that the model is `loaded` at, and the user's."""
    info = shown.get("model_info") or {}
    prefix = f"{info.get('general.architecture')}."
    sizes = {name.removeprefix(prefix): n for name, n in info.items() if type(n) is int and n > 0}
    trained = sizes.get("context_length")
    own = re.search(r"^num_ctx\s+([1-9]\d*)", shown.get("parameters") or "", re.M)
    remote = trained if shown.get("remote_host") else None  # its memory is not the user's
    window = wanted or remote or (int(own[1]) if own else max(loaded or 0, _affordable(sizes)))
    capabilities = shown.get("capabilities")
    return Ollama(
        root,
        min(window, trained or window),  # as Ollama does
        "tools" in capabilities if capabilities else None,
        tuple(map(int, re.findall(r"\d+", version)[:3])) >= _FIRST_TO_REFUSE,
    )


def _affordable(sizes: Mapping[str, int]) -> int:
    """The largest usual window whose attention cache, at 16 bits a number, is of modest size."""
    heads = sizes.get("attention.head_count", 1)
    width = sizes.get("attention.key_length") or sizes.get("embedding_length", 0) // heads
    per_token = (
        4 * width * sizes.get("attention.head_count_kv", heads) * sizes.get("block_count", 0)
    )
    return next((size for size in _WINDOWS if size * per_token <= _CACHE_BYTES), _WINDOWS[-1])


def chat_body(server: Ollama, model: str, request: Mapping[str, Any]) -> dict[str, Any]:
    """Translate a request that was built for litellm."""
    options = {_OPTIONS.get(n, n): request[n] for n in (*_OPTIONS, "seed") if n in request}
    body = {
        "model": model,
        "messages": _messages(request["messages"]),
        "tools": request.get("tools"),
        "format": request.get("response_format", {}).get("json_schema", {}).get("schema"),
        "think": _think(model, request.get("reasoning_effort")),
        "options": {**options, "num_ctx": server.window},
        "truncate": False,
        "shift": False,
        "stream": True,
    }
    return {name: value for name, value in body.items() if value is not None}


def _think(model: str, effort: str | None) -> bool | str | None:
    if effort is None:
        return None
    # Before it took levels from every model, Ollama refused them from all but this one.
    return effort != "none" and (effort if "gpt-oss" in model else True)


def _messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    names: dict[str, str] = {}
    translated = []
    for message in messages:
        one = {"role": message["role"], "content": message.get("content") or ""}
        if thinking := message.get("reasoning_content"):
            one["thinking"] = thinking
        for call in message.get("tool_calls") or ():
            name = names[call["id"]] = call["function"]["name"]
            function = {"name": name, "arguments": json.loads(call["function"]["arguments"])}
            one.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
        if answered := message.get("tool_call_id"):
            one |= {"tool_call_id": answered, "tool_name": names.get(answered, "")}
        translated.append(one)
    return translated


async def read(lines: AsyncIterator[bytes], progress: Progress) -> Completion:
    draft, last = Draft(progress), None
    async for line in lines:
        if not line.strip():
            continue
        event = json.loads(line)
        if "error" in event:
            raise StreamError(line)
        message = event.get("message") or {}
        draft.add({**message, "reasoning_content": message.get("thinking")}, whole=True)
        last = event
    if not (last and last.get("done")):
        raise Transient("Ollama's reply ended early")
    counts = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}
    usage = {ours: last.get(theirs, 0) for ours, theirs in counts.items()}
    return Completion(draft.message(), last.get("done_reason"), usage)


def require_room(request: Mapping[str, Any], window: int) -> None:
    """Raise ContextOverflow in the place of a server that would cut the prompt instead."""
    parts = [request["messages"], request.get("tools", "")]
    text = json.dumps(parts, ensure_ascii=False)
    digits = sum(map(str.isdigit, text))  # most tokenizers give each one a token
    if (tokens := estimate_tokens(text) + digits * 2 // 3) >= window:
        raise ContextOverflow(
            f"the prompt, of about {tokens:,} tokens, overruns Ollama's window of {window:,}",
            window,
        )


def require_unshifted(completion: Completion, window: int) -> None:
    """Raise ContextOverflow if the window filled up, so that such a server dropped a part."""
    used = sum(completion.usage.get(name) or 0 for name in ("prompt_tokens", "completion_tokens"))
    if used >= window:
        raise ContextOverflow(f"the prompt and reply overran Ollama's window of {window:,}", window)
