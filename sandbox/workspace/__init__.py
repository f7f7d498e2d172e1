"""A run's files: baselines, snapshots, stages, patches, and applying them to the checkout."""

from sandbox.workspace.baseline import Baseline
from sandbox.workspace.reconciling import Reconciled
from sandbox.workspace.snapshot import LINK, PLAIN, File, Snapshot
from sandbox.workspace.store import Parcel, Store

__all__ = [
    "LINK",
    "PLAIN",
    "Baseline",
    "File",
    "Parcel",
    "Reconciled",
    "Snapshot",
    "Store",
]
