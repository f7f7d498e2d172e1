"""What a run works with: its log, its sandboxes, its model and its tools."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.agent.tools import toolbox
from harness.eventlog.executor import Call, Cancelled, Executor
from harness.eventlog.log import Log
from harness.eventlog.patches import name
from harness.eventlog.report import Report
from harness.eventlog.state import RunState
from harness.eventlog.threads import beside
from harness.machine.agent import AGENT, Phase
from harness.model import Model, ModelSettings, Throttle
from harness.plugins import Hooks
from harness.task.definition import Task
from harness.task.policy import policy_of
from sandbox import CommandResult, Policy, Sandbox
from sandbox.box.sandbox import Options
from sandbox.environment import detect
from sandbox.errors import InputError, SandboxLost
from sandbox.workspace import Store

NO_MODEL = "No model is set. Pass --model, or set JEV_MODEL to a name such as openai/gpt-5."
_AUDIT_PATIENCE = 600  # seconds


@dataclass(frozen=True)
class Shared:
    """What the runs of one batch share. By default a run has everything to itself."""

    model_slot: Callable[[], AbstractContextManager[object]] = nullcontext
    exec_slot: Callable[[], AbstractContextManager[object]] = nullcontext
    throttle: Throttle | None = None
    spent: Callable[[], str | None] = lambda: None  # why the batch may ask for no more turns


@dataclass(frozen=True)
class Tap:
    """For a caller that wants a command's own output, not the text that a model is shown."""

    options: Options
    on_result: Callable[[CommandResult], None]


@dataclass(frozen=True)
class Salvaged:
    """The files as an action that was cut short left them."""

    snapshot: str
    left_out: tuple[str, ...]


class Bench:
    def __init__(self, log: Log[RunState], hooks: Hooks, shared: Shared) -> None:
        self.log, self.hooks, self.shared = log, hooks, shared
        self.executor = Executor(replace(AGENT, deadlines=deadlines(log.state.task)), log)
        self.files = Store(log.store.home)
        self.tools = toolbox(hooks.tools)
        self.tap: Tap | None = None
        self.working: Sandbox | None = None  # holds the logged snapshot, between states
        self.reports: dict[tuple[str, str], Report] = {}  # that must stay out of the log
        self.stopping = threading.Event()  # while set, a tap must not wait for its reader
        self._open: set[Sandbox] = set()
        self._lock = threading.Lock()

    @property
    def state(self) -> RunState:
        return self.log.state

    @property
    def box(self) -> Sandbox:
        if self.working is None:
            raise SandboxLost("The sandbox was closed.")
        return self.working

    @cached_property
    def policy(self) -> Policy:
        """The task's own. A sandbox's policy may protect more."""
        return policy_of(self.state.task)

    @cached_property
    def model(self) -> Model:
        if (settings := self.state.task.model) is None:
            raise InputError(NO_MODEL)
        return Model(ModelSettings(**settings), throttle=self.shared.throttle)

    @cached_property
    def test_command(self) -> str | None:
        task = self.state.task
        if task.verify:
            return self.log.redactor.restore(task.verify)
        project = detect(Path(task.workspace))
        return project.test_command if project else None

    def sandbox(self, workspace: str | Path, policy: Policy, **more: Any) -> Sandbox:
        """One with the task's image, set-up and backend. It is not started."""
        task, restore = self.state.task, self.log.redactor.restore
        return Sandbox(
            workspace,
            policy,
            image=task.image,
            setup=None if task.setup is None else [*map(restore, task.setup)],
            test_command=task.verify and restore(task.verify),
            backend=task.backend,
            run_id=self.state.run_id,
            home=self.files.home,
            **more,
        )

    def own(self, box: Sandbox, call: Call) -> Sandbox:
        """Register a sandbox before it starts, so that `discard` reaches it."""
        with self._lock:
            if call.abandoned.is_set():
                raise Cancelled
            self._open.add(box)
        return box

    @contextmanager
    def started(self, box: Sandbox, call: Call) -> Iterator[Sandbox]:
        """A sandbox that lasts for one block."""
        self.own(box, call)
        try:
            yield box.start()
        finally:
            box.close()
            with self._lock:
                self._open.discard(box)

    def salvage(self) -> Salvaged | None:
        """Kill the running command, audit its edits, and `discard`. None if the sandbox is lost."""
        self.stopping.set()
        try:
            return _audited(box) if (box := self.working) else None
        finally:
            self.discard()
            self.stopping.clear()

    def discard(self) -> None:
        """End everything that is running. Whatever was not logged goes with it."""
        with self._lock:
            boxes, self._open, self.working = self._open, set(), None
        for box in boxes:
            box.close()


def _audited(box: Sandbox) -> Salvaged | None:
    # The rescan gets its turn when the command has ended.
    audit = beside(lambda: Salvaged(name(box.rescan()), box.left_out))
    give_up = time.monotonic() + _AUDIT_PATIENCE
    while not audit.done() and time.monotonic() < give_up:
        with suppress(KeyboardInterrupt):  # a second Ctrl-C must not cost the edits
            box.interrupt()  # again and again, since the command may not have begun yet
            wait([audit], 0.05)
    return audit.result() if audit.done() and not audit.exception() else None


def deadlines(task: Task) -> dict[str, float]:
    # The states that run the whole suite grow with its timeout, unless the task sets their own.
    extra = 4 * max(0, task.suite_timeout - Task.suite_timeout)
    testing: tuple[str, ...] = (Phase.STARTING, Phase.COMPLETING)
    grown = {state: AGENT.deadlines[state] + extra for state in testing}
    return {**AGENT.deadlines, **grown, **task.deadlines}
