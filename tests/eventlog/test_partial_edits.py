"""What a run's patch is once an action has been stopped part-way."""

import os
from dataclasses import replace

import pytest

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Moved, RolledBack
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import RunRow
from harness.insight.advice import next_step
from harness.machine.agent import Phase
from harness.runs import gc
from harness.task.definition import Task
from sandbox.workspace import Store
from tests.workspace.trees import snapshot_of

ACTION = ev.Action("1", "run_command", {"command": "agent"})
STOP = ev.Stopped(Outcome.CANCELLED, ""), Moved("", "wait", Phase.WAITING, None)
RESUME = ev.Resumed(deliberate=True), Moved("", "restart", Phase.STARTING, None)


@pytest.fixture
def log():
    task = Task("t", "g", "/w", "{}", driver="command")
    log = Log(open_store(), AGENT_RUN, RunRow.new("agent", "t"), ev.Created(task))
    log.record(ev.Staged("base", "before"), ev.Proposed((ACTION,)), ev.Interrupted("half"), *STOP)
    yield log
    log.close()


def test_the_edits_are_the_patch_until_the_action_starts_again(log):
    assert log.state.snapshot == "half"
    log.record(*RESUME)
    assert (log.state.snapshot, log.state.pending) == ("before", (ACTION,))


def test_a_resume_that_stops_early_gives_the_edits_back_on_their_own_baseline(log):
    log.record(*RESUME, ev.Staged("newer", "merged"), *STOP)
    assert (log.state.baseline, log.state.snapshot) == ("base", "half")


def test_a_second_kill_keeps_what_the_resume_took_in(log):
    log.record(*RESUME, ev.Staged("newer", "merged"), *RESUME)
    assert (log.state.baseline, log.state.snapshot) == ("newer", "merged")


def test_a_resume_after_a_merged_apply_does_not_lay_old_files_over_the_users(log):
    log.record(ev.Staged("newer", "merged"), ev.Applied(), ev.Applied(undone=True), *RESUME)
    assert (log.state.baseline, log.state.snapshot) == ("base", "before")


def test_a_cancel_leaves_the_patch_as_it_was_applied(log):
    log.record(ev.Staged("newer", "merged"), ev.Applied(), *STOP)
    assert (log.state.baseline, log.state.snapshot) == ("newer", "merged")


def test_edits_that_a_later_try_replaced_can_still_be_found(log):
    log.record(*RESUME, ev.Interrupted("less"), *STOP)
    log.record(*RESUME, ev.Changed("whole"), ev.Acted(ACTION, ev.Status.OK, "", ""), *STOP)
    tries = [AGENT_RUN.replay(log.store, log.run, seq).snapshot for seq in log.state.set_aside]
    assert (log.state.snapshot, tries) == ("whole", ["half", "less"])


def test_a_rollback_to_the_stop_goes_on_from_the_edits(log):
    log.record(RolledBack(log.state.partial.seq), *STOP)
    log.record(*RESUME)
    assert (log.state.snapshot, log.state.pending) == ("half", ())


@pytest.mark.parametrize("killed_while_resuming", [False, True])
def test_gc_keeps_the_edits(log, killed_while_resuming):
    files = Store()
    edits = snapshot_of(files, {}, {"a.py": b"an hour of work"})
    log.record(*RESUME, ev.Acted(ACTION, ev.Status.OK, "", ""))
    log.record(ev.Changed(""), ev.Proposed((ACTION,)), ev.Interrupted(edits.id), *STOP)
    if killed_while_resuming:
        log.record(*RESUME)
    log.close()
    for path in (*files.home.glob("snapshots/*"), *files.home.glob("blobs/*")):
        os.utime(path, (0, 0))
    assert gc.collect(log.store, 0, unapplied=False)["runs"] == 0
    assert Store().blob(Store().snapshot(edits.id)["a.py"].sha256) == b"an hour of work"


def test_resume_is_advised_only_where_it_would_work(log):
    assert "jevbox resume" in next_step(log.state).text()
    assert next_step(replace(log.state, pending=(), snapshot="", partial=None)) is None
