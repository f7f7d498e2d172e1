"""Parse a reply into calls, by either protocol. Pure, and linear in the size of the reply.

The text protocol's modules are slow to import, and most runs never need them.
"""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

from harness.model.errors import Malformed
from harness.model.jsontext import arguments_in
from harness.model.reply import Parsed, ParsedCall, Reply, ToolCall, ToolSpec
from harness.model.text.calls import tool_name
from sandbox.wording import advice

MAX_CALLS = 64

# Placeholders stand in angle brackets, so that a model that copies one does nothing.
_FORMS = {
    "write_file": "To change or create a file, send its whole new text, or in Python just the "
    "functions that change:\n"
    "```<language> path=<path>\n<code>\n```",
    "run_command": "To run a command:\n```bash\n<command>\n```",
}
_ADVICE = "Keep prose short. Send no usage examples or expected output."
_CUT_OFF = "Your reply was cut off by the token limit, so nothing was done. Make a smaller change."


def parse(
    reply: Reply,
    tools: Sequence[ToolSpec],
    *,
    files: Collection[str] = (),
    focus: Mapping[str, str] = MappingProxyType({}),
) -> Parsed:
    """Parse a reply's native calls, or else its text. One bad call rejects the whole reply.

    `files` are the paths that exist. `focus` maps the files that the prompt shows whole to their
    text; a code block for any other file must name it.
    """
    specs = {tool.name: tool for tool in tools}
    try:
        if reply.tool_calls:
            calls = _native(reply)
        elif reply.text.strip():
            from harness.model.text.reader import read_text

            calls = read_text(reply.text, specs, files, focus, cut_off=reply.cut_off)
        elif reply.cut_off:
            raise Malformed("Your reply hit the token limit before it said anything. Think less.")
        else:
            raise Malformed("Your reply was empty. Reply with an action.")
        _check(calls, specs)
    except Malformed as problem:
        return Parsed(problem=str(problem))
    return Parsed(tuple(calls))


def leaked_calls(reply: Reply, tools: Sequence[ToolSpec]) -> Parsed | None:
    """Parse the calls that a server left in a reply's text, or return None if there are none.

    This is for a model that is known to call tools, so its code blocks are only illustrations. So
    is a call with no markup around it, if more text follows.
    """
    from harness.model.text import dialects
    from harness.model.text.pieces import split

    specs = {tool.name: tool for tool in tools}
    try:
        pieces = split(reply.text, specs, cut_off=reply.cut_off)
        calls: list[ParsedCall] = []
        last = True
        for piece in reversed(pieces):
            if not isinstance(piece, dialects.Calls):
                last = False
            elif piece.marked or last:
                calls[:0] = piece.calls
        if calls and reply.cut_off:
            raise Malformed(_CUT_OFF)
        _check(calls, specs)
    except Malformed as problem:
        if not dialects.starts(specs).search(reply.text):
            return None
        return Parsed(problem=_CUT_OFF if reply.cut_off else str(problem))
    return Parsed(tuple(calls)) if calls else None


def instructions(tools: Sequence[ToolSpec]) -> str:
    """Describe the text protocol for the system prompt. It mentions only the tools given."""
    names = {tool.name for tool in tools}
    parts = [form for name, form in _FORMS.items() if name in names]
    rest = [tool for tool in tools if tool.name not in _FORMS]
    if lines := [
        tool.name + "".join(f": <{name}>" for name in tool.required)
        for tool in rest
        if len(tool.required) <= 1
    ]:
        parts.append("Other actions are one line each:\n" + "\n".join(lines))
    if others := [f"{t.name}({', '.join(t.required)})" for t in rest if len(t.required) > 1]:
        parts.append(
            f'For {", ".join(others)}, send JSON: {{"name": "<action>", "arguments": {{...}}}}'
        )
    return "\n\n".join([*parts, _ADVICE])


def _native(reply: Reply) -> list[ParsedCall]:
    if reply.cut_off:  # some servers close truncated JSON, so valid arguments prove nothing
        raise Malformed(_CUT_OFF)
    return [_native_call(call) for call in reply.tool_calls]


def _native_call(call: ToolCall) -> ParsedCall:
    try:
        return ParsedCall(tool_name(call.name), arguments_in(call.arguments), call.id)
    except Malformed as error:
        raise Malformed(f"In your call to {call.name[:60]}, {error}. Send it again.") from None


def _check(calls: Sequence[ParsedCall], specs: Mapping[str, ToolSpec]) -> None:
    if len(calls) > MAX_CALLS:
        raise Malformed(f"Your reply holds {len(calls)} actions. Send at most {MAX_CALLS}.")
    for call in calls:
        if call.tool not in specs:
            raise Malformed(f"There is no tool {call.tool[:60]!r} here{advice(call.tool, specs)}")
