"""Checkpoints on a stage with no container, where the test plays a command that is not stopped."""

import fcntl
import os
import signal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.workspace import Store, inventory
from tests.workspace.test_stage import COMMANDS, FILES, GUARDED, act, lasting
from tests.workspace.trees import read_tree, snapshot_of, staged, write_tree


@pytest.fixture
def stage(store, tmp_path):
    with staged(store, write_tree(tmp_path / "checkout", FILES), GUARDED) as stage:
        if stage._inventory.has_news() is None:
            pytest.skip("this user has no inotify instance to spare")
        yield stage


@settings(max_examples=25)
@given(commands=COMMANDS, notified=st.booleans())
def test_after_any_changes_the_snapshot_is_the_stage(tmp_path_factory, commands, notified):
    base = tmp_path_factory.getbasetemp() / "any-checkpoints"
    store = Store(base / "home")
    with staged(store, write_tree(base / "checkout", FILES), GUARDED) as stage:
        root = Path(stage.tree.root)
        if not notified:
            stage._inventory._notifier.close()
        linked = False
        for command in commands:
            for step in command:
                act(root, *step)
                linked |= step[0] == "hardlink"
            stage.checkpoint()
            assert linked or stage.snapshot == snapshot_of(store, FILES, lasting(root))
        stage.audit()
        assert stage.snapshot == snapshot_of(store, FILES, lasting(root))
        assert lasting(root)["d/locked"] == b"3"


def test_a_new_folder_is_all_that_is_walked_and_is_watched_from_then_on(stage, monkeypatch):
    walked, scan = [], inventory.scan
    monkeypatch.setattr(inventory, "scan", lambda *given: walked.append(given[1]) or scan(*given))
    write_tree(Path(stage.tree.root), {"n/deep/x": b"1"})
    assert (stage.checkpoint().changed, walked) == (("n/deep/x",), [["n"]])
    assert stage.is_unchanged()
    Path(stage.tree.root, "n/deep/x").write_bytes(b"2")
    assert not stage.is_unchanged()
    assert stage.checkpoint().changed == ("n/deep/x",)


def test_a_write_through_a_name_that_is_gone_is_seen(stage):
    root = Path(stage.tree.root)
    os.link(root / "a", root / "alias")
    with (root / "alias").open("ab", buffering=0) as file:
        (root / "alias").unlink()
        stage.checkpoint()
        file.write(b"more")
        assert stage.checkpoint().changed == ("a",)


def test_a_lease_holds_nothing_up_and_the_next_checkpoint_catches_up(stage):
    with Path(stage.tree.root, "a").open("wb", buffering=0) as file:
        file.write(b"new")
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end this process
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        assert stage.checkpoint().changed == ()
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        assert not stage.is_unchanged()
        assert stage.checkpoint().changed == ("a",)


def swap(root, path, make):
    (root / path).rename(root / "tmp")
    make(root / path)


RACES = {
    "file to link": lambda root, outside: swap(root, "n/x", lambda p: p.symlink_to(outside / "x")),
    "folder to link": lambda root, outside: swap(root, "n", lambda p: p.symlink_to(outside)),
    "file to FIFO": lambda root, _: swap(root, "n/x", os.mkfifo),
    "protected write": lambda root, _: (root / "d/locked").write_bytes(b"bad"),
}


@pytest.mark.parametrize("race", RACES)
def test_a_change_between_any_two_calls_leads_nowhere_and_is_not_lost(
    stage, store, tmp_path, monkeypatch, race
):
    """The stage calls for each kind of work: a chmod, a folder's removal, a revert and a record."""
    files = {"x": b"secret", ".git/inner/kept": b"secret"}
    root, outside = Path(stage.tree.root), write_tree(tmp_path / "outside", files)
    left = [0]

    def racing(call):
        def after(*arguments, **options):
            try:
                return call(*arguments, **options)
            finally:
                left[0] -= 1
                if left[0] == 0:
                    RACES[race](root, outside)

        return after

    def modes():
        return {path: path.lstat().st_ctime_ns for path in outside.rglob("*")}

    untouched, clean = modes(), stage.snapshot
    for name in ("lstat", "scandir"):
        monkeypatch.setattr(os, name, racing(getattr(os, name)))
    for moment in range(1, 1000):
        write_tree(root, {"n/x": b"new", "n/.git/inner/kept": b"", "d/locked": b"3"})
        (root / "n/x").chmod(0o4644)
        left[0] = moment
        stage.checkpoint()
        raced, left[0] = left[0] <= 0, 0
        kept = [store.content(stage.baseline, stage.snapshot, path) for path in stage.snapshot]
        assert {content.data for content in kept} <= {b"new"}
        assert modes() == untouched
        stage.checkpoint()
        assert (root / "d/locked").read_bytes() == b"3"
        assert stage.snapshot == snapshot_of(store, FILES, lasting(root))
        if not raced:
            break
        stage.tree.remove("tmp")
        stage.restore(clean)
    assert moment > 10
    assert read_tree(outside)["x"] == b"secret"
