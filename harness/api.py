"""Runs from Python: start, step, watch and resume them, from plain or async code."""

import asyncio
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack

from pydantic import TypeAdapter, ValidationError

from harness.agent.prompt.projection import Prompt
from harness.eventlog.events import Acted, Action
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.record import Record, check_unicode
from harness.eventlog.state import RunState
from harness.insight import tracing
from harness.plugins import Hooks
from harness.runs.run import Home, Run
from harness.task.definition import Budget
from harness.task.loading import Flags, load_task
from harness.task.schema import BudgetSpec
from sandbox.errors import InputError

__all__ = ["AsyncRun", "Budget", "Hooks", "Outcome", "Result", "Run", "resume", "run", "start"]

T = TypeVar("T")

Source = str | os.PathLike[str] | Mapping[str, Any]
"""A task file, or the same keys as a mapping."""


class Options(TypedDict, total=False):
    """They beat the task's own values, as the command line's flags do."""

    workspace: str | os.PathLike[str]
    policy: str | os.PathLike[str]
    image: str
    backend: str
    model: str
    budget: Budget
    attempts: int
    apply: bool
    plugins: tuple[str, ...]
    label: str
    tests: Literal["fixed", "editable"]
    holdout: tuple[str, ...]
    since: str
    only: tuple[str, ...]
    outside: bool  # the caller takes the THINKING turns, with `execute`


def run(task: Source, *, home: Home = None, **options: Unpack[Options]) -> Result:
    """Carry out a task, until it ends or needs a person."""
    with start(task, home=home, **options) as started:
        return started.run()


def start(task: Source, *, home: Home = None, **options: Unpack[Options]) -> Run:
    """A new run, to be closed by its caller. No sandbox starts until it is stepped."""
    if not isinstance(task, Mapping):
        check_unicode("The task's path", task, paths=True)
    _check_options(home=home, **options)
    flags = Flags(**options)
    flags = _checked(Flags, vars(flags) | {"budget": _budget(flags.budget)})
    started = Run.create(load_task(task, flags), home)
    tracing.attach(started.log)
    return started


def resume(
    name: str, *, home: Home = None, budget: Budget | None = None, model: str | None = None
) -> Run:
    """A run that stopped or was killed, ready to go on. One that awaits an approval still does."""
    _check_options(home=home, model=model)
    opened = Run.open(name, home)
    try:
        tracing.attach(opened.log)
        if budget or model or not opened.state.approval:
            opened.resume(budget and _budget(budget), model)
    except BaseException:
        opened.close()
        raise
    return opened


def _check_options(**options: object) -> None:
    for name, value in options.items():
        check_unicode(f"The option {name}", value, paths=True)


def _budget(given: object) -> Budget:
    limits = vars(given) if isinstance(given, Budget) else given
    return Budget(**_checked(BudgetSpec, limits, "budget").model_dump())


def _checked(shape: type[T], value: object, *within: str) -> T:
    """A caller's own values, which no file's schema or flag's type has looked at."""
    try:
        return TypeAdapter(shape).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, (*within, *fault["loc"])))
        raise InputError(f"The option {name}: {fault['msg']}.") from None


class AsyncRun:
    """A `Run` for asyncio. Cancelling a task that awaits it cancels the run, which can resume."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._thread = ThreadPoolExecutor(1)  # its own, or long runs would use up asyncio's few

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
        self._run.bench.executor.cancel()  # now, since the thread may be busy
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._run.cancel)))

    async def close(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._run.close)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except asyncio.CancelledError:
            await self.cancel()
            raise
