"""Claude's rules, which hold on Anthropic's API and on Bedrock alike.

A prompt is a flat list of (role, block), with blocks in Anthropic's form.
"""

import json
from itertools import groupby

from tests.model.mocks.server import THOUGHT, digest, require, tokens

_LOOK_BACK = 20


def check(prompt, marks):
    require(len(marks) <= 4, "A maximum of 4 blocks with cache_control may be provided")
    said = [entry for entry in prompt if entry[0] in ("user", "assistant")]
    require(said[0][0] == "user", "The first message must use the user role")
    require(said[-1][0] == "user", "This model does not support assistant message prefill")
    asked = set()
    for role, entries in groupby(said, lambda entry: entry[0]):
        blocks = [block for _, block in entries]
        for block in blocks:
            require(block.get("text", "x").strip(), "text content blocks must be non-empty")
        if role == "user":
            answered = [block.get("tool_use_id") for block in blocks]
            fits = set(answered[: len(asked)]) == asked and not any(answered[len(asked) :])
            require(fits, "Each `tool_use` must have a `tool_result` first in the next message")
        asked = {block["id"] for block in blocks if block["type"] == "tool_use"}
    for n, (_, block) in enumerate(prompt):
        if block.get("type") == "thinking":
            require(
                block.get("signature") == _signature(prompt[:n], block.get("thinking")),
                "Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation.",
            )


def _signature(before, thought):
    return digest(before, thought)


def reply(prompt, answer):
    """The reply's blocks. Between its text and its calls, Claude thinks again, unseen."""
    blocks = []

    def think(thought):
        signature = _signature(prompt + [("assistant", block) for block in blocks], thought)
        blocks.append({"type": "thinking", "thinking": thought, "signature": signature})

    if answer.end != "refusal":
        think(THOUGHT)
    if answer.text:
        blocks.append({"type": "text", "text": answer.text})
        if answer.calls:
            think("")
    for call_id, name, arguments in answer.calls:
        use = {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        blocks.append(use)
    return blocks


def stop_reason(answer):
    return {"stop": "end_turn", "calls": "tool_use", "length": "max_tokens"}.get(
        answer.end, "refusal"
    )


class Cache:
    """An entry is written at each mark, and looked for a few blocks back from each mark."""

    def __init__(self):
        self._entries = set()

    def use(self, prompt, marks):
        """The tokens that are read from the cache, written to it, and neither."""
        ends = {end for mark in marks for end in range(max(1, mark - _LOOK_BACK + 1), mark + 1)}
        hits = (end for end in sorted(ends, reverse=True) if digest(prompt[:end]) in self._entries)
        read, marked = tokens(prompt[: next(hits, 0)]), tokens(prompt[: max(marks, default=0)])
        self._entries |= {digest(prompt[:mark]) for mark in marks}
        return read, marked - read, tokens(prompt) - marked + 3
