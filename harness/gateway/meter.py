"""Counting a reply's tokens, streamed or plain, in Anthropic's API and both of OpenAI's. No I/O."""

import json
import math
from dataclasses import dataclass
from typing import Any

_MOST_HELD = 64 << 20  # bytes of a plain reply, or of one line of a stream
_BYTES_A_TOKEN = 3  # errs high, as the harness's other estimates do
_TOKENS_A_SECOND = 50  # for a reply that is cut short: thinking is billed, and may not be shown
_IMAGE = 6000  # bytes that an image is taken to be worth, whatever its size
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_KEPT_LONG = (
    "cache_creation.ephemeral_1h_input_tokens",
    "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
)
_LABELS = ("type", "id", "role", "signature", "encrypted_content")


@dataclass(frozen=True)
class Tokens:
    prompt: int  # with those read from the cache, and those written to it
    completion: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0  # how many of those written are kept for longer, which costs more
    estimated: bool = False
    tier: str = ""  # such as "priority", "flex" or "fast"
    cost: float | None = None  # if the provider states it


class Meter:
    """Reads one reply as it passes."""

    def __init__(self) -> None:
        self.model = ""
        self.ended = False  # a stream's last event, or all of a plain reply, has been seen
        self._failed = False
        self._held = bytearray()
        self._streamed: bool | None = None
        self._usage: dict[str, Any] = {}
        self._final = False  # the usage covers the whole reply
        self._tier = ""
        self._in_deltas = self._in_items = 0  # bytes written; a stream may give them both ways

    def feed(self, part: bytes) -> None:
        if len(self._held) < _MOST_HELD:
            self._held += part
        if self._streamed is None and (start := self._held.lstrip()):
            self._streamed = not start.startswith(b"{")  # some servers give no content type
        if self._streamed and b"\n" in part:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._read_line(line)

    def tokens(self, request: dict[str, Any], seconds: float) -> Tokens | None:
        """The counts, once no more will be fed. What the provider did not state is estimated.

        None for an error and nothing else: in a stream, a rate limit comes with the status 200.
        """
        if self._streamed:
            self._read_line(self._held)
        elif self._read(self._held):
            self.ended = True
        else:
            self._in_items = len(self._held)
        usage = self._usage
        if self._failed and not (usage or self._in_deltas or self._in_items):
            return None
        # Anthropic leaves a compaction's tokens out of the totals.
        steps = usage.get("iterations")
        steps = [s for s in steps if isinstance(s, dict)] if isinstance(steps, list) else []
        steps = [usage, *(step for step in steps if step.get("type") == "compaction")]

        def total(*names: str) -> int:
            return sum(max(_count(step, name) for name in names) for step in steps)

        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        prompt = total("prompt_tokens") or total("input_tokens") + read + written
        completion = total("completion_tokens", "output_tokens")
        if prompt and self._final:  # some servers count thinking in the total only
            completion = max(completion, total("total_tokens") - prompt)
        else:
            written_out = max(self._in_deltas, self._in_items)
            thought = 0 if self.ended else int(seconds) * _TOKENS_A_SECOND
            completion = max(completion, math.ceil(written_out / _BYTES_A_TOKEN), thought)
        details = ("input_tokens_details", "prompt_tokens_details")
        cost = usage.get("cost")
        return Tokens(
            prompt=prompt or math.ceil(_size(request) / _BYTES_A_TOKEN),
            completion=completion,
            cache_read=read or total(*(f"{name}.cached_tokens" for name in details)),
            cache_write=written or total(*(f"{name}.cache_write_tokens" for name in details)),
            cache_write_long=total(*_KEPT_LONG),
            estimated=not (prompt and self._final),
            tier="fast" if usage.get("speed") == "fast" else self._tier,
            cost=cost if isinstance(cost, float) and 0 < cost < math.inf else None,
        )

    def _read_line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self.ended |= line[5:].strip() == b"[DONE]"
            self._read(line[5:])

    def _read(self, data: bytearray) -> bool:
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            return False
        if not isinstance(event, dict):
            return False
        kind = event.get("type")
        self.ended |= kind in _LAST_EVENTS
        inner = event.get("message") or event.get("response")
        reply = inner if isinstance(inner, dict) else event
        self._failed |= kind in ("error", "response.failed") or bool(reply.get("error"))
        if isinstance(model := reply.get("model"), str) and model.isprintable():
            self.model = model[:256] or self.model
        if isinstance(tier := reply.get("service_tier"), str):
            self._tier = tier
        if isinstance(usage := reply.get("usage"), dict) and usage:
            self._usage |= {name: value for name, value in usage.items() if value}
            self._final = kind != "message_start"
        self._in_deltas += _size(event.get("delta")) + _size(event.get("choices"))
        self._in_items += kind == "response.output_item.added"  # thinking may show as no more
        self._in_items += sum(_size(event.get(name)) for name in ("item", "content", "output"))
        return True


def _count(usage: Any, path: str) -> int:
    for name in path.split("."):
        usage = usage.get(name) if isinstance(usage, dict) else None
    return max(0, usage) if type(usage) is int else 0


def _size(value: Any) -> int:
    """How many bytes of text a JSON value holds."""
    if isinstance(value, str):
        return len(value.encode(errors="replace"))
    if isinstance(value, list):
        return sum(map(_size, value))
    if not isinstance(value, dict):
        return 0
    if value.get("type") in ("image", "input_image", "image_url"):
        return _IMAGE
    return sum(_size(inner) for name, inner in value.items() if name not in _LABELS)
