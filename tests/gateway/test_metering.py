import json
import threading
import time

import pytest

from harness.gateway.meter import Meter
from tests.gateway.servers import call, connect, events, hang_up, until_hung_up

ASK = {"model": "priced", "stream": True, "messages": [{"role": "user", "content": "x" * 2997}]}
CLAUDE_USAGE = {
    "input_tokens": 100,
    "cache_read_input_tokens": 40,
    "cache_creation_input_tokens": 20,
    "cache_creation": {"ephemeral_1h_input_tokens": 5},
    "output_tokens": 1,
}
CLAUDE = events(
    {"type": "message_start", "message": {"model": "priced", "usage": CLAUDE_USAGE}},
    {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "y" * 300}},
    {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 7}},
    {"type": "message_stop"},
)
RESPONSE = {
    "usage": {
        "input_tokens": 160,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 7,
    }
}
CHAT = {
    "usage": {
        "prompt_tokens": 160,
        "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens": 7,
    }
}
CLAUDE_COST = 100 + 40 * 0.5 + 15 * 2 + 5 * 3 + 7 * 10
OPENAI_COST = 120 + 40 * 0.5 + 7 * 10


def plain(value):
    return [json.dumps(value, indent=1).encode()]


def counts(used):
    return used.prompt_tokens, used.cached_tokens, used.completion_tokens, used.estimated


def cut_short(shown, used):
    return max(shown, 50 * int(used.seconds))


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize(
    ("path", "parts", "cost"),
    [
        ("messages", CLAUDE, CLAUDE_COST),
        ("messages", plain({"usage": CLAUDE_USAGE | {"output_tokens": 7}}), CLAUDE_COST),
        ("responses", events({"type": "response.completed", "response": RESPONSE}), OPENAI_COST),
        ("responses", plain(RESPONSE), OPENAI_COST),
        ("responses/compact", plain(RESPONSE), OPENAI_COST),
        ("chat/completions", [*events({"usage": None}, CHAT), b"data: [DONE]\r\n"], OPENAI_COST),
        ("chat/completions", plain(CHAT), OPENAI_COST),
    ],
)
def test_each_api_is_counted_once_and_passed_unchanged(
    gateway, upstream, path, parts, cost, in_pieces
):
    whole = b"".join(parts)
    upstream.parts = [whole[n : n + 7] for n in range(0, len(whole), 7)] if in_pieces else parts
    made = gateway("anthropic" if path == "messages" else "openai")
    assert call(made.port, f"POST /v1/{path}", ASK).body == whole
    made.close()
    [used] = made.usage
    assert (used.model, counts(used), used.cost) == ("priced", (160, 40, 7, False), cost)


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": False}}])
def test_a_chat_stream_is_made_to_state_its_usage(gateway, upstream, options):
    call(gateway("openai").port, "POST /v1/chat/completions", ASK | options)
    sent = json.loads(upstream.requests[0].body)
    assert sent == ASK | {"stream_options": {"include_usage": True}}


def test_a_reply_without_usage_is_estimated_and_an_unknown_model_has_no_cost(gateway, upstream):
    item = {"type": "message", "content": [{"type": "output_text", "text": "y" * 300}]}
    upstream.parts = events({"item": item}, {"type": "response.completed", "response": {}})
    made = gateway("openai")
    call(made.port, "POST /v1/responses", ASK | {"model": "own"})
    made.close()
    assert [(counts(used), used.cost) for used in made.usage] == [((1000, 0, 100, True), None)]


def test_a_stream_that_stops_without_its_last_event_was_cut_short(gateway, upstream, monkeypatch):
    tokens = Meter.tokens
    monkeypatch.setattr(Meter, "tokens", lambda meter, request, _: tokens(meter, request, 10))
    made, upstream.parts = gateway("anthropic"), CLAUDE[:1]
    call(made.port, "POST /v1/messages", ASK)
    made.close()
    assert [counts(used) for used in made.usage] == [(160, 40, 500, True)]


def test_errors_and_free_routes_are_not_counted(gateway, upstream):
    made = gateway("anthropic")
    assert call(made.port, "POST /v1/messages/count_tokens", ASK).status == 200
    assert call(made.port, "GET /v1/models?limit=1000").status == 200
    upstream.status, upstream.headers = 429, {"retry-after": "3"}
    reply = call(made.port, "POST /v1/messages", ASK)
    made.close()
    assert (reply.status, reply.headers["retry-after"], made.usage) == (429, "3", [])


FAILED = {"type": "response.failed", "response": {"error": {"code": "rate_limit"}, "usage": None}}
THINKING = {"type": "response.output_item.added", "item": {"type": "reasoning", "summary": []}}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error"}}


