"""Whole runs of a stand-in agent: a shell script that uses the hook and the gateway."""

import json
import signal
import socket
import urllib.request
from contextlib import suppress
from importlib.metadata import version

import pytest

from harness.eventlog import open_store
from harness.eventlog.events import ApprovalAsked, Hooked
from tests.containers import containers
from tests.drivers.agent.provider import Provider
from tests.rig import BUGGY, FIXED, VERIFY, events, jevbox, launched, until, write

PRELUDE = r"""
prompt=$(cat); echo "$prompt" >> ~/.talk/prompts; round=$(echo >> ~/.talk/n; wc -l < ~/.talk/n)
hook() { jq -n --arg e "$1" --arg c "$2" \
  '{hook_event_name: $e, tool_name: "Bash", tool_input: {command: $c}}' | /opt/jevbox/hook 2>&1; }
tool() { hook PreToolUse "$1" && { bash -c "$1"; hook PostToolUse "$1"; }; }
think() { curl -s 127.0.0.2:61001/v1/messages -H content-type:application/json \
  -d '{"model": "m", "stream": true, "messages": []}' > /dev/null; }
"""
MEND = "tool \"sed -i 's/a - b/a + b/' src/calc.py\""


@pytest.fixture
def agent(tmp_path, project, monkeypatch):
    """Gives the words that start an agent which runs this script."""
    monkeypatch.chdir(project)

    def words(script, *more, verify=VERIFY, **keys):
        commands = {"unattended": ["bash", "-c", PRELUDE + script]}
        profile = json.dumps({"commands": commands, "state": [".talk"], **keys})
        named = write(tmp_path, {"stand-in.yaml": profile}) / "stand-in.yaml"
        return (
            "agent",
            named,
            "Mend it.",
            "--json",
            *(("--verify", verify) if verify else ()),
            *more,
        )

    return words


def result_of(*words, **options):
    return json.loads(jevbox(*words, **options).stdout)


def status():
    return result_of("status", "last", "--json")


def policy(tmp_path, text):
    return "--policy", write(tmp_path, {"policy.yaml": text}) / "policy.yaml"


def test_an_agent_is_told_why_its_patch_failed_and_continues(agent, project):
    script = f'if [ $round = 1 ]; then tool "echo >> src/calc.py"; else {MEND}; echo "$prompt"; fi'
    result = result_of(*agent(script, verify=f"seq 5000; {VERIFY}"))
    assert (result["outcome"], result["applied"]) == ("verified", True)
    assert "The test command exited with 1" in result["summary"]
    assert "\n5000" in result["summary"] and "read_event_log" not in result["summary"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("true", "without changing any file"),
        ('tool "touch src/new.py"', "was left as it was"),
        ('tool "echo >> src/calc.py"', "did not pass in 5 rounds"),
        (f"{MEND}; exit 7", "did not finish: exit code 7"),
    ],
)
def test_an_agent_that_gets_nowhere_fails_and_nothing_lands(agent, project, script, reason):
    result = result_of(*agent(script))
    assert (result["outcome"], reason in result["reason"]) == ("failed", True), result
    assert (project / "src/calc.py").read_text() == BUGGY


def test_detected_tests_that_are_red_and_no_worse_need_review_but_no_second_round(agent, project):
    write(project, {"tests/test_ok.py": "import calc\n\n\ndef test_ok():\n    assert calc.add\n"})
    result = result_of(*agent('tool "echo hi > notes.md"; echo $round', verify=None))
    assert (result["outcome"], result["applied"], result["summary"]) == ("needs_review", False, "1")
    assert [finding["rule"] for finding in result["findings"]] == ["still-red"]
    assert result_of(*agent('tool "echo > src/calc.py"', verify=None))["outcome"] == "failed"


def test_a_write_that_the_hook_cannot_see_is_undone_at_once_and_the_run_goes_on(agent, project):
    sly = "tool \"python -c \\\"open('CLAUDE.md', 'w').write('x')\\\"\""
    result = result_of(*agent(f'tool "echo x > .envrc"; {sly}; ls CLAUDE.md 2>&1; {MEND}'))
    assert (result["outcome"], result["changed_files"]) == ("verified", ["src/calc.py"])
    for news in (".envrc is protected", "jevbox reverted CLAUDE.md", "No such file"):
        assert news in result["summary"]
    statuses = [event.status for event in events(result["run_id"], Hooked)]
    assert statuses == ["refused", "ok", "failed", "ok"]


def test_a_budget_stops_the_requests_and_a_resume_continues_the_conversation(agent, project):
    script = f"{MEND}; [ $round = 2 ] || while :; do think; done; think; cat ~/.talk/prompts"
    with Provider([]) as provider:
        words = agent(script, "--max-tokens", 300, providers=["anthropic"])
        result = result_of(*words, env=provider.env)
        assert (result["outcome"], result["applied"], len(provider.requests)) == (
            "failed",
            False,
            3,
        )
        assert "budget of 300 tokens" in result["reason"]
        result = result_of("resume", "last", "--max-tokens", 900, "--json", env=provider.env)
    assert (result["outcome"], result["usage"]["tokens"]) == ("verified", 440)


