"""Tool calls in a model's own markup, which a server that does not parse it leaves in the text."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.model.errors import Malformed
from harness.model.jsontext import arguments_in, decode_at
from harness.model.reply import ParsedCall, ToolSpec
from harness.model.text.calls import AS_JSON, json_calls, tool_name
from sandbox.python_source import parse

Tools = Mapping[str, ToolSpec]

_NAME = r"(?P<name>[\w.-]{1,80}+)"
_SPACE = r"(?:\w{1,12}:|｜DSML｜ ?)?"  # a tag's namespace
_WRAPPER = rf"{_SPACE}(?i:tool_?calls?|function_?calls?|tool_use|tool_code)"
_OPENER = (
    rf"<{_WRAPPER}>|\[TOOL_(?:CALLS?|REQUEST)\]|<｜tool▁calls?▁begin｜>|functools(?=\[)"
    r"|<\|(?:tool_calls?(?:_section)?(?:_begin|_start)?|python_(?:tag|start)|START_ACTION)\|>"
)
_CLOSER = (
    rf"</{_WRAPPER}>|</function>|\[(?:/TOOL_CALLS?|END_TOOL_REQUEST)\]|<｜tool▁calls?▁end｜>"
    r"|<\|(?:/tool_calls?|tool_calls?(?:_section)?_end|python_end|END_ACTION|call)\|>"
)
_RECIPIENT = r"(?:(?:commentary|analysis|assistant) to=|\bto=(?=functions\.))"
# Any of these in prose is a call, or what is left of one: it is read, or the reply is refused.
_MARKUP = (
    rf"{_OPENER}|{_CLOSER}|{_RECIPIENT}|<function(?: name)?=|</?{_SPACE}(?:invoke|parameter)\b"
    r"|</?arg_(?:key|value)>|<[|｜]/?(?:tool|action|DSML)|<(?:tool_call|start_function_call)\b"
    r"|<(?:tool_response|function_results)>|\[(?:ARGS|TOOL_RESULTS)\]|^Action Input:"
    r"|<(?:write_to_file|replace_in_file|apply_diff|execute_\w{1,20}|use_mcp_tool)>"
)
_JSON = (
    r'(?:\[\s{0,40})?\{\s{0,40}"'
    r'(?:name|tool|tool_name|tool_calls|function|type|action|arguments|parameters|id)"\s{0,9}:'
)
_OPENERS = re.compile(rf"(?:(?:{_OPENER})\s*+)*+")
_CLOSERS = re.compile(rf"(?:\s*+(?:{_CLOSER}|;))*+")
_FENCE_OPEN, _FENCE_CLOSE = re.compile(r"\s*+(```\w*+\s*+)?"), re.compile(r"(?:\s*+```)?")

# What stands between a tool's name and a JSON object of its arguments.
_HEADERS = tuple(
    re.compile(header)
    for header in (
        rf"function<｜tool▁sep｜>{_NAME}",  # DeepSeek V3 and R1
        rf"{_NAME}<｜tool▁sep｜>",  # DeepSeek V3.1
        rf"{_NAME}(?::\d++)?\s*+<\|tool_call_argument_begin\|>",  # Kimi
        rf"{_NAME}(?:\[CALL_ID\]\w++)?\[ARGS\]",  # Mistral
        rf"{_RECIPIENT}{_NAME}(?: |<\|(?:channel|constrain|message)\|>|commentary|json|code)*+",
        rf"<function={_NAME}>(?=\s*+\{{)",  # Llama 3.1
        rf"{_NAME}(?=\s*+\{{)",  # Mistral, without its special tokens
    )
)
_PYTHON_START = re.compile(r"(?:\[\s*+)?[\w.]++\(")
_PYTHON_TOKEN = re.compile(
    r"""(?s:'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\")"""
    r"""|'(?:\\.|[^\\'\n])*+'|"(?:\\.|[^\\"\n])*+"|(?P<open>[(\[{])|(?P<close>[)\]}])"""
    r"""|(?P<stray>['"])"""
)
_WORDS = {"true": True, "false": False, "null": None, "none": None}


@dataclass(frozen=True)
class Calls:
    calls: tuple[ParsedCall, ...]
    marked: bool  # by markup; plain JSON or Python could also be an illustration


class _Xml:
    """A dialect that gives each argument as raw text between tags. Nothing in it is escaped."""

    def __init__(self, call: str, key: str, value_end: str, call_end: str) -> None:
        self.call = re.compile(call)
        self.key = re.compile(rf"\s*+{key}")
        self.any_key = re.compile(key)
        self.value_end = re.compile(rf"{value_end}(?=\s*+(?:{key}|{call_end}))")
        self.call_end = re.compile(rf"\s*+{call_end}")


_QWEN = _Xml(rf"<function={_NAME}>", rf"<parameter={_NAME}>", "</parameter>", "</function>")
_INVOKE = _Xml(
    rf"""<{_SPACE}invoke name=["']?{_NAME}["']?>""",
    rf"""<{_SPACE}parameter name=["']?{_NAME}["']?(?: string="(?:true|false)")?>""",
    rf"</{_SPACE}parameter>",
    rf"</{_SPACE}invoke>",
)
_GLM = _Xml(
    rf"{_NAME}(?=\s*+(?:<arg_key>|</tool_call>))",
    rf"<arg_key>{_NAME}</arg_key>\s*+<arg_value>",
    "</arg_value>",
    "</tool_call>",
)


