"""The history that the sandbox's git has, and all that must stay out of it."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from sandbox.workspace import Snapshot, Store, rewriting
from sandbox.workspace.inner_history import commits_since, history, objects
from sandbox.workspace.listing import enclosing
from sandbox.workspace.screening import Screen
from tests.workspace.trees import Exe, Link, git, policy, repository, staged, write_tree

ALL = policy(write=["**"])
TOKEN = b"ghp_" + b"u7Kq2ZrX9mVb4TnW8cLp3HsD6fJy1GaE5oRi"


def commit(root, message, files=(), *, remove=()):
    for name in remove:
        (root / name).unlink()
    top = next(enclosing(write_tree(root, dict(files))))
    git(top, "add", "--all", "--force")
    git(top, "commit", "-qm", message)
    return git(top, "rev-parse", "HEAD").decode().strip()


@contextmanager
def inner(store, checkout, rules=ALL):
    """Runs git in a stage, with the baseline's objects where a container would have them."""
    with staged(store, checkout, rules) as stage:
        root = Path(stage.tree.root)
        for commit in history(stage.baseline, rules)[:1]:
            stage.move_head(commit.id)
            shutil.copytree(objects(stage.baseline), root / ".git/history", dirs_exist_ok=True)
        shutil.copytree(
            stage.baseline.folder / "objects", root / ".git/baseline", dirs_exist_ok=True
        )
        yield lambda *args: os.fsdecode(git(root, *args))


def subjects(store, checkout, rules=ALL):
    return [each.subject for each in history(store.capture(checkout, rules), rules)]


@pytest.fixture
def project(tmp_path):
    root = repository(tmp_path / "project", {"a.py": b"one\ntwo\n", "b.py": b"b\n"})
    commit(root, "Second\n\nBecause.", {"a.py": b"one\n2\n"})
    commit(root, "Third", {"b.py": b"B\n"})
    return root


def test_log_blame_and_show_tell_what_the_checkouts_git_does(store, project):
    odd = {'we"ird\\\n\udcff': b"1", "run": Exe(b"1"), "link": Link("a.py")}
    commit(project, "Odd files", odd)
    commit(project, "Change them", dict.fromkeys(odd, b"2"), remove=["link"])
    with inner(store, project) as run:
        log = "log", "-p", "--format=%an %ae %ad %B"
        assert run("-c", "core.quotePath=true", *log) == git(project, *log).decode()
        assert "summary Second" in run("blame", "--porcelain", "-L2,2", "a.py")
        assert run("status", "--porcelain") == run("remote") == ""
        run("fsck", "--strict")


def test_uncommitted_changes_are_one_commit_on_top(store, project):
    write_tree(project, {"a.py": b"edited\n", "new.py": b"new\n"})
    with inner(store, project) as run:
        assert run("show", "--format=%s", "--name-status").split("\n") == [
            *("Uncommitted changes", "", "M\ta.py", "A\tnew.py", "")
        ]
        assert run("show", "HEAD~:a.py") == "one\n2\n"
        assert run("status", "--porcelain") == ""


