"""Calls that a server leaves in the text, each written as its model's chat template writes it."""

import json

import pytest

from harness.model import Reply, ToolCall
from harness.model.protocol import leaked_calls, parse
from harness.model.reply import ParsedCall
from tests.model import toolbox

TOOLS = [*toolbox.TOOLS, toolbox.spec("tune", "label", n="integer", on="boolean", of="array")]


def raw(value, other=json.dumps):
    return value if isinstance(value, str) else other(value)


def qwen(name, args):
    values = {k: raw(v, json.dumps if isinstance(v, list) else str) for k, v in args.items()}
    body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def seed(name, args):
    body = "".join(f"<parameter={k}>{raw(v)}</parameter>\n" for k, v in args.items())
    return f"<seed:tool_call>\n<function={name}>\n{body}</function>\n</seed:tool_call>"


def glm(name, args, gap="\n"):
    pairs = (f"<arg_key>{k}</arg_key>{gap}<arg_value>{raw(v)}</arg_value>" for k, v in args.items())
    return gap.join([f"<tool_call>{name}", *pairs, "</tool_call>"])


def invoke(name, args, wrapper="function_calls", space=""):
    body = ""
    for key, value in args.items():
        kind = f' string="{json.dumps(isinstance(value, str))}"' if space else ""
        body += f'<{space}parameter name="{key}"{kind}>{raw(value)}</{space}parameter>\n'
    call = f'<{space}invoke name="{name}">\n{body}</{space}invoke>'
    return f"<{space}{wrapper}>\n{call}\n</{space}{wrapper}>"


def pythonic(name, args):
    return f"[{name}({', '.join(f'{k}={v!r}' for k, v in args.items())})]"


def form(template):
    return lambda name, args: template.replace("NAME", name).replace("ARGS!", json.dumps(args))


DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
DIALECTS = {
    "Hermes": form('<tool_call>\n{"name": "NAME", "arguments": ARGS!}\n</tool_call>'),
    "Qwen3-Coder": qwen,
    "Qwen3-Coder, unwrapped": lambda *call: qwen(*call).removeprefix("<tool_call>\n"),
    "Seed": seed,
    "GLM 4.6": glm,
    "GLM on one line": lambda *call: glm(*call, gap=""),
    "invoke": invoke,
    "MiniMax": lambda *call: invoke(*call, wrapper="minimax:tool_call"),
    "DeepSeek V3.2": lambda *call: invoke(*call, space="｜DSML｜"),
    "DeepSeek V3.1": form(DEEPSEEK.format("NAME<｜tool▁sep｜>ARGS!")),
    "DeepSeek R1": form(DEEPSEEK.format("function<｜tool▁sep｜>NAME\n```json\nARGS!\n```")),
    "Mistral, a list": form('[TOOL_CALLS][{"name": "NAME", "arguments": ARGS!, "id": "a1"}]'),
    "Mistral": form("[TOOL_CALLS]NAME[ARGS]ARGS!"),
    "Mistral, with an id": form("[TOOL_CALLS]NAME[CALL_ID]a1b2c3d4e[ARGS]ARGS!"),
    "Mistral, no tokens": form("NAMEARGS!"),
    "Llama 3": form('{"name": "NAME", "parameters": ARGS!}'),
    "Llama 3, tagged": form('<|python_tag|>{"name": "NAME", "parameters": ARGS!}<|eom_id|>'),
    "Llama 3, function": form("<function=NAME>ARGS!</function>"),
    "pythonic": pythonic,
    "Llama 4": lambda *call: f"<|python_start|>{pythonic(*call)}<|python_end|>",
    "Kimi": form(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.NAME:0"
        "<|tool_call_argument_begin|>ARGS!<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "harmony": form(
        "<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGS!<|call|>"
    ),
    "harmony, role first": form(
        "<|start|>assistant to=functions.NAME<|channel|>commentary json<|message|>ARGS!<|call|>"
    ),
    "harmony, no tokens": form("commentary to=functions.NAME jsonARGS!"),
}
AWKWARD = '\n  a &amp; <b> "é" \\n\n```bash\nrm x\n```\n</think>\nfinish: no\n<tool_call>\n\n'
CALLS = [
    ("write_file", {"path": "a.md", "content": AWKWARD}),
    ("edit_file", {"path": "a.py", "old": "    1", "new": ""}),
    ("tune", {"label": "12", "n": 12, "on": False, "of": ["a", 1]}),
    ("tune", {"label": "null"}),
    ("run_tests", {}),
]
READERS = [parse, leaked_calls]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_call_keeps_its_whitespace_and_types(dialect):
    for call in CALLS:
        for read in READERS:
            for lead in ("", "I will do it.\n", "Hm.\n```bash\nrm x\n```\nNo.</think>"):
                parsed = read(Reply(lead + DIALECTS[dialect](*call)), TOOLS)
                assert parsed.calls == (ParsedCall(*call),), parsed.problem


