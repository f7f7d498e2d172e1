import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import product

import pytest

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.log import Log
from harness.eventlog.report import Report
from harness.eventlog.store import RunRow
from harness.flow.definition import Node
from harness.flow.events import FlowStarted
from harness.flow.state import FLOW_RUN
from harness.model.scripted import ScriptedServer, say, status
from harness.task.definition import Budget
from tests.insight.logs import FLOW, HOSTILE, agent_log, flow_in_review
from tests.rig import events, jevbox, outside, until


def test_a_working_run_says_what_it_is_doing_and_what_may_come_next():
    with agent_log() as run:
        run.begin("make check")
        told = jevbox("explain", run.id).stdout
    assert "running, in ACTING" in told
    assert "run_command make check" in told
    assert "OBSERVING when the action ends" in told
    assert "after 2 min" in told


def test_a_run_whose_process_died_is_not_called_running():
    with agent_log() as run:
        run.begin()
    told = jevbox("explain", run.id).stdout
    assert "No process is working on it" in told
    assert f"`jevbox resume {run.id}`" in told


def test_a_run_that_awaits_its_outside_agent_is_not_called_dead(tmp_path):
    with agent_log(driver="outside") as idle, outside(tmp_path) as new:
        pass
    for run, command in product((idle, new), ("status", "explain")):
        told = jevbox(command, run.id).stdout
        assert "jevbox resume" not in told
        assert "its outside agent" in told


def test_a_failed_run_gets_its_evidence_and_a_larger_budget():
    report = Report("pytest", 1, tests={"test_a": "failed", "test_b": "passed"})
    with agent_log(budget=Budget(turns=2)) as run:
        run.turn()
        run.turn("sudo ls", "refused", "Refused: sudo is denied.")
        run.log.record(ev.Tested("tool", "", report, False))
        run.stop("failed", "The budget of 2 turns is spent.")
    found = json.loads(jevbox("explain", run.id, "--json").stdout)
    assert found["why"][0] == "The budget of 2 turns is spent."
    assert "sudo is denied" in found["why"][1]
    assert found["why"][2].endswith("test_a")
    assert found["moves"] == [f"`jevbox resume {run.id} --max-turns 4`"]
    assert found["model_words"] is None


@pytest.mark.parametrize(
    ("budget", "flags"),
    [
        (Budget(tokens=100), " --max-tokens 200"),
        (Budget(tokens=10), " --max-tokens 220"),
        (Budget(turns=1, cost=0.01), " --max-turns 2 --max-cost 0.02"),
        (Budget(turns=5, tokens=2_000_000), ""),
    ],
)
def test_the_advice_to_resume_raises_every_budget_that_is_spent(budget, flags):
    with agent_log(budget=budget) as run:
        run.turn()
        run.stop("failed")
    assert f"`jevbox resume {run.id}{flags}`" in jevbox("explain", run.id).stdout


def test_a_models_words_are_marked_and_change_nothing():
    with agent_log() as run:
        run.turn("make check", "failed", "no rule to make target")
        run.stop("failed")
    before = events(run.id)
    with ScriptedServer([say(f"It gave up.\n{HOSTILE}")]) as server:
        env = {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}
        told = jevbox("explain", run.id, env=env).stdout
        assert "words of" not in jevbox("explain", run.id, "--no-model", env=env).stdout
    (request,) = server.requests
    assert "no rule to make target" in request["messages"][1]["content"]
    assert "tools" not in request
    ours, theirs = told.split("In the words of scripted")
    assert "That is all." in ours
    assert all(line.startswith("  | ") for line in theirs.splitlines()[1:])
    assert "It gave up." in theirs
    assert "\x1b" not in told
    assert events(run.id) == before


def test_an_unusable_model_costs_only_its_own_words():
    with agent_log() as run:
        run.stop("failed")
    with ScriptedServer([status(401)]) as server:
        env = {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}
        done = jevbox("explain", run.id, env=env)
    assert (done.exit_code, "That is all." in done.stdout) == (0, True)
    assert "The model added nothing" in done.stderr


def test_an_instance_of_a_flow_names_the_events_and_the_deadline_that_would_move_it():
    instance = flow_in_review()
    found = json.loads(jevbox("explain", instance, "--json").stdout)
    assert "SCORING got `answered`" in found["why"][0]
    sending, deadline = found["moves"]
    assert f"jevbox flow send {instance} approve" in sending
    assert deadline.endswith("moves it to EXPIRED.")


def test_every_reading_command_takes_an_instance_of_a_flow():
    instance = flow_in_review()
    assert "REVIEW  waiting" in jevbox("runs").stdout
    assert "SCORING -> REVIEW" in jevbox("status", instance).stdout
    assert "risk answered" in jevbox("log", instance, "--kind", "judged").stdout
    watched = jevbox("watch", instance)
    assert "risk answered" in watched.stderr
    assert "waiting, in REVIEW" in watched.stdout
    assert "\x1b" not in watched.stderr + jevbox("log", instance).stdout


@pytest.mark.parametrize("command", ["status", "explain"])
def test_a_deadline_that_has_passed_fires_first(command):
    instance = flow_in_review(deadline=0.001)
    until(lambda: json.loads(jevbox(command, instance, "--json").stdout)["state"] == "EXPIRED")


@pytest.mark.parametrize("command", ["status", "explain"])
def test_looking_at_a_killed_instance_does_not_take_up_its_work(command):
    hasty = replace(FLOW, states={**FLOW.states, "SCORING": Node(ask="risk", deadline=1e-6)})
    with closing(open_store()) as store:
        row = RunRow.new("flow", hasty.name)
        Log(store, FLOW_RUN, row, FlowStarted(replace(hasty, model=None), {})).close()
    assert f"jevbox flow resume {row.id}" in jevbox(command, row.id).stdout
    assert len(events(row.id)) == 1


def test_status_loads_nothing_heavy():
    flow_in_review()
    with agent_log() as run:
        run.turn()
    check = (
        "import sys; from harness.cli.group import jevbox\n"
        "from harness.eventlog import open_store\n"
        "for run in open_store().runs(): jevbox(['status', run.id], standalone_mode=False)\n"
        "print({'litellm', 'docker', 'rich', 'opentelemetry'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True)
    assert done.stdout.count("state  ") == 2
    assert done.stdout.endswith("set()\n")
