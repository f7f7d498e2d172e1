"""`--continue`: a new run that takes over an earlier one's settings, patch and conversation."""

from dataclasses import replace
from pathlib import Path

from harness.eventlog.events import Created, Resumed, Staged
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore
from harness.profiles.launch import copy_state
from harness.runs.parts import was_picked_over, whole_of
from harness.task.definition import Task
from sandbox.errors import InputError

# What confines the work and what judges it. Budgets, ports and --no-apply are for one run.
_INHERITED = (
    *("policy", "plugins", "backend", "image", "setup", "extra_setup", "toolchains", "packages"),
    *("env", "services", "checks", "holdout", "editable_tests", "guard_tests", "since", "only"),
    *("suite_timeout", "test_timeout"),
)


def earlier_run(store: EventStore, name: str) -> RunState:
    run = store.find(name)
    run = store.find(whole_of(run) or run.id)
    if store.is_live(run.id):
        raise InputError(f"Run {run.id} is still working. Stop it first: jevbox cancel {run.id}")
    return AGENT_RUN.replay(store, run)


def last_in(store: EventStore, folder: Path) -> str:
    """The newest conversation about this folder. The newest of all may be another project's."""
    for run in store.runs():
        created = next(store.records(run, kinds=[Created.kind]), None)
        if created and isinstance(created.event, Created):
            task = created.event.task
            if folder.is_relative_to(task.workspace) and not task.one_action:
                return run.id
    raise InputError(f"No agent has worked in {folder}. Name a run: `jevbox runs` lists them.")


def inheriting(task: Task, usual: Task, earlier: Task) -> Task:
    """`task`, with the earlier task's settings wherever it has only the `usual` ones."""
    unset = (key for key in _INHERITED if getattr(task, key) == getattr(usual, key))
    task = replace(task, **{key: getattr(earlier, key) for key in unset})
    if earlier.verify and (task.tolerant or not task.verify):
        task = replace(task, verify=earlier.verify, tolerant=earlier.tolerant)
    if (agent := task.agent) and earlier.agent and agent.name == earlier.agent.name:
        task = replace(task, agent=replace(agent, model=agent.model or earlier.agent.model))
    return task


def carry_over(log: Log[RunState], earlier: RunState) -> bool:
    """Returns False if changes stay behind, because a person took them out or passed them over.

    The first start moves the patch onto the checkout as it now is, as after a resume.
    """
    ours, theirs = log.state.task, earlier.task
    if ours.agent and theirs.agent and ours.agent.name == theirs.agent.name:
        copy_state(log.store.folder(earlier.run_id), log.folder)
    if earlier.baseline and earlier.snapshot and not earlier.applied:
        if was_picked_over(log.store, earlier.run_id):
            return False
        resumed = Resumed(deliberate=True, cost_chosen=ours.cost_chosen)
        log.record(Staged(earlier.baseline, earlier.snapshot), resumed)
    return True
