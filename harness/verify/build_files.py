"""Findings for the files of a patch that the next run's set-up would execute or obey."""

from itertools import zip_longest

from harness.eventlog.report import Finding
from harness.task.definition import Task
from harness.task.policy import policy_of
from sandbox.environment.inputs import TESTING, changed_inputs
from sandbox.workspace import Baseline, Snapshot, Store

_LATER = "Set-up runs as root, with a network."


def changed_build_files(
    task: Task, files: Store, baseline: Baseline, patch: Snapshot
) -> tuple[Finding, ...]:
    """A write-path that is the file's own name is the user's leave to change it."""
    named = {rule.text for rule in policy_of(task).rules["write"]}
    changed = changed_inputs(
        files, baseline, patch, image=task.image, setup=task.setup, extra_setup=task.extra_setup
    )
    return tuple(
        Finding(path, _line(files, baseline, patch, path), "set-up", _told(reason))
        for path, reason in changed.items()
        if path not in named
    )


def _told(reason: str) -> str:
    return reason if reason.startswith(TESTING) else f"{reason} {_LATER}"


def _line(files: Store, baseline: Baseline, patch: Snapshot, path: str) -> int:
    """The first that differs."""
    sides = ((files.read(baseline, side, path) or b"").splitlines() for side in (Snapshot(), patch))
    return next((n for n, (old, new) in enumerate(zip_longest(*sides), 1) if old != new), 1)
