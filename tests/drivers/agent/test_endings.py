"""What a person is told when an agent's run starts, stops or goes wrong."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from harness.cli import approval
from harness.cli.foreground import summary
from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.record import Record
from harness.eventlog.reducer import reduce
from harness.eventlog.report import Report
from harness.insight.event_text import describe, labelled, progress
from harness.runs.follow_up import last_in
from tests.insight.logs import agent_at_work, agent_log
from tests.rig import jevbox, write


@pytest.fixture
def state():
    with agent_at_work(verify="pytest") as run:
        return run.log.state


def stand_in(folder, script):
    profile = {"commands": {"unattended": ["bash", "-c", script], "interactive": ["bash"]}}
    return write(folder, {"stand-in.yaml": json.dumps(profile)}) / "stand-in.yaml"


def test_an_agents_error_is_the_reason_and_the_hint_is_to_resume(tmp_path, project):
    script = 'seq 100 >&2; echo "Error: no key for $(cat)" >&2; echo Bye >&2; exit 1'
    words = ("agent", stand_in(tmp_path, script), "- a list", "--verify=test -e src")
    shown = jevbox(*words, "--workspace", project).stdout
    assert "exit code 1. It said: Error: no key for - a list\n" in shown
    assert "next: jevbox resume" in shown
    assert "\n100\n" in shown and "\n50\n" not in shown


def test_a_prompt_that_an_interface_cannot_take_is_refused(tmp_path, project, monkeypatch):
    monkeypatch.setattr(approval, "has_person", lambda: True)
    monkeypatch.chdir(project)
    result = jevbox("agent", stand_in(tmp_path, "true"), "-i", "Mend it.")
    assert (result.exit_code, "takes no prompt" in result.stderr) == (2, True)
    assert json.loads(jevbox("runs", "--json").stdout) == {"runs": []}


def test_a_follow_up_of_last_takes_no_other_projects_run_and_no_command(tmp_path, project):
    with agent_at_work(workspace=str(project)) as ours:
        wanted = ours.log.run.id
    with agent_at_work(workspace="/elsewhere"), agent_log(workspace=str(project), driver="command"):
        pass
    with closing(open_store()) as store:
        assert last_in(store, project / "src") == wanted
    other = write(tmp_path / "other", {"a.txt": ""})
    words = ("agent", stand_in(tmp_path, "true"), "More.", "--continue", "last")
    assert "No agent has worked in" in jevbox(*words, "--workspace", other).stderr


@pytest.mark.parametrize(("mid_work", "counted"), [(True, 60), (False, 0)])
def test_time_before_a_cancel_counts_unless_the_run_was_dead(state, mid_work, counted):
    stopped = ev.Stopped(Outcome.CANCELLED, "Cancelled.", mid_work=mid_work)
    record = Record(state.run_id, state.trace_id, state.seq + 1, state.at + 60, stopped)
    assert reduce(state, record).usage.seconds - state.usage.seconds == pytest.approx(counted)


def test_progress_announces_the_baselines_tests_only_if_they_come_first(state):
    staged = ev.Staged("tree", "")
    assert progress(staged, state) is None
    fixing = replace(state, task=replace(state.task, fixing=True))
    assert progress(staged, fixing) == "running the tests before any change"


def test_a_round_and_old_failures_are_named_in_plain_words(state):
    ended = ev.Acted(state.pending[0], ev.Status.OK, "", "", None)
    assert labelled(ended, state).text == "the agent has ended"
    report = Report("pytest", 1, tests={"old": "failed"})
    assert "found no new failure: 1 failed" in describe(ev.Tested("verification", "", report, True))


def test_the_summary_leaves_advice_on_hosts_to_policy_suggest(state):
    shown = summary(Result(replace(state, blocked=("localhost:5432",)), ()))
    assert f"jevbox policy suggest {state.run_id}" in shown
    assert "allow: [" not in shown
