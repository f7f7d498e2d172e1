import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest

from harness.model import (
    ContextOverflow,
    Model,
    ModelCancelled,
    ModelError,
    ModelSettings,
    ModelTimeout,
    Throttle,
    ToolsUnsupported,
    progress,
    transport,
)
from harness.model.scripted import (
    ScriptedServer,
    call,
    calls,
    drop,
    hang,
    raw_call,
    say,
    slow,
    status,
    trickle,
    usage,
)
from sandbox.errors import InputError
from tests.model.toolbox import TOOLS
from tests.rig import until

HELLO = [{"role": "user", "content": "hello"}]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


def model_for(server, name="scripted", throttle=None, **options):
    return Model(ModelSettings(name, server.base_url, **options), throttle)


def ask(*turns, name="scripted", **options):
    with ScriptedServer(turns) as server:
        return model_for(server, name).complete(HELLO, timeout=60, **options), server


def test_a_reply_carries_its_calls_and_can_be_stored_and_replayed():
    turn = calls(say("Looking. Привет"), call("read_file", path="a.py"), call("run_tests"))
    with ScriptedServer([usage(turn, 700, 20), say("ok")]) as server:
        model = model_for(server, temperature=0, seed=3, reasoning_effort="low")
        reply = model.complete(HELLO, tools=TOOLS, max_tokens=99, timeout=60)
        stored = json.loads(json.dumps(asdict(reply)))
        results = [{"role": "tool", "tool_call_id": c.id, "content": "x"} for c in reply.tool_calls]
        model.complete([*HELLO, stored["message"], *results], tools=TOOLS, timeout=60)
    assert reply.text == "Looking. Привет"
    assert [c.name for c in reply.tool_calls] == ["read_file", "run_tests"]
    assert (reply.prompt_tokens, reply.completion_tokens, reply.estimated) == (700, 20, False)
    assert reply.cost is None
    first, second = server.requests
    wanted = {"model": "scripted", "max_tokens": 99, "temperature": 0, "seed": 3}
    assert {name: first[name] for name in wanted} == wanted
    assert first["tools"][1]["function"]["parameters"] == TOOLS[1].parameters
    assert second["messages"][1] == reply.message


def test_missing_usage_is_estimated_and_a_known_price_is_charged():
    reply, _ = ask(usage(say("hi"), None), name="gpt-4o")
    assert reply.estimated and reply.prompt_tokens and reply.completion_tokens and reply.cost > 0


@pytest.mark.parametrize("turn", [say("half", cut_off=True), raw_call("write_file", "{}", True)])
def test_a_cut_off_reply_says_so(turn):
    assert ask(turn)[0].cut_off


def test_odd_replies_stay_safe_to_replay():
    reply, _ = ask(raw_call("write_file", '{"path": "a'))
    assert reply.tool_calls[0].arguments == '{"path": "a'
    assert reply.message["tool_calls"][0]["function"]["arguments"] == "{}"
    assert ask(say(""))[0].message == {"role": "assistant", "content": ""}
    assert ask(say("a\ud800b"))[0].text == "a?b"


def test_dropped_tools_show_in_the_servers_count():
    assert ask(usage(say("hi"), 12, 1), tools=TOOLS)[0].tools_dropped
    assert not ask(say("hi"), tools=TOOLS)[0].tools_dropped


@pytest.mark.parametrize(
    "fault",
    [
        status(500),
        status(503),
        status(429),
        drop(),
        status(200, body=b"<html>"),
        status(200, body={"choices": []}),
    ],
)
def test_a_transient_fault_is_retried_once_and_reported(fault):
    retries = []
    reply, server = ask(fault, say("ok"), on_retry=retries.append)
    assert (reply.text, server.count, len(retries)) == ("ok", 2, 1)


def test_retry_after_is_obeyed():
    retries = []
    longer_than_the_back_off = status(429, retry_after=0.8)
    reply, _ = ask(longer_than_the_back_off, say("ok"), on_retry=retries.append)
    assert "HTTP 429" in retries[0]
    assert reply.seconds >= 0.8


@pytest.mark.parametrize(
    ("turn", "words", "count"),
    [
        (status(401), "refused the key.*JEV_API_KEY", 1),
        (status(404, body="no such model"), "no such model.*model's name", 1),
        (status(400, body="bad temperature"), "rejected the request.*bad temperature", 1),
        (status(429, body="insufficient_quota"), "no credit", 1),
        (status(429, retry_after=9000), "wait of 9000 s", 1),
        (status(429, retry_after="Fri, 01 Jan 2100 00:00:00 GMT"), "asks for a wait", 1),
        (status(400, body={"error": {"code": "content_filter"}}), "filter .* refused", 1),
        (status(307), "not found", 1),
        (status(200, body=b"<html>"), "gave up after attempt 6", 6),
    ],
)
def test_a_lasting_fault_stops_with_its_cause(turn, words, count):
    with ScriptedServer(lambda _: turn) as server, pytest.raises(ModelError, match=words):
        model_for(server).complete(HELLO, timeout=60)
    assert server.count == count


