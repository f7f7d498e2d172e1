"""Ask the configured server, and no other, what it is and what it serves."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.model import transport
from harness.model.ollama import Ollama, describe
from harness.model.progress import Progress

_SECONDS = 3


@dataclass(frozen=True)
class ServerInfo:
    window: int | None = None
    takes_tools: bool | None = None
    lists_whole_name: bool = False  # so what looks like a provider is part of the model's name
    ollama: Ollama | None = None


def ask_server(
    base_url: str,
    key: str,
    names: tuple[str, str],
    wanted: int | None,
    cancel: threading.Event | None = None,
    seconds: float | None = None,
) -> ServerInfo:
    """Look up a model by its `names`, with and without a provider. `wanted` is a window."""
    pages: dict[str, Any] = {}
    root = base_url.removesuffix("/v1")

    async def fetch(name: str, url: str, body: Any = None) -> None:
        pages[name] = await transport.get_json(url, key, body)

    async def fetch_ollama() -> None:
        await fetch("version", f"{root}/api/version")
        if isinstance(_at(pages, "version", "version"), str):
            shown = [fetch(name, f"{root}/api/show", {"model": name}) for name in set(names)]
            await asyncio.gather(fetch("loaded", f"{root}/api/ps"), *shown)

    async def fetch_all() -> None:
        await asyncio.gather(
            fetch("models", f"{base_url}/models"), fetch("props", f"{root}/props"), fetch_ollama()
        )

    with suppress(TimeoutError):
        transport.run(fetch_all, Progress(seconds or _SECONDS), cancel)
    return _as_ollama(root, pages, names, wanted) or _as_compatible(pages, names)


def _as_ollama(
    root: str, pages: dict[str, Any], names: tuple[str, str], wanted: int | None
) -> ServerInfo | None:
    name = next((name for name in names if _at(pages, name, "details") is not None), None)
    if name is None:
        return None
    loaded = _find(_at(pages, "loaded", "models"), "name", name, f"{name}:latest")
    size = _first_size(_at(loaded, "context_length"))
    found = describe(root, pages["version"]["version"], pages[name], size, wanted)
    return ServerInfo(found.window, found.takes_tools, name == names[0], found)


def _as_compatible(pages: dict[str, Any], names: tuple[str, str]) -> ServerInfo:
    props, listed = pages.get("props"), _at(pages, "models", "data")
    entry = _find(listed, "id", *names)
    if isinstance(listed, list) and len(listed) == 1:  # a server with one model answers to any name
        entry = listed[0]
    # llama.cpp also lists n_ctx_train, which is what the model could take and not what is served.
    window = _first_size(
        _at(props, "default_generation_settings", "n_ctx"),
        _at(entry, "max_model_len"),
        _at(entry, "meta", "n_ctx"),
        _at(entry, "context_length"),
    )
    accepted = _at(entry, "supported_parameters")  # OpenRouter's
    takes_tools = "tools" in accepted if isinstance(accepted, list) else _takes_tools(props)
    return ServerInfo(window, takes_tools, _at(entry, "id") == names[0])


def _find(listed: Any, key: str, *values: str) -> Any:
    entries = listed if isinstance(listed, list) else []
    return next((one for value in values for one in entries if _at(one, key) == value), None)


def _first_size(*sizes: Any) -> int | None:
    return next((size for size in sizes if type(size) is int and size > 0), None)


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
