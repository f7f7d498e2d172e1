"""Put a reply together from the pieces that a server streams, in OpenAI's chat format."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.model.progress import Progress

_LEADING_THOUGHT = re.compile(r"\s*<(think|thinking)>(.*?)</\1>", re.S)
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass(frozen=True)
class Completion:
    """A whole reply in OpenAI's chat format, whichever API it came from."""

    message: dict[str, Any]
    finish_reason: str | None
    usage: Mapping[str, Any]  # empty if the server counted nothing
    fingerprint: str | None = None  # how the server describes itself


class Draft:
    """An assistant message that grows by deltas. A whole message is one large delta."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._texts: dict[str, list[str]] = {"content": [], "reasoning_content": [], "refusal": []}
        self._calls: list[dict[str, Any]] = []
        self._open_calls: dict[int | None, dict[str, Any]] = {}
        self._details: list[dict[str, Any]] = []
        self._signed: dict[str, Any] = {}

    def add(self, delta: Mapping[str, Any], whole: bool = False) -> None:
        self._add_text(
            "reasoning_content", delta.get("reasoning_content") or delta.get("reasoning")
        )
        self._add_text("content", delta.get("content"))
        self._add_text("refusal", delta.get("refusal"))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail, whole)
        for block in delta.get("thinking_blocks") or ():
            self._add_block(block)
        if extra := delta.get("extra_content"):  # Gemini's signature
            self._signed["extra_content"] = extra
        for call in delta.get("tool_calls") or ():
            self._add_call(call, whole)

    def message(self) -> dict[str, Any]:
        texts = {name: "".join(pieces) for name, pieces in self._texts.items()}
        if not texts["reasoning_content"] and (found := _LEADING_THOUGHT.match(texts["content"])):
            texts |= {"reasoning_content": found[2], "content": texts["content"][found.end() :]}
        calls = [
            call | {"function": {name: "".join(part) for name, part in call["function"].items()}}
            for call in self._calls
        ]
        parts = {"tool_calls": calls, "reasoning_details": self._details, **self._signed}
        return {"role": "assistant", **texts, **parts}

    def _add_text(self, name: str, value: Any) -> None:
        """Add a string, or a list of typed parts as Mistral and some gateways send."""
        if isinstance(value, str):
            self._texts[name].append(value)
            self._progress.add(value)
        elif isinstance(value, list):
            for part in value:
                self._add_text(name, part)
        elif isinstance(value, dict):
            kind = value.get("type")
            if kind in ("thinking", "reasoning"):
                thought = value.get(kind) or value.get("text") or value.get("summary")
                self._add_text("reasoning_content", thought)
            elif kind == "refusal":
                self._add_text("refusal", value.get("refusal"))
            else:
                self._add_text(name, value.get("text"))

    def _add_detail(self, detail: Mapping[str, Any], whole: bool) -> None:
        """Join the pieces of one of OpenRouter's reasoning blocks, which its signature closes."""
        key = _DETAIL_TEXT.get(detail.get("type", ""))
        self._progress.add(str(detail.get(key or "data") or ""), shown=False)
        last = self._details[-1] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and same and not whole and not last.get("signature"):
            text = (last.get(key) or "") + (detail.get(key) or "")
            last.update({name: value for name, value in detail.items() if value}, **{key: text})
        else:
            self._details.append(dict(detail))

    def _add_block(self, block: Mapping[str, Any]) -> None:
        """Join the pieces of one of Claude's thinking blocks, as a litellm gateway sends them."""
        blocks = self._signed.setdefault("thinking_blocks", [])
        last = blocks[-1] if blocks else {}
        if last.get("type") == block.get("type") == "thinking" and not last.get("signature"):
            earlier, text = last.get("thinking") or "", block.get("thinking") or ""
            repeated = block.get("signature") and text == earlier
            last.update(block, thinking=earlier if repeated else earlier + text)
        else:
            blocks.append(dict(block))

    def _add_call(self, piece: Mapping[str, Any], whole: bool) -> None:
        function = piece.get("function") or {}
        index, name, arguments = piece.get("index"), function.get("name"), function.get("arguments")
        call = None if whole else self._open_calls.get(index)
        if call is None or _begins_another(call, piece):
            call = {"id": None, "type": "function", "function": {"name": [], "arguments": []}}
            self._calls.append(call)
            self._open_calls[index] = call
        call["id"] = call["id"] or piece.get("id")
        for key in ("extra_content", "provider_specific_fields"):  # signatures
            if piece.get(key):
                call[key] = piece[key]
        if name and name != "".join(call["function"]["name"]):  # some repeat it in every piece
            call["function"]["name"].append(name)
            self._progress.add(f"\n{name} ")
        if arguments is not None:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call["function"]["arguments"].append(text)
            self._progress.add(text)


def _begins_another(call: Mapping[str, Any], piece: Mapping[str, Any]) -> bool:
    """Whether a piece starts a new call, on a server that gives every call the same index."""
    function = piece.get("function") or {}
    if not (function.get("name") and call["function"]["name"]):
        return False
    if piece.get("id") and call["id"] and piece["id"] != call["id"]:
        return True
    try:
        json.loads("".join(call["function"]["arguments"]))
    except (ValueError, RecursionError):
        return False
    return function.get("arguments") not in (None, "")
