"""Runs from Python: start, step, watch and resume them, from plain or async code."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from pydantic import TypeAdapter, ValidationError

from harness.eventlog import events, open_store
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.record import Record, check_unicode
from harness.eventlog.state import RunState
from harness.insight import tracing
from harness.plugins import Hooks
from harness.runs.handle import AsyncRun, Run
from harness.runs.run import ActiveRun
from harness.task.definition import Budget
from harness.task.loading import Flags, load_task
from harness.task.schema import BudgetSpec
from sandbox.errors import InputError

__all__ = [
    "AsyncRun",
    "Budget",
    "Hooks",
    "Outcome",
    "Record",
    "Result",
    "Run",
    "RunState",
    "events",
    "resume",
    "run",
    "start",
]

T = TypeVar("T")

Home = str | os.PathLike[str] | None
Source = str | os.PathLike[str] | Mapping[str, Any]
"""A task file, or the same keys as a mapping."""


class Options(TypedDict, total=False):
    """They beat the task's own values, as the command line's flags do."""

    workspace: str | os.PathLike[str]
    policy: str | os.PathLike[str]
    image: str
    backend: str
    model: str
    agent: str | os.PathLike[str]
    context: Literal["auto", "compact"]
    budget: Budget
    attempts: int
    apply: bool
    plugins: Sequence[str]
    label: str
    tests: Literal["fixed", "editable"]
    holdout: Sequence[str]
    since: str
    only: Sequence[str]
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
    given: dict[str, Any] = {**options, "budget": _budget(options.get("budget", Budget()))}
    outside = _checked(bool, given.pop("outside", False), "outside")
    if outside and given.get("agent"):
        raise InputError("Give `agent` or `outside`, not both: each says who does the work.")
    flags = _checked(Flags, vars(Flags(**given, driver="outside" if outside else "model")))
    started = ActiveRun.create(load_task(task, flags), open_store(home))
    tracing.attach(started.log)
    return Run(started)


def resume(
    name: str, *, home: Home = None, budget: Budget | None = None, model: str | None = None
) -> Run:
    """Open a stopped or killed run, ready to continue. One that awaits an approval still does."""
    _check_options(home=home, model=model)
    opened = ActiveRun.open(name, open_store(home))
    try:
        tracing.attach(opened.log)
        if budget or model or not opened.state.approval:
            opened.resume(budget and _budget(budget), model)
    except BaseException:
        opened.close()
        raise
    return Run(opened)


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
