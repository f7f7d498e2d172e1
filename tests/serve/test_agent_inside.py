"""A whole agent inside `jevbox exec`, reaching its scripted model through the proxy."""

import json
import os
from urllib.parse import urlsplit

import pytest

from harness.eventlog.events import Connected
from harness.model.scripted import ScriptedServer, call, say
from tests.rig import FIXED, events, jevbox, write

REPAIR = "sed -i 's/a - b/a + b/' src/calc.py"
SMALL_AGENT = """
import json, os, subprocess, urllib.request
body = json.dumps({"model": "scripted", "messages": [{"role": "user", "content": "Fix it."}]})
reply = urllib.request.urlopen(os.environ["OPENAI_API_BASE"] + "/chat/completions", body.encode())
subprocess.run(json.load(reply)["choices"][0]["message"]["content"], shell=True, check=True)
"""
MINI = (
    "MSWEA_CONFIGURED=1 MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=True "
    "/opt/mini/bin/mini --model openai/scripted --task 'Make add() add.' --yolo --exit-immediately"
)


def run_inside(project, script, *words):
    with ScriptedServer(script) as model:
        address = urlsplit(model.base_url).netloc
        env = {"OPENAI_API_BASE": model.base_url, "OPENAI_API_KEY": "none"}
        rules = {"write": ["src"], "network": {"allow": [address]}, "env": list(env)}
        policy = write(project.parent, {"agent.yaml": json.dumps(rules)}) / "agent.yaml"
        flags = "--workspace", project, "--policy", policy, "--verify", "pytest -q", "--json"
        result = json.loads(jevbox("exec", *flags, *words, env=env).stdout)
    assert (result["outcome"], result["changed_files"]) == ("verified", ["src/calc.py"]), result
    assert (project / "src/calc.py").read_text() == FIXED
    assert {(c.address, c.allowed) for c in events(result["run_id"], Connected)} == {
        (address, True)
    }
    return model.requests


def test_a_small_agents_edit_comes_out_verified(project):
    assert run_inside(project, [say(REPAIR)], "--", "python3", "-c", SMALL_AGENT)


@pytest.mark.timeout(1800)
@pytest.mark.skipif(not os.environ.get("JEVBOX_TEST_PEERS"), reason="set JEVBOX_TEST_PEERS=1")
def test_mini_swe_agent_fixes_a_bug(project):
    commands = ["cat src/calc.py", REPAIR, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    setup = "python3 -m venv /opt/mini && /opt/mini/bin/pip install mini-swe-agent"
    script = [call("bash", command=command) for command in commands]
    requests = run_inside(project, script, "--setup", setup, "--", MINI)
    assert "return a - b" in json.dumps(requests[1]["messages"][-1])
