"""A file of the store that was cut short is reported, and not read as if whole."""

import gc
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import RunRow
from harness.task.definition import Task
from sandbox.errors import StorageError
from sandbox.policy import Policy
from sandbox.workspace import Snapshot, Store, gitpack
from sandbox.workspace.snapshot import Content
from tests.rig import jevbox, write

CUTS = {
    "to nothing": lambda size: 0,
    "to half": lambda size: size // 2,
    "to a page": lambda size: (size - 1) // 4096 * 4096,
    "by a byte": lambda size: size - 1,
}
each_cut = pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)


def shorten(path, cut):
    os.truncate(path, cut(path.stat().st_size))


def logged(store, title="t"):
    row, first = RunRow.new("agent", title), ev.Created(Task(title, "g", "/w", "{}"))
    with closing(Log(store, AGENT_RUN, row, first)) as log:
        for _ in range(3):
            log.record(ev.Noted("x" * 5000))
    return row.id


@pytest.fixture
def runs(jev_home, tmp_path):
    """The ids of a run in the database's file and one in its WAL, as a dead process leaves them."""
    with closing(open_store(tmp_path)) as store:
        old = logged(store)
    with closing(open_store(tmp_path)) as store:
        new = logged(store)
        shutil.copytree(tmp_path, jev_home, dirs_exist_ok=True)
    return old, new


@each_cut
@pytest.mark.parametrize("name", ["runs.db", "runs.db-wal"])
@pytest.mark.parametrize("released", [False, True])
def test_a_cut_database_is_reported_each_time(runs, jev_home, name, cut, released):
    if released:  # such a store has no head
        (jev_home / "runs.head").unlink()
    shorten(jev_home / name, cut)
    for command in ("runs", "gc"):
        done = jevbox(command)
        assert (done.exit_code, "runs.db is damaged" in done.stderr) == (3, True)
        gc.collect()  # closes the database, as the end of a process would


def test_a_killed_runs_lost_events_are_missed_though_it_never_published_them(runs, jev_home):
    (jev_home / "runs" / runs[1] / "state.json").unlink()
    shorten(jev_home / "runs.db-wal", CUTS["by a byte"])
    with pytest.raises(StorageError, match=runs[1]):
        open_store()


def test_the_other_runs_are_back_once_the_lost_ones_folder_is_removed(runs, jev_home):
    shorten(jev_home / "runs.db-wal", CUTS["to nothing"])
    assert runs[1] in jevbox("runs").stderr
    shutil.rmtree(jev_home / "runs" / runs[1])
    assert [row.id for row in open_store().runs()] == [runs[0]]


@each_cut
def test_a_cut_witness_costs_nothing(runs, jev_home, cut):
    for path in (jev_home / "runs.head", *jev_home.glob("runs/*/state.json")):
        shorten(path, cut)
    assert {row.id for row in open_store().runs()} == set(runs)


def test_deleting_a_run_and_compacting_are_no_damage(runs, jev_home):
    with closing(open_store()) as store:
        store.delete(runs[1])
    open_store().close()
    with closing(sqlite3.connect(jev_home / "runs.db")) as db:
        db.execute("VACUUM")
    assert [row.id for row in open_store().runs()] == [runs[0]]


def test_a_run_may_be_named_after_a_file_that_is_not_utf8():
    store = open_store()
    assert store.find(logged(store, "t\udcff")).title == r"t\udcff"


@each_cut
@pytest.mark.parametrize("suffix", ["pack", "idx"])
def test_a_cut_pack_is_noticed(tmp_path, suffix, cut):
    folder = Store().capture(write(tmp_path, {"a": "x" * 9000}), Policy.default()).folder
    assert gitpack.is_whole(folder)
    shorten(next(folder.rglob(f"*.{suffix}")), cut)
    assert not gitpack.is_whole(folder)


def test_gc_spares_the_contents_of_a_cut_snapshot():
    files = Store()
    entry = files.keep(Content(b"an hour's work", 0o100644))
    name = files.save(Snapshot({"a": entry}))
    shorten(files.blob_store.path("snapshots", name), CUTS["to half"])
    with pytest.raises(StorageError, match="damaged"):
        files.collect([], [name], grace=-60)
    assert files.blob(entry.sha256) == b"an hour's work"