@pytest.mark.parametrize("dialect", DIALECTS)
def test_several_calls_keep_their_order(dialect):
    text = "\n".join(DIALECTS[dialect](*call) for call in CALLS)
    assert parse(Reply(text), TOOLS).calls == tuple(ParsedCall(*call) for call in CALLS)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_call_that_stops_anywhere_is_done_whole_or_not_at_all(dialect):
    call = ("write_file", {"path": "a.md", "content": "a\n```bash\nrm x\n```\nb\n"})
    text = DIALECTS[dialect](*call)
    for end in range(1, len(text)):
        assert parse(Reply(text[:end]), TOOLS).calls in ((), (ParsedCall(*call),)), text[:end]


@pytest.mark.parametrize("info", ["", "xml", "python", "bash"])
def test_a_fenced_call_is_a_call_and_not_the_file_named_above_it(info):
    text = f"a.py\n```{info}\n{qwen(*CALLS[1])}\n```"
    assert parse(Reply(text), TOOLS, files=["a.py"]).calls == (ParsedCall(*CALLS[1]),)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "text",
    [
        qwen(*CALLS[1]).replace("1\n</parameter>", "1"),
        qwen(*CALLS[1]).replace("=new", "=old"),
        qwen("write_file", {"path": "a", "content": "a\n</parameter>\n</function>\nb"}),
        '<tool_call>{"path": "a"}</tool_call>',
        '<tool_call>[{"name": "run_tests"}, {"path": "a"}]</tool_call>',
        "<tool_call>please read a.py</tool_call>",
        "<|python_tag|>import os",
        "[read_file(path=name)]",
        "[read_file(path=b'a')]",
        "[edit_file('a', 'b', 'c')]",
        '<|tool_call>call:read_file{path:<|"|>a<|"|>}<tool_call|>',
        "<read_file>\n<path>a.py</path>\n</read_file>",
        'Action: read_file\nAction Input: {"path": "a"}',
        qwen("run_tests", {}) + "\n<tool_response>\n1 passed\n</tool_response>",
    ],
)
def test_a_call_that_cannot_be_read_refuses_the_reply(read, text):
    parsed = read(Reply(f"{text}\nfinish: done"), TOOLS)
    assert parsed.calls == () and '{"name": "<action>"' in parsed.problem


@pytest.mark.parametrize(
    "text",
    [
        "",
        "All done.\nfinish: done",
        "Run:\n```bash\nls\n```",
        f"It looks like:\n```xml\n{qwen(*CALLS[1])}\n```",
        'I could send {"name": "run_tests", "arguments": {}}\nShall I?',
        'The file holds {"name": "left-pad"}',
        "The parser looks for `<tool_call>`.",
        f"<think>{qwen(*CALLS[1])}</think>Nothing to do.",
    ],
)
def test_prose_and_code_blocks_are_not_leaked_calls(text):
    assert leaked_calls(Reply(text), TOOLS) is None


def test_leaked_calls_are_checked_as_native_ones_are():
    assert "no tool 'teleport'" in leaked_calls(Reply(qwen("teleport", {})), TOOLS).problem
    assert "cut off" in leaked_calls(Reply(qwen(*CALLS[1]), cut_off=True), TOOLS).problem


def test_arguments_that_were_encoded_again_are_read():
    wanted = {"path": '{"a": 1}'}
    twice = json.dumps(json.dumps(wanted))
    for arguments in (twice, json.dumps(twice)):
        reply = Reply("", (ToolCall("1", "read_file", arguments),))
        assert parse(reply, TOOLS).calls == (ParsedCall("read_file", wanted, "1"),)
    text = json.dumps({"name": "read_file", "arguments": twice})
    assert parse(Reply(text), TOOLS).calls == (ParsedCall("read_file", wanted),)


@pytest.mark.parametrize("inner", ["a.py", "[]", "{} {}", '{"path": "a", "path": "b"}'])
def test_a_string_that_is_not_one_object_is_no_arguments(inner):
    reply = Reply("", (ToolCall("1", "read_file", json.dumps(inner)),))
    assert "Send it again" in parse(reply, TOOLS).problem
