"""What to do about a task that an earlier batch made a run for."""

from dataclasses import replace
from enum import Enum, auto

from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.machine.agent import Phase
from harness.task.definition import Budget, Task
from sandbox.policy import Policy


class Next(Enum):
    SKIP = auto()
    RESUME = auto()
    CREATE = auto()


def next_for(task: Task, earlier: RunState | None) -> Next:
    if earlier is None:
        return Next.CREATE
    if _is_settled(earlier, task.budget):
        return Next.SKIP
    # A run keeps the rules that it was made with, so other rules need another run.
    return Next.RESUME if _rules(earlier.task) == _rules(task) else Next.CREATE


def _is_settled(state: RunState, budget: Budget) -> bool:
    """Whether continuing is pointless, or for a person to decide."""
    if state.phase == Phase.FINISHED or state.applied:
        return True
    if state.outcome == Outcome.WAITING:
        return state.approval is not None
    if state.outcome != Outcome.FAILED or state.stopped_by_batch:
        return False
    ran_out = state.spent(state.task.budget) and not state.gave_up
    return not ran_out or bool(state.spent(state.task.budget.under(budget)))


def _rules(task: Task) -> object:
    """What flags and policy files can change in a task, but not where each rule is written."""
    rules = Policy.from_json(task.policy).rules
    lists = {key: tuple(replace(r, source="") for r in rules[key]) for key in rules.lists}
    policy = replace(rules, lists=lists, sources=())
    tests = task.editable_tests, task.holdout, task.since, task.only
    sandbox = task.image, task.backend, task.plugins, task.agent
    return policy, sandbox, task.apply, task.attempts, tests
