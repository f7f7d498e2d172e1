"""What hosted providers are sent. The scripted server answers in each one's own format."""

import json
from itertools import pairwise

import pytest

from harness.model import Model, ModelError, ModelSettings
from harness.model.scripted import ScriptedServer, call, status
from harness.runs.run import ActiveRun
from harness.task.definition import Budget
from harness.task.loading import load_task
from tests.model.toolbox import TOOLS
from tests.rig import spec

CLAUDE = "anthropic/claude-sonnet-4-5"
START = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "hello"}]
STALE = (
    "messages.1.content.0: Invalid `signature` in `thinking` block. "
    "The block is bound to a different conversation."
)


def claude(*commands):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]
    for command in commands:
        use = {"type": "tool_use", "id": f"toolu_{command.split()[-1]}", "name": "run_command"}
        content.append(use | {"input": {"command": command}})
    counts = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return status(
        200, body=reply | {"content": content, "stop_reason": "tool_use", "usage": counts}
    )


def gemini(command):
    use = {"functionCall": {"name": "run_command", "args": {"command": command}}}
    content = {"role": "model", "parts": [use | {"thoughtSignature": "signed"}]}
    return status(200, body={"candidates": [{"content": content}], "usageMetadata": {}})


def after(reply):
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "x"}
    return [*START, reply.message, result]


def run_with(project, server, name, **keys):
    model = {"name": name, "base_url": server.base_url}
    return ActiveRun.create(load_task(spec(project, model=model, **keys)))


def cached_prefixes(request):
    """A request's blocks, and how many of them each cache mark covers."""
    blocks = [*request["system"], *(b for m in request["messages"] for b in m["content"])]
    marks = [n for n, block in enumerate(blocks, 1) if block.pop("cache_control", None)]
    return blocks, marks


@pytest.mark.parametrize("by_base_url", [True, False])
def test_claude_gets_its_thinking_back_and_room_to_answer(monkeypatch, by_base_url):
    with ScriptedServer(lambda _: claude("ls")) as server:
        monkeypatch.setenv("ANTHROPIC_API_KEY", "the-real-one")
        monkeypatch.setenv("ANTHROPIC_API_BASE", server.base_url)
        url = server.base_url if by_base_url else None
        model = Model(ModelSettings(CLAUDE, url, reasoning_effort="low"))
        reply = model.complete(START, tools=TOOLS, timeout=60)
        model.complete(messages := after(reply), tools=TOOLS, stable=3, timeout=60)
    assert json.loads(reply.tool_calls[0].arguments) == {"command": "ls"}
    assert reply.prompt_tokens == 1100
    assert reply.cost == pytest.approx(100 * 3e-6 + 1000 * 3e-7 + 10 * 15e-6)
    assert ("the-real-one" in str(server.headers)) != by_base_url
    assert server.requests[1]["messages"][1]["content"][0]["signature"] == "signed"
    assert server.requests[1]["max_tokens"] >= 32_000
    assert "cache_control" not in str(messages)


def test_each_prompt_finds_all_that_the_one_before_it_cached(project):
    many = claude(*(f"echo {n}" for n in range(12)))
    script = [claude("echo a"), claude("echo b"), many, claude("echo c"), claude("echo d")]
    budget = {"turns": 5, "cost": 1}
    with ScriptedServer(script) as server, run_with(project, server, CLAUDE, budget=budget) as run:
        run.run()
    prompts = [cached_prefixes(request) for request in server.requests]
    assert len(prompts) == 5
    for (earlier, written), (later, marks) in pairwise(prompts):
        cached = written[-1]
        assert cached == len(earlier)
        assert later[:cached] == earlier[:cached]
        assert any(0 <= mark - cached < 20 for mark in marks)  # Claude looks no further back
        assert len(marks) <= 4


def test_thinking_that_claude_refuses_is_left_out_and_a_second_refusal_is_an_error():
    script = [claude("ls"), status(400, body=STALE), claude("ls"), status(400, body=STALE)]
    with ScriptedServer(script) as server:
        model = Model(ModelSettings(CLAUDE, server.base_url))
        messages = after(model.complete(START, tools=TOOLS, timeout=60))
        assert model.complete(messages, tools=TOOLS, timeout=60).tool_calls
        with pytest.raises(ModelError, match="refused its own earlier thinking"):
            model.complete(messages, tools=TOOLS, timeout=60)
    assert ["signed" in str(request) for request in server.requests] == [False, True, False, False]


@pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
def test_a_signature_goes_back_only_to_the_model_that_made_it(project):
    script = [gemini("echo one"), gemini("echo two"), call("give_up")]
    with (
        ScriptedServer(script) as server,
        run_with(project, server, "gemini/gemini-3-flash-preview", budget={"turns": 2}) as run,
    ):
        run.run()
        run.resume(Budget(turns=3), {"name": "gpt-4o", "base_url": server.base_url})
        run.run()
    _, own, other = map(str, server.requests)
    assert "signed" in own
    assert "signed" not in other and "echo two" in other
