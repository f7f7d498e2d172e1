from dataclasses import replace

import pytest

from harness.batch.history import Next, next_for
from harness.batch.scheduler import TaskResult
from harness.batch.sources import Job
from harness.eventlog.events import Action, ApprovalAsked
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.state import RunState
from harness.task.definition import Budget
from harness.task.loading import load_task
from sandbox.document import Document

ASKED = ApprovalAsked(Action("1.1", "run_command", {}), "", None)


def task_with(tmp_path, write="src/**", padding=""):
    text = f"{padding}goal: g\nworkspace: '{tmp_path}'\npermissions: {{write: ['{write}']}}"
    return load_task(Document.parse(text, "task.yaml"))


def stopped(task, phase, outcome=None, **more):
    return RunState("r", "t", task, 0, phase=phase, outcome=outcome, **more)


@pytest.mark.parametrize(
    ("phase", "outcome", "more", "expected"),
    [
        ("FINISHED", Outcome.VERIFIED, {}, Next.SKIP),
        ("ERROR", Outcome.FAILED, {"reason": "I give up."}, Next.SKIP),
        ("WAITING", Outcome.WAITING, {"approval": ASKED}, Next.SKIP),
        ("ERROR", Outcome.ERROR, {"applied": True}, Next.SKIP),
        ("ERROR", Outcome.ERROR, {}, Next.RESUME),
        ("WAITING", Outcome.WAITING, {}, Next.RESUME),
        ("WAITING", Outcome.CANCELLED, {}, Next.RESUME),
        ("WAITING", Outcome.CONFLICT, {}, Next.RESUME),
        ("ACTING", None, {}, Next.RESUME),
    ],
)
def test_only_what_could_come_out_differently_is_resumed(tmp_path, phase, outcome, more, expected):
    task = task_with(tmp_path)
    assert next_for(task, stopped(task, phase, outcome, **more)) is expected


def test_an_unfinished_run_is_not_resumed_under_other_rules(tmp_path):
    task = task_with(tmp_path)
    killed, finished = stopped(task, "ACTING"), stopped(task, "FINISHED", Outcome.VERIFIED)
    for other in (task_with(tmp_path, "docs/**"), replace(task, apply=False)):
        assert next_for(other, killed) is Next.CREATE
        assert next_for(other, finished) is Next.SKIP
    moved = task_with(tmp_path, padding="\n\n")
    assert moved.policy != task.policy
    assert next_for(replace(moved, budget=Budget(turns=1)), killed) is Next.RESUME


def test_a_killed_run_whose_patch_was_applied_is_skipped_as_cancelled(tmp_path):
    task = task_with(tmp_path)
    killed = stopped(task, "ACTING", applied=True)
    assert next_for(task, killed) is Next.SKIP
    assert TaskResult.of(Job("file", task, "key"), Result(killed, ())).outcome == "cancelled"
