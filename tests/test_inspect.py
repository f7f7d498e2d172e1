"""The Inspect provider, held to Inspect's own checks."""

import asyncio
import os
import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace

import anyio
import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from sandbox.inspect_provider import JevboxEnvironment
from tests.containers import containers
from tests.rig import BUGGY, until, write

NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
NO_ROOT = pytest.mark.xfail(
    reason="it makes an account as root, and a sandbox has no root",
    raises=SandboxUserUnsupportedError,
    strict=True,
)
CHECKS = [pytest.param(n, marks=[NO_ROOT] * (n in NEED_ROOT)) for n in self_check.__all__]


@pytest.fixture(scope="module")
def environment(image):
    made = asyncio.run(JevboxEnvironment.sample_init("checks", None, {}))
    yield made["default"]
    asyncio.run(JevboxEnvironment.sample_cleanup("checks", None, made, False))


def patiently(run, cmd, timeout=None, **options):
    """Widens the margins of the timed checks, which a busy machine could miss."""
    if timeout and timeout < 10:  # the command is meant to time out
        cmd, timeout = ["sleep", "300"] if cmd[0] == "sleep" else cmd, 1
    elif timeout:
        timeout = 120
    return run(cmd, timeout=timeout, **options)


@pytest.mark.parametrize("name", CHECKS)
def test_inspects_own_check(environment, name, monkeypatch):
    # Two checks give a killed process five seconds to go. Here it must be gone at once.
    monkeypatch.setattr(self_check, "anyio", SimpleNamespace(sleep=lambda _: anyio.sleep(0)))
    monkeypatch.setattr(environment, "exec", partial(patiently, environment.exec))
    asyncio.run(getattr(self_check, name)(environment))


def test_a_cancelled_command_is_killed_even_if_it_had_not_yet_begun(environment, monkeypatch):
    box, entered, interrupted = environment.box, threading.Event(), threading.Event()
    run, interrupt = box.run_trusted, box.interrupt

    def late(*args, **options):
        entered.set()
        interrupted.wait(60)
        return run(*args, **options)

    monkeypatch.setattr(box, "run_trusted", late)
    monkeypatch.setattr(box, "interrupt", lambda: (interrupt(), interrupted.set()))

    async def work():
        with anyio.fail_after(120):
            async with anyio.create_task_group() as group:
                group.start_soon(environment.exec, ["sleep", "300"])
                await anyio.to_thread.run_sync(entered.wait, 60)
                group.cancel_scope.cancel()
            return await environment.exec(["echo", "free"])

    assert asyncio.run(work()).stdout == "free\n"


EVAL = """
import inspect_ai, pytest
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def scripted():
    async def solve(state, generate):
        from sandbox.inspect_provider import JevboxEnvironment

        await sandbox().exec(["sed", "-i", "s/a - b/a + b/", "src/calc.py"])
        for path in ("pytest.ini", "src/notes.txt"):
            with pytest.raises(PermissionError):
                await sandbox().write_file(path, "no")
        box = sandbox().as_type(JevboxEnvironment).box
        state.metadata.update(run=box.run_id, changed=",".join(box.snapshot))
        state.output.completion = await sandbox().read_file("src/calc.py")
        return state

    return solve

samples = [Sample("Make add() add.", target="a + b")]
where = "jevbox", "box.yaml"
task = inspect_ai.Task(samples, solver=scripted(), scorer=includes(), sandbox=where)
(log,) = inspect_ai.eval(task, model=None, display="none")
assert not log.error, log.error.traceback
(sample,) = log.samples
print(sample.scores["includes"].value, sample.metadata["changed"], sample.metadata["run"])
"""


def test_an_eval_finds_the_provider_and_works_on_a_copy_under_the_path_rules(project, tmp_path):
    settings = {
        "box.yaml": "workspace: project\npolicy: policy.yaml",
        "policy.yaml": "write: ['src/*.py']\nshell: {allowed_prefixes: [ls]}",
    }
    # In a process of its own, since an eval takes over logging and the environment.
    done = subprocess.run(
        [sys.executable, "-c", EVAL],
        cwd=write(tmp_path, settings),
        env=os.environ | {"XDG_DATA_HOME": str(tmp_path / "traces")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    score, changed, run = done.stdout.split()[-3:]
    assert (score, changed) == ("C", "src/calc.py")
    assert (project / "src/calc.py").read_text() == BUGGY
    until(lambda: not containers(run))
