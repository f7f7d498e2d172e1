"""What the policy makes of an agent's tool calls."""

import pytest

from harness.drivers.agent.calls import HookCall
from sandbox import Policy
from sandbox.workspace import Store
from tests.rig import FILES, write

POLICY = """
extends: python
write: [src]
shell: {denied: [git reset --hard], ask: [git commit]}
tools: {denied: [WebFetch, "mcp__*"], ask: [write_file]}
"""


def patch(*headers):
    return "\n".join(["*** Begin Patch", *headers, "*** End Patch"])


def heredoc(text, before=""):
    return {"command": f"{before}apply_patch <<'P'\n{text}\nP"}


@pytest.mark.parametrize(
    ("tool", "given", "cwd", "expected"),
    [
        ("Bash", {"command": "pytest -q"}, "/workspace", "allow"),
        ("Bash", {"command": "git reset --hard"}, "/workspace", "deny"),
        ("Monitor", {"command": "git reset --hard"}, "/workspace", "deny"),
        ("Bash", {"command": "git commit -m x"}, "/workspace", "ask"),
        ("Bash", {"command": "echo x > calc.py"}, "/workspace/src", "allow"),
        ("Bash", {"command": "echo x > calc.py"}, "/workspace", "deny"),
        ("Edit", {"file_path": "/workspace/src/calc.py"}, "/tmp", "allow"),
        ("Edit", {"file_path": "/workspace/src/../pytest.ini"}, "/workspace", "deny"),
        ("Edit", {"file_path": "../pytest.ini"}, "/workspace/src", "deny"),
        ("Edit", {"file_path": "/workspace/src/CLAUDE.md"}, "/workspace", "deny"),
        ("Edit", {"file_path": "/tmp/notes.md"}, "/workspace", "allow"),
        ("NotebookEdit", {"notebook_path": "/workspace/a.ipynb"}, "/workspace", "deny"),
        ("Write", {"file_path": "/workspace/src/new.py"}, "/workspace", "ask"),
        ("Read", {"file_path": "/workspace/pytest.ini"}, "/workspace", "allow"),
        ("Read", {"file_path": "/workspace/.env"}, "/workspace", "deny"),
        ("apply_patch", {"command": patch("*** Update File: src/calc.py")}, "/workspace", "allow"),
        ("apply_patch", {"command": patch(" *** Add File: b.py\r")}, "/workspace", "deny"),
        (
            "apply_patch",
            {"command": patch("*** Update File: calc.py", "*** Move to: ../calc.py")},
            "/workspace/src",
            "deny",
        ),
        ("Bash", heredoc(patch("*** Update File: src/calc.py")), "/workspace", "allow"),
        ("Bash", heredoc(patch("*** Update File: calc.py"), "cd src && "), "/workspace", "allow"),
        ("Bash", heredoc(patch("*** Delete File: pytest.ini")), "/workspace", "deny"),
        ("Bash", heredoc(patch(), "git reset --hard; "), "/workspace", "deny"),
        ("WebFetch", {"url": "http://example.invalid"}, "/workspace", "deny"),
        ("mcp__db__query", "not an object", "/workspace", "deny"),
        ("TodoWrite", {"todos": []}, "/workspace", "allow"),
    ],
)
def test_a_call_is_judged_by_what_it_does(tmp_path, tool, given, cwd, expected):
    policy = Policy.load(write(tmp_path, {"policy.yaml": POLICY}) / "policy.yaml")
    baseline = Store().capture(write(tmp_path / "project", FILES), policy)
    call = HookCall(hook_event_name="PreToolUse", tool_name=tool, tool_input=given, cwd=cwd)
    assert str(call.verdict(policy, baseline).decision) == expected


def test_the_log_and_a_guard_get_what_an_edit_would_write():
    given = {"file_path": "/workspace/a.py", "old_string": "x", "new_string": "y"}
    action = HookCall(hook_event_name="PreToolUse", tool_name="Edit", tool_input=given).action("1")
    assert (action.tool, action.args) == ("edit_file", {"path": "a.py", "old": "x", "new": "y"})
