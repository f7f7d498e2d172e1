"""Which earlier thinking a provider will take back.

The newest Claude models accept a thinking block only after the very prompt that produced it. All
thinking is sent until a provider rejects some. From then on, a reply keeps its thinking for as long
as nothing before it changes, so a prompt that only grows loses no more.
"""

import hashlib
import json
from collections.abc import Sequence

from harness.model.reply import Message, ToolSpec

_THINKING = (
    "thinking_blocks",
    "reasoning_details",
    "reasoning_items",
    "reasoning_content",
    "provider_specific_fields",
)


class ThinkingFilter:
    def __init__(self) -> None:
        self._accepted: set[bytes] | None = None  # digests of a prompt, as sent, with its reply

    def apply(self, tools: Sequence[ToolSpec], messages: Sequence[Message]) -> Sequence[Message]:
        """The messages, without the thinking that would be rejected."""
        if self._accepted is None:
            return messages
        kept, digest = [], _begin(tools)
        for message in messages:
            if message["role"] == "assistant" and _extend(digest, message) not in self._accepted:
                message = {name: value for name, value in message.items() if name not in _THINKING}
            digest = _extend(digest, message)
            kept.append(message)
        return kept

    def replied(self, tools: Sequence[ToolSpec], sent: Sequence[Message], reply: Message) -> None:
        if self._accepted is not None:
            digest = _begin(tools)
            for message in (*sent, reply):
                digest = _extend(digest, message)
            self._accepted.add(digest)

    def rejected(self, sent: Sequence[Message]) -> bool:
        """Give up all thinking so far. Returns whether the next request will differ."""
        self._accepted = set()
        return any(name in message for message in sent for name in _THINKING)


def _begin(tools: Sequence[ToolSpec]) -> bytes:
    return _extend(b"", {"tools": [vars(tool) for tool in tools]})


def _extend(digest: bytes, message: Message) -> bytes:
    return hashlib.sha256(digest + json.dumps(dict(message), sort_keys=True).encode()).digest()
