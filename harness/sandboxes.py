"""A run's sandboxes: the working one, in which actions run, and fresh ones for verification."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.eventlog.executor import Call, Cancelled
from harness.eventlog.log import Log
from harness.eventlog.patches import name
from harness.eventlog.state import RunState
from harness.eventlog.threads import in_background
from harness.task.additions import additions_of
from harness.task.policy import policy_of
from sandbox import Policy, Sandbox
from sandbox.errors import SandboxLost
from sandbox.workspace import Store

_AUDIT_PATIENCE = 600  # seconds


@dataclass(frozen=True)
class Salvaged:
    """The files as an action that was cut short left them."""

    snapshot: str
    left_out: tuple[str, ...]


class Sandboxes:
    def __init__(self, log: Log[RunState]) -> None:
        self.files = Store(log.store.home)
        self.working: Sandbox | None = None  # holds the logged snapshot, between states
        self._log = log
        self._open: set[Sandbox] = set()
        self._lock = threading.Lock()

    @property
    def box(self) -> Sandbox:
        """The working sandbox, for a state that cannot do without it."""
        if self.working is None:
            raise SandboxLost("The sandbox was closed.")
        return self.working

    @cached_property
    def policy(self) -> Policy:
        """The policy that the task names. A sandbox may add protected paths to it."""
        return policy_of(self._log.state.task)

    def build(self, workspace: str | Path, policy: Policy | None = None, **more: Any) -> Sandbox:
        """Build an unstarted sandbox from the task's image, set-up and backend."""
        task, restore = self._log.state.task, self._log.redactor.restore
        return Sandbox(
            workspace,
            policy or self.policy,
            image=task.image,
            setup=None if task.setup is None else [*map(restore, task.setup)],
            additions=additions_of(task, restore),
            test_command=task.verify and restore(task.verify),
            history=not task.holdout,  # old paths and messages may tell of held-out tests
            backend=task.backend,
            run_id=self._log.run.id,
            home=self.files.home,
            **more,
        )

    def start(self, box: Sandbox, call: Call) -> Sandbox:
        """Start a sandbox in such a way that `discard` reaches it, even during its set-up."""
        with self._lock:
            if call.abandoned.is_set():
                raise Cancelled
            self._open.add(box)
        return box.start()

    @contextmanager
    def started(self, box: Sandbox, call: Call) -> Iterator[Sandbox]:
        """Start a sandbox that lasts for one block."""
        try:
            yield self.start(box, call)
        finally:
            box.close()
            with self._lock:
                self._open.discard(box)

    def salvage(self) -> Salvaged | None:
        """Kill the running command and audit its edits. None if the sandbox is lost."""
        if not (box := self.working):
            return None
        # The rescan gets its turn when the command has ended.
        audit = in_background(lambda: Salvaged(name(box.rescan()), box.left_out))
        give_up = time.monotonic() + _AUDIT_PATIENCE
        while not audit.done() and time.monotonic() < give_up:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not cost the edits
                box.interrupt()  # again and again, since the command may not have begun yet
                wait([audit], 0.05)
        return audit.result() if audit.done() and not audit.exception() else None

    def discard(self) -> None:
        """Close every sandbox. Whatever was not logged goes with them."""
        with self._lock:
            boxes, self._open, self.working = self._open, set(), None
        for box in boxes:
            box.close()