def starts(tools: Tools) -> re.Pattern[str]:
    """A pattern for the places where a call may start. Markup in backticks is only a mention."""
    names = "|".join(map(re.escape, tools)) or "(?!)"
    return re.compile(
        rf"(?P<markup>(?<!`)(?:{_MARKUP}|^<(?:{names})[ />]|\b(?:{names})\[(?:ARGS|CALL_ID)\]))"
        rf"|(?P<json>{_JSON})"
        rf"|^ ?(?:\[\s{{0,40}}(?:{names})\("
        rf"|(?:functions\.)?(?:{names})(?:\(\s{{0,40}}\w{{1,64}} ?=|\{{\s{{0,40}}[\"}}]))",
        re.M,
    )


def read_at(text: str, start: re.Match[str], tools: Tools) -> tuple[Calls, int]:
    """The calls at a match of `starts`, and where they end. JSON that is only data has none."""
    position = _skip(_OPENERS, text, start.start() + start[0].startswith(" "))
    wrapper = text[start.start() : position]
    try:
        calls, position = _body(text, position, wrapper, tools)
        if not calls and not start["json"]:
            raise Malformed("no tool is named")
    except Malformed as error:
        raise Malformed(
            f"In your call at {text[start.start() :][:40]!r}, {error}, so nothing was done. "
            f"Send it again, whole, {AS_JSON}."
        ) from None
    return Calls(tuple(calls), bool(start["markup"])), _skip(_CLOSERS, text, position)


def _body(text: str, position: int, wrapper: str, tools: Tools) -> tuple[list[ParsedCall], int]:
    for header in _HEADERS:
        if found := header.match(text, position):
            value, position = _json_at(text, found.end())
            return [ParsedCall(tool_name(found["name"]), arguments_in(value))], position
    for xml in (_QWEN, _INVOKE, _GLM):
        if found := xml.call.match(text, position):
            # Qwen's template puts each value on lines of its own. Seed's has the same tags without.
            return _xml_call(text, found, xml, tools, xml is _QWEN and "seed:" not in wrapper)
    if _PYTHON_START.match(text, position):
        return _python_calls(text, position, tools)
    if text.startswith(("{", "[", "```"), position):
        value, position = _json_at(text, position)
        return json_calls(value, tools), position
    raise Malformed("the markup is not a call that can be read")


def _json_at(text: str, position: int) -> tuple[Any, int]:
    fence = _FENCE_OPEN.match(text, position)
    value, position = decode_at(text, fence.end() if fence else position)
    return value, _skip(_FENCE_CLOSE, text, position) if fence and fence[1] else position


def _xml_call(
    text: str, call: re.Match[str], xml: _Xml, tools: Tools, padded: bool
) -> tuple[list[ParsedCall], int]:
    name, position = tool_name(call["name"]), call.end()
    schemas = tools[name].parameters.get("properties", {}) if name in tools else {}
    args: dict[str, Any] = {}
    while opening := xml.key.match(text, position):
        key, end = opening["name"], xml.value_end.search(text, opening.end())
        if not end or xml.any_key.search(text, opening.end(), end.start()):
            raise Malformed(f"it is not clear where `{key}` ends")
        if key in args:
            raise Malformed(f"`{key}` is given twice")
        value, position = text[opening.end() : end.start()], end.end()
        if padded:
            value = value.removeprefix("\n").removesuffix("\n")
        args[key] = value.strip() if key == "path" else _typed(value, schemas.get(key, {}))
    if not (end := xml.call_end.match(text, position)):
        raise Malformed("a closing tag is missing")
    return [ParsedCall(name, args)], end.end()


def _typed(text: str, schema: Mapping[str, Any]) -> Any:
    """Raw text as its schema's type. Text that does not fit is left for the tool to refuse."""
    kinds = (option.get("type", "string") for option in schema.get("anyOf", [schema]))
    if any("string" in kind for kind in kinds):
        return text
    word = text.strip()
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    with suppress(Malformed):
        value, end = decode_at(word, 0)
        return value if end == len(word) else text
    return text


def _python_calls(text: str, start: int, tools: Tools) -> tuple[list[ParsedCall], int]:
    """Read `[tool(name=literal), ...]`, or one such call. It is only parsed, never run."""
    depth, end = 0, start
    for token in _PYTHON_TOKEN.finditer(text, start):
        depth, end = depth + bool(token["open"]) - bool(token["close"]), token.end()
        if token["stray"] or not depth:
            break
    match parse(text[start:end]):
        case ast.Module(body=[ast.Expr(value=value)]):
            nodes = value.elts if isinstance(value, ast.List) else [value]
            return [_python_call(node, tools) for node in nodes], end
    raise Malformed("the Python is not valid")


def _python_call(node: ast.expr, tools: Tools) -> ParsedCall:
    if isinstance(node, ast.Call):
        with suppress(ValueError, TypeError, RecursionError):
            name = tool_name(ast.unparse(node.func))
            required = tools[name].required if name in tools else ()
            pairs = [(one.arg, one.value) for one in node.keywords]
            if node.args:  # by position, only a tool's one required argument is certain
                pairs += zip(required, node.args[:1] if len(node.args) == 1 else (), strict=True)
            args = {key: _literal(value) for key, value in pairs if key}
            if len(args) == len(node.args) + len(node.keywords):
                return ParsedCall(name, decode_at(json.dumps(args), 0)[0])
    raise Malformed("each argument must be named once, and be a plain value")


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in _WORDS:
        return _WORDS[node.id]
    return ast.literal_eval(node)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
