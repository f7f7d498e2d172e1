"""What a client may ask for. Whatever reaches the host is set by whoever starts the server."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.eventlog.events import Created
from harness.eventlog.store import EventStore, RunRow
from harness.task.definition import Task
from harness.task.loading import Flags, load_task
from harness.task.policy import policy_of
from sandbox.document import Document
from sandbox.errors import InputError, Refused


@dataclass(frozen=True)
class ClientLimits:
    roots: Sequence[Path]
    flags: Flags = field(default_factory=Flags)

    def task(self, body: Any) -> Task:
        flags = replace(self.flags, driver="outside")
        task = load_task(Document.of(body, "task"), flags, confine=self.roots)
        # The loaded policy is judged, since `policy` and `extends` bring in files from the roots.
        policy = policy_of(task)
        network = policy.network.allow or policy.network.endpoints
        for key, used in (("env", policy.env), ("network", network)):
            if used and not flags.policy:
                raise InputError(f"task: `{key}` can be set only by the server's own --policy.")
        # A model's name chooses its provider, and so who is sent JEV_API_KEY.
        if (task.model_name or "") != (flags.model or os.environ.get("JEV_MODEL", "")).strip():
            raise InputError("task: the model can be set only by whoever starts the server.")
        return task

    def check(self, task: Task) -> None:
        """For a run that exists, which anyone with this JEV_HOME may have made."""
        workspace = Path(task.workspace).resolve()
        if not any(workspace.is_relative_to(root.resolve()) for root in self.roots):
            raise Refused("The run's workspace is outside the folders given by --root.")


def outside_task(store: EventStore, run: RunRow) -> Task:
    """The task of a run that an outside agent drives. Any other run is refused."""
    first = next(store.records(run, kinds=[Created.kind]), None)
    if not (first and isinstance(first.event, Created) and first.event.task.driver == "outside"):
        raise InputError(f"Run {run.id} is not one that an outside agent drives.")
    return first.event.task