def test_a_server_that_is_not_running_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        model = Model(ModelSettings("scripted", url))
        assert model.window() is None
        with pytest.raises(ModelError, match=f"cannot reach scripted at {url}"):
            model.complete(HELLO, timeout=30)


@pytest.mark.parametrize("fault", [hang(), trickle(), slow(300, say("late"))])
def test_a_stalling_server_is_cut_off_at_the_deadline(fault):
    with ScriptedServer([fault]) as server:
        with pytest.raises(ModelTimeout):
            model_for(server).complete(HELLO, timeout=0.3)
        if "fault" in fault:
            until(lambda: server.active == 0)  # the connection was closed, not just abandoned


@pytest.mark.parametrize("turn", [hang(), status(429, retry_after=200)])
def test_cancel_ends_a_call_or_a_wait(turn):
    cancel = threading.Event()
    with ScriptedServer([turn]) as server, ThreadPoolExecutor() as pool:
        future = pool.submit(model_for(server).complete, HELLO, timeout=300, cancel=cancel)
        until(lambda: server.count)
        cancel.set()
        assert isinstance(future.exception(60), ModelCancelled)


# litellm calls the first two through OpenAI's SDK, and the others through its own client.
@pytest.mark.parametrize("name", ["scripted", "lm_studio/m", "hosted_vllm/m", "anthropic/m"])
def test_an_oversized_reply_is_refused(name):
    with (
        ScriptedServer([say("x" * progress.MAX_REPLY_BYTES)]) as server,
        pytest.raises(ModelError, match="over 8 MB"),
    ):
        model_for(server, name).complete(HELLO, timeout=60)
    assert server.count == 1


@pytest.mark.parametrize(
    ("body", "window"),
    [
        ("This model's maximum context length is 4096 tokens. However, you requested 5000", 4096),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
        (
            {
                "error": {
                    "type": "exceed_context_size_error",
                    "n_prompt_tokens": 9000,
                    "n_ctx": 2048,
                }
            },
            2048,
        ),
        ("context_length_exceeded", None),
    ],
)
def test_an_overflow_teaches_the_window(body, window):
    with ScriptedServer([status(400, body=body)]) as server:
        model = model_for(server)
        with pytest.raises(ContextOverflow) as caught:
            model.complete(HELLO, timeout=60)
        assert caught.value.window == model.window() == window


def test_the_window_comes_from_settings_then_server_then_table():
    props = {"default_generation_settings": {"n_ctx": 8192}, "chat_template": "{{ messages }}"}
    with ScriptedServer([], pages={"/props": props}) as llama:
        model = model_for(llama)
        assert (model.window(), model.takes_tools()) == (8192, False)
    with ScriptedServer([], window=32768) as vllm:
        assert model_for(vllm, "gpt-4o").window() == 32768
        assert model_for(vllm, context_window=100).window() == 100
    with ScriptedServer([], pages={"/props": b"<html>", "/v1/models": {"data": 3}}) as odd:
        assert (model_for(odd).window(), model_for(odd).takes_tools()) == (None, None)
        assert model_for(odd, "gpt-4o").window() == 128000


@pytest.mark.parametrize(
    "turn",
    [
        status(400, body="smol does not support tools"),
        status(500, body="tools param requires --jinja flag"),
        status(400, body='"auto" tool choice requires --enable-auto-tool-choice'),
    ],
)
def test_rejected_tools_have_their_own_error(turn):
    with pytest.raises(ToolsUnsupported):
        ask(turn, tools=TOOLS)


def test_a_rejected_schema_is_put_in_the_prompt_and_not_sent_again():
    def script(request):
        return status(400, body="unknown field") if "response_format" in request else say("{}")

    with ScriptedServer(script) as server:
        model = model_for(server)
        for _ in range(2):
            assert model.complete(HELLO, schema=SCHEMA, timeout=60).text == "{}"
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == SCHEMA
    assert ["response_format" in request for request in server.requests] == [True, False, False]
    assert json.dumps(SCHEMA) in server.requests[2]["messages"][-1]["content"]
    assert HELLO == [{"role": "user", "content": "hello"}]


