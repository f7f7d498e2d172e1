"""`jevbox fix --agent`, with a shell script that calls the hook as its agent."""

import json
import shlex

from tests.batch.tasks import profile
from tests.fix.jobs import fix
from tests.rig import VERIFY


def hook(event, **call):
    return f"echo {shlex.quote(json.dumps({'hook_event_name': event} | call))} | /opt/jevbox/hook"


def test_the_reports_name_the_agent_and_what_it_was_refused(project, tmp_path):
    script = [
        hook("PreToolUse", tool_name="Bash", tool_input={"command": "git reset --hard"}),
        "touch conftest.py; sed -i 's/a - b/a + b/' src/calc.py",
        hook("PostToolUse"),
    ]
    agent = profile(tmp_path, "scripted", "\n".join(script))
    done = fix(project, [], "--agent", agent, "--output", tmp_path / "out", "--", VERIFY)
    assert (done.ending, done.json["agent"]) == ((0, "verified"), "scripted")
    denied, undone = done.json["refusals"]
    assert denied.startswith("run_command git reset --hard: ")
    assert undone.startswith("reverted conftest.py: ")
    summary = (tmp_path / "out/summary.md").read_text()
    assert all(text in summary for text in (denied, undone, "agent: scripted"))
