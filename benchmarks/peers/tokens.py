"""Tokens and their price, counted from request bodies in the same way for every side."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from harness.model.scripted import Request

_CLAUDE, _GPT = "claude-sonnet-5-5", "gpt-6.2-sol"
_REPLY = 30  # tokens; about one scripted command, on every side
_LEAST_CACHED = 1024


class Call(NamedTuple):
    prompt: int
    shared: int  # of its first tokens, with the prompt before it
    extends: bool  # that prompt whole


def count(bodies: Sequence[Request]) -> list[Call]:
    calls = []
    before: list[int] = []
    for body in bodies:
        prompt = [token for piece in _pieces(body) for token in _encoded(piece)]
        shared = sum(takewhile(bool, map(eq, before, prompt)))
        calls.append(Call(len(prompt), shared, shared == len(before)))
        before = prompt
    return calls


def extended(calls: list[Call], more: int) -> list[Call]:
    """With `more` calls of a prompt that only grows, at its average rate so far."""
    last = calls[-1].prompt
    step = (last - calls[0].prompt) // (len(calls) - 1)
    return calls + [Call(last + step * (n + 1), last + step * n, True) for n in range(more)]


def _anthropic(calls: Sequence[Call]) -> float:
    """It caches up to a mark, at a surcharge. Only the end of the last prompt counts as one."""
    hits = (one.shared if one.extends else 0 for one in calls)
    return _priced(_CLAUDE, calls, sum(hit for hit in hits if hit >= _LEAST_CACHED))


def _openai(calls: Sequence[Call]) -> float:
    """It caches any prefix, in steps of 128 tokens."""
    hits = (one.shared // 128 * 128 for one in calls)
    return _priced(_GPT, calls, sum(hit for hit in hits if hit >= _LEAST_CACHED))


BILLS: dict[str, Callable[[Sequence[Call]], float]] = {_CLAUDE: _anthropic, _GPT: _openai}


def _priced(model: str, calls: Sequence[Call], cached: int) -> float:
    import litellm

    row = litellm.model_cost[model]
    new = row.get("cache_creation_input_token_cost") or row["input_cost_per_token"]
    return (
        (sum(one.prompt for one in calls) - cached) * new
        + cached * row["cache_read_input_token_cost"]
        + len(calls) * _REPLY * row["output_cost_per_token"]
    )


def _pieces(body: Request) -> list[str]:
    """What a model reads, in the order that providers cache it: tools first."""
    pieces = [json.dumps(body.get("tools", []))]
    for message in body["messages"]:
        pieces += [message["role"], message.get("content") or ""]
        for call in message.get("tool_calls") or ():
            pieces += [call["function"]["name"], call["function"]["arguments"]]
    return pieces


@cache
def _encoded(text: str) -> list[int]:
    import litellm  # it comes with the cl100k_base tokenizer

    return litellm.encode(model="gpt-4", text=text)
