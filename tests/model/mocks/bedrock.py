"""Claude on Amazon Bedrock's ConverseStream API."""

import json
import struct
import zlib

from tests.model.mocks import claude
from tests.model.mocks.server import Mock, only, pieces, require, tokens

_FIELDS = "messages system toolConfig inferenceConfig additionalModelRequestFields outputConfig"
_DEFAULT_OUTPUT_TOKENS = 4096


class Bedrock(Mock):
    name = "bedrock/converse/us.anthropic.claude-sonnet-5-5"
    content_type = "application/vnd.amazon.eventstream"

    def __init__(self, script, name=None):
        super().__init__(script, name)
        self._cache = claude.Cache()

    def error(self, message):
        return {"message": message}

    def prompt(self, request):
        return _flatten(request)[0]

    def check(self, path, request):
        require(path.endswith("/converse-stream"), f"There is no {path}")
        only(request, f"{_FIELDS} additionalModelResponseFieldPaths", "request")
        only(request.get("additionalModelRequestFields", {}), "thinking output_config", "model")
        require(_limit(request) <= 128_000, "The maximum tokens you requested exceeds the limit")
        roles = [message["role"] for message in request["messages"]]
        alternate = all(role == ("user", "assistant")[n % 2] for n, role in enumerate(roles))
        require(alternate, "A conversation must alternate between user and assistant roles")
        prompt, marks = _flatten(request)
        uses_tools = any(block.get("type") == "tool_use" for _, block in prompt)
        require("toolConfig" in request or not uses_tools, "The toolConfig field must be defined")
        claude.check(prompt, marks)

    def stream(self, request, answer):
        prompt, marks = _flatten(request)
        blocks, reason = claude.reply(prompt, answer), claude.stop_reason(answer)
        if tokens(blocks) > _limit(request):
            blocks, reason = blocks[:1], "max_tokens"
        events = [_event("messageStart", role="assistant")]
        for index, block in enumerate(blocks):
            at = {"contentBlockIndex": index}
            if block["type"] == "tool_use":
                start = {"toolUse": {"toolUseId": block["id"], "name": block["name"]}}
                events.append(_event("contentBlockStart", start=start, **at))
            events += [_event("contentBlockDelta", delta=one, **at) for one in _deltas(block)]
            events.append(_event("contentBlockStop", **at))
        read, written, rest = self._cache.use(prompt, marks)
        usage = {
            "inputTokens": rest,
            "outputTokens": tokens(blocks),
            "cacheReadInputTokens": read,
            "cacheWriteInputTokens": written,
        }
        usage["totalTokens"] = sum(usage.values())
        stop = _event("messageStop", stopReason=reason.replace("refusal", "content_filtered"))
        return events, [stop, _event("metadata", usage=usage, metrics={"latencyMs": 1})]


def _limit(request):
    return request.get("inferenceConfig", {}).get("maxTokens", _DEFAULT_OUTPUT_TOKENS)


def _flatten(request):
    parts = [("tool", request.get("toolConfig", {}).get("tools", []))]
    parts += [("system", request.get("system", []))]
    parts += [(message["role"], message["content"]) for message in request["messages"]]
    prompt, marks = [], []
    for role, blocks in parts:
        for block in blocks:
            if "cachePoint" in block:
                marks.append(len(prompt))
            else:
                prompt.append((role, _as_anthropic(block)))
    return prompt, marks


def _as_anthropic(block):
    match block:
        case {"text": text}:
            return {"type": "text", "text": text}
        case {"reasoningContent": {"reasoningText": thought}}:
            text, signature = thought.get("text"), thought.get("signature")
            return {"type": "thinking", "thinking": text, "signature": signature}
        case {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}:
            return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        case {"toolResult": {"toolUseId": call_id, "content": content}}:
            return {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return block


def _deltas(block):
    if block["type"] == "tool_use":
        return [{"toolUse": {"input": part}} for part in pieces(json.dumps(block["input"]))]
    if block["type"] == "text":
        return [{"text": part} for part in pieces(block["text"])]
    parts = [{"text": part} for part in pieces(block["thinking"])]
    return [{"reasoningContent": part} for part in [*parts, {"signature": block["signature"]}]]


def _event(kind, **fields):
    """One frame of AWS's event stream: lengths, headers and payload, with two checksums."""
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(fields).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