def test_no_object_holds_what_is_kept_out(store, tmp_path):
    held_out = b"def test_LEAK_renamed():\n    assert add(70, 7) == 77\n"
    moved = b"def test_moved():\n    assert LEAK(1) == 2\n"
    first = {
        "outside.txt": b"LEAK outside",
        "app/code.py": b"x = 1\n",
        "app/private/notes": b"LEAK hidden",
        "app/.env": b"LEAK by name",
        "app/ignored.log": b"LEAK now ignored",
        "app/forced.log": b"LEAK ignored, yet tracked",
        "app/deleted.txt": b"LEAK deleted",
        "app/vault.txt": b"LEAK before it was encrypted",
        "app/sparse/file": b"LEAK not checked out",
        "app/fixture.pem": b"LEAK an earlier key",
        "app/token.py": b"# LEAK\nclient('%s')\n" % TOKEN,
        "app/hex.py": b"# LEAK\nclient('9f86d081884c7d659a2feaa0c55ad015')\n",
        "app/settings.py": b"PASSWORD = 'LEAKhunter'\n",
        "app/db.py": b"connect('LEAK-moved-to-env')\n",
        "app/binary": b"LEAK\0",
        "app/tests/test_LEAK.py": held_out,
        "app/tests/test_reused.py": b"LEAK under a name that is used again",
        "app/tests/test_split.py": b"import app\n" + moved,
    }
    top = repository(tmp_path / "top", first)
    root = top / "app"
    gone = "ignored.log", "deleted.txt", "tests/test_LEAK.py", "tests/test_reused.py"
    cleaned = "forced.log vault.txt fixture.pem token.py hex.py settings.py db.py binary"
    second = dict.fromkeys(cleaned.split(), b"clean\n") | {
        ".gitignore": b"*.log\n",
        ".gitattributes": b"vault.txt filter=crypt\n",
        "tests/held/test_a.py": held_out,
        "tests/test_split.py": b"import app\n",
    }
    commit(root, "Tidy up\n\nThe held-out test is about LEAK.", second, remove=gone)
    commit(root, "Only hidden: LEAK", {"private/notes": b"LEAK again"})
    commit(top, "Only outside: LEAK", {"outside.txt": b"LEAK again"})
    commit(root, f"Use LEAK {TOKEN.decode()}", {"tests/test_reused.py": b"new\n"})
    commit(root, "Break it\n\nWhy.\nThe password was LEAK2024.", {"code.py": b"x = 2\n"})
    git(top, "checkout", "-qb", "later")
    later = commit(root, "LEAK the answer", {"code.py": b"x = 'LEAK'\n"})
    git(top, "checkout", "-q", "-")
    git(top, "replace", "HEAD~", later)
    git(top, "notes", "add", "-m", "LEAK note")
    git(top, "remote", "add", "origin", "https://LEAK.invalid/")
    git(top, "update-index", "--skip-worktree", "app/sparse/file")
    (root / "sparse/file").unlink()
    write_tree(root, {".env": b"DB=LEAK-moved-to-env\n", "tests/held/test_untracked.py": moved})

    rules = policy(write=["**"], hide=["private/**", "tests/held/**"])
    with inner(store, root, rules) as run:
        everything = run("cat-file", "--batch-all-objects", "--batch") + run("config", "-l")
        assert "LEAK" not in everything
        assert "test_a.py" not in everything
        assert run("log", "--format=%s").splitlines() == [
            *("Break it", "(message left out)", "Tidy up", "First")
        ]
        assert run("log", "-1", "--format=%b").strip() == "Why."
        assert "-x = 1\n+x = 2" in run("show")
        assert "left out the changes to: binary, db.py" in run("show", "HEAD~2")
        assert run("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("path", "kept", "removed"),
    [
        ("settings.py", "", "SECRET_KEY = 'django-insecure-a$b(c-d_e=f)g'"),
        ("settings.py", "SECRET_KEY = (\n    'first part'\n", "    'second part'"),
        ("settings.py", "DATABASES = {\n", "    'PASSWORD': 'plum tree',"),
        ("settings.py", "", "DB_PASS = os.environ.get('X', 'changeme')"),
        ("settings.py", "", "SIGN = 'k#7v(x2@m!q9-z_w4&'"),
        ("client.py", "", "get(url, auth=('bob', 'plum'))"),
        ("client.js", "", "const apiKey = `plum`;"),
        ("client.go", "", "// the password is plum"),
        ("config.yml", "", "password: Plumtree"),
        ("deploy.yml", "- name: DB_PASSWORD\n", "  value: plum"),
        ("pom.xml", "", "<password>plum tree</password>"),
        ("Dockerfile", "", "ENV DB_PWD plum"),
        ("init.sql", "", "CREATE USER bob IDENTIFIED BY 'plum';"),
        ("run.sh", "", "psql postgres://bob:bob@db/app"),
    ],
)
def test_a_removed_line_with_a_secret_does_not_pass(path, kept, removed):
    known = set(kept.encode().splitlines())
    assert Screen([]).passes(kept.encode(), path, known)
    assert not Screen([]).passes((kept + removed).encode(), path, known)


