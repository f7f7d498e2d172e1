import os
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox import InputError, Policy, Snapshot, StorageError
from sandbox.workspace import Store, capture, child_process
from sandbox.workspace.ignore import Ignore
from tests.workspace.trees import (
    Exe,
    Link,
    git,
    policy,
    read_tree,
    repository,
    snapshot_of,
    staged,
    write_tree,
)

ALL = Policy.default()


def names(store, checkout, rules=ALL):
    return set(store.capture(checkout, rules).entries)


def test_a_dirty_checkout_is_captured_as_it_stands(store, tmp_path):
    tracked = {".gitignore": b"*.log\n", "a": b"old", "gone": b"", "kept.log": b"", "t.pem": b""}
    repository(tmp_path, tracked)
    write_tree(
        tmp_path, {"a": b"new", "b": b"", "x.log": b"", ".env": b"", "u.pem": b"", "c.pyc": b""}
    )
    (tmp_path / "gone").unlink()
    baseline = store.capture(tmp_path, ALL)
    assert set(baseline.entries) == {".gitignore", "a", "b", "kept.log", "t.pem"}
    assert baseline.read("a") == b"new"


def test_a_folder_without_git_obeys_its_ignore_files(store, tmp_path):
    write_tree(tmp_path, {".gitignore": b"\xef\xbb\xbfout/\r\n", "out/x": b"", "a": b""})
    os.mkfifo(tmp_path / "pipe")
    baseline = store.capture(tmp_path, ALL)
    assert set(baseline.entries) == {".gitignore", "a"}
    assert baseline.ignores("out/y")


def test_ignored_files_come_in_only_when_the_policy_names_them(store, tmp_path):
    write_tree(tmp_path, {".gitignore": b"data/\nout/\n", "data/x": b"", "out/x": b""})
    assert names(store, tmp_path, policy(include_ignored=["data/**"])) == {".gitignore", "data/x"}


def test_a_sub_folder_inherits_the_rules_of_its_repository(store, tmp_path, user_home):
    repository(tmp_path, {".gitignore": b"/app/out\n", "app/a": b"a\n", "other": b""})
    write_tree(tmp_path, {".git/info/exclude": b"*.tmp\n", "app/out": b"", "app/x.tmp": b""})
    write_tree(user_home, {".config/git/ignore": b"*.swp\n"})
    baseline = store.capture(tmp_path / "app", ALL)
    assert set(baseline.entries) == {"a"}
    assert [baseline.ignores(p) for p in ("out", "y.tmp", "y.swp", "b/out")] == [1, 1, 1, 0]
    snapshot = snapshot_of(store, {}, {"a": b"b\n"})
    git(tmp_path, "apply", stdin=store.patch(baseline, snapshot, from_top=True))
    assert (tmp_path / "app/a").read_bytes() == b"b\n"


def test_a_folder_that_an_outer_repository_ignores_is_a_plain_folder(store, tmp_path):
    repository(tmp_path, {".gitignore": b"*\n"})
    baseline = store.capture(write_tree(tmp_path / "project", {"a": b""}), ALL)
    assert set(baseline.entries) == {"a"}
    assert not baseline.ignores("b")


def test_a_new_sub_folder_obeys_the_rules_of_its_repository(store, tmp_path):
    repository(tmp_path, {".gitignore": b"local.py\n/new/conf/*.ini\n"})
    new = write_tree(tmp_path / "new", dict.fromkeys(["app.py", "local.py", "conf/a.ini"], b""))
    assert names(store, new) == {"app.py"}


@pytest.mark.parametrize("all_of_it", ["*", "/new/", "new/*", "new/**", "*\n!*/\n!.bashrc"])
def test_a_wholly_ignored_workspace_keeps_the_other_rules(store, tmp_path, all_of_it):
    repository(tmp_path, {".gitignore": f"{all_of_it}\nlocal.py\n/new/**/*.ini\n".encode()})
    new = write_tree(tmp_path / "new", dict.fromkeys(["app.py", "local.py", "conf/a.ini"], b""))
    baseline = store.capture(new, ALL)
    assert set(baseline.entries) == {"app.py"}
    assert [baseline.ignores(path) for path in ("b.py", "b.ini")] == [False, True]


@pytest.mark.parametrize("how", ["GLOBAL", "SYSTEM", "COUNT", "PARAMETERS"])
def test_excludes_hold_wherever_git_finds_its_settings(store, tmp_path, monkeypatch, how):
    checkout = write_tree(repository(tmp_path / "c", {"a": b""}), {"local.py": b""})
    ignore, config = tmp_path / "ignore", tmp_path / "config"
    ignore.write_text("local*\n")
    config.write_text(f"[core]\nexcludesFile = {ignore}\n")
    variables = {
        "COUNT": {"COUNT": 1, "KEY_0": "core.excludesFile", "VALUE_0": ignore},
        "PARAMETERS": {"PARAMETERS": f"'core.excludesFile={ignore}'"},
    }
    for name, value in variables.get(how, {how: config}).items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", str(value))
    baseline = store.capture(checkout, ALL)
    assert set(baseline.entries) == {"a"}
    assert baseline.ignores("local.txt")


def test_linked_worktrees_and_submodules_are_captured_without_their_git_files(store, tmp_path):
    library = repository(tmp_path / "library", {"lib.py": b"", ".gitignore": b"*.o\n"})
    main = repository(tmp_path / "main", {"a": b""})
    git(main, "worktree", "add", "-q", tmp_path / "linked")
    git(tmp_path / "linked", "submodule", "add", "-q", library, "vendor")
    write_tree(tmp_path / "linked", {"vendor/x.o": b""})
    expected = {"a", ".gitmodules", "vendor/lib.py", "vendor/.gitignore"}
    assert names(store, tmp_path / "linked") == expected


