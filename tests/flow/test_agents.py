"""A flow whose task names an agent."""

import pytest

from harness.flow.loading import load_flow
from harness.task.policy import policy_of
from sandbox.errors import Refused
from tests.rig import write

FLOW = """
workspace: .
model: openai/m
actions: {theirs: {task: theirs.yaml}, ours: {task: ours.yaml}}
states:
  A: {do: theirs, deadline: 1h, on: {"succeeded, failed, timeout": B}}
  B: {do: ours, deadline: 1h, on: {"succeeded, failed, timeout": C}}
  C: {final: true}
"""


def test_an_agent_gets_no_model_of_the_flows_and_no_task_may_write_its_profile(tmp_path):
    files = {"flow.yaml": FLOW, "own.yaml": "commands: {unattended: [x]}", "ours.yaml": "goal: g"}
    write(tmp_path, files | {"theirs.yaml": "{goal: g, agent: own.yaml}"})
    tasks = [action.task for action in load_flow(tmp_path / "flow.yaml").actions.values()]
    assert [task.model_name for task in tasks] == [None, "openai/m"]
    for policy in map(policy_of, tasks):
        policy.check_write("other.yaml").enforce()
        with pytest.raises(Refused):
            policy.check_write("own.yaml").enforce()
