"""`exec` and `verify` resume in another process, with their input, wherever they were stopped."""

import json
from dataclasses import replace

import pytest

from harness.eventlog.events import Action, Proposed
from harness.fix import verify_task
from harness.runs.run import ActiveRun
from harness.task.loading import Flags, load_task
from tests.rig import BUGGY, FIXED, VERIFY, diff, jevbox, spec, write

STOPS = ["created", "staged", "tested", "intended"]


def stopped(task, data, kind):
    with ActiveRun.create(task, input=data) as run:
        run.watch(lambda record, _: record.event.kind == kind and run.cancel())
        if kind == "created":
            run.cancel()
        assert run.run().outcome == "cancelled"
    return run


def resumed(run):
    return json.loads(jevbox("resume", run.id, "--json").stdout)["outcome"]


def exec_task(project):
    return replace(load_task(spec(project), Flags(driver="command")), command="cat > src/calc.py")


@pytest.mark.parametrize("kind", STOPS)
def test_a_command_resumes_with_its_input_which_is_then_forgotten(project, kind):
    run = stopped(exec_task(project), FIXED.encode(), kind)
    assert resumed(run) == "verified"
    assert (project / "src/calc.py").read_text() == FIXED
    assert not (run.log.folder / "input").exists()


def test_lost_input_is_not_replaced_by_none(project):
    run = stopped(exec_task(project), FIXED.encode(), "created")
    (run.log.folder / "input").unlink()
    done = jevbox("resume", run.id)
    assert (done.exit_code, "no longer has its input" in done.stdout) == (3, True)
    assert jevbox("diff", run.id).stdout == ""


@pytest.mark.parametrize(
    ("data", "kind", "advised"),
    [(FIXED, "staged", False), (FIXED, "changed", True), ("", "staged", True)],
)
def test_a_rollback_advises_a_resume_only_if_that_needs_no_forgotten_input(
    project, data, kind, advised
):
    task = replace(exec_task(project), verify=None, apply=False)
    with ActiveRun.create(task, input=data.encode()) as run:
        assert run.run().outcome == "unverified"
    to = next(run.log.store.records(run.log.run, kinds=[kind])).seq
    for _ in range(2):
        assert ("jevbox resume" in jevbox("rollback", run.id, "--to", to).stdout) == advised
    done = jevbox("resume", run.id)
    assert (done.exit_code, "jevbox resume" in done.stdout) == (0 if advised else 3, False)


@pytest.mark.parametrize("kind", STOPS)
def test_a_patch_resumes(project, kind):
    patch = diff(project, {"src/calc.py": FIXED}).encode()
    assert resumed(stopped(verify_task(VERIFY, Flags(project)), patch, kind)) == "verified"
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_command_in_format_1_may_have_had_input_so_its_second_try_is_not_applied(project):
    task = replace(exec_task(project), command=None, verify=None, apply=True)
    with ActiveRun.create(task) as run:
        run.log.record(Proposed((Action("1", "run_command", {"command": "cat > src/calc.py"}),)))
        run.cancel()
    assert resumed(run) == "needs_review"
    assert (project / "src/calc.py").read_text() == BUGGY


def test_a_patch_that_met_a_broken_environment_is_judged_again_on_resume(project):
    patch, words = diff(project, {"src/calc.py": FIXED}), ("--workspace", project)
    assert jevbox("verify", "-", *words, "--", "bash check.sh", stdin=patch).exit_code == 3
    write(project, {"check.sh": VERIFY})
    assert jevbox("resume", "last").exit_code == 0
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_patch_is_not_verified_once_the_budget_is_spent(project):
    patch, words = diff(project, {"src/calc.py": FIXED}), ("--workspace", project)
    done = jevbox("verify", "-", *words, "--max-seconds", "0.001", "--", VERIFY, stdin=patch)
    assert (done.exit_code, "seconds is spent" in done.stdout) == (1, True)
