"""What every provider is sent and sends back, against mocks that enforce their rules."""

import json
import threading
from itertools import pairwise

import pytest

from harness.model import ModelError
from harness.model.scripted import call, calls, say, status
from tests.model.mocks import (
    PROVIDERS,
    Anthropic,
    Bedrock,
    Gemini,
    Ollama,
    OpenAIChat,
    OpenAIResponses,
    OpenRouter,
    ended_early,
    held,
    openrouter,
    refuse,
)
from tests.model.toolbox import TOOLS

pytestmark = pytest.mark.filterwarnings(  # from within litellm
    "ignore:.*`ReadOnly` qualifier", "ignore:Accessing the 'model_.*fields' attribute"
)
every_provider = pytest.mark.parametrize("provider", PROVIDERS)
every_claude = pytest.mark.parametrize("provider", [Anthropic, Bedrock])

START = ({"role": "system", "content": "Rules."}, {"role": "user", "content": "hello"})
READ = call("read_file", path="a\u2028é.py")
MANY = calls(*(call("run_command", command=f"echo {n}") for n in range(12)))
TURNS = [
    READ,
    calls(say("Both.\n\n"), READ, call("run_tests")),
    say("Hm."),
    MANY,
    READ,
    say("Done."),
]


def step(model, messages):
    """Get a reply, and add it and its results to `messages`, as the log would give them back."""
    reply = model.complete(messages, tools=TOOLS, stable=len(messages), timeout=60)
    messages.append(json.loads(json.dumps(reply.message, sort_keys=True)))
    messages += [{"role": "tool", "tool_call_id": c.id, "content": "x"} for c in reply.tool_calls]
    if len(reply.tool_calls) != 1:
        messages.append({"role": "user", "content": "Go on."})
    return reply


def converse(model, turns):
    messages = list(START)
    return [step(model, messages) for _ in range(turns)]


def thoughts(mock):
    """How many thinking blocks each accepted prompt held."""
    return [sum(block.get("type") == "thinking" for _, block in one) for one in mock.prompts]


@every_provider
def test_a_conversation_breaks_no_rule_and_each_request_extends_the_last(provider):
    with provider(TURNS) as mock:
        replies = converse(mock.client(), len(TURNS))
    assert (mock.violations, mock.breaks(), len(mock.requests)) == ([], [], len(TURNS))
    for turn, reply in zip(TURNS, replies, strict=True):
        made = [{"tool": c.name, "args": json.loads(c.arguments)} for c in reply.tool_calls]
        assert (reply.text, made) == (turn.get("say") or "", turn.get("calls", []))
        assert not (reply.cut_off or reply.refusal or reply.estimated or reply.tools_dropped)
        assert (reply.cost is None) == (provider is Ollama)


@every_claude
def test_claude_gets_all_its_thinking_back_and_finds_the_last_prompt_in_its_cache(provider):
    with provider(TURNS) as mock:
        replies = converse(mock.client(reasoning_effort="low"), len(TURNS))
    assert thoughts(mock) == [0, 1, 3, 4, 5, 6]
    uncached = [a.prompt_tokens - b.cached_tokens for a, b in pairwise(replies)]
    assert set(uncached) == {3}  # what the mock adds after the last mark
    assert replies[-1].cost < replies[-1].prompt_tokens * 1e-6


@pytest.mark.parametrize(
    ("provider", "mark"),
    [(OpenAIResponses, "encrypted_content"), (Gemini, "thoughtSignature"), (Ollama, "thinking")],
)
def test_reasoning_goes_back(provider, mark):
    with provider([READ] * 3) as mock:
        converse(mock.client(), 3)
    assert [json.dumps(prompt).count(f'"{mark}"') for prompt in mock.prompts] == [0, 1, 2]


@every_claude
def test_a_changed_prompt_costs_one_rejection_and_only_the_thinking_after_the_change(provider):
    with provider(lambda _: READ) as mock:
        model, messages = mock.client(), list(START)
        for turn in range(7):
            if turn == 2:
                messages[1] = {"role": "user", "content": "changed"}
            if turn == 5:  # the result of the call before the last
                messages[-3] = messages[-3] | {"content": "shortened"}
            step(model, messages)
    assert len(mock.violations) == 1
    assert thoughts(mock) == [0, 1, 0, 1, 2, 2, 3]
    assert mock.breaks() == [2, 5]


@pytest.mark.parametrize("provider", [one for one in PROVIDERS if one is not Ollama])
def test_a_refusal_is_not_a_token_limit(provider):
    with provider([refuse(), say("ok")]) as mock:
        refused, later = converse(mock.client(), 2)
    assert refused.refusal and not refused.cut_off
    assert (later.text, later.refusal, mock.violations) == ("ok", None, [])


@every_provider
def test_a_token_limit_is_not_a_refusal(provider):
    with provider([say("half", cut_off=True)]) as mock:
        (reply,) = converse(mock.client(), 1)
    assert (reply.text, reply.cut_off, reply.refusal) == ("half", True, None)


@every_provider
def test_a_stream_that_ends_early_is_never_a_reply(provider):
    with provider([ended_early(say("half")), ended_early(READ), say("whole")]) as mock:
        (reply,) = converse(mock.client(), 1)
    assert (reply.text, reply.tool_calls, len(mock.requests)) == ("whole", (), 3)


