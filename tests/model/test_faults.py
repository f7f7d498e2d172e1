"""What a server's errors, names and prices are taken to mean."""

import threading

import pytest

from harness.model import (
    Model,
    ModelCancelled,
    ModelError,
    ModelSettings,
    Throttle,
    ToolsUnsupported,
)
from harness.model.scripted import ScriptedServer, say, status
from tests.model.mocks import Anthropic
from tests.model.toolbox import TOOLS

HELLO = [{"role": "user", "content": "hello"}]
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "40s"}


def failure(turn, name="scripted", timeout=60, **settings):
    with ScriptedServer(lambda _: turn) as server, pytest.raises(ModelError) as caught:
        model = Model(ModelSettings(name, server.base_url, **settings))
        model.complete(HELLO, tools=TOOLS, timeout=timeout)
    return caught.value, server.count


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ([{"error": {"message": "Quota exceeded", "details": [RETRY_INFO]}}], 40),
        ("Rate limit reached. Please try again in 1m30.5s. Visit", 90.5),
        ("Please retry after 26 seconds.", 26),
        ("Try again in 2 minutes", 120),
        ("Please try again in 20000ms.", 20),
    ],
)
def test_a_wait_given_in_the_body_is_honoured(body, seconds):
    throttle, cancel = Throttle(), threading.Event()
    with ScriptedServer([status(429, body=body)]) as server, pytest.raises(ModelCancelled):
        Model(ModelSettings("scripted", server.base_url), throttle).complete(
            HELLO, timeout=300, cancel=cancel, on_retry=lambda _: cancel.set()
        )
    assert seconds - 5 < throttle.paused_for() <= seconds


def test_an_outage_is_retried_until_the_deadline_or_as_often_as_the_user_says():
    error, count = failure(status(529), retries=2)
    assert "gave up after attempt 3" in str(error) and count == 3
    script = [*[status(529)] * 7, status(529, retry_after=9000)]
    with ScriptedServer(script) as server, pytest.raises(ModelError, match="after attempt 8"):
        Model(ModelSettings("scripted", server.base_url)).complete(HELLO, timeout=60)


def test_output_that_a_local_server_cannot_parse_is_no_outage():
    assert failure(status(500, body="Failed to parse tool call arguments"))[1] == 6


@pytest.mark.parametrize(
    ("name", "turn", "words"),
    [
        ("anthropic/claude-sonnet-4-5", status(404, body="model"), "was retired on 2026-11-30"),
        ("gpt-5", status(404, body="does not exist"), "was retired on 2026-12-11"),
        ("other", status(400, body="The model `other` has been decommissioned"), "was retired"),
    ],
)
def test_a_retired_model_is_called_retired(name, turn, words):
    message = str(failure(turn, name)[0])
    assert words in message and "choose a current model" in message


def test_a_model_known_to_call_tools_is_not_sent_to_the_text_protocol():
    error, _ = failure(status(400, body="tools are not supported here"), "gpt-4o")
    assert not isinstance(error, ToolsUnsupported) and "protocol: text" in str(error)


def test_tools_that_clash_with_reasoning_are_not_unsupported_tools():
    clash = status(400, body="Function tools with reasoning_effort are not supported for m")
    error, _ = failure(clash, "hosted_vllm/m", reasoning_effort="low")
    assert not isinstance(error, ToolsUnsupported) and "remove `reasoning_effort`" in str(error)


@pytest.mark.parametrize(
    ("name", "listed", "sent"),
    [
        ("openai/gpt-oss-20b", "openai/gpt-oss-20b", "openai/gpt-oss-20b"),
        ("openai/openai/gpt-oss-20b", "openai/gpt-oss-20b", "openai/gpt-oss-20b"),
        (
            "anthropic/claude-sonnet-5.5",
            "anthropic/claude-sonnet-5.5",
            "anthropic/claude-sonnet-5.5",
        ),
        ("openai/smol", "smol", "smol"),
        ("openai/smol", "another", "smol"),
    ],
)
def test_a_name_that_the_server_lists_is_sent_whole(name, listed, sent):
    models = {"data": [{"id": "first"}, {"id": listed}]}
    with ScriptedServer([say("ok")], pages={"/v1/models": models}) as server:
        assert Model(ModelSettings(name, server.base_url)).complete(HELLO, timeout=60).text == "ok"
    assert server.requests[0]["model"] == sent


def test_anthropics_base_url_may_end_in_v1():
    with Anthropic([say("ok")]) as mock:
        mock.client(base_url=f"{mock.base_url}/v1").complete(HELLO, timeout=60)
    assert mock.paths == ["/v1/messages"]


@pytest.mark.parametrize(
    ("said", "cost"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0}, 0),
        ({"cost": -1}, None),
        ({"cost": float("nan")}, None),
        ({"cost": "free"}, None),
    ],
)
def test_a_cost_that_any_server_reports_is_used(said, cost):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, **said}
    body = {"choices": [{"message": {"content": "ok"}}], "usage": usage}
    with ScriptedServer([status(200, body=body)]) as server:
        model = Model(ModelSettings("scripted", server.base_url))
        assert model.complete(HELLO, timeout=60).cost == cost
        assert model.has_price() == (cost is not None)
