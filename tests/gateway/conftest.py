import json
from contextlib import ExitStack, closing
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from harness.gateway import ModelGateway
from tests.gateway.servers import KEY, Scripted, listening

RATES = {
    "input_cost_per_token": 1.0,
    "output_cost_per_token": 10.0,
    "cache_read_input_token_cost": 0.5,
    "cache_creation_input_token_cost": 2.0,
    "cache_creation_input_token_cost_above_1hr": 3.0,
}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def upstream(stack):
    script = Scripted()
    script.url = f"http://127.0.0.1:{stack.enter_context(listening(script))}"
    return script


@pytest.fixture
def gateway(stack, upstream, jev_home):
    """Starts a model gateway before `upstream`. Only the model called `priced` has a price."""
    prices = jev_home / "prices" / f"litellm-{version('litellm')}.json"
    prices.parent.mkdir()
    prices.write_text(json.dumps({"priced": RATES}))

    def start(provider, environ=None, **callbacks):
        name, usage, refused = provider.upper(), [], []
        environ = {f"{name}_API_KEY": KEY, f"{name}_BASE_URL": upstream.url, **(environ or {})}
        callbacks = {
            "admit": lambda: None,
            "on_usage": usage.append,
            "on_refused": lambda *refusal: refused.append(refusal),
            **callbacks,
        }
        made = stack.enter_context(closing(ModelGateway(provider, environ, **callbacks)))
        port = stack.enter_context(listening(made.serve))
        env = made.sandbox_env
        return SimpleNamespace(port=port, usage=usage, refused=refused, close=made.close, env=env)

    return start
