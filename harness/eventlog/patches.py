"""A run's patch and result. Nothing here needs a container or a model."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.eventlog.events import Staged
from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from sandbox.errors import StorageError
from sandbox.workspace import Reconciled, Snapshot, Store
from sandbox.workspace.names import shown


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


def patch(state: RunState, files: Store) -> bytes:
    """As `git diff` would write it: in a sub-folder, paths start at the top of the repository."""
    if not (state.baseline and state.snapshot):
        return b""
    return files.patch(state.baseline, state.snapshot, from_top=True)


def hidden_files(state: RunState, files: Store) -> dict[str, str]:
    """Each path, with the reason."""
    with suppress(StorageError):  # the run itself reports a lost baseline
        if state.baseline:
            hidden = files.baseline(state.baseline).restrictions.hidden
            return {shown(path): reason for path, reason in hidden.items()}
    return {}
