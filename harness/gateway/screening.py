"""Refusing a request that would have the provider reach a URL, or the account's stored data.

Tools are allowed by kind, so a new server-side tool is refused. Fields are refused by name, since
the agents add harmless ones with each release. No I/O.
"""

import re
from dataclasses import dataclass
from typing import Any

import jiter
from pydantic_core import to_json

from sandbox.gateway.messages import GatewayError, printable

_MOST_VALUES = 1_000_000  # parsed, a value can take fifty times its size
_OUTSIDE = "would have the provider reach outside the sandbox"
_STORED = "would read what the account has stored"
_FIELDS = {
    **dict.fromkeys(("mcp_servers", "web_search_options", "search_parameters"), _OUTSIDE),
    **dict.fromkeys(("plugins", "data_sources", "enable_search"), _OUTSIDE),
    **dict.fromkeys(("container", "conversation", "previous_response_id", "prompt"), _STORED),
    **dict.fromkeys(("vector_store_ids", "litellm_credential_name"), _STORED),
    **dict.fromkeys(
        ("api_base", "base_url", "extra_body", "extra_headers", "headers", "user_config"),
        "could make a proxy send the key elsewhere",
    ),
    "background": "would leave the reply uncounted",
}
_FIELD = re.compile(r"[a-z0-9_]+")  # some servers would take `Tools` for `tools`
# The agent runs these itself. A tool search looks only among the request's own tools.
_LOCAL_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|tool_search"
    r"|(bash|text_editor|computer|memory)_\d{8}|tool_search_tool_\w+"
)
_MODEL = re.compile(r"[ -~]{0,256}")
_SEARCHING_MODEL = re.compile(r"-search-(preview|api)|deep-research|:online")
_INLINE_SOURCES = ("base64", "text", "content")
# What these hold is the agent's own, and means nothing to the provider.
_DATA = {"input", "arguments", "input_schema", "parameters", "schema", "output_schema"}
_DATA |= {"input_examples", "metadata", "client_metadata"}


@dataclass(frozen=True)
class Screened:
    body: bytes  # what to send
    model: str
    fields: dict[str, Any]


def screen(path: str, body: bytes) -> Screened:
    """Raises GatewayError for a request that must not pass."""
    if len(body) > _MOST_VALUES and sum(map(body.count, b",[{")) > _MOST_VALUES:
        raise GatewayError(f"a request may hold at most {_MOST_VALUES:,} JSON values")
    try:  # if a key came twice, the provider might read the one that was not judged
        fields = jiter.from_json(body, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        raise GatewayError(f"the body is not plain JSON: {printable(str(error), 200)}") from None
    if not isinstance(fields, dict) or not isinstance(model := fields.get("model"), str):
        raise GatewayError("the body must be a JSON object that names a `model`")
    if not _MODEL.fullmatch(model):
        raise GatewayError(f"{_quoted(model)} is not a model's name")
    if _SEARCHING_MODEL.search(model):
        raise GatewayError(f"the model {_quoted(model)} {_OUTSIDE}")
    for name, value in fields.items():
        if not _FIELD.fullmatch(name):
            raise GatewayError(f"{_quoted(name)} is not a field of this API")
        if name in _FIELDS and value not in (None, False, []):
            raise GatewayError(f"`{name}` {_FIELDS[name]}")
    changed = _drop_web_search(fields) if "/responses" in path else False
    _check(fields)
    if isinstance(items := fields.get("input"), list):
        _check_items(items)
    if path.endswith("/chat/completions") and fields.get("stream"):
        options = fields.get("stream_options")
        options = options if isinstance(options, dict) else {}
        changed = options.get("include_usage") is not True
        fields["stream_options"] = options | {"include_usage": True}
    return Screened(to_json(fields) if changed else body, model, fields)


def _drop_web_search(fields: dict[str, Any]) -> bool:
    """Codex offers this tool in every request unless told not to, and works as well without it."""
    if not isinstance(tools := fields.get("tools"), list):
        return False
    fields["tools"] = [tool for tool in tools if _kind(tool) != "web_search"]
    return len(fields["tools"]) < len(tools)


def _check_items(items: list[Any]) -> None:
    for item in items:
        if isinstance(item, dict):
            if (item.get("type") or item.get("role") or "item_reference") == "item_reference":
                raise GatewayError(f"an item given by its id {_STORED}")
            _check(item)


def _check(part: dict[str, Any]) -> None:
    """Judge an object and all within it: tools, images and files may be at any depth."""
    for name, value in part.items():
        if name in _RULES and value:
            _RULES[name](value)
        if isinstance(value, str) or name in _DATA:
            continue
        for inner in value if isinstance(value, list) else (value,):
            if isinstance(inner, dict):
                _check(inner)


def _check_tools(tools: Any) -> None:
    for tool in tools if isinstance(tools, list) else (tools,):
        kind = _kind(tool)
        local_shell = kind == "shell" and _kind(tool.get("environment")) == "local"
        if not (local_shell or _LOCAL_TOOL.fullmatch(kind)):
            raise GatewayError(f"the tool {_quoted(kind)} would run outside the sandbox")


def _check_source(source: Any) -> None:
    if isinstance(source, dict) and _kind(source) not in _INLINE_SOURCES:
        raise GatewayError("an image or a document must be in the request, not at a URL or stored")


def _check_url(url: Any) -> None:
    url = url.get("url") if isinstance(url, dict) else url
    if not (isinstance(url, str) and url.startswith("data:")):
        raise GatewayError(f"a URL other than `data:` {_OUTSIDE}")


def _check_file_data(data: Any) -> None:
    if not isinstance(data, str) or ":" in data:  # base64 has no colon
        _check_url(data)


def _refuse_stored(_: Any) -> None:
    raise GatewayError(f"a file given by its id {_STORED}")


_RULES = {
    "tools": _check_tools,
    "definition": _check_tools,
    "source": _check_source,
    "file_data": _check_file_data,
    **dict.fromkeys(("image_url", "file_url", "audio_url", "video_url", "server_url"), _check_url),
    **dict.fromkeys(("file_id", "file_ids"), _refuse_stored),
}


def _kind(part: Any) -> str:
    return str(part.get("type") or "custom") if isinstance(part, dict) else "custom"


def _quoted(text: str) -> str:
    return f"`{printable(text, 80)}`"
