"""Random checkouts and random edits, through capture, a stage, apply, a kill, and undo.

JEVBOX_TEST_CHECKOUTS says how many seeds are tried.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from sandbox import Conflict, Policy, Refused
from sandbox.workspace.folder import remove_tree
from tests.workspace.metadata import (
    ACL,
    DEFAULT_ACL,
    IS_ROOT,
    Killed,
    acl,
    all_facts,
    killed_after,
    needs_acls,
)
from tests.workspace.trees import git, read_tree, staged

ALL = Policy.default()
FOLDERS = ["a", "a/b", "a/b/c", "d", "d/e", "empty", "empty/too", "out", "sp ace", "é"]
NAMES = ["f", "g.txt", "h.crypt", "i.bat", "j.log", "b", "e"]
ATTRIBUTES = "*.crypt filter=rot\n*.bat text eol=crlf\n"
ROT = "tr A-Za-z N-ZA-Mn-za-m"


def some_path(dice):
    return dice.choice(["", *(f"{folder}/" for folder in FOLDERS)]) + dice.choice(NAMES)


def some_text(dice):
    end = dice.choice([b"\n", b"\n", b"\r\n", b"\0"])
    return b"".join(b"word %d%s" % (dice.randrange(99), end) for _ in range(dice.randrange(4)))


def everything(root):
    paths = (
        path for path in root.rglob("*") if not path.relative_to(root).parts[0].startswith(".")
    )
    return sorted(paths)


def make_checkout(root, dice):
    root.mkdir()
    (root / ".gitignore").write_text(dice.choice(["", "*.log\n", "out/\n*.log\n!d/*.log\n"]))
    (root / ".gitattributes").write_text(dice.choice(["", ATTRIBUTES]))
    add_files(root, dice, 12)
    git(root, "init", "-q", "--template=")
    with (root / ".git/config").open("a") as config:
        config.write(f"[core]\nautocrlf={dice.choice(['true', 'false', 'input'])}\n")
        config.write(f'[filter "rot"]\nclean={ROT}\nsmudge={ROT}\n')
    git(root, "add", "--all")
    git(root, "commit", "-qm", "First")
    if dice.random() < 0.3:
        git(root, "sparse-checkout", "set", "--skip-checks", *dice.sample(FOLDERS, 4))
    add_files(root, dice, 3)
    for folder in dice.sample(FOLDERS, 4):
        with suppress(OSError):
            (root / folder).mkdir(parents=True)
    for path in reversed([root, *everything(root)]):
        if dice.random() < 0.6:
            add_metadata(path, dice, owned=IS_ROOT and path != root)


def add_files(root, dice, count):
    for _ in range(count):
        path, kind = root / some_path(dice), dice.random()
        with suppress(OSError, IndexError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind < 0.1:
                path.symlink_to("g.txt")
            elif kind < 0.2:
                path.hardlink_to(dice.choice([p for p in everything(root) if not p.is_symlink()]))
            else:
                path.write_bytes(some_text(dice))


def add_metadata(path, dice, owned):
    if owned and dice.random() < 0.5:
        os.lchown(path, dice.choice([0, 4321]), dice.choice([0, 4322]))
    if path.is_symlink():
        return
    path.chmod(0o700)
    if dice.random() < 0.3:
        os.setxattr(path, "user.note", dice.randbytes(3))
    if dice.random() < 0.3:
        os.setxattr(path, ACL, acl(dice.randrange(1000, 1003)))
    if path.is_dir() and dice.random() < 0.3:
        os.setxattr(path, DEFAULT_ACL, acl(1234, 7, 5, dice.choice([0, 5])))
    folders = [0o700, 0o750, 0o755, 0o555, 0o2775, 0o1777]
    files = [0o600, 0o640, 0o664, 0o444, 0o400, 0o744, 0o710, 0o555, 0o654, 0o4755]
    path.chmod(dice.choice(folders if path.is_dir() else files))


def edit(root, dice):
    old = dice.choice(everything(root) or [root / "f"])
    new = root / (some_path(dice) if dice.random() < 0.7 else dice.choice([*FOLDERS, "n", "n/m"]))
    verb = dice.choice(["append", "add", "remove", "move", "move", "copy", "chmod", "link", "turn"])
    if verb in ("add", "move", "copy", "link"):
        new.parent.mkdir(parents=True, exist_ok=True)
    if verb in ("remove", "turn"):
        was_folder = old.is_dir() and not old.is_symlink()
        shutil.rmtree(old) if was_folder else old.unlink()
        if verb == "turn":
            new = old if was_folder else old / "f"
            new.parent.mkdir(exist_ok=True)
    if verb in ("add", "turn"):
        new.write_bytes(some_text(dice))
    elif verb == "append":
        old.write_bytes(old.read_bytes() + b"more\n")
    elif verb == "move":
        old.rename(new)
    elif verb == "copy":
        shutil.copy(old, new)
    elif verb == "chmod" and old.is_file():
        old.chmod(old.stat().st_mode ^ 0o111)
    elif verb == "link":
        new.unlink(missing_ok=True)
        new.symlink_to("f")


def edited(store, checkout, dice):
    with staged(store, checkout, ALL) as stage:
        for _ in range(dice.randrange(2, 9)):
            with suppress(OSError):
                edit(Path(stage.tree.root), dice)
        stage.audit(full=True)
        return stage.baseline, stage.snapshot


def seen(checkout):
    """git may trust a file's times, so the index is made too old for that."""
    index = checkout / ".git/index"
    os.utime(index, (1, 1))
    status = git(checkout, "--no-optional-locks", "status", "-z", "--ignored")
    return all_facts(checkout) | {".git": status}


def move(store, act, change, dice):
    """Apply or undo, after a try that is killed, as are the first recoveries from it."""
    before = all_facts(change[2])
    with suppress(Killed), killed_after(dice.randrange(60)):
        act(*change)
    for _ in range(2):
        with suppress(Killed), killed_after(dice.randrange(12)):
            store.recover()
    store.recover()
    if all_facts(change[2]) == before:  # anything else must pass for the finished work
        act(*change)


@pytest.mark.parametrize("seed", range(int(os.environ.get("JEVBOX_TEST_CHECKOUTS", "20"))))
def test_undo_gives_back_the_checkout_exactly(store, tmp_path, request, seed):
    needs_acls(tmp_path)
    dice, checkout = Random(seed), tmp_path / "checkout"
    request.addfinalizer(lambda: remove_tree(str(checkout)))
    make_checkout(checkout, dice)
    before, files = seen(checkout), read_tree(checkout)
    baseline, snapshot = edited(store, checkout, dice)
    change = baseline, snapshot, checkout, ALL

    try:
        move(store, store.apply, change, dice)
    except (Conflict, Refused):  # an ignored file or one outside the cone is in the way
        assert seen(checkout) == before
        assert files.keys() - baseline.rows.keys()
        return
    applied = store.capture(checkout, ALL)
    assert {path: applied.entry(path) for path in snapshot} == dict(snapshot)
    now = all_facts(checkout)
    assert not any(".jevbox" in path for path in now)
    for path in files.keys() - snapshot.keys():
        assert now[path]._replace(links=0) == before[path]._replace(links=0)

    move(store, store.undo, change, dice)
    assert seen(checkout) == before
