"""What reads the log, given the log of an agent that works in the sandbox."""

import json

import pytest
import yaml

from harness.eventlog import events as ev
from harness.insight.event_text import labelled
from harness.insight.replay import replayed
from harness.insight.spans import Spans
from harness.task.definition import Budget
from tests.insight.logs import agent_at_work, agent_log
from tests.policy.written import written
from tests.rig import jevbox


def explained(run):
    return json.loads(jevbox("explain", run.id, "--json").stdout)


def test_a_working_agent_is_named_with_its_calls_and_refusals():
    with agent_at_work() as run:
        run.call("git reset --hard", "It loses work.")
        run.call("pytest -q")
        run.undo("tests/test_a.py")
        run.log.record(ev.Connected("pkg.example.org:443", False, "not listed"))
        run.log.record(ev.Connected("home.example.org:443", False, "not listed", own=True))
        found, status = explained(run), jevbox("status", run.id).stdout
        assert "running         sample (claude)" in jevbox("runs").stdout
    assert found["why"] == [
        "claude is working.",
        "Its latest call: run_command pytest -q",
        "Refused: 1 of its 2 calls, most lately run_command git reset --hard: It loses work.",
        "Changes that the policy forbids were undone: tests/test_a.py.",
        "Refused connections: pkg.example.org:443.",
    ]
    assert f"`jevbox policy suggest {run.id}`" in found["moves"][-1]
    assert "agent      claude\n" in status
    assert "blocked    pkg.example.org:443\n" in status


def test_a_question_can_be_answered_only_while_its_agent_lives():
    with agent_at_work() as run:
        run.ask("pkg.example.org:443")
        assert f"jevbox approve {run.id}" in explained(run)["moves"][0]
        assert "asking" in jevbox("runs").stdout
        assert "asks       connect pkg.example.org:443" in jevbox("status", run.id).stdout
    assert explained(run)["moves"] == [f"`jevbox resume {run.id}`"]
    assert not json.loads(jevbox("status", run.id, "--json").stdout)["needs_approval"]


@pytest.mark.parametrize(
    ("outcome", "keys", "command"),
    [
        ("cancelled", {}, "jevbox resume {}"),
        ("error", {}, "jevbox resume {}"),
        ("failed", {"budget": Budget(turns=1)}, "jevbox resume {} --max-turns 2"),
        ("failed", {}, "jevbox claude --continue {}"),
        ("verified", {"name": "codex"}, "jevbox codex --continue {}"),
        ("verified", {"name": "aider"}, "jevbox agent aider --continue {}"),
        ("failed", {"source": "/my own/a.yaml"}, "jevbox agent '/my own/a.yaml' --continue {}"),
    ],
)
def test_an_agent_that_was_cut_off_is_resumed_and_any_other_followed_up(outcome, keys, command):
    with agent_at_work(**keys) as run:
        run.meter()
        run.stop(outcome)
    assert explained(run)["moves"] == [f"`{command.format(run.id)}`"]


def test_watching_shows_each_change_and_no_call_home(tmp_path):
    with agent_at_work() as run:
        run.edit(tmp_path, "a + b")
        run.log.record(ev.Connected("home.example.org:443", False, "not listed", own=True))
        lines = [labelled(r.event, state) for r, state in replayed(run.log.store, run.log.run)]
        assert "+a + b" in jevbox("diff", run.id).stdout
    assert [(line.label, line.text) for line in lines if line][-1] == (
        "changed",
        "the patch now has calc.py",
    )


def test_stats_count_metered_replies_and_do_not_call_an_allowed_call_a_success():
    with agent_at_work() as run:
        run.meter()
        run.meter(model="small", completion_tokens=1)
        run.call("ls")
        run.call("sudo ls", "No.")
        run.undo("a")
        run.end()
    with agent_log() as own:
        own.turn()
    claude, built_in = json.loads(jevbox("stats", "--by", "agent", "--json").stdout)["groups"]
    assert (claude["group"], built_in["group"]) == ("claude", "jevbox")
    assert (claude["turns"]["mean"], claude["prompt_tokens"], claude["cost"]) == (2, 2000, 0.5)
    assert (claude["actions"], claude["refusal_rate"]) == (2, 0.5)
    assert (claude["tool_success_rate"], built_in["tool_success_rate"]) == (None, 1)
    assert "claude-large in claude" in jevbox("stats").stdout


def test_a_trace_has_the_agents_replies_and_calls_within_its_round():
    with agent_at_work() as run:
        run.meter()
        run.call("sudo ls", "No.")
        run.end()
        run.stop("failed")
        follower = Spans(run.log.store, run.log.run)
        steps = replayed(run.log.store, run.log.run)
        spans = {span.name: span for step in steps for span in follower.ended_by(*step)}
    chat, call = spans["chat claude-large"], spans["execute_tool run_command"]
    assert chat.parent == call.parent == spans["state ACTING"].id
    assert chat.end - chat.start == pytest.approx(2, abs=1e-3)
    assert chat.attributes["gen_ai.usage.cache_read.input_tokens"] == 400
    assert chat.attributes["gen_ai.provider.name"] == "anthropic"
    assert call.error == "refused"
    assert spans["execute_tool run_agent"].start < call.start
    assert "invoke_agent claude" in spans


def test_suggest_offers_public_hosts_and_each_file_of_an_agents_patch():
    policy = written("write: [src]\nnetwork: {allow: [listed.example.org]}")
    refused = ["pkg.example.org:443", "2606:4700::1:80", "listed.example.org:443"]
    private = ["10.0.0.7:80", "localhost:5432", "db.internal:5432", "0x7f.1:80", "::1:80"]
    with agent_at_work(policy=policy.to_json()) as run:
        run.log.record(*(ev.Connected(each, False, f"{each}: no") for each in refused + private))
        run.log.record(ev.Connected("home.example.org:443", False, "no", own=True))
        run.hook("connect", "Nobody answered.", address="pkg.example.org:443")
        run.hook("edit_file", "No.", path="src/a.py, docs/a.md, docs/b.md")
    printed = jevbox("policy", "suggest", run.id).stdout
    hosts = ["[2606:4700::1]:80", "pkg.example.org:443"]
    files = ["docs/a.md", "docs/b.md"]
    assert yaml.safe_load(printed) == {"network": {"allow": hosts}, "write": files}
    assert list(written(printed).network.allow) == hosts
    assert printed.count("# Left refused") == len(private) + 1
