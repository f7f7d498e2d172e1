"""Runs a batch's tasks, one thread each. The slots decide which of them works when."""

import fcntl
import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.agent.context import Shared
from harness.batch.history import Next, next_for
from harness.batch.shared_budget import SharedBudget
from harness.batch.slots import Limits, Slots
from harness.batch.sources import Job, Unreadable
from harness.eventlog.outcome import NO_RUN, Outcome
from harness.eventlog.patches import Result
from harness.eventlog.record import Record
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import Busy, EventStore
from harness.insight import tracing
from harness.model import Throttle
from harness.runs.run import ActiveRun
from harness.task.definition import Budget
from sandbox.errors import EngineError, JevboxError
from sandbox.runtime import engine
from sandbox.workspace import Store

NOT_STARTED = "not_started"  # in place of an outcome, once the batch's budget is spent


@dataclass(frozen=True)
class TaskResult:
    """How one task of a batch came out."""

    source: str
    outcome: str
    reason: str
    job: Job | None = None  # None if the task could not be read
    result: Result | None = None
    skipped: bool = False  # an earlier batch had taken it this far

    @classmethod
    def of(cls, job: Job, result: Result, skipped: bool = False) -> "TaskResult":
        outcome = result.outcome or Outcome.CANCELLED  # a killed run whose patch was then applied
        return cls(job.source, str(outcome), result.state.reason, job, result, skipped)

    def as_json(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("job", "result")}
        task = self.job.task if self.job else None
        own["task_id"] = task and task.task_id
        own["agent"] = task and task.agent and task.agent.name
        return {**(self.result.as_json() if self.result else NO_RUN), **own}


Execute = Callable[[ActiveRun, "Batch"], None]
"""Takes a run until it ends or waits: in this process, or on a cluster."""


def here(run: ActiveRun, _: "Batch") -> None:
    run.run()


class Batch:
    def __init__(
        self, store: EventStore, limits: Limits, budget: Budget, execute: Execute = here
    ) -> None:
        self.store, self.limits, self._execute = store, limits, execute
        self.budget = SharedBudget(budget)
        self.throttle = Throttle()
        self.slots = {
            "model": Slots(limits.model_slots, self.throttle),
            "exec": Slots(limits.working),
        }
        self.cancelled = False
        self.listeners: list[Callable[[Record, RunState], None]] = []  # for each run's log
        self._live: dict[str, ActiveRun] = {}
        self._uses_docker = False

    def live(self) -> list[tuple[RunState, str | None]]:
        """Each live run's state, and the kind of slot that it is waiting for."""
        return [(run.state, self._awaited_by(run)) for run in list(self._live.values())]

    def cancel(self) -> None:
        """Stop the live runs and start no more. For any thread, and for signal handlers."""
        self.cancelled = True
        for run in list(self._live.values()):
            run.request_cancel()

    def run(self, jobs: Iterable[Job | Unreadable], report: Callable[[TaskResult], None]) -> None:
        """Calls `report` as each task ends, one call at a time. If it raises, the batch stops."""
        room = threading.Semaphore(self.limits.runs)
        reporting = threading.Lock()
        failures: list[BaseException] = []

        def run_task(job: Job | Unreadable) -> None:
            try:
                ending = self._end(job)
                with reporting:
                    report(ending)
            except BaseException as error:
                failures.append(error)
                self.cancel()
            finally:
                room.release()

        threads = ThreadPoolExecutor(self.limits.runs, "jevbox-run")
        try:
            for job in jobs:
                room.acquire()  # so that reading stays just one task ahead
                if self.cancelled:
                    break
                threads.submit(run_task, job)
        except BaseException:
            self.cancel()
            raise
        finally:
            threads.shutdown()
            self._sweep()
        if failures:
            raise failures[0]

    def _awaited_by(self, run: ActiveRun) -> str | None:
        key = run.log.run.key
        return next((kind for kind, slots in self.slots.items() if slots.is_waiting(key)), None)

    def _end(self, job: Job | Unreadable) -> TaskResult:
        if isinstance(job, Unreadable):
            return TaskResult(job.source, Outcome.INVALID, job.reason)
        self._uses_docker |= job.task.backend == "docker"
        try:
            taken = self._open_run(job)
            return taken if isinstance(taken, TaskResult) else self._work(job, *taken)
        except JevboxError as error:
            outcome = Outcome.ERROR if isinstance(error, Busy) else Outcome.of(error)
            reason = str(error)
        except Exception as error:
            logging.getLogger(__name__).debug("Unexpected error", exc_info=error)
            outcome = Outcome.ERROR
            reason = f"A fault in jevbox: {error!r}. Use --debug to trace it."
        return TaskResult(job.source, outcome, reason, job)

    def _open_run(self, job: Job) -> tuple[ActiveRun, Next] | TaskResult:
        """The run to work on, or the task's ending if there is no work to do."""
        with (self.store.home / "batch.lock").open("ab") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)  # or two batches could each make a run for one task
            row = self.store.keyed(job.key)
            earlier = AGENT_RUN.replay(self.store, row) if row else None
            step = next_for(job.task, earlier)
            if earlier and step is Next.SKIP:
                return TaskResult.of(job, Result.of(earlier, Store(self.store.home)), skipped=True)
            if spent := self.budget.spent():
                return TaskResult(job.source, NOT_STARTED, spent, job)
            if row and self.store.is_live(row.id):
                raise Busy(f"Another process is working on its run, {row.id}.")
            shared = self._share(job)
            if row and step is Next.RESUME:
                return ActiveRun.open(row.id, self.store, shared=shared), step
            return ActiveRun.create(job.task, self.store, shared=shared, key=job.key), step

    def _share(self, job: Job) -> Shared:
        return Shared(
            model_slot=partial(self.slots["model"].held, job.key),
            exec_slot=partial(self.slots["exec"].held, job.key),
            throttle=self.throttle,
            spent=self.budget.spent,
        )

    def _work(self, job: Job, run: ActiveRun, step: Next) -> TaskResult:
        with run:
            for listener in (self.budget.charge, *self.listeners):
                run.watch(listener)
            tracing.attach(run.log)
            self._live[run.id] = run
            try:
                if self.cancelled:  # while it was being made
                    run.request_cancel()
                if step is Next.RESUME:
                    run.resume(job.task.budget, job.task.model, job.task.cost_chosen)
                self._execute(run, self)
            finally:
                del self._live[run.id]
                for slots in self.slots.values():
                    slots.evict(job.key)
            return TaskResult.of(job, run.result)

    def _sweep(self) -> None:
        """A killed batch leaves behind the containers that it had made but not yet started."""
        engine.settle()
        if self._uses_docker:
            with suppress(EngineError):  # each run has said so already
                engine.sweep()
