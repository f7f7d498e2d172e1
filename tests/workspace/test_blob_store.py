import os
import signal
from pathlib import Path

import pytest

from sandbox import Policy, StorageError
from tests.workspace.trees import python, read_tree, snapshot_of, staged, write_tree

ALL = Policy.default()


def age(store):
    for kind in ("baselines", "snapshots", "blobs"):
        for path in (store.home / kind).iterdir():
            os.utime(path, (1, 1))


def test_collect_removes_only_what_is_old_and_not_kept(store, tmp_path):
    kept, old = (store.capture(write_tree(tmp_path, {"a": data}), ALL) for data in (b"1", b"2"))
    wanted, unwanted = (snapshot_of(store, {}, {"a": data}) for data in (b"3", b"4"))
    assert store.collect([], [], grace=3600) == (0, 0, 0, 0)
    age(store)
    assert store.collect([kept.id], [wanted.id]) == (0, 1, 1, 1)
    assert store.read(kept.id, wanted.id, "a") == b"3"
    assert not store.has_baseline(old.id)
    with pytest.raises(StorageError, match="missing"):
        store.snapshot(unwanted.id)


def test_collect_spares_a_live_stage_and_all_that_it_uses(store, tmp_path):
    with staged(store, write_tree(tmp_path, {"a": b"1"}), ALL) as stage:
        write_tree(Path(stage.tree.root), {"a": b"2"})
        stage.audit()
        assert store.collect([], [], grace=0) == (0, 0, 0, 0)
        assert store.read(stage.baseline.id, stage.snapshot.id, "a") == b"2"


def test_collect_removes_the_stage_of_a_killed_process(store):
    code = "import os, sandbox.workspace as w; held = w.Store().blob_store.lease()"
    code += "; os.kill(os.getpid(), 9)"
    assert python(code).returncode == -signal.SIGKILL
    assert store.collect([], []).stages == 1
    assert list((store.home / "stages").iterdir()) == []


def test_an_id_cannot_name_a_path(store):
    with pytest.raises(StorageError, match="not the id"):
        store.blob("../../etc/passwd")


WRITES_FAIL = """
import resource, sys
from sandbox import Policy, StorageError
from sandbox.workspace import PLAIN, Store
from sandbox.workspace.snapshot import Content

store, policy = Store(), Policy.default()
baseline, snapshot, checkout, other = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
for act in (
    lambda: store.keep(Content(b"z" * 99_000, PLAIN)),
    lambda: store.capture(other, policy),
    lambda: store.apply(baseline, snapshot, checkout, policy),
):
    try:
        act()
    except StorageError:
        print("refused")
"""


def test_a_disk_that_takes_no_more_is_a_storage_error_with_nothing_half_written(store, tmp_path):
    before = {"a": b"1", "big": b"x" * 99_000}
    checkout, other = (write_tree(tmp_path / name, before) for name in ("checkout", "other"))
    baseline = store.capture(checkout, ALL)
    snapshot = snapshot_of(store, {}, {"a": b"2", "big": b"y" * 99_000})
    stored = read_tree(store.home)
    done = python(WRITES_FAIL, baseline.id, snapshot.id, checkout, other)
    assert done.stdout.split() == ["refused"] * 3, done.stderr
    assert read_tree(checkout) == before
    assert read_tree(store.home) == stored
