"""What a run with a model leaves behind in the Python process that started it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.model.scripted import say, status
from tests.model.mocks import Anthropic, OpenAIChat
from tests.rig import spec

HOST = """
import gc, json, logging, os, sys, warnings
import harness

task, uses_litellm = json.loads(sys.argv[1]), sys.argv[2] == "True"
lookups, callbacks, log_lines = set(), [], []

def refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        lookups.add(args[0])
        raise OSError("this test is offline")

def settings():
    loggers = [logging.getLogger(name) for name in ("", "harness", "sandbox")]
    found = {
        "environment": dict(os.environ),
        "gc": (gc.isenabled(), gc.get_freeze_count(), gc.get_threshold()),
        "logging": [(one.level, one.disabled, one.handlers[:]) for one in loggers],
        "litellm's logger": logging.getLogger("LiteLLM").disabled,
    }
    # Libraries add filters as they are imported, so only a host that has them can compare.
    return found | {"warnings": warnings.filters[:]} if uses_litellm else found

sys.addaudithook(refuse_other_hosts)
if uses_litellm:
    os.environ.update(LITELLM_MODE="PRODUCTION", LITELLM_LOCAL_MODEL_COST_MAP="True")
    os.environ.update(LITELLM_ANTHROPIC_BETA_HEADERS_URL="")
    import docker, litellm

    litellm.success_callback = litellm.failure_callback = [lambda *args: callbacks.append(args)]
    logging.getLogger("LiteLLM").handlers = [handler := logging.Handler()]
    logging.getLogger("LiteLLM").setLevel(logging.DEBUG)
    handler.emit = lambda record: log_lines.append(record.getMessage())

before = settings()
result = harness.run(task)
after = settings()
assert result.state.usage.turns, result.state.reason
for name in before:
    assert after[name] == before[name], f"{name} changed"
assert not lookups, lookups
if uses_litellm:
    logging.getLogger("LiteLLM").warning("the host's own")
    assert "the host's own" in log_lines and task["goal"] not in str(log_lines)
    assert not callbacks
"""
CODE = say("```python path=src/calc.py\ndef add(a, b):\n    return a + b  # '\\d'\n```\nfinish: ok")


@pytest.mark.parametrize(
    ("provider", "name", "uses_litellm"),
    [(OpenAIChat, "local", False), (Anthropic, None, False), (Anthropic, None, True)],
    ids=["local model", "claude", "host uses litellm"],
)
def test_a_run_leaves_its_host_process_alone(project, tmp_path, provider, name, uses_litellm):
    (tmp_path / ".env").write_text("PLANTED=1\n")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("LITELLM", "TIKTOKEN"))}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    with provider([status(500, retry_after=0), CODE], name) as mock:
        task = json.dumps(spec(project, model=mock.model, budget={"turns": 1}))
        command = [sys.executable, "-c", HOST, task, str(uses_litellm)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(mock.requests) == 2
