"""What format 1 said only in words becomes fields."""

import json

import pytest

from harness.eventlog.events import Acted, Created, Stopped
from harness.eventlog.record import decode_event


def read(shape, **data):
    return decode_event(shape.kind, json.dumps(data))


@pytest.mark.parametrize(
    ("task_id", "outside", "one_action", "driver"),
    [
        ("exec", False, False, "model"),
        ("task", True, False, "outside"),
        ("exec", True, True, "command"),
        ("verify", True, True, "patch"),
    ],
)
def test_a_task_gets_its_driver(task_id, outside, one_action, driver):
    task = {"task_id": task_id, "goal": "g", "workspace": "/w", "policy": "{}"}
    task |= {"outside": outside, "one_action": one_action}
    assert read(Created, task=task).task.driver == driver


@pytest.mark.parametrize(
    ("status", "output", "problem", "reverted"),
    [
        ("ok", "[reverted x: y]", "", {}),
        ("failed", "hi\n[exit code 1]", "exit code 1", {}),
        (
            "failed",
            "[reverted a: It is protected.]",
            "reverted a: It is protected.",
            {"a": "It is protected."},
        ),
        ("refused", "Refused: rm is denied.", "rm is denied.", {}),
    ],
)
def test_a_result_gets_its_problem(status, output, problem, reverted):
    action = {"id": "1", "tool": "run_command", "args": {}}
    acted = read(Acted, action=action, status=status, output=output, fingerprint="")
    assert (acted.problem, acted.reverted) == (problem, reverted)


def test_only_an_old_stop_is_judged_by_its_reason():
    stop = {"outcome": "failed", "reason": "The batch's budget of 9 tokens is spent."}
    assert read(Stopped, **stop).by_batch
    assert not read(Stopped, **stop, by_batch=False).by_batch