def test_code_that_only_handles_secrets_passes():
    old = b"def check(token):\n    if token.age > 3:\n        pass\n    return 'too old'\n"
    assert Screen([]).passes(old, "auth.py")


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("top/side/app/local.cfg", b"db = plum tree jam\n"),
        ("top/side/app/instance/config.py", b"DB = 'plum tree jam'\n"),
        ("top/side/app/.env", b'DB="plum tree jam"\n'),
        ("top/side/.env", b"DB=plum tree jam\n"),
        ("top/.env", b"DB=plum tree jam\n"),
        ("main/app/.env", b"DB=plum tree jam\n"),
    ],
)
def test_a_value_that_moved_to_a_private_file_is_kept_out(store, tmp_path, place, text):
    first = {"app/db.py": b"connect('bob', 'plum tree jam')\n", "app/a.py": b"x = 'earlier'\n"}
    main = repository(tmp_path / "main", first | {".gitignore": b"*.cfg\ninstance/\n.env\n"})
    git(main, "worktree", "add", "-q", tmp_path / "top/side")
    root = tmp_path / "top/side/app"
    commit(root, "Move it", {"db.py": b"connect('bob', DB)\n", "a.py": b"x = 2\n"})
    write_tree(tmp_path, {place: text})
    with inner(store, root) as run:
        everything = run("cat-file", "--batch-all-objects", "--batch")
    assert ("plum" in everything, "earlier" in everything) == (False, True)


def test_a_laxer_runs_history_is_not_shared_with_a_stricter_one(store, project):
    commit(project, "Move it", {"held": b"a line that tells\n", "a.py": b"a line that tells\n"})
    commit(project, "Drop it", {"a.py": b""}, remove=["held"])
    with inner(store, project) as run:
        assert "tells" in run("show")
    with inner(store, project, policy(hide=["held"])) as run:
        assert "tells" not in run("cat-file", "--batch-all-objects", "--batch")


def test_text_that_moved_to_an_unreadable_path_is_kept_out(store, project):
    commit(project, "Add it", {"a.py": b"a line that tells\n"})
    commit(project, "Move it", {"a.py": b"", "other.txt": b"first\na line that tells\n"})
    with inner(store, project, policy(read=["*.py"])) as run:
        assert "tells" not in run("cat-file", "--batch-all-objects", "--batch")


