"""A run that this process is working on. The CLI, the servers, batches and workflows hold this."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

from harness.agent import loop
from harness.agent.context import NO_MODEL, Context, Driver, Shared, Work
from harness.agent.move import Move
from harness.agent.prompt import compact
from harness.agent.prompt.parts import Prompt
from harness.agent.token_budget import TokenBudget
from harness.agent.tools import all_tools
from harness.drivers import DRIVERS, outside
from harness.drivers.inputs import save_input
from harness.eventlog import events as ev
from harness.eventlog import open_store, patches
from harness.eventlog.executor import Executor
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.record import Event, Record, check_unicode
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore, RunRow
from harness.machine.agent import MAX_FAILURES, Phase, Signal
from harness.model import ModelError, ModelSettings
from harness.plugins import Hooks, load_plugins, watchers
from harness.runs import control
from harness.sandboxes import Sandboxes
from harness.task.deadlines import machine_for
from harness.task.definition import Budget, Task
from harness.task.redaction import check_loggable
from sandbox.errors import InputError
from sandbox.secrets import Redactor

# What an outside agent is told of an action that is still due.
_UNFINISHED: Mapping[Outcome | None, ev.Status] = {
    Outcome.WAITING: ev.Status.WAITING,
    Outcome.CONFLICT: ev.Status.CONFLICT,
}


class ActiveRun(AbstractContextManager["ActiveRun"]):
    """The run's only writer until it is closed. `harness.Run` describes its public members."""

    def __init__(
        self,
        log: Log[RunState],
        hooks: Hooks,
        shared: Shared | None = None,
        driver: Driver | None = None,
    ) -> None:
        self.log, self.id, self.sandboxes = log, log.run.id, Sandboxes(log)
        self.context = Context(
            log,
            driver or DRIVERS[log.state.task.driver](),
            self.sandboxes,
            hooks.verifiers,
            all_tools(hooks.tools),
            hooks.guards,
            shared or Shared(),
        )
        self._executor = Executor(machine_for(log.state.task), log)
        self._lock = threading.RLock()
        self._depth = 0  # of turns within turns, on the thread that has the lock
        log.listeners += watchers(hooks)

    @classmethod
    def create(
        cls,
        task: Task,
        store: EventStore | None = None,
        *,
        input: bytes = b"",
        driver: Driver | None = None,
        shared: Shared | None = None,
        key: str | None = None,
    ) -> Self:
        """Log a new run. Nothing is staged or started until it is stepped.

        `input` is for the task's driver. `driver` is an instance of it that the caller has set up.
        """
        if task.driver == "model" and not task.model:
            raise InputError(NO_MODEL)
        check_loggable(task)
        hooks = load_plugins(task.plugins)
        all_tools(hooks.tools)  # a tool that cannot be used must not leave a run behind
        row = RunRow.new(AGENT_RUN.kind, task.task_id, key)
        created = ev.Created(replace(task, input_size=len(input)))
        log = Log(store or open_store(), AGENT_RUN, row, created)
        if input:
            save_input(log, input)
        return cls(log, hooks, shared, driver)

    @classmethod
    def open(
        cls,
        name: str,
        store: EventStore | None = None,
        *,
        shared: Shared | None = None,
        redactor: Redactor | None = None,
    ) -> Self:
        """Open a run by its id, a prefix of that, or `last`."""
        store = store or open_store()
        log = Log(store, AGENT_RUN, store.find(name), redactor=redactor)
        try:
            return cls(log, load_plugins(log.state.task.plugins), shared)
        except BaseException:
            log.close()
            raise

    @property
    def state(self) -> RunState:
        return self.log.state

    @property
    def result(self) -> Result:
        return Result.of(self.state, self.sandboxes.files)

    def patch(self) -> bytes:
        return patches.patch(self.state, self.sandboxes.files)

    def watch(self, listener: Callable[[Record, RunState], object]) -> None:
        self.log.listeners.append(listener)

    def step(self) -> RunState:
        with self._turn():
            if self.state.phase == Phase.IDLE:
                self._executor.fire(Signal.START)
            elif self.state.resting or self._awaits_its_agent:
                pass
            elif self.sandboxes.working or self.state.phase == Phase.STARTING:
                self.perform()
            else:
                self._restart()
            if self.state.resting and not self.state.approval:
                self.sandboxes.discard()
        return self.state

    def run(self) -> Result:
        with self._turn():
            self._settle()
        return self.result

    def perform(self, work: Work | None = None) -> None:
        """Do the current state's work, or `work` in its place, and make the move that follows."""
        loop.step(self._executor, self.context, work)

    def move(self, move: Move) -> None:
        """Make a move that was worked out elsewhere."""
        self._executor.fire(move.signal, *move.events)

    def resume(
        self,
        budget: Budget | None = None,
        model: str | Mapping[str, Any] | None = None,
        cost_chosen: bool | None = None,
    ) -> None:
        """Make a stopped or killed run ready to continue, on the checkout as it now is.

        `cost_chosen` is for a caller whose `budget` is a whole task's, defaults included.
        """
        settings = asdict(ModelSettings.resolve(model)) if isinstance(model, str) else model
        with self._turn():
            resumed = control.resumption(self.state, budget, settings, cost_chosen)
            self._executor.fire(Signal.RESTART, resumed)

    def approve(self) -> None:
        with self._turn():
            control.approve(self.log)
            self._restart()

    def reject(self, reason: str = "") -> None:
        with self._turn():
            control.reject(self.log, reason)
            self._restart()

    def request_cancel(self) -> None:
        """Ask the run to stop, and return at once. For any thread, and for signal handlers."""
        self._executor.cancel()

    def cancel(self) -> None:
        self.request_cancel()
        with self._turn():
            pass  # the end of a turn meets the request

    def poll(self) -> None:
        """Raise `Cancelled` if the run was asked to stop. For a holder that is not stepping it."""
        self._executor.tick()

    def interrupt(self) -> None:
        if self.state.phase == Phase.ACTING and (box := self.sandboxes.working):
            box.interrupt()

    def execute(
        self, tool: str, args: Mapping[str, Any] | None = None, id: str | None = None
    ) -> ev.Acted:
        check_unicode("The id", id)
        with self._turn():
            action = ev.Action(f"id:{id}" if id else "", tool, args or {})
            if self.state.task.driver != "outside":
                raise InputError(f"Run {self.id} is driven by its own {self.state.task.driver}.")
            self._settle()
            if recorded := outside.recorded(self.log, action):
                return recorded
            if not self.state.resting:
                action = replace(action, id=action.id or f"{self.state.seq}.1")
                self._executor.fire(Signal.REPLIED, ev.Proposed((action,)))
                self._settle()
                if own := [r for r in self.state.latest_results if r.action.id == action.id]:
                    return own[0]
            status = _UNFINISHED.get(self.state.outcome, ev.Status.FAILED)
            return ev.Acted(action, status, self._why_stopped, fingerprint="")

    def decide(self) -> ev.Action:
        with self._turn():
            self.context.model.check()
            answers: list[Event] = []
            for _ in range(MAX_FAILURES):
                self._settle()
                if self.state.resting:
                    raise InputError(self._why_stopped)
                self.perform(partial(outside.advise, answers))
                if answers and isinstance(answers[-1], ev.Proposed) and answers[-1].actions:
                    return answers[-1].actions[0]
            problems = [answer.reason for answer in answers if isinstance(answer, ev.Malformed)]
            raise ModelError(" ".join(["The model proposed no action.", *problems[-1:]]))

    def prompt(self) -> Prompt:
        return compact.prompt(self.state, self.context, TokenBudget.within(None), with_files=False)

    def close(self) -> None:
        with self._lock:
            self.sandboxes.discard()
            self.log.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Only the thread that has the turn changes the run, and never from inside a listener.

        A request to cancel that no state's work has seen is met when the outermost turn ends.
        """
        with self._lock:
            self._depth += 1
            try:
                yield
                if self._depth == 1 and self._executor.take_cancel() and not self.log.closed:
                    self.sandboxes.discard()
                    if self.state.outcome in (None, Outcome.WAITING):
                        control.cancel(self.log)
            finally:
                self._depth -= 1

    @property
    def _awaits_its_agent(self) -> bool:
        waiting = self.state.task.driver == "outside" and self.state.phase == Phase.THINKING
        return waiting and self.sandboxes.working is not None

    @property
    def _why_stopped(self) -> str:
        return f"The run has stopped. {self.state.outcome}: {self.state.reason}"

    def _settle(self) -> None:
        while not (self.state.resting or self._awaits_its_agent):
            self.step()

    def _restart(self) -> None:
        self._executor.fire(Signal.RESTART, ev.Resumed(deliberate=False))
