"""A run's files: baselines, snapshots, stages, patches, and applying them to the checkout."""

from sandbox.workspace.baseline import Baseline
from sandbox.workspace.reconciling import Reconciled
from sandbox.workspace.snapshot import EXECUTABLE, LINK, PLAIN, Entry, File, Snapshot
from sandbox.workspace.store import Parcel, Store

__all__ = [
    "EXECUTABLE",
    "LINK",
    "PLAIN",
    "Baseline",
    "Entry",
    "File",
    "Parcel",
    "Reconciled",
    "Snapshot",
    "Store",
]
