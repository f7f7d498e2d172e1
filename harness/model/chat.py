"""Read a response in OpenAI's chat format, whether or not the server streamed it.

litellm's reader loses OpenRouter's reasoning, fails on content that is a list, makes up token
counts that the server left out, and takes many times as long for each piece.
"""

import json
from collections.abc import AsyncIterator
from typing import Any

from harness.model.draft import Completion, Draft
from harness.model.errors import Quirk, QuirkFound, StreamError, Transient
from harness.model.progress import Progress, check_size

_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")


async def read(lines: AsyncIterator[bytes], progress: Progress) -> Completion:
    reader = _Reader(progress)
    whole = bytearray()
    streamed = done = False
    async for line in lines:
        if line.startswith((b"data:", b"error:")):  # the second is llama.cpp's
            streamed = True
            name, _, data = line.strip().partition(b":")
            if name == b"error":
                raise StreamError(data)
            if data.strip() == b"[DONE]":
                done = True
            elif data:
                reader.add(data)
        elif not (streamed or line.startswith(b":")):
            whole += line
            check_size(len(whole))
    if not streamed:
        reader.add(bytes(whole))
    elif done and not reader.finish_reason:
        raise QuirkFound("the server's stream does not say if a reply is whole", Quirk.NO_STREAM)
    elif not reader.finish_reason:
        raise Transient("the model's reply ended early")
    return reader.completion()


class _Reader:
    def __init__(self, progress: Progress) -> None:
        self.finish_reason: str | None = None
        self._draft = Draft(progress)
        self._usage: dict[str, Any] = {}
        self._fingerprint: str | None = None
        self._begun = False

    def add(self, data: bytes) -> None:
        event = json.loads(data.decode(errors="replace"), strict=False)
        if event.get("error") or event.get("object") == "error":
            raise StreamError(data)
        self._usage = event.get("usage") or self._usage
        self._fingerprint = event.get("system_fingerprint") or self._fingerprint
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("error") or choice.get("finish_reason") in _BROKEN_OFF:
                raise StreamError(json.dumps(choice).encode())
            if choice.get("delta") is not None:
                self._draft.add(choice["delta"])
            elif choice.get("message") is not None:
                self._draft.add(choice["message"], whole=True)
            self._begun = True
            self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def completion(self) -> Completion:
        if not self._begun:
            raise Transient("the server sent a reply with no message in it")
        return Completion(self._draft.message(), self.finish_reason, self._usage, self._fingerprint)
