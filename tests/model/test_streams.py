"""Streams that are slow, odd, broken or missing."""

import itertools
import json

import pytest

from harness.model import Model, ModelError, ModelSettings, ModelTimeout, progress
from harness.model.scripted import ScriptedServer, say, status
from tests.model.mocks import Anthropic, OpenAIChat, paced
from tests.model.mocks.openai import DONE, chunk
from tests.model.mocks.server import sse

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")  # from within litellm

HELLO = [{"role": "user", "content": "hello"}]
STOP = chunk({}, "stop")


def raw(*events):
    return status(200, body=b"".join(events))


def ask(*turns, name="scripted"):
    with ScriptedServer(turns) as server:
        return Model(ModelSettings(name, server.base_url)).complete(HELLO, timeout=60), server


def endless(provider, event):
    """A mock that begins a reply, and then sends `event` for ever."""

    class Endless(provider):
        def stream(self, request, answer):
            events, _ = super().stream(request, answer)
            return itertools.chain(events[:-1], itertools.repeat(event)), []

    return Endless([paced(0.005, say("so far"))])


def test_a_reply_that_keeps_coming_outlasts_the_timeout():
    seen = []
    with OpenAIChat([say("warm"), paced(0.05, say("12345678" * 50))]) as mock:
        model = mock.client()
        model.complete(HELLO, timeout=60)
        reply = model.complete(HELLO, timeout=2, on_progress=seen.append)
    assert reply.seconds > 2 and len(reply.text) == 400
    assert 1 <= len(seen) <= reply.seconds and reply.text.startswith(seen[0])


@pytest.mark.parametrize(
    ("provider", "event"),
    [
        (OpenAIChat, b": keep-alive\n\n"),
        (OpenAIChat, chunk({"content": " \n"})),
        (OpenAIChat, chunk({"role": "assistant"})),
        (OpenAIChat, b"x"),
        (Anthropic, sse({"type": "ping"}, "ping")),
    ],
    ids=["comments", "white space", "empty deltas", "bytes", "pings"],
)
def test_only_content_keeps_a_call_alive(provider, event):
    with endless(provider, event) as mock, pytest.raises(ModelTimeout, match="no more of it"):
        mock.client().complete(HELLO, timeout=0.3, limit=30)


def test_the_limit_ends_a_reply_that_never_does():
    with (
        endless(OpenAIChat, chunk({"content": "more"})) as mock,
        pytest.raises(ModelTimeout, match=r"in 0\.3 s"),
    ):
        mock.client().complete(HELLO, timeout=60, limit=0.3)


@pytest.mark.parametrize(
    ("provider", "event"),
    [
        (OpenAIChat, chunk({"content": "x" * 9000})),
        (OpenAIChat, b":" * 60_000 + b"\n"),
        (Anthropic, b"x" * 9000),
    ],
    ids=["content", "padding", "one line"],
)
def test_a_stream_is_limited_in_size(monkeypatch, provider, event):
    monkeypatch.setattr(progress, "MAX_REPLY_BYTES", 2**16)
    with endless(provider, event) as mock, pytest.raises(ModelError, match="reply is over"):
        mock.client().complete(HELLO, timeout=60)


@pytest.mark.parametrize(
    ("turn", "field"),
    [
        (status(400, body="Streaming is not supported"), "stream"),
        (status(422, body={"detail": "stream_options: extra field"}), "stream_options"),
        (raw(chunk({"content": "half"}), DONE), "stream"),
    ],
)
def test_what_a_server_cannot_do_is_not_asked_of_it_again(turn, field):
    with ScriptedServer([turn, say("ok"), say("ok")]) as server:
        model = Model(ModelSettings("scripted", server.base_url, retries=0))
        assert [model.complete(HELLO, timeout=60).text for _ in range(2)] == ["ok", "ok"]
    assert [bool(request.get(field)) for request in server.requests] == [True, False, False]


