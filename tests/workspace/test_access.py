"""Who may use a file after apply: its mode, owner, ACL and extended attributes."""

import json
import os
import struct
import tempfile
from pathlib import Path

import pytest

from sandbox import Policy
from sandbox.errors import StorageError
from sandbox.workspace.snapshot import digest
from tests.workspace.metadata import ACL, DEFAULT_ACL, IS_ROOT, acl, all_facts, facts, needs_acls
from tests.workspace.trees import Exe, python, read_tree, snapshot_of, write_tree

ALL = Policy.default()
TEXT = b"user = someone\nhost = db.invalid\nsalary = dummy-1\n"
as_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


@pytest.fixture(autouse=True)
def usual(tmp_path):
    needs_acls(tmp_path)
    former = os.umask(0o022)
    yield
    os.umask(former)


@pytest.fixture
def apply(store, tmp_path):
    def apply(after):
        snapshot = snapshot_of(store, read_tree(tmp_path), after)
        change = store.capture(tmp_path, ALL), snapshot, tmp_path, ALL
        store.apply(*change)
        return change

    return apply


def access(path):
    return facts(path)[:3]


def restrict(path):
    os.setxattr(path, "user.origin", b"here")
    os.setxattr(path, ACL, acl(1234, 7 if path.is_dir() else 6))
    path.chmod(0o770 if path.is_dir() else 0o660)
    if IS_ROOT:
        os.chown(path, 4321, 4322)
    return access(path)


@pytest.mark.parametrize(
    ("old", "after"),
    [
        (TEXT, {"db": TEXT + b"more\n"}),
        (TEXT, {"it": TEXT}),
        (TEXT, {"it": TEXT.replace(b"dummy-1", b"dummy-2")}),
        (TEXT, {"it": TEXT + b"".join(b"line %d\n" % n for n in range(50))}),
        (b"private-remark-1\n", {"it": b"private-remark-2\n"}),
        (b"", {"it": b""}),
        (TEXT, {"d/db": b"all new"}),
        (TEXT, {"it": TEXT, "db": TEXT}),
        (TEXT, {"it": TEXT + b"more\n", "db": TEXT}),
        (TEXT, {"other": TEXT}),
    ],
    ids=[
        "edited",
        "renamed",
        "renamed and edited",
        "renamed and grown",
        "renamed, with its one line edited",
        "empty and renamed",
        "moved and rewritten",
        "copied",
        "copied and edited",
        "moved over another",
    ],
)
def test_a_private_file_stays_private(apply, tmp_path, old, after):
    write_tree(tmp_path, {"db": old, "other": b"public\n"})
    expected = restrict(tmp_path / "db")
    apply({"other": b"public\n", "unrelated": b"print('hello')\n"} | after)
    assert access(tmp_path / next(iter(after))) == expected
    assert access(tmp_path / "unrelated")[::2] == (0o644, {})


def test_a_private_file_that_is_renamed_and_rewritten_stays_private(apply, tmp_path):
    write_tree(tmp_path, {"db.conf": TEXT})
    expected = restrict(tmp_path / "db.conf")
    apply({"database.conf": b"all new\n", "app.py": b"pass\n"})
    assert access(tmp_path / "database.conf") == expected
    assert facts(tmp_path / "app.py").mode == 0o644


def test_equal_files_that_move_together_each_keep_their_own_mode(apply, tmp_path):
    write_tree(tmp_path, {"a/one": TEXT, "a/two": TEXT})
    (tmp_path / "a/two").chmod(0o600)
    apply({"b/one": TEXT, "b/two": TEXT})
    assert [facts(tmp_path / name).mode for name in ("b/one", "b/two")] == [0o644, 0o600]


@pytest.mark.parametrize("kept", [False, True], ids=["renamed", "copied"])
def test_a_private_folder_stays_private(apply, tmp_path, kept):
    before = {"keys/a": TEXT, "keys/inner/b": b"second\n"}
    write_tree(tmp_path, before)
    expected = restrict(tmp_path / "keys")
    apply({"new/vault/a": TEXT, "new/vault/inner/b": b"second\n"} | (before if kept else {}))
    assert access(tmp_path / "new/vault") == expected
    modes = [facts(tmp_path / name).mode for name in ("new", "new/vault/inner", "new/vault/a")]
    assert modes == [0o755, 0o755, 0o644]


@pytest.mark.parametrize(("folder", "expected"), [(0o700, 0o600), (0o750, 0o640), (0o755, 0o644)])
def test_a_file_that_leaves_its_folder_gains_no_readers(apply, tmp_path, folder, expected):
    write_tree(tmp_path, {"keys/a": TEXT, "keys/b": b"stays"})
    (tmp_path / "keys").chmod(folder)
    apply({"out/a": TEXT, "keys/b": b"stays"})
    assert (facts(tmp_path / "out").mode, facts(tmp_path / "out/a").mode) == (0o755, expected)


