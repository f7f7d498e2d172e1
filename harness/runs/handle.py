"""The public handles on a run: `harness.Run`, and `harness.AsyncRun` for asyncio."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeVar

from harness.agent.prompt.parts import Prompt
from harness.eventlog.events import Acted, Action
from harness.eventlog.patches import Result
from harness.eventlog.record import Record
from harness.eventlog.state import RunState
from harness.runs.run import ActiveRun

T = TypeVar("T")


class _Handle:
    """The members that never wait."""

    def __init__(self, run: ActiveRun) -> None:
        self._run = run

    @property
    def id(self) -> str:
        return self._run.id

    @property
    def state(self) -> RunState:
        return self._run.state

    @property
    def result(self) -> Result:
        return self._run.result

    def patch(self) -> bytes:
        return self._run.patch()

    def interrupt(self) -> None:
        """Kill the command that an action is running, and let the run continue. For any thread."""
        self._run.interrupt()


class Run(_Handle, AbstractContextManager["Run"]):
    """Holds a run's lock and container until it is closed. Calls from threads take turns."""

    def watch(self, listener: Callable[[Record, RunState], object]) -> None:
        """Call `listener` with each new record, and the state after it."""
        self._run.watch(listener)

    def step(self) -> RunState:
        """Do one state's work."""
        return self._run.step()

    def run(self) -> Result:
        """Continue until the run ends, needs a person, or is waiting for its outside agent."""
        return self._run.run()

    def execute(
        self, tool: str, args: Mapping[str, Any] | None = None, id: str | None = None
    ) -> Acted:
        """Take the THINKING turn with one action. An `id` seen before gives its recorded result."""
        return self._run.execute(tool, args, id)

    def prompt(self) -> Prompt:
        """The messages and tools to show a model, without the files' text."""
        return self._run.prompt()

    def decide(self) -> Action:
        """Ask the task's model for the next action. It is not carried out."""
        return self._run.decide()

    def approve(self) -> None:
        self._run.approve()

    def reject(self, reason: str = "") -> None:
        self._run.reject(reason)

    def cancel(self) -> None:
        """Stop the run and keep its patch. For any thread; in a listener, it only asks."""
        self._run.cancel()

    def close(self) -> None:
        self._run.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncRun(_Handle, AbstractAsyncContextManager["AsyncRun"]):
    """A `Run` for asyncio. Cancelling a task that awaits it cancels the run, which can resume."""

    def __init__(self, run: Run) -> None:
        super().__init__(run._run)
        self._thread = ThreadPoolExecutor(1)  # its own, or long runs would use up asyncio's few

    def watch(self, listener: Callable[[Record, RunState], object]) -> None:
        """Call `listener` on the running loop with each new record, and the state after it."""
        loop = asyncio.get_running_loop()

        def relay(record: Record, state: RunState) -> None:
            loop.call_soon_threadsafe(listener, record, state)

        self._run.watch(relay)

    async def step(self) -> RunState:
        return await self._call(self._run.step)

    async def run(self) -> Result:
        return await self._call(self._run.run)

    async def execute(
        self, tool: str, args: Mapping[str, Any] | None = None, id: str | None = None
    ) -> Acted:
        return await self._call(lambda: self._run.execute(tool, args, id))

    async def prompt(self) -> Prompt:
        return await self._call(self._run.prompt)

    async def decide(self) -> Action:
        return await self._call(self._run.decide)

    async def approve(self) -> None:
        await self._call(self._run.approve)

    async def reject(self, reason: str = "") -> None:
        await self._call(lambda: self._run.reject(reason))

    async def cancel(self) -> None:
        self._run.request_cancel()  # now, since the thread may be busy
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._run.cancel)))

    async def close(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._run.close)))

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except asyncio.CancelledError:
            await self.cancel()
            raise
