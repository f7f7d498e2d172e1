import itertools
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox import Conflict, Policy, Refused
from sandbox.workspace import Store
from sandbox.workspace.swap import Swap
from tests.workspace.trees import Exe, Link, policy, python, read_tree, snapshot_of, write_tree

ALL = Policy.default()
BEFORE = {"edit": b"1", "gone": b"2", "swap": b"3", "same": b"4"}
AFTER = {"edit": b"one", "new/file": b"5", "swap/inner": b"6", "same": b"4"}


@pytest.fixture
def change(store, tmp_path):
    baseline = store.capture(write_tree(tmp_path, BEFORE), ALL)
    return baseline.id, snapshot_of(store, BEFORE, AFTER).id, tmp_path, ALL


def test_apply_and_undo_can_be_repeated_and_leave_nothing_behind(store, change, tmp_path):
    for act, tree in ((store.apply, AFTER), (store.undo, BEFORE)):
        act(*change)
        act(*change)
        assert read_tree(tmp_path) == tree
        assert {path.name for path in tmp_path.iterdir()} == {p.split("/")[0] for p in tree}


@pytest.mark.parametrize("theirs", [{"edit": b"mine"}, {"new/file": b"mine"}, {"new": b"mine"}])
def test_an_edit_by_the_user_stops_the_whole_apply(store, change, tmp_path, theirs):
    write_tree(tmp_path, theirs)
    with pytest.raises(Conflict):
        store.apply(*change)
    assert read_tree(tmp_path) == BEFORE | theirs


def test_an_edit_made_after_the_comparison_is_not_lost(store, change, tmp_path, monkeypatch):
    exchange = Swap._exchange

    def edit_first(swap):
        write_tree(tmp_path, {"edit": b"mine"})
        exchange(swap)

    monkeypatch.setattr(Swap, "_exchange", edit_first)
    with pytest.raises(Conflict) as conflict:
        store.apply(*change)
    assert conflict.value.paths == ("edit",)
    assert read_tree(tmp_path) == BEFORE | {"edit": b"mine"}


def test_a_conflict_can_be_sent_to_another_process():
    received = pickle.loads(pickle.dumps(Conflict("It has changed.", ["edit"])))
    assert (str(received), received.paths) == ("It has changed.", ("edit",))


def test_undo_keeps_an_edit_made_since_the_apply(store, change, tmp_path):
    store.apply(*change)
    write_tree(tmp_path, {"edit": b"mine"})
    with pytest.raises(Conflict):
        store.undo(*change)
    assert read_tree(tmp_path) == AFTER | {"edit": b"mine"}


def test_apply_never_writes_through_a_link(store, change, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write_tree(tmp_path, {"new": Link(str(outside))})
    with pytest.raises(Conflict):
        store.apply(*change)
    assert list(outside.iterdir()) == []


def test_apply_asks_the_policy_again(store, change, tmp_path):
    with pytest.raises(Refused, match="gone"):
        store.apply(*change[:3], policy(protect=["gone"]))
    assert read_tree(tmp_path) == BEFORE


def test_apply_refuses_a_link_that_leaves_through_an_ignored_one(store, tmp_path):
    write_tree(tmp_path, {".gitignore": b"venv\n", "venv": Link("/usr")})
    snapshot = snapshot_of(store, {}, {"l": Link("venv/bin")})
    with pytest.raises(Refused, match="out of the workspace"):
        store.apply(store.capture(tmp_path, ALL), snapshot, tmp_path, ALL)


def test_apply_keeps_permissions_and_gives_files_to_the_checkouts_owner(store, tmp_path):
    before = {"private": b"1", "script": b"1", "plain": Exe(b"1")}
    write_tree(tmp_path, before)
    for name, bits in {"private": 0o600, "script": 0o640, "plain": 0o750}.items():
        (tmp_path / name).chmod(bits)
    if os.geteuid() == 0:
        for path in (tmp_path, *tmp_path.iterdir()):
            os.chown(path, 4321, 4321)
    after = {"private": b"2", "script": Exe(b"1"), "plain": b"1", "d/new": b""}
    store.apply(store.capture(tmp_path, ALL), snapshot_of(store, before, after), tmp_path, ALL)
    assert [(tmp_path / name).stat().st_mode & 0o7777 for name in before] == [0o600, 0o750, 0o640]
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {tmp_path.stat().st_uid}


def test_undo_brings_back_what_was_removed_with_its_permissions_and_owner(store, tmp_path):
    before = {"key": b"1", "tool": Exe(b"2"), "linked": b"3", "private/inner/notes": b"4"}
    write_tree(tmp_path, before)
    bits = {"key": 0o600, "tool": 0o710, "linked": 0o640, "private": 0o700, "private/inner": 0o770}
    for name in bits:
        (tmp_path / name).chmod(bits[name])
        if os.geteuid() == 0:
            os.chown(tmp_path / name, 4321, 4322)

    def access():
        found = {name: (tmp_path / name).lstat() for name in bits}
        return {name: (each.st_mode, each.st_uid, each.st_gid) for name, each in found.items()}

    expected = access()
    after = {"linked": Link("other"), "tool/now": b"a folder"}
    change = store.capture(tmp_path, ALL).id, snapshot_of(store, before, after).id, tmp_path, ALL
    store.apply(*change)
    store.apply(*change)
    assert not (tmp_path / "private").exists()
    Store().undo(*change)
    assert (read_tree(tmp_path), access()) == (before, expected)


def test_of_rival_applies_exactly_one_wins(store, tmp_path):
    before = dict.fromkeys("abcdef", b"old")
    baseline = store.capture(write_tree(tmp_path, before), ALL)
    trees = [dict.fromkeys(before, b"%d" % n) for n in range(6)]
    snapshots = [snapshot_of(store, before, tree) for tree in trees]
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(store.apply, baseline, each, tmp_path, ALL) for each in snapshots]
    assert [tree for tree, done in zip(trees, tries, strict=True) if not done.exception()] == [
        read_tree(tmp_path)
    ]