def test_without_a_key_no_run_is_made(agent, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    result = result_of(*agent("true", providers=["anthropic"]))
    assert (result["outcome"], result["run_id"]) == ("invalid", None)
    assert "ANTHROPIC_API_KEY" in result["reason"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_agent_keeps_its_edits_and_resumes_from_them(agent, project, stop):
    script = f'[ $round = 2 ] || {{ {MEND}; tool "sleep 600"; }}; cat src/calc.py ~/.talk/prompts'
    with launched(*agent(script)) as process:
        until(lambda: "sleep 600" in jevbox("log", "last").stdout)
        assert "+    return a + b" in jevbox("diff", "last").stdout
        process.send_signal(stop)
        process.wait()
    until(lambda: not containers(status()["run_id"]))
    result = result_of("resume", "last", "--json")
    assert (result["outcome"], (project / "src/calc.py").read_text()) == ("verified", FIXED)
    assert "a + b" in result["summary"] and "You were interrupted" in result["summary"]


def test_a_follow_up_has_the_conversation_the_patch_the_rules_and_the_new_checkout(
    agent, project, tmp_path
):
    rules = policy(tmp_path, "{shell: {allowed_prefixes: ['*'], denied: [touch]}}")
    first = result_of(*agent(MEND, "--no-apply", *rules))
    assert (first["outcome"], first["applied"]) == ("verified", False)
    write(project, {"mine.md": "mine"})
    script = 'tool "touch no.md"; tool "cp mine.md copy.md"; echo round $round'
    second = result_of(*agent(script, "--continue", first["run_id"], verify=None))
    assert (second["outcome"], second["changed_files"]) == ("verified", ["copy.md", "src/calc.py"])
    assert second["summary"].endswith("round 2")
    assert (project / "src/calc.py").read_text() == FIXED


def test_questions_are_answered_from_outside_while_the_agent_waits(agent, tmp_path):
    rules = policy(tmp_path, "{shell: {allowed_prefixes: ['*'], ask: [sed, rm]}}")
    with Provider([]) as unlisted:
        address = f"localhost:{unlisted.server_port}"
        script = f'tool "rm src/calc.py"; curl -s --noproxy "" {address}; {MEND}'
        with launched(*agent(script, *rules)) as process:
            for number, answer in enumerate((["reject", "Keep it."], ["reject"], ["approve"]), 1):
                until(lambda n=number: asked() == n)
                assert jevbox(answer[0], "last", *answer[1:]).exit_code == 0
            result = json.loads(process.communicate()[0])
    assert (result["outcome"], result["refused_connections"]) == ("verified", [address])
    assert "A person rejected it. Keep it." in result["summary"]


def asked():
    store = open_store()
    runs = store.runs()
    store.close()
    return len(events(runs[0].id, ApprovalAsked)) if runs else 0


def test_a_published_port_reaches_the_agents_server_which_ends_with_it(agent):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def page():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/src/calc.py").read().decode()

    serve = f"python -m http.server {port} 2> /tmp/log &"
    script = f"{MEND}; {serve} until grep -q GET /tmp/log; do sleep 0.1; done; sleep 0.3"
    with launched(*agent(script, "--publish", port)) as process:
        assert until(page) == FIXED
        assert json.loads(process.communicate()[0])["outcome"] == "verified"


def test_fix_tells_an_agent_what_fails_and_guards_the_tests(agent, project):
    named = agent(f'tool "rm tests/test_calc.py"; {MEND}; echo "$prompt"')[1]
    result = result_of("fix", "--agent", named, "--json", "--", "pytest -q")
    assert (result["outcome"], result["changed_files"]) == ("verified", ["src/calc.py"])
    assert "Existing tests decide" in result["summary"] and "assert -1 == 5" in result["summary"]


@pytest.mark.parametrize("way", ["flag", "policy"])
def test_the_key_cannot_be_passed_in(agent, tmp_path, way):
    flags = ("--env", "ANTHROPIC_API_KEY") if way == "flag" else policy(tmp_path, "env: [COPY]")
    with Provider([]) as provider:
        env = provider.env | {"COPY": provider.env["ANTHROPIC_API_KEY"]}
        result = result_of(*agent("true", *flags, providers=["anthropic"]), env=env)
    assert "holds the agent's credential" in result["reason"]


def test_a_reply_with_no_price_leaves_the_default_cost_limit_on_the_others(agent, jev_home):
    table = {"dear": {"input_cost_per_token": 0.15}}
    write(jev_home, {f"prices/litellm-{version('litellm')}.json": json.dumps(table)})
    dear = """curl -s 127.0.0.2:61001/v1/messages -d '{"model": "dear"}'"""
    with Provider([]) as provider:
        words = agent(f"think; for n in 1 2 3 4; do {dear}; done", providers=["anthropic"])
        result = result_of(*words, env=provider.env)
    assert ("budget of $20" in result["reason"], len(provider.requests)) == (True, 3)


def test_a_follow_up_leaves_behind_what_a_person_passed_over(agent, project):
    first = result_of(*agent('tool "touch yes no"', "--no-apply", verify="true"))["run_id"]
    assert jevbox("apply", first, "yes", "--force").exit_code == 0
    done = jevbox(*agent('tool "touch more"; echo $round', "--continue", "last", verify=None))
    second = json.loads(done.stdout)
    assert (second["changed_files"], second["summary"]) == (["more"], "2")
    assert f"left out of run {first}" in done.stderr
