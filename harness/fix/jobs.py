"""The tasks behind `jevbox fix` and `jevbox verify`, which have no task file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness.task.additions import checkout_of, detected
from harness.task.definition import BUILT_IN, Task
from harness.task.loading import AGENT_PRESET, Flags, load_task
from harness.task.testfiles import PRESET, is_test_file, runner_settings
from harness.verify.command_scripts import scripts
from sandbox.environment.manifests import Manifests, table
from sandbox.errors import InputError
from sandbox.policy import Policy

FIX_GOAL = (
    "Some tests fail. Find the bug in the source code and fix it, so that they pass. "
    "Do not change the tests. They are run for you after each edit."
)
_EDITABLE = "Change a test only if it is wrong. The tests are run"
_SETS_THE_TESTS_UP = "The tests' configuration decides the result; change the source instead."
_RUNS_THE_TESTS = "The test command runs it, so it decides the result; change the source instead."


def fix_task(command: str | None, flags: Flags, keys: Mapping[str, Any] | None = None) -> Task:
    """The task of making `command` pass; with None, the project's own test command.

    `keys` are further keys of a task file, such as `setup` or `policy`.
    """
    own = {"task_id": "fix", "goal": FIX_GOAL}
    task = _guarded(own | dict(keys or {}), command, flags)
    if task.agent:
        task = replace(task, goal=task.goal.replace("for you after each edit", "when you end"))
    if task.editable_tests:
        goal = task.goal.replace("Do not change the tests. They are run", _EDITABLE)
        return replace(task, goal=goal, fixing=True)
    return replace(task, fixing=True, guard_tests=True)


def verify_task(command: str | None, flags: Flags, keys: Mapping[str, Any] | None = None) -> Task:
    """The task of judging one patch, by the rules that `fix` holds its own to."""
    own = {"task_id": "verify", "goal": "Check a patch against the policy and the tests."}
    return _guarded(own | dict(keys or {}), command, replace(flags, driver="patch"))


def _guarded(keys: dict[str, Any], command: str | None, flags: Flags) -> Task:
    if command is not None and not command.strip():
        raise InputError("The test command is empty. Leave it out to use the project's own.")
    by_agent = flags.driver == "model" and (flags.agent or BUILT_IN) != BUILT_IN
    preset = AGENT_PRESET if by_agent else PRESET
    # Detection needs the workspace, which only loading settles; `holdout` needs some `verify`.
    task = load_task({"policy": preset, **keys, "verify": command or "true"}, flags)
    if not command:
        task = _with_detected(task, checks=keys.get("checks") is None)
    own = (path for path in scripts(task.verify or "", task.workspace) if not is_test_file(path))
    policy = Policy.from_json(task.policy).protecting(own, _RUNS_THE_TESTS, literal=True)
    policy = policy.protecting(runner_settings(), _SETS_THE_TESTS_UP)
    if task.driver == "model" and not (flags.policy or "policy" in keys):
        policy = policy.allowing(_own_programs(task))
    return replace(task, policy=policy.to_json())


def _own_programs(task: Task) -> list[str]:
    """The commands that a Python project installs. The preset lets `python` run them anyway."""
    manifest = Manifests(checkout_of(task)).toml("pyproject.toml")
    names = [*table(manifest, "project", "scripts"), *table(manifest, "tool", "poetry", "scripts")]
    return [name for name in names if re.fullmatch(r"\w[\w.-]*", name)]


def _with_detected(task: Task, *, checks: bool) -> Task:
    if project := detected(task):
        found = tuple(str(check.command) for check in project.checks) if checks else task.checks
        return replace(task, verify=str(project.test_command), checks=found)
    raise InputError(
        f"Found no Python, npm, Cargo or Go project in {task.workspace}. "
        "Name the test command after `--`, as in `jevbox fix -- make test`."
    )
