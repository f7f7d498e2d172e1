"""Putting a patch into the checkout. A verdict holds only for the tree that it was reached on."""

from collections.abc import Callable, Collection
from functools import partial

from harness.agent.patches import policy_of, snapshot_of
from harness.state.engine import Call, Cancelled, Overdue
from harness.state.events import Applied, Tested
from harness.state.log import Log
from harness.state.run import RunState
from harness.verification.guarded import CODE
from sandbox.errors import Conflict, InputError, JevboxError
from sandbox.wording import some
from sandbox.workspace import Baseline, Reconciled, Store

Recheck = Callable[[Reconciled], Tested]
"""Verifies the patch on the checkout as it now is."""

RECHECKS = 3


def apply(log: Log[RunState], *, undo: bool = False, force: bool = False) -> None:
    """On request, whatever the outcome was. For a patch that needs review, this is the approval."""
    state, files = log.state, Store(log.store.home)
    if undo or force or not (state.checked and state.checked.passed):
        log.record(swap(state, files, undo))
        return
    with files.turn(state.task.workspace):
        log.record(land(state, files, partial(_recheck, log)))


def land(
    state: RunState,
    files: Store,
    recheck: Recheck | None,
    commit: Callable[[], None] = lambda: None,
) -> Applied:
    """Apply the patch, or raise `Conflict` and write nothing. The caller has the checkout's turn.

    With no `recheck`, a checkout that has moved is a conflict. `commit` comes just before the swap.
    """
    checkout, policy = state.task.workspace, policy_of(state.task)
    baseline = judged = _baseline(state, files)
    patch, rechecks, moving = snapshot_of(state, files), 0, set[str]()
    while True:
        with files.still(checkout):
            now = files.reconcile(baseline, patch, checkout, policy)
            moved = judged.differences(now.baseline) - patch.keys()
            # A log that is being written into the checkout would never let it rest.
            moved -= {p for p in moving if not (now.baseline.tracked(p) or p.endswith(CODE))}
            if now.conflicts or not (moved and now.snapshot):  # the swap names what conflicts
                commit()
                return swap(state, files)
        if recheck is None or rechecks == RECHECKS:
            raise _moved(state, moved, "The patch has not been verified there.")
        if reasons := recheck(now).reasons:
            raise _moved(state, moved, f"The patch does not pass there. {' '.join(reasons)}")
        judged, rechecks, moving = now.baseline, rechecks + 1, moving | moved


def swap(state: RunState, files: Store, undo: bool = False) -> Applied:
    """Put the patch into the checkout, or take it out. Raises `Conflict` and writes nothing."""
    baseline = _baseline(state, files)
    move = files.undo if undo else files.apply
    move(baseline, state.snapshot, state.task.workspace, policy_of(state.task, baseline))
    return Applied(undo)


def _baseline(state: RunState, files: Store) -> Baseline:
    if not (state.baseline and state.snapshot):
        raise InputError(f"Run {state.run_id} has changed no file.")
    return files.baseline(state.baseline)


def _moved(state: RunState, paths: Collection[str], consequence: str) -> Conflict:
    return Conflict(
        f"The checkout has changed since the patch was verified: {some(sorted(paths), 5)}. "
        f"{consequence}\nNothing was written. To apply it anyway: "
        f"jevbox apply {state.run_id} --force",
        (),
    )


def _recheck(log: Log[RunState], now: Reconciled) -> Tested:
    """For a run that is at rest. What it needs is slow to import, and seldom wanted."""
    from harness.agent import suite
    from harness.agent.bench import Bench, Shared
    from harness.agent.plugins import load_plugins
    from harness.machine.agent import Phase

    bench = Bench(log, load_plugins(log.state.task.plugins), Shared())
    deadlines = bench.engine.machine.deadlines

    def work(call: Call) -> Tested:
        return suite.recheck(bench, call, now)

    try:
        return bench.engine.perform(work, deadlines[Phase.STARTING] + deadlines[Phase.COMPLETING])
    except (Overdue, Cancelled) as error:
        raise JevboxError("The patch was not verified again, so it was not applied.") from error
    finally:
        bench.discard()
