"""The agent's machine, with the deadlines that one task gives it."""

from dataclasses import replace

from harness.machine.agent import AGENT, Phase
from harness.machine.table import Machine
from harness.task.definition import Task


def machine_for(task: Task) -> Machine:
    # The states that run the whole suite grow with its timeout, unless the task sets their own.
    extra = 4 * max(0, task.suite_timeout - Task.suite_timeout)
    testing: tuple[str, ...] = (Phase.STARTING, Phase.COMPLETING)
    grown = {state: AGENT.deadlines[state] + extra for state in testing}
    return replace(AGENT, deadlines={**AGENT.deadlines, **grown, **task.deadlines})