def test_a_new_file_inherits_what_one_made_by_hand_would(apply, tmp_path):
    write_tree(tmp_path, {"shared/old": b"1", "plain/old": b"2"})
    os.setxattr(tmp_path, DEFAULT_ACL, acl(1000, 7, 7, 7))
    os.setxattr(tmp_path / "shared", DEFAULT_ACL, acl(1234, 7))
    if IS_ROOT:
        os.chown(tmp_path / "shared", -1, 4322)
    (tmp_path / "shared").chmod(0o2775)
    edited = access(tmp_path / "shared/old")
    new = {"shared/new": b"", "shared/d/new": b"", "plain/new": b"", "plain/d/new": b""}
    apply(new | {"shared/old": b"one", "plain/old": b"2"})

    assert access(tmp_path / "shared/old") == edited
    for folder in (tmp_path / "shared", tmp_path / "plain"):
        (folder / "by hand").mkdir()
        (folder / "by hand/file").touch()
        assert access(folder / "d") == access(folder / "by hand")
        assert access(folder / "new") == access(folder / "d/new") == access(folder / "by hand/file")


@as_root
def test_privileges_never_pass_to_other_content(store, apply, tmp_path):
    write_tree(tmp_path, {"edited": Exe(b"first"), "renamed": Exe(b"second")})
    for path in tmp_path.iterdir():
        path.chmod(0o4750)
        os.setxattr(path, "security.capability", struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0))
    before = all_facts(tmp_path)
    change = apply({"edited": Exe(b"other"), "new name": Exe(b"second")})
    assert access(tmp_path / "edited")[::2] == (0o750, {})
    assert facts(tmp_path / "new name") == before["renamed"]
    store.undo(*change)
    assert all_facts(tmp_path) == before


def test_apply_does_not_write_through_a_hard_link_and_undo_joins_it_again(store, apply, tmp_path):
    write_tree(tmp_path, {"a": b"1"})
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    change = apply({"a": b"2", "b": b"1"})
    assert read_tree(tmp_path) == {"a": b"2", "b": b"1"}
    store.undo(*change)
    assert (tmp_path / "a").samefile(tmp_path / "b")


def test_undo_keeps_a_mode_that_the_user_has_set_since(store, apply, tmp_path):
    write_tree(tmp_path, {"a": b"1"})
    change = apply({"a": b"2"})
    (tmp_path / "a").chmod(0o600)
    store.undo(*change)
    assert facts(tmp_path / "a")[::3] == (0o600, b"1")


def test_a_second_apply_that_completes_the_first_is_undone_whole(store, apply, tmp_path):
    write_tree(tmp_path, {"tool": Exe(b"1")})
    (tmp_path / "tool").chmod(0o744)
    before = all_facts(tmp_path)
    change = apply({"tool": b"1", "new/a": b"", "new/b": b""})
    (tmp_path / "new/b").unlink()
    store.apply(*change)
    store.undo(*change)
    assert all_facts(tmp_path) == before


def test_undo_reads_the_note_of_an_earlier_version(store, apply, tmp_path):
    write_tree(tmp_path, {"d/key": b"1", "edited": b"1"})
    change = apply({"edited": b"2"})
    (note,) = change[0].folder.glob("access-*")
    note.write_bytes(note.read_bytes()[:20])
    with pytest.raises(StorageError, match="damaged"):
        store.undo(*change)

    note.unlink()
    me = os.getuid(), os.getgid()
    older = {"d/key": [0o100600, *me], "d": [0o40700, *me], "edited": [0o100666, *me]}
    note.with_name(f"access-{digest(os.fsencode(tmp_path))}.json").write_text(json.dumps(older))
    store.undo(*change)
    assert [facts(tmp_path / name).mode for name in older] == [0o600, 0o700, 0o644]


UNPRIVILEGED = """
import os, sys
from pathlib import Path
from sandbox import Policy
from sandbox.workspace import Store
from tests.workspace.metadata import all_facts, facts
from tests.workspace.trees import read_tree, snapshot_of

top, policy = Path(sys.argv[1]), Policy.default()
Store(top / "warm").capture(top / "checkout", policy)  # imports all that this user may not read
os.setgroups([]); os.setgid(4321); os.setuid(4321)
store, root = Store(top / "home"), top / "checkout"
before = all_facts(root)
after = {"locked/a": b"2", "locked/new": b"", "www/a": b"2", "www/new": b"", "theirs": b"2"}
change = store.capture(root, policy), snapshot_of(store, read_tree(root), after), root, policy
store.apply(*change)
print([(facts(root / name).mode, facts(root / name).owner[1]) for name in ("locked", *after)])
store.undo(*change)
now = all_facts(root)
print([name for name in before | now if before.get(name) != now.get(name)])
"""


@as_root
def test_an_ordinary_user_can_change_read_only_folders_and_widens_no_group(open_folder):
    files = {"locked/a": b"1", "locked/gone/b": b"3", "www/a": b"1", "theirs": b"1"}
    root = write_tree(open_folder / "checkout", files)
    for path in (open_folder, root, *root.rglob("*")):
        os.chown(path, 4321, 4322 if path.name == "theirs" or "www" in path.parts else 4321)
    modes = {"locked/a": 0o444, "locked/gone": 0o500, "locked": 0o555, "": 0o555}
    for name, mode in (modes | {"www": 0o2750, "www/a": 0o640, "theirs": 0o640}).items():
        (root / name).chmod(mode)

    done = python(UNPRIVILEGED, open_folder)
    own = [(0o555, 4321), (0o444, 4321), (0o644, 4321)]
    expected = [*own, (0o640, 4322), (0o644, 4322), (0o600, 4321)]
    assert done.stdout.splitlines() == [str(expected), "['theirs']"], done.stderr


@pytest.fixture
def open_folder(monkeypatch):
    """Outside pytest's own folder, which only its user can enter."""
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setenv("HOME", name)
        yield Path(name)
