"""The run that takes an MCP client's next task, once the client has ended the one before."""

from dataclasses import replace

from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import moved_onto, snapshot_of
from harness.eventlog.state import RunState
from harness.runs.parts import was_picked_over
from harness.runs.run import ActiveRun
from harness.serve.pool import Pool
from harness.task.definition import Task
from sandbox.wording import some
from sandbox.workspace import Reconciled

ENDING_TOOLS = ("finish", "give_up")


def is_over(state: RunState) -> bool:
    """Whether the agent ended the run. A new run is no way round a budget or a cancel."""
    if state.outcome is None or state.spent(state.task.budget):
        return False
    last = state.latest_results[-1].action.tool if state.latest_results else None
    return state.outcome.finishes or (state.outcome == Outcome.FAILED and last in ENDING_TOOLS)


def follow_up(pool: Pool, ended: ActiveRun, task: Task) -> tuple[str, str]:
    """Make the next run. Returns its id, and what the agent must know of its files."""
    if ended.state.outcome and ended.state.outcome.finishes:
        goal = f"What the user asks for next, after run {ended.id}."
        task = replace(task, goal=goal, plan=(), tolerant=True)
    carried = _carried(ended)
    with pool.create(task) as run:
        if carried:
            run.log.record(moved_onto(carried))
    told = f"Run {ended.id} has ended. This is run {run.id}, on the checkout as it is now."
    if carried:
        told += f" Your unapplied changes came along: {some(list(carried.snapshot))}."
    elif kept := kept_patch(ended):
        told += f" Your earlier changes did NOT come along. {kept}"
    return run.id, f"[{told} Call finish again when you are done]"


def kept_patch(run: ActiveRun) -> str:
    """What to tell the agent of a patch that is not in the checkout, if the run has one."""
    if run.state.applied or not (files := run.result.changed_files):
        return ""
    return (
        f"Kept, not applied: {some(files)}. Tell the user, who can see the patch with "
        f"`jevbox diff {run.id}` and take it with `jevbox apply {run.id}`."
    )


def _carried(ended: ActiveRun) -> Reconciled | None:
    """The patch, moved onto the checkout, if it was accepted and still waits for a person."""
    state, log, files = ended.state, ended.log, ended.sandboxes.files
    if not (state.baseline and state.snapshot and state.outcome and state.outcome.finishes):
        return None
    # What a person has taken out, or passed over, must not come back with the next patch.
    if was_picked_over(log.store, ended.id):
        return None
    patch = snapshot_of(state, files)
    now = files.reconcile(state.baseline, patch, state.task.workspace, ended.sandboxes.policy)
    return now if now.snapshot and not now.conflicts else None
