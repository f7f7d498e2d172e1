"""The policy that a task's sandboxes enforce."""

from harness.task.definition import Task
from harness.task.testfiles import is_test_file
from sandbox.policy import Policy
from sandbox.workspace import Baseline

_GUARDED = "Existing tests decide the result; change the source instead."


def policy_of(task: Task, baseline: Baseline | None = None) -> Policy:
    policy = Policy.from_json(task.policy)
    if task.holdout:
        policy = policy.hiding(task.holdout, "It is a held-out test.")
    if task.guard_tests and baseline:
        return policy.protecting(filter(is_test_file, baseline.rows), _GUARDED, literal=True)
    return policy