def test_a_server_of_another_format_may_ignore_the_stream_too():
    text = {"type": "output_text", "text": "ok", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    response = {"id": "r", "created_at": 1, "model": "m", "status": "completed"}
    whole = status(200, body=response | {"output": [item | {"content": [text]}]})
    assert ask(whole, whole, name="openai/responses/m")[0].text == "ok"

    usage = {"input_tokens": 5, "output_tokens": 1}
    message = {"type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    whole = status(
        200, body=message | {"content": [{"type": "text", "text": "ok"}], "usage": usage}
    )
    reply, server = ask(whole, name="anthropic/m")
    assert (reply.text, reply.prompt_tokens, server.count) == ("ok", 5, 1)


@pytest.mark.parametrize(
    "error",
    [
        sse({"error": {"code": 502, "message": "upstream left"}}),
        b'error: {"code": 500, "message": "slot failed"}\n\n',
        chunk({}, "error"),
        b'data: {"choices": [{"del',
    ],
)
def test_an_error_in_the_middle_discards_the_reply(error):
    assert ask(raw(chunk({"content": "half"}), error, DONE), say("whole"))[0].text == "whole"


def test_claudes_overload_in_the_middle_is_retried_but_not_for_ever():
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}

    class Overloaded(Anthropic):
        def stream(self, request, answer):
            return super().stream(request, answer)[0], [sse(overloaded, "error")]

    with (
        Overloaded(lambda _: say("half")) as mock,
        pytest.raises(ModelError, match=r"Overloaded.*gave up after attempt 6"),
    ):
        mock.client().complete(HELLO, timeout=60)


@pytest.mark.parametrize("streamed", [True, False])
def test_content_may_be_a_list_of_parts(streamed):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "A sign."}]}
    message = {"content": [thinking, {"type": "text", "text": "Fix"}, {"text": "ing."}]}
    whole = status(200, body={"choices": [{"message": message}]})
    reply, _ = ask(raw(chunk(message), STOP) if streamed else whole)
    assert (reply.text, reply.message["reasoning_content"]) == ("Fixing.", "A sign.")


def test_leading_thought_is_kept_apart_and_other_text_is_untouched():
    text = "a\u2028b <think>c</think>"
    event = json.dumps({"choices": [{"delta": {"content": text}}]}, ensure_ascii=False)
    thought = chunk({"content": "<think>Hm.</think>"})
    halves = [chunk({"content": half}) for half in ("\ud83d", "\ude00")]
    reply, _ = ask(raw(thought, f"data:{event}\r\n\r\n".encode(), *halves, STOP))
    assert (reply.text, reply.message["reasoning_content"]) == (f"{text}\U0001f600", "Hm.")


def piece(index=0, id=None, **function):
    return chunk({"tool_calls": [{"index": index, "id": id, "function": function}]})


@pytest.mark.parametrize(
    "events",
    [
        [
            piece(0, "1", name="f"),
            piece(1, "2", name="f"),
            piece(1, arguments="{}"),
            piece(0, arguments='{"a": 1}'),
        ],
        [piece(0, "1", name="f", arguments='{"a": 1}'), piece(0, "2", name="f", arguments="{}")],
        [piece(None, name="f", arguments={"a": 1}), piece(None, name="f", arguments={})],
        [
            piece(0, "1", name="f", arguments='{"a"'),
            piece(0, "1", name="f", arguments=": 1}"),
            piece(1, name="f", arguments="{}"),
        ],
    ],
    ids=["interleaved", "one index", "objects with no index", "repeated name"],
)
def test_calls_are_put_together_however_they_are_split(events):
    reply, _ = ask(raw(*events, STOP))
    assert [(c.name, c.arguments) for c in reply.tool_calls] == [("f", '{"a": 1}'), ("f", "{}")]


def test_a_call_that_a_filter_interrupted_is_dropped():
    reply, _ = ask(raw(piece(name="f", arguments="{}"), chunk({}, "content_filter")))
    assert reply.refusal and not reply.tool_calls and "tool_calls" not in reply.message


@pytest.mark.parametrize("reason", ["network_error", "insufficient_system_resource"])
def test_a_reply_that_the_server_broke_off_is_asked_for_again(reason):
    assert ask(raw(chunk({"content": "half"}, reason)), say("whole"))[0].text == "whole"


def test_a_reply_that_filled_the_window_is_cut_off():
    assert ask(raw(chunk({"content": "half"}, "model_context_window_exceeded")))[0].cut_off


def test_hidden_thinking_is_reported_as_progress(monkeypatch):
    monkeypatch.setattr(progress, "_REPORT_SECONDS", 0)
    seen = []
    call = progress.Progress(60, on_progress=seen.append)
    call.report()
    call.add("signed", shown=False)
    call.report()
    assert seen == [""]