def test_capture_runs_nothing_from_the_checkout_and_writes_nothing_there(store, tmp_path):
    checkout = repository(tmp_path / "checkout", {"a": b"1", ".gitattributes": b"* filter=x\n"})
    hook = (
        write_tree(tmp_path, {"hook": Exe(f"#!/bin/sh\ntouch {tmp_path}/ran\n".encode())}) / "hook"
    )
    for key in ("core.fsmonitor", "filter.x.clean"):
        git(checkout, "config", key, hook)
    write_tree(checkout, {"a": b"2"})
    before = read_tree(checkout / ".git")
    store.capture(checkout, ALL)
    assert not (tmp_path / "ran").exists()
    assert read_tree(checkout / ".git") == before


def test_a_tracked_folder_that_became_a_link_is_not_followed(store, tmp_path):
    checkout = repository(tmp_path / "checkout", {"d/secret": b"public"})
    (checkout / "d").rename(tmp_path / "outside")
    write_tree(checkout, {"d": Link("../outside")})
    assert names(store, checkout) == {"d"}


def test_jev_home_inside_the_workspace_is_never_captured(tmp_path):
    store = Store(write_tree(tmp_path, {"a": b""}) / "state")
    assert names(store, tmp_path) == names(store, tmp_path) == {"a"}


def test_a_missing_workspace_is_named(store, tmp_path):
    with pytest.raises(InputError, match="nowhere"):
        store.capture(tmp_path / "nowhere", ALL)


def test_a_baseline_outlives_the_checkout_and_is_shared_by_equal_ones(store, tmp_path):
    first = store.capture(write_tree(tmp_path / "one", {"a": b"1"}), ALL)
    assert store.capture(write_tree(tmp_path / "two", {"a": b"1"}), ALL).id == first.id
    (tmp_path / "one/a").unlink()
    assert Store().read(first.id, Snapshot().id, "a") == b"1"


def test_a_remembered_checkout_is_read_again_once_a_file_changes(store, tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "SETTLED", -(10**12))
    first = store.capture(write_tree(tmp_path, {"a": b"1"}), ALL)
    with monkeypatch.context() as patch:
        patch.delattr(capture, "read_at")
        assert store.capture(tmp_path, ALL).id == first.id
    assert store.capture(write_tree(tmp_path, {"a": b"22"}), ALL).read("a") == b"22"


def test_a_damaged_baseline_is_an_error_and_never_wrong_content(store, tmp_path):
    baseline = store.capture(write_tree(tmp_path, {"a": b"precious"}), ALL)
    (pack,) = baseline.folder.rglob("*.pack")
    pack.write_bytes(pack.read_bytes().replace(b"precious", b"precioux"))
    with pytest.raises(StorageError, match="damaged"):
        baseline.read("a")


def test_a_child_process_stages_a_large_tree_that_git_finds_sound(store, tmp_path):
    files = {f"d{n % 7}/é {n}": b"%d" % n for n in range(child_process.MANY)}
    files |= {"d1.x": Exe(b""), "d1-x": Link("d1"), "big": bytes(range(256)) * 1000}
    with staged(store, write_tree(tmp_path, files), ALL) as stage:
        tree = stage.tree.root
        assert read_tree(tree) == files
        assert stage.audit(full=True).changed == ()
        (stage.baseline.folder / "objects/pack").rename(f"{tree}/.git/baseline/pack")
        git(tree, "fsck", "--strict", "--full")
        assert git(tree, "status", "--porcelain") == b""


def test_a_parcel_carries_a_run_to_another_store(store, tmp_path):
    baseline = store.capture(write_tree(tmp_path / "c", {"a": b"1\n", "l": Link("a")}), ALL)
    snapshot = snapshot_of(store, {}, {"a": b"2\n"})
    parcel = pickle.loads(pickle.dumps(store.export(baseline.id, [snapshot.id])))
    other = Store(tmp_path / "other")
    with pytest.raises(StorageError, match="lacks"):
        other.receive(parcel._replace(blobs=(b"forged",)))
    assert other.receive(parcel).id == baseline.id
    assert other.patch(baseline.id, snapshot.id) == store.patch(baseline, snapshot)


PATHS = [f"{a}{b}{c}" for a in ("", "a/", "b/") for b in ("", "a/", "b/") for c in ("x", "y.o")]
GLOBS = r"""* ** *.o x /x a a/ /a a/* a/** a/**/ a/b a/b/ a/x */ **/x a/**/x b/*.o */x
    [ [a-b] [^x] ?.o \x \* \ #x [[:alpha:]] [![:digit:]].o [[:punct:]x-] [[:no:]]
    []x] [z-a] y[[:punct:]]o **/a/** /**/b/x [a/]"""
PATTERNS = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(GLOBS.split()),
    st.sampled_from(["", "", " ", "\r"]),
)


@settings(max_examples=120)
@given(outer=st.lists(PATTERNS, max_size=4), inner=st.lists(PATTERNS, max_size=2))
def test_the_ignore_rules_agree_with_git(tmp_path_factory, outer, inner):
    root = tmp_path_factory.getbasetemp() / "ignore-rules"
    if not root.exists():
        git(write_tree(root, dict.fromkeys(PATHS, b"")), "init", "-q")
    rules = {"": "\n".join([*outer, ""]), "a": "\n".join([*inner, ""])}
    write_tree(root, {".gitignore": rules[""].encode(), "a/.gitignore": rules["a"].encode()})
    kept = set(git(root, "ls-files", "--others", "--exclude-standard").decode().split())
    ignore = Ignore(rules, "")
    assert {path for path in PATHS if not ignore.ignores(path)} == kept & set(PATHS)
