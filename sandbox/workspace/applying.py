"""Taking a checkout from one snapshot to another, for apply and undo."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.workspace import access
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.folder import storing
from sandbox.workspace.snapshot import Snapshot, digest
from sandbox.workspace.swap import Swap, locked

if TYPE_CHECKING:
    from sandbox.workspace.store import Store


def exchange(
    store: Store, baseline: Baseline, old: Snapshot, new: Snapshot, checkout: Path
) -> None:
    """Replace the files of baseline + `old` with those of baseline + `new`: all, or none."""
    store.recover()
    changes = {p: (baseline.entry(p, old), baseline.entry(p, new)) for p in (*old, *new)}
    with locked(checkout), storing(store.home):
        swap = Swap.plan(checkout, changes, store.shelf.folder("journals"))
        # Kept with the baseline, so that it lasts for as long as an undo is possible.
        note = baseline.folder / f"access-{digest(os.fsencode(checkout))}.json"
        if old:
            swap.former = access.recall(note)
        elif at_risk := swap.at_risk():
            store.shelf.write(note, json.dumps(access.recall(note) | at_risk).encode())
        swap.run(lambda path: store.read(baseline, new, path) or b"", store.shelf.write)
