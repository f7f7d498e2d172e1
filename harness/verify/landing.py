"""Putting a patch into the checkout. A verdict holds only for the tree that it was reached on."""

from collections.abc import Callable, Collection
from functools import partial

from harness.eventlog.events import Applied, Tested
from harness.eventlog.executor import Cancelled, Executor, Overdue
from harness.eventlog.log import Log
from harness.eventlog.patches import moved_onto, snapshot_of
from harness.eventlog.record import Event
from harness.eventlog.state import RunState
from harness.machine.agent import Phase
from harness.task.deadlines import machine_for
from harness.task.policy import policy_of
from harness.task.testfiles import CODE
from sandbox.errors import Conflict, InputError, JevboxError
from sandbox.wording import some
from sandbox.workspace import Baseline, Reconciled, Store

Recheck = Callable[[Reconciled], Tested]
"""Verifies the patch on the checkout as it now is. The run moves onto a merge that passes."""

RECHECKS = 3


def apply(log: Log[RunState], *, undo: bool = False, force: bool = False) -> None:
    """On request, whatever the outcome was. For a patch that needs review, this is the approval."""
    state, files = log.state, Store(log.store.home)
    if undo:
        log.record(_swap(state, files, undo=True))
        return
    with files.turn(state.task.workspace):
        if state.has_passed and not force:
            log.record(land(log, files, partial(_recheck, log)))
        else:
            log.record(land_unverified(log, files, log.record))


def land(
    log: Log[RunState],
    files: Store,
    recheck: Recheck | None,
    commit: Callable[[], None] = lambda: None,
) -> Applied:
    """Apply the patch, or raise `Conflict` and write nothing. The caller has the checkout's turn.

    With no `recheck`, a checkout that has moved is a conflict. `commit` comes just before the swap.
    """
    judged, rechecks, moving = _baseline(log.state, files), 0, set[str]()
    while True:
        state = log.state
        with files.still(state.task.workspace):
            now = _without_clash(state, files)
            moved = judged.differences(now.baseline) - snapshot_of(state, files).keys()
            # A log that is being written into the checkout would never let it rest.
            moved -= {p for p in moving if not (now.baseline.tracked(p) or p.endswith(CODE))}
            moved.update(now.merged)
            if not (moved and now.snapshot):
                commit()
                return Applied() if now.merged else _swap(state, files)
        if recheck is None or rechecks == RECHECKS:
            raise _moved(state, moved, "The patch has not been verified there.")
        if reasons := recheck(now).reasons:
            raise _moved(state, moved, f"The patch does not pass there. {' '.join(reasons)}")
        judged, rechecks, moving = now.baseline, rechecks + 1, moving | moved


def land_unverified(log: Log[RunState], files: Store, record: Callable[[Event], object]) -> Applied:
    """As `land`, but no test is run. Only the patch's own files are looked at, if they can be."""
    with files.still(log.state.task.workspace):
        try:
            return _swap(log.state, files)
        except Conflict:
            now = _without_clash(log.state, files)
            if not now.merged:
                raise
        if not now.snapshot:
            return Applied()
        record(moved_onto(now))
        return _swap(log.state, files)


def clash(now: Reconciled) -> str:
    return (
        f"Changed both in the checkout and by this run, in ways that do not merge: "
        f"{some(now.conflicts)}. Nothing was written."
    )


def reconcile(state: RunState, files: Store) -> Reconciled:
    """The run's patch, moved onto the checkout as it now is."""
    baseline, patch = _baseline(state, files), snapshot_of(state, files)
    return files.reconcile(baseline, patch, state.task.workspace, policy_of(state.task))


def _without_clash(state: RunState, files: Store) -> Reconciled:
    now = reconcile(state, files)
    if now.conflicts:
        raise Conflict(clash(now), now.conflicts)
    return now


def _swap(state: RunState, files: Store, *, undo: bool = False) -> Applied:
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
    """Verify the patch of a run that is at rest. The imports are slow, and seldom needed."""
    from harness.plugins import load_plugins
    from harness.sandboxes import Sandboxes
    from harness.verify.tester import Tester

    task, sandboxes = log.state.task, Sandboxes(log)
    tester, machine = (
        Tester(log, sandboxes, load_plugins(task.plugins).verifiers),
        machine_for(task),
    )
    seconds = machine.deadlines[Phase.STARTING] + machine.deadlines[Phase.COMPLETING]
    try:
        return Executor(machine, log).perform(partial(tester.recheck, now=now), seconds)
    except (Overdue, Cancelled) as error:
        raise JevboxError("The patch was not verified again, so it was not applied.") from error
    finally:
        sandboxes.discard()
