"""The Python API, and the examples that show it."""

import asyncio
import re
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import harness
from harness.model.scripted import ScriptedServer, calls
from sandbox import InputError, Policy
from tests.containers import containers
from tests.rig import BUGGY, FILES, FINISH, FIX, FIXED, sh, spec, task_file, until, write

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_importing_the_package_loads_nothing_of_it():
    code = "import harness, sys; print([name for name in sys.modules if 'harness.' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert all(getattr(harness, name) for name in harness.__all__)


def test_a_run_that_awaits_approval_is_taken_up_and_stepped_to_its_end(project):
    asking = {"shell": {"allowed_prefixes": ["*"], "ask": ["echo"]}}
    with ScriptedServer([sh("echo asked"), FIX, FINISH]) as model:
        waiting = harness.run(spec(project, model, permissions=asking))
        assert waiting.outcome == harness.Outcome.WAITING
        with harness.resume(waiting.run_id) as run:
            run.approve()
            phases = []
            while not run.state.resting:
                phases.append(run.step().phase)
    assert phases[-3:] == ["PARSING", "COMPLETING", "FINISHED"]
    assert (project / "src/calc.py").read_text() == FIXED
    with pytest.raises(InputError, match="is finished"):
        harness.resume(run.id)


def test_cancelling_an_async_task_cancels_the_run_and_keeps_its_patch(project):
    async def work(model):
        sleeping, threads = asyncio.Event(), set()

        def listen(record, state):
            threads.add(threading.current_thread())
            if state.phase == "ACTING" and state.snapshot and state.usage.turns == 2:
                sleeping.set()

        async with harness.AsyncRun(harness.start(spec(project, model))) as run:
            run.watch(listen)
            task = asyncio.create_task(run.run())
            await sleeping.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert threads == {threading.current_thread()}
            return run.result

    with ScriptedServer([FIX, sh("sleep 300")]) as model:
        result = asyncio.run(work(model))
    assert (result.outcome, result.changed_files) == ("cancelled", ("src/calc.py",))
    until(lambda: not containers(result.run_id))
    with harness.resume(result.run_id) as run:
        assert b"+    return a + b" in run.patch()


def test_an_async_loop_of_ones_own_can_get_its_prompt(tmp_path):
    async def work():
        async with harness.AsyncRun(harness.start(spec(tmp_path), outside=True)) as run:
            return await run.prompt()

    assert "Make add() add." in str(asyncio.run(work()).messages)


def test_the_example_that_watches_a_run(project, tmp_path, example):
    with ScriptedServer([FIX, FINISH]) as model:
        printed = example("watch_a_run.py", task_file(tmp_path, project, model))
    assert printed.startswith("turn 1: edit_file -> ok\nturn 2: finish -> ok\nverified src/calc.py")
    assert (project / "src/calc.py").read_text() == BUGGY


def test_the_example_that_runs_several_at_once(project, tmp_path, example):
    other = write(tmp_path / "other", FILES)
    with ScriptedServer([FIX, FINISH]) as one, ScriptedServer([FIX, FINISH]) as two:
        tasks = task_file(tmp_path / "1", project, one), task_file(tmp_path / "2", other, two)
        assert example("several_at_once.py", *tasks).count(" verified\n") == 2
    assert (project / "src/calc.py").read_text() == (other / "src/calc.py").read_text() == FIXED


@pytest.mark.parametrize("name", ["sandbox_alone", "watch_a_run", "several_at_once", "http_loop"])
def test_an_example_without_arguments_says_how_it_is_used(example, name):
    with pytest.raises(SystemExit, match=f"python {name}.py "):
        example(f"{name}.py")


def test_the_example_that_uses_the_sandbox_alone(project, example):
    printed = example("sandbox_alone.py", project, "sed -i 's/a - b/a + b/' src/calc.py")
    assert printed.startswith("exit code 0\n") and "+    return a + b" in printed
    assert (project / "src/calc.py").read_text() == BUGGY


def test_options_are_checked(tmp_path):
    task = {"goal": "Look.", "workspace": str(tmp_path)}
    policy = write(tmp_path, {"policy.yaml": "write: [src]"}) / "policy.yaml"
    with harness.start(task, outside=True, budget={"turns": 3}, policy=policy) as run:
        assert run.state.task.budget == harness.Budget(turns=3)
        assert not Policy.from_json(run.state.task.policy).writable("other.py", True)
    budgets = ({"turn": 3}, harness.Budget(turns=0), harness.Budget(cost=float("nan")))
    for option, value in (("plugins", "a.py"), *(("budget", budget) for budget in budgets)):
        with pytest.raises(InputError, match=f"The option {option}"):
            harness.start(task, outside=True, **{option: value})


def test_a_run_has_only_its_documented_members():
    manual = (EXAMPLES.parent / "docs/python.md").read_text()
    for handle in (harness.Run, harness.AsyncRun):
        members = [name for name in dir(handle) if not name.startswith("_")]
        assert [name for name in members if not re.search(rf"`{name}[`(]", manual)] == []


@pytest.mark.parametrize("kind", ["staged", "tested", "asked", "acted"])
def test_a_listener_can_cancel_its_run_which_then_resumes(project, kind):
    with ScriptedServer(lambda _: calls(FIX, FINISH)) as model:
        with harness.start(spec(project, model)) as run:
            run.watch(lambda record, _: record.event.kind == kind and run.cancel())
            assert run.run().outcome == "cancelled"
        assert (project / "src/calc.py").read_text() == BUGGY
        with harness.resume(run.id) as resumed:
            assert resumed.run().outcome == "verified"


def test_a_cancel_from_a_listener_is_met_even_if_no_work_follows(project):
    with harness.start(spec(project), outside=True) as run:
        run.watch(lambda _, state: state.phase == "THINKING" and run.cancel())
        assert run.run().outcome == "cancelled"


def test_the_documented_examples_are_well_typed(tmp_path):
    for page in ("python", "plugins", "workspace"):
        text = (EXAMPLES.parent / f"docs/{page}.md").read_text()
        write(tmp_path, {f"{page}_page.py": "".join(re.findall(r"(?s)```python\n(.*?)```", text))})
    files = [*tmp_path.glob("*.py"), *EXAMPLES.glob("*.py"), EXAMPLES / "order-risk/shop.py"]
    argv = [sys.executable, "-m", "mypy", "--strict", *files]
    done = subprocess.run(argv, cwd=EXAMPLES.parent, capture_output=True, text=True)
    assert done.stdout == f"Success: no issues found in {len(files)} source files\n"
