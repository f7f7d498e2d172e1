"""git's own diff, in a checkout whose files git converts. `git apply` gives the right values."""

import pytest

from sandbox import InputError, Policy
from sandbox.workspace.conversion import as_checked_out
from tests.workspace.trees import git, read_tree, repository, write_tree

ALL = Policy.default()
TEXT = "$Id$\none\ntwo\ncafé\n"
ODD = 'a b/[q]"*.txt'


def take(store, workspace, patch):
    baseline = store.capture(workspace, ALL)
    snapshot = store.from_patch(baseline, as_checked_out(workspace, baseline, patch), ALL)
    store.apply(baseline, snapshot, workspace, ALL)


def change(old="two", new="2", path="a.txt"):
    return f"--- a/{path}\n+++ b/{path}\n@@ -1,3 +1,3 @@\n one\n-{old}\n+{new}\n three\n".encode()


@pytest.mark.parametrize(
    ("rules", "autocrlf"),
    [
        ("", "true"),
        ("*.txt text eol=crlf", "false"),
        ("*.txt ident", "false"),
        ("*.txt text working-tree-encoding=UTF-16LE-BOM eol=crlf", "false"),
        ("*.txt working-tree-encoding=ISO-8859-1", "true"),
    ],
)
def test_gits_diff_gives_what_git_apply_gives(store, tmp_path, rules, autocrlf):
    names = ["edited.txt", "gone.txt", "moved.txt", ODD]
    files = {f"app/{name}": f"{TEXT}{name}\n".encode() for name in names}
    repository(tmp_path, files)
    after = {"app/new.txt": b"new\n", "app/here.txt": files["app/moved.txt"] + b"more\n"}
    after |= {name: files[name].replace(b"one", b"1") for name in ("app/edited.txt", f"app/{ODD}")}
    git(tmp_path, "rm", "-q", "app/gone.txt", "app/moved.txt")
    git(write_tree(tmp_path, after), "add", "--all")
    patch = git(tmp_path, "diff", "--cached")
    write_tree(tmp_path, {".git/info/attributes": rules.encode()})
    git(tmp_path, "config", "core.autocrlf", autocrlf)
    git(tmp_path, "rm", "-qrf", "app")
    git(tmp_path, "reset", "-q", "--hard")

    take(store, tmp_path / "app", patch)
    ours = read_tree(tmp_path)
    git(tmp_path, "clean", "-qf")
    git(tmp_path, "checkout", "-q", ".")
    git(tmp_path, "apply", stdin=patch)
    assert ours == read_tree(tmp_path) != after


@pytest.mark.parametrize(
    ("autocrlf", "before", "after"),
    [
        ("input", b"one\r\ntwo\r\nthree\r\n", b"one\r\n2\r\nthree\r\n"),
        ("true", b"one\ntwo\nthree\n", b"one\n2\nthree\n"),
        ("true", b"one\r\ntwo\r\nthree\n", b"one\r\n2\r\nthree\n"),
    ],
)
def test_a_file_keeps_its_line_ends_whatever_git_would_write(
    store, tmp_path, autocrlf, before, after
):
    repository(tmp_path, {"a.txt": before, "b.txt": b"one\r\ntwo\r\nthree\r\n"})
    git(tmp_path, "config", "core.autocrlf", autocrlf)
    take(store, tmp_path, change() + change(path="b.txt"))
    assert read_tree(tmp_path) == {"a.txt": after, "b.txt": b"one\r\n2\r\nthree\r\n"}


def test_no_filter_runs_and_a_patch_that_does_not_fit_is_still_refused(store, tmp_path):
    files = {".gitattributes": b"a.txt eol=crlf filter=x\n", "a.txt": b"one\r\ntwo\r\nthree\r\n"}
    root = repository(tmp_path / "checkout", files)
    for way in ("clean", "smudge"):
        git(root, "config", f"filter.x.{way}", f"touch {tmp_path}/ran; cat")
    with pytest.raises(InputError, match="does not apply"):
        take(store, root, change(old="other"))
    take(store, root, change())
    assert (root / "a.txt").read_bytes() == b"one\r\n2\r\nthree\r\n"
    assert not (tmp_path / "ran").exists()