@pytest.mark.parametrize(
    ("parts", "counted"),
    [
        (events({"type": "response.created", "response": {"error": None}}, FAILED), 0),
        (events(OVERLOADED), 0),
        (plain({"error": {"message": "busy"}}), 0),
        (events(THINKING, FAILED), 1),
        ([CLAUDE[0], *events(OVERLOADED)], 1),
    ],
)
def test_an_error_with_the_status_200_counts_only_after_work(gateway, upstream, parts, counted):
    made, upstream.parts = gateway("openai"), parts
    assert call(made.port, "POST /v1/responses", ASK).status == 200
    made.close()
    assert len(made.usage) == counted


def test_a_client_that_hangs_up_is_counted_and_the_provider_is_stopped(gateway, upstream):
    def keep_talking(connection):
        for _ in range(1000):
            connection.sendall(b"3\r\n:\n\n\r\n")
            time.sleep(0.01)

    counted, usage = threading.Event(), []
    upstream.parts = [*CLAUDE[:2], keep_talking, *CLAUDE[2:]]
    made = gateway("anthropic", on_usage=lambda used: (usage.append(used), counted.set()))
    with connect(made.port) as client:
        client.request("POST", "/v1/messages", json.dumps(ASK))
        with client.getresponse() as reply:
            assert reply.readline().startswith(b"data:")
    assert counted.wait(8)
    assert [counts(used) for used in usage] == [(160, 40, cut_short(100, *usage), True)]


@pytest.mark.parametrize("begun", [False, True])
def test_closing_cuts_off_a_silent_reply_and_counts_it(gateway, upstream, begun):
    upstream.parts = [*CLAUDE[:2], until_hung_up]
    upstream.before_head = (lambda _: None) if begun else until_hung_up
    made = gateway("anthropic")
    with connect(made.port) as client:
        client.request("POST", "/v1/messages", json.dumps(ASK))
        assert upstream.asked.wait(10)
        if begun:
            client.getresponse().read(sum(map(len, CLAUDE[:2])))
        made.close()
    written = cut_short(100 * begun, *made.usage)
    expected = (160, 40, written, True) if begun else (1001, 0, written, True)
    assert [counts(used) for used in made.usage] == [expected]
    assert call(made.port, "POST /v1/messages", ASK).status == 403
    assert len(upstream.requests) == 1


def test_a_reply_that_breaks_off_is_counted_and_does_not_look_whole(gateway, upstream):
    upstream.parts = [*CLAUDE[:2], hang_up]
    made = gateway("anthropic")
    with pytest.raises(Exception, match="IncompleteRead"):
        call(made.port, "POST /v1/messages", ASK)
    made.close()
    assert [counts(used) for used in made.usage] == [(160, 40, cut_short(100, *made.usage), True)]


def test_the_budget_is_asked_once_a_finished_reply_is_counted(gateway, upstream):
    upstream.parts, usage = [*CLAUDE, until_hung_up], []  # its last event is sent, but not its end
    made = gateway(
        "anthropic",
        on_usage=lambda used: (time.sleep(0.1), usage.append(used)),
        admit=lambda: "the budget is spent" if usage else None,
    )
    with connect(made.port) as first:
        first.request("POST", "/v1/messages", json.dumps(ASK))
        first.getresponse().read(sum(map(len, CLAUDE)))
        second = call(made.port, "POST /v1/messages", ASK)
    assert (second.status, second.headers["x-should-retry"]) == (403, "false")
    assert json.loads(second.body) == {
        "type": "error",
        "error": {
            "type": "permission_error",
            "message": "jevbox gateway: the budget is spent.",
        },
    }
    assert made.refused == [("POST /v1/messages", "the budget is spent")]
    assert len(upstream.requests) == 1


def test_nothing_more_is_billed_once_usage_cannot_be_recorded(gateway):
    def fail(_):
        raise OSError("the disk is full")

    made = gateway("openai", on_usage=fail)
    assert call(made.port, "POST /v1/responses", ASK).status == 200
    assert b"the disk is full" in call(made.port, "POST /v1/responses", ASK).body


def test_thinking_that_was_never_shown_is_estimated_from_the_time():
    meter = Meter()
    meter.feed(events({"type": "response.created", "response": {"usage": None}})[0])
    assert meter.tokens(ASK, seconds=60).completion == 3000


def test_a_compactions_tokens_are_added():
    steps = [{"type": kind, "input_tokens": 50, "output_tokens": 3} for kind in ("compaction", "m")]
    meter = Meter()
    meter.feed(plain({"usage": {"input_tokens": 50, "output_tokens": 3, "iterations": steps}})[0])
    tokens = meter.tokens(ASK, seconds=1)
    assert (tokens.prompt, tokens.completion) == (100, 6)