def test_the_checkouts_settings_run_nothing(store, project, tmp_path):
    write_tree(tmp_path, {"trap": Exe(b"#!/bin/sh\ntouch $0.ran\n")})
    write_tree(project, {".git/info/attributes": b"* diff=x\nb.py filter=x\n"})
    for key in ("diff.external", "diff.x.textconv", "filter.x.smudge", "gpg.program"):
        git(project, "config", key, tmp_path / "trap")
    git(project, "config", "log.showSignature", "true")
    assert subjects(store, project) == ["Third", "Second", "First"]
    assert not (tmp_path / "trap.ran").exists()


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--depth=2", ["Third", "Second"]),
        ("--filter=blob:none", ["Third", "Second", "First"]),
        ("--filter=tree:0", []),
    ],
)
def test_a_clone_that_lacks_objects_fetches_none(store, project, tmp_path, option, expected):
    git(project, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", option, f"file://{project}", "clone")
    before = sorted((tmp_path / "clone/.git/objects").rglob("*"))
    assert subjects(store, tmp_path / "clone") == expected
    assert sorted((tmp_path / "clone/.git/objects").rglob("*")) == before


def test_a_merge_is_one_commit_even_in_a_linked_work_tree(store, project, tmp_path):
    git(project, "worktree", "add", "-qb", "side", tmp_path / "side", "HEAD~")
    commit(tmp_path / "side", "Aside", {"c.py": b"c\n"})
    git(project, "merge", "-qm", "Merge", "side")
    assert subjects(store, tmp_path / "side") == ["Aside", "Second", "First"]
    assert history(store.capture(project, ALL), ALL)[0][2:4] == ("Merge", ["c.py"])


def test_submodules_and_converted_line_ends_are_no_uncommitted_change(store, project, tmp_path):
    git(project, "submodule", "add", "-q", repository(tmp_path / "lib", {"l": b"l"}), "lib")
    commit(project, "More", {".gitattributes": b"*.bat eol=crlf\n", "x.bat": b"x\r\n"})
    with inner(store, project) as run:
        assert run("log", "-1", "--format=%s") + run("status", "--porcelain") == "More\n"


@pytest.mark.parametrize(
    ("setting", "value", "on_disk"),
    [
        ("filter.x.clean", "tr a-z A-Z", b"one\n" * 70_000),
        ("core.autocrlf", "true", b"one\r\n" * 70_000),
        ("core.filemode", "false", Exe(b"one\n")),
    ],
    ids=["filter", "autocrlf", "filemode"],
)
def test_a_clean_checkout_has_no_uncommitted_changes(store, project, setting, value, on_disk):
    git(project, "config", setting, value)
    rules = b"c filter=x\n" if "filter" in setting else b""
    commit(project, "More", {"c": on_disk, ".gitattributes": rules})
    assert git(project, "status", "--porcelain") == b""
    assert subjects(store, project)[0] == "More"
    assert subjects(store, write_tree(project, {"a.py": b"edited\n"}))[0] == "Uncommitted changes"


def test_a_failure_to_build_the_history_is_not_kept(store, project):
    baseline = store.capture(project, ALL)
    away = (project / ".git/objects").rename(project / ".git/away")
    assert history(baseline, ALL) == []
    away.rename(project / ".git/objects")
    assert history(baseline, ALL)[0].subject == "Third"


def test_older_commits_become_one(store, project, monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_COMMITS", 2)
    assert subjects(store, project) == ["Third", "Second", "Earlier history, left out"]


@pytest.mark.parametrize(
    ("bound", "value"), [("MAX_BYTES", 5000), ("MAX_PATHS", 1), ("MAX_VERSION", 4)]
)
def test_past_a_bound_a_commit_only_names_its_files(store, project, monkeypatch, bound, value):
    monkeypatch.setattr(rewriting, bound, value)
    with inner(store, project) as run:
        assert "-b\n+B" in run("show")
        assert run("show", "--format=%B", "HEAD~").strip().endswith("the changes to: a.py]")


def test_with_too_much_hidden_to_compare_there_is_no_history(store, project, monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_HIDDEN", 0)
    with inner(store, write_tree(project, {".env": b"A=1"})) as run:
        assert run("log", "--format=%s") == "Baseline\n"


def test_history_is_built_once_and_ends_where_the_baseline_was_taken(store, project):
    baseline = store.capture(project, ALL)
    commit(project, "The answer", {"a.py": b"fixed\n"})
    commits = history(baseline, ALL)
    assert commits[0].subject == "Third"
    pack = baseline.folder / "history/pack/pack-history.pack"
    os.truncate(pack, 40)
    assert history(baseline, ALL) == commits
    assert pack.stat().st_size > 40
    shutil.rmtree(project)
    assert history(baseline, ALL) == commits


def test_another_machine_takes_the_baseline_without_its_history(store, project, tmp_path):
    baseline = store.capture(project, ALL)
    shutil.rmtree(project)
    received = Store(tmp_path / "other").receive(store.export(baseline))
    assert (received.id, history(received, ALL)) == (baseline.id, [])


def test_committing_the_same_files_does_not_move_a_run(store, project):
    baseline = store.capture(write_tree(project, {"a.py": b"edited\n"}), ALL)
    commit(project, "Fourth")
    assert store.reconcile(baseline, Snapshot(), project, ALL).baseline.id == baseline.id


def test_the_commits_since_the_last_good_one(store, project):
    def since(ref=None):
        name = ref and git(project, "rev-parse", ref).decode().strip()
        baseline = store.capture(project, ALL)
        commits = commits_since(baseline, history(baseline, ALL), name, (".py",))
        return [(each.subject, each.paths, each.others) for each in commits]

    third = "Third", ["b.py"], 0
    assert since("HEAD~2") == [third, ("Second", ["a.py"], 0)]
    write_tree(project, {"out.txt": b"a log that lies about"})
    assert since() == [third]
    (project / "b.py").unlink()
    assert since() == [("Uncommitted changes", ["out.txt"], 1)]
    commit(project, "Delete", remove=["out.txt"])
    assert since() == [("Delete", [], 1)]
