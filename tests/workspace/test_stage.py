"""The audit on its own, with and without inotify. tests/box drives it from real containers."""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox import Snapshot
from sandbox.workspace import Store, inventory
from sandbox.workspace.layout import writable_folders
from tests.workspace.trees import (
    Exe,
    Link,
    policy,
    python,
    read_tree,
    snapshot_of,
    staged,
    write_tree,
)

FILES = {"a": b"1", "d/b": b"2", "d/locked": b"3", "e/c": Exe(b"4"), ".gitignore": b"tmp\n"}
GUARDED = policy(protect=["d/locked", ".gitignore"])
PATHS = st.sampled_from(
    ["a", "d", "d/b", "d/locked", "e", "e/c", "n", "n/x", "a/x", "tmp", "tmp/x"]
)


def act(root, verb, first, second):
    path, other = root / first, root / second
    with suppress(OSError):
        if verb == "write" and not path.is_symlink():
            path.write_bytes(second[-1].encode())
        elif verb == "remove":
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        elif verb == "mkdir":
            path.mkdir()
        elif verb == "move":
            path.rename(other)
        elif verb == "symlink":
            path.symlink_to("nowhere")
        elif verb == "hardlink":
            os.link(path, other, follow_symlinks=False)
        elif verb == "chmod" and path.is_file():
            path.chmod(path.stat().st_mode ^ 0o100)


VERBS = st.sampled_from(
    ["write", "write", "remove", "mkdir", "move", "symlink", "hardlink", "chmod"]
)
COMMANDS = st.lists(st.lists(st.tuples(VERBS, PATHS, PATHS), min_size=1, max_size=8), max_size=5)


def lasting(root):
    return {p: v for p, v in read_tree(root).items() if "tmp" not in p.split("/")}


@settings(max_examples=60)
@given(commands=COMMANDS, notified=st.booleans())
def test_after_any_commands_the_snapshot_is_the_stage(tmp_path_factory, commands, notified):
    base = tmp_path_factory.getbasetemp() / "any-commands"
    store = Store(base / "home")
    with staged(store, write_tree(base / "checkout", FILES), GUARDED) as stage:
        root = Path(stage.tree.root)
        if not notified:
            stage._inventory._notifier.close()
        history = [(Snapshot(), FILES)]
        for command in commands:
            for step in command:
                act(root, *step)
            stage.audit()
            tree = lasting(root)
            assert tree["d/locked"] == b"3"
            assert stage.snapshot == snapshot_of(store, FILES, tree)
            history.append((stage.snapshot, tree))
        for snapshot, tree in history:
            stage.restore(snapshot)
            assert lasting(root) == tree
            assert stage.audit(full=True) == ((), (), None)


def test_an_audit_after_no_change_looks_at_no_file(store, tmp_path, monkeypatch):
    with staged(store, write_tree(tmp_path, FILES), GUARDED) as stage:
        if not stage._inventory._notifier.drain()[1]:
            pytest.skip("this user has no inotify instance to spare")
        read_tree(stage.tree.root)
        monkeypatch.delattr(inventory, "scan")
        monkeypatch.delattr(inventory, "Folder")
        assert stage.audit().changed == ()


def test_no_change_is_missed_when_the_event_queue_overflows(store, tmp_path):
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with staged(store, write_tree(tmp_path, FILES), GUARDED) as stage:
        root = stage.tree.root
        for _ in range(min(most, 100_000)):
            os.utime(f"{root}/a")
            os.utime(f"{root}/d/b")
        Path(root, "e/c").write_bytes(b"5")
        assert stage.audit().changed == ("e/c",)


def test_lost_disk_space_counts_only_while_a_folder_cannot_be_measured(
    store, tmp_path, monkeypatch
):
    free, hours = [1000 << 20], itertools.count(3600, 3600)
    monkeypatch.setattr(inventory, "free_space", lambda _: free[0])
    monkeypatch.setattr(inventory, "time", SimpleNamespace(monotonic=lambda: next(hours)))

    def after_losing(megabytes):
        free[0] -= megabytes << 20
        for _ in range(30):  # past the pause between two walks
            if alarm := watchdog():
                return alarm
        return None

    with staged(store, write_tree(tmp_path, FILES), policy(limits={"disk": "16m"})) as stage:
        watchdog = stage.watchdog()
        assert after_losing(0) is None
        assert after_losing(100) is None
        Path(stage.tree.root, *["x" * 200] * 11).mkdir(parents=True)
        assert after_losing(10) is None
        assert "disk limit" in after_losing(10)


@pytest.mark.parametrize(
    ("write", "folders"),
    [
        (["**"], [""]),
        ([], []),
        (["d/**", "d/deep/**", "e/*.py"], ["d", "e"]),
        (["d"], ["d"]),
        (["d/b"], ["d"]),
        (["new/er/**"], ["new/er"]),
        (["new/notes.md"], ["new"]),
        (["e/link/**", "e/link/x/**"], ["e"]),
    ],
)
def test_the_nearest_real_folders_are_mounted(store, tmp_path, write, folders):
    rules = policy(write=write)
    baseline = store.capture(write_tree(tmp_path, {**FILES, "e/link": Link("/etc")}), rules)
    assert writable_folders(rules, baseline, Snapshot()) == folders


UNPRIVILEGED = """
import os, sys
from pathlib import Path
from sandbox import Policy, Snapshot
from sandbox.workspace import Store, inventory
from sandbox.workspace.stage import Stage

policy, top = Policy.default(), Path(sys.argv[1])
store = Store(top / "home")
baseline = store.capture(top / "checkout", policy)
if os.geteuid() == 0:
    for path in (top, *top.rglob("*")):
        os.chown(path, 4321, 4321)
    os.setgid(4321), os.setuid(4321)
lease = store.blob_store.lease()
stage = Stage(lease.folder, store, baseline, Snapshot(), policy, None)
stage.populate(None, ())
os.chdir(stage.tree.root)
Path("d/b").write_text("secret")
for path in ("d/b", "d", ".git/objects", "."):
    os.chmod(path, 0)
print(*stage.audit().changed, store.read(baseline, stage.snapshot, "d/b").decode())
for _ in range(100):
    os.mkdir("deep"), os.chdir("deep"), os.chmod("..", 0)
lease.release()
print(lease.folder.exists())
"""


def test_an_ordinary_user_can_audit_and_remove_what_was_made_unreadable():
    with tempfile.TemporaryDirectory(dir="/tmp") as top:  # pytest's are closed to other users
        write_tree(Path(top, "checkout"), {"d/b": b"2"})
        done = python(UNPRIVILEGED, top)
    assert done.stdout.split() == ["d/b", "secret", "False"], done.stderr
