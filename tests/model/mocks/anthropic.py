"""Anthropic's Messages API, with the prefix check on thinking blocks and the prompt cache."""

import json

from tests.model.mocks import claude
from tests.model.mocks.server import Mock, only, pieces, require, sse, tokens, unmarked

_FIELDS = "model messages system tools tool_choice max_tokens stream thinking output_config"


class Anthropic(Mock):
    name = "anthropic/claude-sonnet-5-5"

    def __init__(self, script, name=None):
        super().__init__(script, name)
        self._cache = claude.Cache()

    def error(self, message):
        return {"type": "error", **super().error(message)}

    def prompt(self, request):
        return [(role, unmarked(block)) for role, block in _blocks(request)]

    def check(self, path, request):
        require(path == "/v1/messages", f"There is no {path}")
        only(request, f"{_FIELDS} output_format", "request")
        require(0 < request.get("max_tokens", 0) <= 128_000, "max_tokens: Field required")
        for tool in request.get("tools", ()):
            only(tool, "type name description input_schema eager_input_streaming", "tools")
        for message in request["messages"]:
            only(message, "role content", "messages")
            require(message["content"], "all messages must have non-empty content")
        for _, block in _blocks(request):
            if block.get("type") == "thinking":
                only(block, "type thinking signature", "thinking")
        claude.check(self.prompt(request), _marks(request))

    def stream(self, request, answer):
        prompt = self.prompt(request)
        read, written, rest = self._cache.use(prompt, _marks(request))
        usage = {
            "input_tokens": rest,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": 1,
        }
        message = {"id": f"msg_{answer.number}", "type": "message", "role": "assistant"}
        message |= {"model": request["model"], "content": [], "usage": usage}
        events = [_event("message_start", message=message), _event("ping")]
        blocks = claude.reply(prompt, answer)
        for index, block in enumerate(blocks):
            start, deltas = _split(block)
            events.append(_event("content_block_start", index=index, content_block=start))
            events += [_event("content_block_delta", index=index, delta=one) for one in deltas]
            events.append(_event("content_block_stop", index=index))
        delta = {"stop_reason": claude.stop_reason(answer), "stop_sequence": None}
        ending = _event("message_delta", delta=delta, usage={"output_tokens": tokens(blocks)})
        return events, [ending, _event("message_stop")]


def _blocks(request):
    messages = [{"role": "system", "content": request.get("system", [])}, *request["messages"]]
    blocks = [("tool", tool) for tool in request.get("tools", ())]
    for message in messages:
        content = message["content"]
        content = [{"type": "text", "text": content}] if isinstance(content, str) else content
        blocks += [(message["role"], block) for block in content]
    return blocks


def _marks(request):
    return [n for n, (_, block) in enumerate(_blocks(request), 1) if block != unmarked(block)]


def _split(block):
    if block["type"] == "tool_use":
        parts = ["", *pieces(json.dumps(block["input"]))]
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        return block | {"input": {}}, deltas
    kind = block["type"]
    deltas = [{"type": f"{kind}_delta", kind: part} for part in pieces(block[kind])]
    if kind == "thinking":
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    return dict.fromkeys(block, "") | {"type": kind}, deltas


def _event(kind, **fields):
    return sse({"type": kind, **fields}, kind)
