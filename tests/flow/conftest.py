import time
from contextlib import ExitStack, closing
from functools import partial

import pytest

from harness.eventlog import open_store
from harness.eventlog.log import Log
from harness.flow.loading import load_flow
from harness.model.scripted import ScriptedServer


@pytest.fixture
def store(jev_home):
    with closing(open_store()) as opened:
        yield opened


@pytest.fixture
def model(monkeypatch):
    """`model(script)` serves a scripted model, and names it as JEV_MODEL."""

    def serve(script):
        server = stack.enter_context(ScriptedServer(script))
        monkeypatch.setenv("JEV_MODEL", "scripted")
        monkeypatch.setenv("JEV_BASE_URL", server.base_url)
        return server

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def written(tmp_path):
    """`written(yaml)` loads a flow from `flow.yaml` in `tmp_path`."""

    def load(text):
        (tmp_path / "flow.yaml").write_text(text)
        return load_flow(tmp_path / "flow.yaml")

    return load


@pytest.fixture
def no_patience(monkeypatch):
    """A sender that finds the instance busy leaves its event at once."""
    monkeypatch.setattr("harness.flow.instances.Log", partial(Log, patience=0))


@pytest.fixture
def days_pass(monkeypatch):
    """`days_pass(n)` sets the wall clock n days ahead of the true time."""
    now = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: now() + days * 86400)
