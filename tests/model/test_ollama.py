"""Ollama is told its window, and never gets to cut a prompt. These run against a mock."""

import pytest

from harness.model import ContextOverflow, ModelError
from harness.model.scripted import say
from tests.model.mocks import Ollama

HELLO = [{"role": "user", "content": "hello"}]
LONG = [
    {"role": "user", "content": "word " * 40_000},
    {"role": "assistant", "content": "Hm."},
    *HELLO,
]


@pytest.mark.parametrize("version", ["0.24.0", "0.12.5"])
@pytest.mark.parametrize(
    ("name", "path"),
    [("coder", "/v1"), ("openai/coder", "/v1"), ("ollama/coder", ""), ("ollama_chat/coder", "/v1")],
)
def test_a_long_prompt_is_an_overflow_by_every_route(name, path, version):
    with Ollama([say("hi")], name, version) as mock:
        model = mock.client(base_url=mock.base_url.removesuffix("/v1") + path)
        assert model.complete(HELLO, timeout=60).text == "hi"
        with pytest.raises(ContextOverflow):
            model.complete(LONG, timeout=60)
    assert (mock.paths, mock.violations) == (["/api/chat"], [])


@pytest.mark.parametrize(
    ("server", "wanted", "window"),
    [
        ({}, None, 32_768),
        ({}, 65_536, 65_536),
        ({"sizes": {"context_length": 4096}}, None, 4096),
        ({"sizes": {"context_length": 4096}}, 65_536, 4096),
        ({"sizes": {"block_count": 64}}, None, 16_384),
        ({"sizes": {"attention.head_count_kv": 32, "block_count": 80}}, None, 8192),
        ({"shown": {"parameters": "stop x\nnum_ctx      12000"}}, None, 12_000),
        ({"shown": {"remote_host": "https://cloud.invalid"}}, None, 131_072),
        ({"loaded": 4096}, None, 32_768),
        ({"loaded": 64_000}, None, 64_000),
    ],
)
def test_the_window_is_the_one_that_ollama_is_told(server, wanted, window):
    with Ollama([say("hi")], **server) as mock:
        model = mock.client(context_window=wanted, seed=0, max_tokens=9)
        model.complete(HELLO, timeout=60)
        assert model.window() == window
    assert mock.requests[0]["options"] == {"num_ctx": window, "seed": 0, "num_predict": 9}


def test_an_old_ollama_that_filled_its_window_is_not_believed():
    with Ollama([say("x" * 800)], version="0.9.0") as mock, pytest.raises(ContextOverflow):
        mock.client(context_window=100).complete(HELLO, timeout=60)


def test_an_ollama_that_the_look_up_missed_is_known_by_its_reply():
    with Ollama([say("perhaps cut"), say("whole")], hidden=1) as mock:
        assert mock.client().complete(HELLO, timeout=60).text == "whole"
    assert mock.paths == ["/v1/chat/completions", "/api/chat"]


def test_behind_a_proxy_that_hides_its_api_the_window_must_be_given():
    with Ollama(lambda _: say("hi"), hidden=99) as mock:
        with pytest.raises(ModelError, match="set context_window"):
            mock.client().complete(HELLO, timeout=60)
        model = mock.client(context_window=4096)
        assert model.complete(HELLO, timeout=60).text == "hi"
        with pytest.raises(ContextOverflow):
            model.complete(LONG, timeout=60)


def test_a_model_that_was_not_pulled_is_not_found():
    with Ollama([], "ollama/other") as mock, pytest.raises(ModelError, match="'other' not found"):
        mock.client().complete(HELLO, timeout=60)
