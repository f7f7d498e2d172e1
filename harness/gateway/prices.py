"""What tokens cost, by litellm's price table.

Importing litellm takes seconds and holds the GIL, in a process that also answers the agent's hook.
So a child process copies the prices out, once for each version of litellm, into JEV_HOME.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.gateway.meter import Tokens

Rates = Mapping[str, float]  # dollars a token, by litellm's names
Prices = Mapping[str, Rates]  # by model

_RATE = re.compile(
    r"((in|out)put_cost_per_token|cache_(read|creation)_input_token_cost)\w*(?<!_batches)"
)
_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_CHILD = "import sys; sys.path[:0] = sys.argv[1:]; import harness.gateway.prices as p; p.dump()"
_PATIENCE = 120  # seconds


def load(home: Path) -> Prices:
    """The table, which is empty if litellm cannot give it. The first call takes seconds."""
    from importlib.metadata import version

    path = home / "prices" / f"litellm-{version('litellm')}.json"
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    try:
        text = subprocess.run(
            [sys.executable, "-I", "-c", _CHILD, *filter(None, sys.path)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=True,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        ).stdout
        prices = dict(json.loads(text))
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
    with suppress(OSError):  # a reader takes half a file for none
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)
    return prices


def dump() -> None:
    """Print the table. This is the child's work."""
    from harness.model.loading import load as load_litellm

    os.nice(5)
    prices = {}
    for model, entry in load_litellm().model_cost.items():
        name = re.sub(r"^(anthropic|openai)/", "", model)
        if "/" not in name and entry.get("input_cost_per_token"):
            prices[name] = {key: rate for key, rate in entry.items() if _RATE.fullmatch(key)}
            if fast := (entry.get("provider_specific_entry") or {}).get("fast"):
                prices[name]["fast"] = fast
    json.dump(prices, sys.stdout)


def cost(rates: Rates, tokens: Tokens) -> float:
    """In US dollars."""
    steps = [(int(m[2]) * 1000, m[1]) for name in rates if (m := _LONG_PROMPT.fullmatch(name))]
    _, long = max((step for step in steps if tokens.prompt > step[0]), default=(0, ""))
    tier = "priority" if tokens.tier == "fast" else tokens.tier  # two names for one at OpenAI

    def rate(name: str, otherwise: float) -> float:
        names = (f"{name}{long}_{tier}", f"{name}{long}", f"{name}_{tier}", name)
        return next((rates[name] for name in names if rates.get(name) is not None), otherwise)

    fresh = rate("input_cost_per_token", 0)
    write = rate("cache_creation_input_token_cost", fresh)
    write_long = rate("cache_creation_input_token_cost_above_12hr", write)  # OpenAI's
    write_long = rate("cache_creation_input_token_cost_above_1hr", write_long)  # Anthropic's
    amount = (
        max(0, tokens.prompt - tokens.cache_read - tokens.cache_write) * fresh
        + tokens.cache_read * rate("cache_read_input_token_cost", fresh)
        + max(0, tokens.cache_write - tokens.cache_write_long) * write
        + tokens.cache_write_long * write_long
        + tokens.completion * rate("output_cost_per_token", 0)
    )
    return amount * (rates.get("fast", 1) if tokens.tier == "fast" else 1)
