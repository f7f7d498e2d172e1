"""Ask the configured server, and no other, for its context window and tool support."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.model import transport

_SECONDS = 3


@dataclass(frozen=True)
class ServerInfo:
    window: int | None = None
    takes_tools: bool | None = None


def ask_server(base_url: str, model: str, key: str) -> ServerInfo:
    pages: dict[str, Any] = {}

    async def fetch(name: str, root: str) -> None:
        pages[name] = await transport.get_json(f"{root}/{name}", key)

    async def fetch_both() -> None:
        await asyncio.gather(
            fetch("models", base_url), fetch("props", base_url.removesuffix("/v1"))
        )

    with suppress(TimeoutError):
        transport.run(fetch_both, _SECONDS, None)
    props, entry = pages.get("props"), _entry(_at(pages, "models", "data"), model)
    # llama.cpp also lists n_ctx_train, which is what the model could take and not what is served.
    sizes = (
        _at(props, "default_generation_settings", "n_ctx"),
        _at(entry, "max_model_len"),
        _at(entry, "meta", "n_ctx"),
        _at(entry, "context_length"),
    )
    window = next((size for size in sizes if type(size) is int and size > 0), None)
    return ServerInfo(window, _takes_tools(props))


def _entry(listed: Any, model: str) -> Any:
    if not isinstance(listed, list):
        return None
    if len(listed) == 1:  # a server with one model answers to any name
        return listed[0]
    return next((entry for entry in listed if _at(entry, "id") == model), None)


def _takes_tools(props: Any) -> bool | None:
    stated = _at(props, "chat_template_caps", "supports_tools")
    if isinstance(stated, bool):
        return stated
    template = _at(props, "chat_template_tool_use") or _at(props, "chat_template")
    return "tool" in template if template and isinstance(template, str) else None


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