KILLED = """
import os, sys
from sandbox import Policy
from sandbox.workspace import Store

left = int(sys.argv[4])

def die(event, args):
    global left
    if event in ("os.rename", "os.link", "os.remove", "os.rmdir") and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)

store, policy = Store(), Policy.default()
policy.writable("warm")
sys.addaudithook(die)
store.apply(*sys.argv[1:4], policy)
"""


def test_an_apply_killed_at_any_step_ends_as_all_or_none(store, change, tmp_path):
    half_way = 0
    for steps in itertools.count():
        done = python(KILLED, *change[:3], steps)
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL, done.stderr
        seen = {p: v for p, v in read_tree(tmp_path).items() if not p.startswith(".jevbox")}
        half_way += seen not in (BEFORE, AFTER)
        store.recover()
        assert read_tree(tmp_path) in (BEFORE, AFTER)
        assert not list(tmp_path.glob(".jevbox*"))
        store.undo(*change)
    assert half_way >= 4
    assert read_tree(tmp_path) == AFTER
    assert store.recover() == []


def test_recovery_keeps_what_the_user_wrote_after_the_kill(store, change, tmp_path):
    for steps in itertools.count():
        assert python(KILLED, *change[:3], steps).returncode == -signal.SIGKILL
        if read_tree(tmp_path).get("edit") == b"one":
            break
        store.recover()
    write_tree(tmp_path, {"edit": b"mine"})
    assert store.recover() == [tmp_path]
    assert read_tree(tmp_path) == BEFORE | {"edit": b"mine"}


def test_reconcile_takes_their_changes_and_names_those_that_clash(store, tmp_path):
    before = dict.fromkeys(["ours", "theirs", "both", "agreed", "deleted"], b"0")
    baseline = store.capture(write_tree(tmp_path, before), ALL)
    ours = dict.fromkeys(["ours", "both", "agreed", "deleted", "d/x", "f", "x.log"], b"1")
    snapshot = snapshot_of(store, {}, ours)
    theirs = dict.fromkeys(["theirs", "both", "d", "f/x", "x.log"], b"2")
    write_tree(tmp_path, {**theirs, "agreed": b"1", ".gitignore": b"*.log\n"})
    (tmp_path / "deleted").unlink()

    merged = store.reconcile(baseline, snapshot, tmp_path, ALL)
    assert merged.conflicts == ("both", "d/x", "deleted", "f", "x.log")
    assert merged.taken == (".gitignore", "d", "f/x", "theirs")
    assert list(merged.snapshot) == ["ours"]
    assert merged.baseline.read("both") == b"2"
    assert store.read(baseline, snapshot, "both") == b"1"
    store.apply(merged.baseline.id, merged.snapshot.id, tmp_path, ALL)
    assert (tmp_path / "ours").read_bytes() == b"1"
