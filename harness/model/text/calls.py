"""Tool calls that are written out: as JSON, or as one line such as `finish: all done`."""

import re
from collections.abc import Mapping
from typing import Any

from harness.model.errors import Malformed
from harness.model.jsontext import arguments_in
from harness.model.reply import ParsedCall, ToolSpec

ENDINGS = ("finish", "complete_step", "give_up")
AS_JSON = 'as JSON: {"name": "<action>", "arguments": {...}}'

_LINE = re.compile(r"[*`]{0,3}(\w{1,64})[*`]{0,3}(?:\.|:\**(.*)|\((.*)\)`?)?")
_QUOTED = re.compile(r"""(?:\w+ ?= ?)?(?:"([^"\\]*)"|'([^'\\]*)')""")
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "input", "action_input")


def is_placeholder(text: str) -> bool:
    return bool(re.fullmatch(r"<[a-z_ ]{1,30}>", text.strip()))


def tool_name(written: str) -> str:
    """A tool's name without the namespace or the special tokens that some models add to it."""
    return written.partition("<|")[0].removeprefix("functions.")


def line_call(line: str, tools: Mapping[str, ToolSpec]) -> ParsedCall | None:
    """`tool`, `tool: value` or `tool("value")`, for a tool that needs one argument at most."""
    found = _LINE.fullmatch(line.strip())
    if not found:
        return None
    # "Search: ..." is ordinary prose, but "FINISH" can mean only one thing.
    name = found[1].lower() if found[1].lower() in ENDINGS else found[1]
    if name not in tools:
        return None
    value = (found[2] or found[3] or "").strip()
    if quoted := _QUOTED.fullmatch(value):
        value = quoted[1] or quoted[2] or ""
    elif found[3] and name not in ENDINGS:
        return None
    elif value.count("`") == 2 and value[0] == value[-1] == "`":
        value = value[1:-1]
    return simple_call(tools[name], value)


def simple_call(tool: ToolSpec, value: str) -> ParsedCall | None:
    if is_placeholder(value) or len(tool.required) > 1:
        return None
    if tool.required and not value and tool.name not in ENDINGS:
        return None
    names = tool.required or (
        tuple(tool.parameters.get("properties", ())) if tool.name in ENDINGS else ()
    )
    return ParsedCall(tool.name, dict.fromkeys(names[:1], value))


def json_calls(value: Any, tools: Mapping[str, ToolSpec]) -> list[ParsedCall]:
    """The calls that `value` spells, in the shapes that models use; none if it is just data."""
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    calls = [_json_call(item, tools) for item in (value if isinstance(value, list) else [value])]
    if any(calls) and not all(calls):
        raise Malformed("an item of the list names no tool")
    return [call for call in calls if call]


def _json_call(item: Any, tools: Mapping[str, ToolSpec]) -> ParsedCall | None:
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("function"), dict):
        item = item["function"]
    key = next((key for key in _NAME_KEYS if isinstance(item.get(key), str)), None)
    if key is None or is_placeholder(item[key]):
        return None
    name, rest = tool_name(item[key]), {other: item[other] for other in item if other != key}
    holder = next((key for key in _ARGUMENT_KEYS if key in rest), None)
    if holder is None:
        return ParsedCall(name, rest) if name in tools else None
    return ParsedCall(name, arguments_in(rest[holder] or None))
