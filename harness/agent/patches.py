"""A run's patch and result. Nothing here needs a container or a model."""

from dataclasses import dataclass
from typing import Any

from harness.state.events import Staged
from harness.state.outcome import Outcome
from harness.state.run import RunState
from harness.state.task import Task
from harness.verification import is_test_file
from sandbox.policy import Policy
from sandbox.workspace import Baseline, Reconciled, Snapshot, Store

_GUARDED = "Existing tests decide the result; change the source instead."


@dataclass(frozen=True)
class Result:
    state: RunState
    changed_files: tuple[str, ...]

    @classmethod
    def of(cls, state: RunState, files: Store) -> "Result":
        return cls(state, tuple(snapshot_of(state, files)))

    @property
    def run_id(self) -> str:
        return self.state.run_id

    @property
    def outcome(self) -> Outcome | None:
        """None while the run is under way."""
        return self.state.outcome

    @property
    def applied(self) -> bool:
        return self.state.applied

    def as_json(self) -> dict[str, Any]:
        return self.state.overview() | {"changed_files": list(self.changed_files)}


def name(snapshot: Snapshot) -> str:
    """How the log names a snapshot: an empty one is falsy there too."""
    return snapshot.id if snapshot else ""


def snapshot_of(state: RunState, files: Store) -> Snapshot:
    return files.snapshot(state.snapshot) if state.snapshot else Snapshot()


def moved_onto(now: Reconciled) -> Staged:
    """The event that makes the checkout as it now is the run's baseline."""
    return Staged(now.baseline.id, name(now.snapshot), (*now.taken, *now.merged))


def policy_of(task: Task, baseline: Baseline | None = None) -> Policy:
    policy = Policy.from_json(task.policy)
    if task.holdout:
        policy = policy.hiding(task.holdout, "It is a held-out test.")
    if task.guard_tests and baseline:
        return policy.protecting(filter(is_test_file, baseline.rows), _GUARDED, literal=True)
    return policy


def patch(state: RunState, files: Store) -> bytes:
    """As `git diff` would write it: in a sub-folder, paths start at the top of the repository."""
    if not (state.baseline and state.snapshot):
        return b""
    return files.patch(state.baseline, state.snapshot, from_top=True)
