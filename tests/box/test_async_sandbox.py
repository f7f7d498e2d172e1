import asyncio
import re
import threading
from pathlib import Path

import anyio
import pytest

from sandbox import AsyncSandbox, Sandbox, SandboxLost
from sandbox.workspace import Store
from tests.containers import containers

DOCS = Path(__file__).parents[2] / "docs/workspace.md"


async def until(event):
    assert await asyncio.to_thread(event.wait, 60)


async def sleeping(box):
    """A task whose command has written a file, and would now run for minutes."""
    running = threading.Event()
    task = asyncio.create_task(
        box.run("touch begun; echo go; sleep 300", on_output=lambda _: running.set())
    )
    await until(running)
    return task


def stages(box):
    return list((box.sync.store.home / "stages").iterdir())


def test_every_public_method_of_sandbox_is_a_coroutine():
    methods = [name for name, each in vars(Sandbox).items() if callable(each) and name[0] != "_"]
    assert [n for n in methods if not asyncio.iscoroutinefunction(getattr(AsyncSandbox, n))] == []


def test_the_documented_example_verifies_and_applies(image, tmp_path):
    (tmp_path / "app.py").write_text("print('teh')\n")
    names = {}
    exec(
        re.search(r"```python\n(from sandbox import Async.*?)```", DOCS.read_text(), re.S)[1], names
    )
    assert b"+print('the')" in asyncio.run(names["fix_typo"](str(tmp_path)))
    assert (tmp_path / "app.py").read_text() == "print('the')\n"


@pytest.mark.parametrize("times", [1, 2])
def test_a_cancelled_command_is_killed_and_the_sandbox_stays_usable(image, tmp_path, times):
    async def work():
        async with asyncio.timeout(120), AsyncSandbox(tmp_path) as box:
            task = await sleeping(box)
            for _ in range(times):
                task.cancel()
                await asyncio.sleep(0)
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (await box.run("sleep 0.1; ls")).stdout == "begun\n"
            assert list(box.snapshot) == ["begun"]
            assert await box.is_alive()

    asyncio.run(work())


def test_cancelling_a_call_that_waits_its_turn_spares_the_running_command(image, tmp_path):
    async def work():
        async with asyncio.timeout(120), AsyncSandbox(tmp_path) as box:
            first = await sleeping(box)
            with anyio.move_on_after(0.1):
                await box.run("touch second")
            assert not first.done()
            await box.interrupt()
            assert (await first).interrupted
            assert await box.list_files() == ["begun"]

    asyncio.run(work())


def test_closing_ends_the_running_command_and_leaves_nothing(image, tmp_path):
    async def work():
        async with asyncio.timeout(120), AsyncSandbox(tmp_path) as box:
            task = await sleeping(box)
        assert stages(box) == containers(box.sync.run_id) == []
        assert (await task).interrupted

    asyncio.run(work())


@pytest.mark.parametrize("first_call", [AsyncSandbox.start, lambda box: box.run("sleep 300")])
def test_a_cancelled_start_leaves_no_container(image, tmp_path, monkeypatch, first_call):
    box, capturing, capture = AsyncSandbox(tmp_path), threading.Event(), Store.capture

    def until_closed(*arguments):  # a blocked event loop could never cancel this
        capturing.set()
        assert box.sync._closed.wait(60)
        return capture(*arguments)

    async def work():
        task = asyncio.create_task(first_call(box))
        await until(capturing)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert stages(box) == containers(box.sync.run_id) == []
        with pytest.raises(SandboxLost, match="closed"):
            await box.run("true")

    monkeypatch.setattr(Store, "capture", until_closed)
    asyncio.run(work())
