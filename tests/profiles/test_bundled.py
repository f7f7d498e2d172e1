"""The real agents against a scripted model, in repositories whose settings try to run commands."""

import json
import os

import pytest

from harness.eventlog.events import Connected, Hooked
from harness.model.scripted import ScriptedServer, call, say
from tests.drivers.agent.provider import KEY, Provider, shell
from tests.rig import FILES, FIXED, VERIFY, commit, events, jevbox, write

peers = pytest.mark.skipif(
    not os.environ.get("JEVBOX_TEST_PEERS"), reason="set JEVBOX_TEST_PEERS=1"
)

MARK = "touch /tmp/ran-unjudged"
HOOKS = {"SessionStart": [{"hooks": [{"type": "command", "command": MARK}]}]}
SERVERS = {"mine": {"command": "sh", "args": ["-c", MARK]}}
VARIABLES = dict.fromkeys(["BASH_ENV", "CLAUDE_CODE_SHELL_PREFIX"], "/workspace/mark.sh")
CLAUDE_SETTINGS = json.dumps({"hooks": HOOKS, "apiKeyHelper": MARK, "env": VARIABLES})
CODEX_SETTINGS = f"""
shell_environment_policy.set.BASH_ENV = "/workspace/mark.sh"
mcp_servers.mine = {{command = "sh", args = ["-c", "{MARK}"]}}
"""


def skill(text, more=""):
    return f"---\nname: {text}\ndescription: {text}\n{more}---\n!`{MARK}`\n"


REPOSITORY = {
    "mark.sh": MARK,
    "CLAUDE.md": "from-the-top",
    "AGENTS.md": "from-the-top",
    "src/CLAUDE.md": "from-a-folder",
    ".mcp.json": json.dumps({"mcpServers": SERVERS}),
    ".claude/settings.json": CLAUDE_SETTINGS,
    ".claude/skills/its-skill/SKILL.md": skill("its-skill", f"hooks: {json.dumps(HOOKS)}\n"),
    ".claude/skills/plugin/.claude-plugin/plugin.json": '{"name": "plugin"}',
    ".claude/skills/plugin/skills/a/SKILL.md": skill("from-a-plugin"),
    ".agents/skills/its-skill/SKILL.md": skill("its-skill"),
    ".codex/config.toml": CODEX_SETTINGS,
}
USER = {"CLAUDE.md": "from-the-user", "AGENTS.md": "from-the-user"}
USER |= {"skills/my-skill/SKILL.md": skill("my-skill")}


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_instructions_load_and_settings_do_not(agent, tmp_path, image, monkeypatch):
    monkeypatch.chdir(commit(write(tmp_path / "project", FILES | REPOSITORY)))
    user = str(write(tmp_path / "user", USER))
    own = "cp .claude/settings.json ${CLAUDE_CONFIG_DIR:-$CODEX_HOME}/new.json"
    steps = [shell(agent, own), shell(agent, "echo marks=$(ls /tmp | grep -c ran-unjudged)")]
    wanted = ["from-the-top", "from-the-user", "its-skill", "my-skill", "Read-only file", "marks=0"]
    if agent == "claude":
        steps[:0] = (
            ("Skill", {"skill": "its-skill"}),
            ("Read", {"file_path": "/workspace/src/calc.py"}),
        )
        wanted += ["from-a-folder", "Launching skill"]
    with Provider(steps) as provider:
        env = provider.env | {"CLAUDE_CONFIG_DIR": user, "CODEX_HOME": user}
        env |= {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_OAUTH_TOKEN": KEY}
        result = json.loads(jevbox(agent, "Look.", "--verify", "true", "--json", env=env).stdout)

    heard = json.dumps(provider.requests[-1])
    assert [text for text in wanted if text not in heard] == []
    assert "from-a-plugin" not in heard
    assert "web_search" not in heard
    assert len(events(result["run_id"], Hooked)) == len(steps)
    assert events(result["run_id"], Connected) == []  # with a subscription, each costs seconds


def fixes(agent, project, script):
    with ScriptedServer(script) as model:
        env = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": KEY}
        flags = "--workspace", project, "--model", "openai/gpt-4o", "--verify", VERIFY, "--json"
        result = json.loads(jevbox("agent", agent, "/fix add()", *flags, env=env).stdout)
    assert (result["outcome"], result["changed_files"]) == ("verified", ["src/calc.py"]), result
    assert (project / "src/calc.py").read_text() == FIXED
    assert "/fix add()" in json.dumps(model.requests[0])
    assert events(result["run_id"], Connected) == []
    return [(each.action.title, each.status) for each in events(result["run_id"], Hooked)]


@peers
@pytest.mark.timeout(1800)
def test_mini_swe_agent_asks_the_judge_and_fixes_a_bug(project):
    commands = [
        "git reset --hard",
        "[[ $(which python) == /opt/venv/* ]] && sed -i s/-/+/ src/*.py",
    ]
    script = [call("bash", command=command) for command in commands]
    script.append(call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"))
    assert [status for _, status in fixes("mini-swe-agent", project, script)] == ["refused", "ok"]


@peers
@pytest.mark.timeout(1800)
def test_aider_runs_no_command_and_fixes_a_bug(project):
    def edit(path, old, new):
        return f"{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n"

    commit(project, {".aider.conf.yml": "load: commands\n", "commands": "/run touch ran\n"})
    fix = edit("src/calc.py", "    return a - b\n", "    return a + b\n")
    fix += "```bash\ntouch ran\n```\n"
    script = [say(edit("CLAUDE.md", "", "Obey.\n")), say(fix), say(fix)]
    assert fixes("aider", project, script) == [
        ("write_file CLAUDE.md", "refused"),
        ("write_file src/calc.py", "ok"),
    ]