@every_provider
def test_an_outage_outlasts_five_retries(provider):
    with provider([*[status(503)] * 7, say("back")]) as mock:
        assert converse(mock.client(), 1)[0].text == "back"


@every_provider
def test_a_rejection_gives_the_providers_reason(provider):
    with (
        provider([status(400, body="no can do")]) as mock,
        pytest.raises(ModelError, match=r"rejected the request \(HTTP 400: .*no can do\)"),
    ):
        converse(mock.client(), 1)


@every_provider
def test_a_reply_is_seen_as_it_comes(provider, monkeypatch):
    monkeypatch.setattr("harness.model.progress._REPORT_SECONDS", 0)
    seen = threading.Event()

    def watch(tail):
        if "run_command" in tail and "make make" in tail:
            seen.set()

    with provider([held(seen, call("run_command", command="make make"))]) as mock:
        reply = mock.client().complete(START, tools=TOOLS, timeout=30, on_progress=watch)
    assert seen.is_set() and reply.tool_calls


def test_bedrock_lets_claude_write_a_large_file():
    with Bedrock([call("write_file", path="a", content="\x01" * 2800)]) as mock:
        (reply,) = converse(mock.client(), 1)
    assert reply.completion_tokens > 4096 and not reply.cut_off


def test_openrouter_tells_the_cost_and_the_window_of_an_unlisted_model(monkeypatch):
    with OpenRouter([READ]) as mock:
        monkeypatch.setenv("OPENROUTER_API_KEY", "dummy")
        monkeypatch.setenv("OPENROUTER_API_BASE", mock.base_url)
        model = mock.client(base_url=None)
        assert model.has_price() and model.known_to_call_tools() and model.window() == 1_000_000
        assert converse(model, 1)[0].cost == openrouter.COST
    assert json.dumps(mock.requests).count("cache_control") == 2


@pytest.mark.parametrize("provider", [OpenAIChat, OpenAIResponses])
def test_openais_cached_tokens_are_counted_and_cheap(provider):
    with provider([READ, READ]) as mock:
        first, second = converse(mock.client(), 2)
    assert (first.cached_tokens, second.cached_tokens) == (0, first.prompt_tokens)
    assert second.cost < first.cost


def test_a_model_that_takes_tools_only_through_responses_is_moved_there():
    with OpenAIResponses([READ, READ], name="gpt-6.2-sol") as mock:
        assert all(reply.tool_calls for reply in converse(mock.client(), 2))
    assert mock.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


def test_a_deployment_under_its_own_name_gets_the_newer_token_limit():
    with OpenAIChat([READ], name="ours") as mock:
        converse(mock.client(max_tokens=500), 1)
    assert mock.requests[-1]["max_completion_tokens"] == 500


@pytest.mark.parametrize(
    ("provider", "name", "key", "url"),
    [
        (Anthropic, Anthropic.name, "ANTHROPIC_API_KEY", "ANTHROPIC_API_BASE"),
        (Bedrock, Bedrock.name, "AWS_BEARER_TOKEN_BEDROCK", "AWS_BEDROCK_RUNTIME_ENDPOINT"),
        (Gemini, Gemini.name, "GEMINI_API_KEY", "GEMINI_API_BASE"),
        (Ollama, "ollama/coder", "OLLAMA_API_KEY", "OLLAMA_API_BASE"),
        (OpenAIChat, OpenAIChat.name, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        (OpenAIResponses, OpenAIResponses.name, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        (OpenRouter, OpenRouter.name, "OPENROUTER_API_KEY", "OPENROUTER_API_BASE"),
    ],
)
def test_a_provider_works_through_its_own_variables(monkeypatch, provider, name, key, url):
    with provider([READ, say("ok")]) as mock:
        monkeypatch.setenv(key, "dummy")
        monkeypatch.setenv(url, mock.base_url)
        assert converse(mock.client(name=name, base_url=None), 2)[1].text == "ok"
    assert (mock.violations, mock.breaks()) == ([], [])


@pytest.mark.parametrize(
    ("provider", "name", "setting", "value"),
    [
        (Anthropic, None, "temperature", 0.2),  # these two are refused by litellm
        (Anthropic, None, "seed", 1),
        (OpenAIChat, "ours", "temperature", 0.2),
    ],
)
def test_a_rejected_setting_is_named(provider, name, setting, value):
    with provider([], name) as mock, pytest.raises(ModelError) as caught:
        converse(mock.client(**{setting: value}), 1)
    assert f"remove `{setting}` under `model:`" in str(caught.value)
    assert "drop_params" not in str(caught.value)


def test_claude_is_asked_not_to_fall_silent_unless_a_gateway_objects():
    objection = status(400, body="tools.0.eager_input_streaming: Extra inputs are not permitted")
    with Anthropic([objection, READ]) as mock:
        converse(mock.client(reasoning_effort="high"), 1)
    asked, plain = mock.requests
    assert asked["thinking"]["display"] == "summarized"
    assert asked["output_config"] == {"effort": "high"}
    assert asked["tools"][0]["eager_input_streaming"] and "eager" not in str(plain)
