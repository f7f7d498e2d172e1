"""`jevbox batch`."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import click

from harness.cli.options import POSITIVE, json_option, task_flags
from harness.cli.output import emit, line, needs_extra, note, say
from harness.eventlog import open_store
from sandbox.wording import some

if TYPE_CHECKING:
    from harness.batch.scheduler import Batch, TaskResult
    from harness.batch.sources import Job, Unreadable
    from harness.eventlog.record import Record
    from harness.eventlog.state import RunState
    from harness.task.loading import Flags

# The first of these that some task ended with gives the batch's exit code.
_EXIT_CODES = {
    "invalid": 2,
    "error": 3,
    "failed": 1,
    "cancelled": 1,
    "not_started": 1,
    "needs_review": 4,
    "waiting": 4,
    "conflict": 4,
}
_COUNT = click.IntRange(1, 1000)


def _without_the_single_agent(command: click.Command) -> click.Command:
    """A batch's own --agent can be repeated, unlike the one among a task's flags."""
    command.params = [param for param in command.params if param.name != "agent"]
    command.callback = command.callback and partial(command.callback, agent=None)
    return command


@_without_the_single_agent
@click.command()
@click.argument("sources", metavar="TASK...", nargs=-1, required=True)
@click.option("--model-slots", type=_COUNT, default=8, help="Model calls at once. Default: 8.")
@click.option("--exec-slots", type=_COUNT, help="Commands at once. Default: one for each CPU.")
@click.option(
    "--containers", type=click.IntRange(2, 4000), help="Live at once. Default: twice the slots."
)
@click.option("--total-tokens", type=click.IntRange(1), metavar="N", help="For the whole batch.")
@click.option("--total-cost", type=POSITIVE, metavar="DOLLARS", help="For the whole batch.")
@click.option("--total-seconds", type=POSITIVE, metavar="N", help="For the whole batch.")
@click.option("--ray", "address", metavar="ADDRESS", help="Work on this Ray cluster.")
@click.option(
    "--ray-cpus", type=POSITIVE, default=0.5, metavar="N", help="For each run. Default: 0.5."
)
@click.option(
    "--agent",
    "agents",
    multiple=True,
    metavar="NAME",
    help="Such as claude, or jevbox for the built-in loop. Repeat it to give each task to each.",
)
@task_flags
@json_option
def batch(
    sources: tuple[str, ...],
    model_slots: int,
    exec_slots: int | None,
    containers: int | None,
    total_tokens: int | None,
    total_cost: float | None,
    total_seconds: float | None,
    address: str | None,
    ray_cpus: float,
    agents: tuple[str, ...],
    flags: "Flags",
    as_json: bool,
) -> None:
    """Carry out many tasks. Each TASK is a task file, a folder of them, or a .jsonl file.

    Run again, it skips what is finished and resumes the rest. The --max-* limits are for each task.
    """
    from harness.batch.scheduler import Batch, Execute, here
    from harness.batch.slots import Limits
    from harness.batch.sources import check_agents, read
    from harness.task.definition import Budget

    check_agents(agents, flags)
    with ExitStack() as stack:
        execute: Execute = here
        cpus = len(os.sched_getaffinity(0))
        if address is not None:
            needs_extra("ray", "ray")
            from harness.batch.cluster import connected

            cluster = stack.enter_context(connected(address, ray_cpus))
            execute, cpus = cluster.execute, max(cluster.cpus, 1)
        exec_slots = exec_slots or cpus
        limits = Limits(model_slots, exec_slots, containers or 2 * (model_slots + exec_slots))
        budget = Budget(None, total_tokens, total_cost, total_seconds)
        jobs = read(sources, flags, agents)
        code = _follow(Batch(open_store(), limits, budget, execute), jobs, as_json)
    sys.exit(code)


def _follow(batch: "Batch", jobs: Iterable["Job | Unreadable"], as_json: bool) -> int:
    from harness.cli.batch_rivals import Rivals
    from harness.cli.batch_table import shown, spending, tally
    from harness.cli.foreground import cancelling

    outcomes: Counter[str] = Counter()
    skipped, rivals = 0, Rivals()
    tell = note if as_json else say

    def report(ending: "TaskResult") -> None:
        nonlocal skipped
        outcomes[ending.outcome] += 1
        skipped += ending.skipped
        if as_json:
            emit(ending.as_json())
        tell("\n".join([_describe(ending), *rivals.compared_after(ending)]))

    batch.listeners.append(_tell_of_questions)
    with cancelling(batch.cancel), shown(batch, outcomes):
        batch.run(jobs, report)
    earlier = f" ({skipped} of them skipped, from an earlier batch)" if skipped else ""
    tell(f"{tally(outcomes)}{earlier}; {spending(batch.budget)}")
    if batch.cancelled:
        note("Interrupted. The same command continues from here.")
        return 130
    return next((code for outcome, code in _EXIT_CODES.items() if outcomes[outcome]), 0)


def _tell_of_questions(record: "Record", state: "RunState") -> None:
    """An agent in the sandbox waits only for a while, so its task's last line would be too late."""
    from harness.insight.advice import approving

    if state.task.agent and (asked := state.approval) and asked is record.event:
        note(
            f"{'asking':<11} {state.run_id}  {line(asked.action.title, 160)}"
            f"  ({approving(state)}, or reject)"
        )


def _describe(ending: "TaskResult") -> str:
    from harness.insight.formatting import agent_name

    detail, result = ending.reason, ending.result
    if result and ending.outcome not in _EXIT_CODES and result.changed_files:
        where = "applied" if result.applied else "kept, not applied"
        detail = f"{where}: {some(result.changed_files)}"
    elif result and result.outcome == "cancelled" and result.changed_files:
        detail += f" Kept, not applied: {some(result.changed_files)}"
    name = line(ending.job.task.task_id, 40) if ending.job else ""
    if (job := ending.job) and (job.task.agent or job.rivals):
        name += f" ({agent_name(job.task)})"
    words = [name, "(skipped)" if ending.skipped else "", line(detail, 160 if result else 1000)]
    run_id = result.run_id if result else "-"
    return "  ".join([f"{ending.outcome:<11} {run_id:<12}", *filter(None, words)])
