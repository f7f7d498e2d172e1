"""One task for several agents. The agents that run are lines of shell."""

import json

import pytest

from harness.batch.history import Next, next_for
from harness.batch.shared_budget import SharedBudget
from harness.batch.sources import Unreadable, read
from harness.eventlog.state import RunState
from harness.task.definition import Budget
from harness.task.loading import Flags
from tests.batch.tasks import lines_file, profile
from tests.insight.logs import agent_at_work
from tests.rig import BUGGY, FIXED, jevbox, spec


def jobs(folder, agents=(), model=None, **keys):
    return list(read([str(lines_file(folder, spec(folder, **keys)))], Flags(model=model), agents))


def test_rivals_keep_their_patches_and_a_second_batch_does_only_the_new_one(project, tmp_path):
    fix = "sed -i 's/a - b/a + b/' src/calc.py"
    agents = [profile(tmp_path, "one", fix), profile(tmp_path, "two", f"{fix}; echo 2 > two.txt")]
    tasks = lines_file(tmp_path, spec(project, apply=True))
    first = json.loads(jevbox("batch", tasks, "--agent", agents[0], "--no-apply", "--json").stdout)
    done = jevbox("batch", tasks, "--json", *(f"--agent={agent}" for agent in agents))
    ended = {line["agent"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert (ended["one"]["run_id"], ended["one"]["skipped"]) == (first["run_id"], True)
    assert (ended["two"]["outcome"], done.exit_code) == ("verified", 0)
    assert (project / "src/calc.py").read_text() == BUGGY
    assert f"jevbox view {first['run_id']}" in done.stderr
    assert "pick one: jevbox apply RUN" in done.stderr
    assert jevbox("apply", ended["two"]["run_id"]).exit_code == 0
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_task_lists_its_rivals_and_each_keeps_its_key_as_the_list_changes(tmp_path):
    small = {"name": "claude", "model": "haiku"}
    before = jobs(tmp_path, agent=["jevbox", small])
    after = jobs(tmp_path, model="openai/a", agent=[small, "codex", "codex", "jevbox"])
    assert [job.key for job in before] == [after[3].key, after[0].key]
    assert after[0].rivals == tuple(dict.fromkeys(job.key for job in after))
    assert len(after) == 4
    assert {job.task.apply for job in after} == {False}
    assert [job.task.agent.model for job in after[:3]] == ["haiku", None, None]
    assert (after[3].task.driver, after[3].task.model_name) == ("model", "openai/a")


def test_one_agent_alone_is_applied_as_usual_and_the_flag_beats_the_task(tmp_path):
    (written,) = jobs(tmp_path, agent="claude")
    (flagged,) = jobs(tmp_path, ["codex"], agent=["claude", "jevbox"])
    assert (written.task.agent.name, written.task.apply, written.rivals) == ("claude", None, ())
    assert (flagged.task.agent.name, flagged.task.apply, flagged.rivals) == ("codex", None, ())


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [([], "1 to 12"), (["claude"] * 13, "1 to 12"), (["claude", "codx"], "codex"), ([[]], "agent")],
)
def test_a_bad_list_of_agents_starts_none_of_them(tmp_path, agent, complaint):
    (bad,) = jobs(tmp_path, agent=agent)
    assert isinstance(bad, Unreadable)
    assert complaint in bad.reason


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(["--agent=codex", "--apply"], "over each other"), (["--agent=codx"], "codex")],
)
def test_bad_flags_are_refused_before_any_task(tmp_path, flags, complaint):
    done = jevbox("batch", lines_file(tmp_path, spec(tmp_path)), "--agent=claude", *flags)
    assert (done.exit_code, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_a_killed_run_is_resumed_unless_its_profile_has_changed(tmp_path):
    agent = str(profile(tmp_path, "own"))
    (job,) = jobs(tmp_path, agent=agent)
    killed = RunState("r", "t", job.task, 0, phase="ACTING")
    assert next_for(jobs(tmp_path, agent=agent)[0].task, killed) is Next.RESUME
    profile(tmp_path, "own", "false")
    assert next_for(jobs(tmp_path, agent=agent)[0].task, killed) is Next.CREATE


def test_the_batchs_budget_counts_what_the_gateway_meters():
    budget = SharedBudget(Budget(cost=0.5))
    with agent_at_work() as run:
        run.log.listeners.append(budget.charge)
        run.meter()
        assert not budget.spent()
        run.meter()
    assert (budget.tokens, budget.spent()) == (2100, "The batch's budget of $0.5 is spent.")