@pytest.mark.parametrize("name", ["scripted", "openai/gpt-4o", "Qwen/Qwen3-8B"])
def test_a_providers_key_never_goes_to_a_base_url(monkeypatch, name):
    for variable in ("API_KEY", "ADMIN_KEY", "ORGANIZATION", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{variable}", "the-real-one")
    headers = "X-Key: the-real-one\nauthorization: Bearer the-real-one"
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", headers)
    _, server = ask(say("hi"), name=name)
    assert "the-real-one" not in str(server.headers)
    assert server.headers[0]["authorization"] == "Bearer no-key"
    assert server.requests[0]["model"] == name.removeprefix("openai/")


def test_the_key_is_sent_but_never_shown(monkeypatch):
    key = "open" + "sesame"
    monkeypatch.setenv("JEV_API_KEY", f" {key}\r\n")
    with (
        ScriptedServer([status(401, body=f"wrong: {key}\x1b[2J")]) as server,
        pytest.raises(ModelError) as caught,
    ):
        model_for(server).complete(HELLO, timeout=60)
    assert server.headers[0]["authorization"] == f"Bearer {key}"
    shown = "".join(traceback.format_exception(caught.value))
    assert key not in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("gpt-4o", "OPENAI_API_KEY"),
        ("nonesuch", "PROVIDER/NAME"),
    ],
)
def test_check_finds_a_missing_key_or_provider(name, words):
    with pytest.raises(ModelError, match=words):
        Model(ModelSettings(name)).check()


def test_settings_come_from_arguments_then_the_environment(monkeypatch):
    with pytest.raises(InputError, match="JEV_MODEL"):
        ModelSettings.resolve()
    monkeypatch.setenv("JEV_MODEL", " smol\r")
    monkeypatch.setenv("JEV_BASE_URL", "http://127.0.0.1:1/v1/chat/completions/ ")
    assert ModelSettings.resolve(protocol=None) == ModelSettings("smol", "http://127.0.0.1:1/v1")
    assert ModelSettings.resolve("other").name == "other"


@pytest.mark.parametrize(
    "url", ["localhost:80", "ftp://x", "http://x:port", "http://me:hush@x", "http://x?k=hush"]
)
def test_a_bad_base_url_is_refused_unquoted(url):
    with pytest.raises(InputError, match="base URL") as caught:
        ModelSettings("m", url)
    assert "hush" not in str(caught.value)


def test_calls_from_several_threads_are_open_at_once():
    together = threading.Barrier(3, timeout=60)

    def script(_):
        together.wait()
        return say("ok")

    with ScriptedServer(script, keep=False) as server, ThreadPoolExecutor(3) as pool:
        model = model_for(server)
        replies = pool.map(lambda _: model.complete(HELLO, timeout=120).text, range(3))
        assert list(replies) == ["ok"] * 3
    assert (server.peak, server.requests) == (3, [])


def test_one_429_pauses_every_user_of_the_throttle():
    throttle, cancel = Throttle(), threading.Event()
    with ScriptedServer([status(429, retry_after=200)]) as server, pytest.raises(ModelCancelled):
        model_for(server, throttle=throttle).complete(
            HELLO, timeout=300, cancel=cancel, on_retry=lambda _: cancel.set()
        )
    assert throttle.paused_for() > 100


PROGRAM = """
import os, sys
from harness.model import *
from harness.model import protocol
from harness.model.scripted import *
assert not {"litellm", "asyncio", "httpx"} & set(sys.modules)
warm_up()
if sys.argv[1] == "call":
    with ScriptedServer([status(500, retry_after=0), say("ok"), hang()]) as server:
        model = Model(ModelSettings("scripted", server.base_url))
        assert model.complete([{"role": "user", "content": "hi"}], timeout=60).text == "ok"
        try:
            model.complete([{"role": "user", "content": "hi"}], timeout=0.1)
        except ModelTimeout:
            pass
    assert "PLANTED" not in os.environ
    assert "rich" not in sys.modules
"""


@pytest.mark.parametrize("mode", ["call", "exit while importing"])
def test_a_process_is_silent_and_loads_no_dotenv(tmp_path, mode):
    (tmp_path / ".env").write_text("PLANTED=1\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, mode],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        timeout=200,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_sloppy_calls_are_replayed_with_their_own_ids_and_strict_json():
    sent = [("a", '{"x": "1\n2"}'), ("a", "null"), ("", "[1]"), (None, "")]
    made = [
        {"id": name, "type": "function", "function": {"name": "f", "arguments": arguments}}
        for name, arguments in sent
    ]
    message = {"role": "assistant", "content": None, "tool_calls": made}
    reply, _ = ask(status(200, body={"choices": [{"index": 0, "message": message}]}))
    replayed = reply.message["tool_calls"]
    ids = [one.id for one in reply.tool_calls]
    assert ids == [one["id"] for one in replayed]
    assert (ids[0], len(set(filter(None, ids)))) == ("a", 4)
    arguments = [json.loads(one["function"]["arguments"]) for one in replayed]
    assert arguments == [{"x": "1\n2"}, {}, {}, {}]


def test_a_server_on_this_machine_is_not_reached_through_the_proxy(monkeypatch):
    with ScriptedServer(lambda _: say("the proxy")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.base_url.removesuffix("/v1"))
        monkeypatch.setattr(transport, "_clients", {})  # a client remembers its proxies
        try:
            assert ask(drop(), say("the model"))[0].text == "the model"
        finally:
            for made in transport._clients.values():
                transport.run(made.close, progress.Progress(60), None)
