import json
import subprocess
import sys

import pytest

from harness.gateway import prices
from harness.gateway.meter import Meter, Tokens
from harness.model.loading import load


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home with the table in it, which a process that never imports litellm has put there."""
    home = tmp_path_factory.mktemp("prices")
    code = (
        "import sys, pathlib, harness.gateway.prices as p;"
        "assert p.load(pathlib.Path(sys.argv[1])); assert 'litellm' not in sys.modules"
    )
    with subprocess.Popen([sys.executable, "-c", code, home]) as child:
        load()
    assert child.returncode == 0
    return home


@pytest.mark.parametrize("prompt", [5000, 400_000])
@pytest.mark.parametrize(
    ("model", "tier", "written"),
    [
        ("claude-sonnet-4-5", "", 900),
        ("claude-haiku-5-5", "", 900),
        ("claude-opus-5-5", "", 900),
        ("gpt-4o", "", 0),
        ("gpt-6.2-sol", "default", 0),
        ("gpt-6.2-sol", "priority", 0),
        ("gpt-6.2-sol", "fast", 0),
    ],
)
def test_the_cost_is_litellms_own(home, monkeypatch, model, tier, written, prompt):
    litellm, hour = load(), written // 3
    details = {
        "cached_tokens": 2000,
        "cache_creation_tokens": written,
        "cache_creation_token_details": {
            "ephemeral_5m_input_tokens": written - hour,
            "ephemeral_1h_input_tokens": hour,
        },
    }
    usage = litellm.Usage(prompt, 300, prompt + 300, prompt_tokens_details=details)
    expected = litellm.cost_per_token(model, usage_object=usage, service_tier=tier or None)
    monkeypatch.setattr(sys, "executable", "/nonexistent")  # the table is read, not made again
    tokens = Tokens(prompt, 300, 2000, written, hour, tier=tier)
    assert prices.cost(prices.load(home)[model], tokens) == pytest.approx(sum(expected))


def test_what_openai_keeps_for_twelve_hours_costs_more():
    details = {"cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 10}}
    usage = {"input_tokens": 100, "input_tokens_details": details}
    (meter := Meter()).feed(json.dumps({"usage": usage}).encode())
    rates = {
        "input_cost_per_token": 1,
        "cache_creation_input_token_cost": 2,
        "cache_creation_input_token_cost_above_12hr": 5,
    }
    assert prices.cost(rates, meter.tokens({}, 0)) == 70 + 20 * 2 + 10 * 5


def test_without_litellm_no_price_is_known(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert prices.load(tmp_path) == {}
    assert not list(tmp_path.iterdir())
