"""What a checkout protects and hides beyond the policy's patterns."""

import base64
import os
import pickle
import random

import pytest

from sandbox import Policy, Refused
from sandbox.box import files as file_tools
from sandbox.workspace import Store, child_process
from tests.workspace.trees import (
    Exe,
    Link,
    git,
    policy,
    repository,
    snapshot_of,
    staged,
    write_tree,
)

ALL = Policy.default()
SCRIPT = Exe(b"#!/bin/sh\n")
HEAD = b"ref: refs/heads/main\n"
BARE = {"HEAD": HEAD, "config": b"", "objects/.keep": b"", "refs/.keep": b""}
BODY = base64.encodebytes(random.Random(1).randbytes(600))
KEY = b"-----BEGIN %s-----\n%s-----END %s-----\n" % (b"PRIVATE KEY", BODY, b"PRIVATE KEY")


def under(folder, files):
    return {f"{folder}/{name}": value for name, value in files.items()}


def refusal(store, checkout, changes, rules=ALL, baseline=None):
    """Why the changes may not be applied, or "". None stands for a deletion."""
    after = {path: value for path, value in changes.items() if value is not None}
    snapshot = snapshot_of(store, dict.fromkeys(changes), after)
    try:
        store.check(baseline or store.capture(checkout, rules), snapshot, checkout, rules)
    except Refused as refused:
        return str(refused)
    return ""


def refused(store, checkout, paths, rules=ALL):
    baseline = store.capture(checkout, rules)
    return [p for p in paths.split() if refusal(store, checkout, {p: b"new"}, rules, baseline)]


def configure(checkout, text):
    with (checkout / ".git/config").open("a") as config:
        config.write(text)


def test_all_that_the_settings_name_is_protected(store, tmp_path, user_home):
    first = b'[includeIf "onbranch:later"]\npath = conf/second\n'
    tree = {"first": first, "conf/second": b"[core]\nhooksPath = later\n", "src/a.py": b""}
    repository(tmp_path, tree | {"hooks/pre-commit": SCRIPT, "clean.py": b""})
    write_tree(user_home, {".gitconfig": b"[core]\nhooksPath = overridden\n"})
    configure(
        tmp_path,
        """[core]\nhooksPath = hooks\nfsmonitor = bin/watch\nexcludesFile = ignored.txt
        [include]\npath = ../first\npath = ../missing
        [filter "x"]\nclean = python3 clean.py %f\nsmudge = python -m tools.smudge
        [alias]\nlint = !ruff check . src/a.py""",
    )
    used = """hooks/pre-commit hooks/new overridden/pre-push later/pre-push first conf/second
        missing bin/watch ignored.txt clean.py tools/smudge.py"""
    assert refused(store, tmp_path, f"{used} src/a.py conf/other bin/other") == used.split()
    assert "run it as a hook" in refusal(store, tmp_path, {"hooks/pre-commit": None})
    assert not refusal(store, tmp_path, {"hooks/new": b""}, policy(unprotect=["hooks"]))


def test_what_a_live_hook_links_to_or_runs_is_protected(store, tmp_path):
    hook = b"""#!/bin/sh
        # sh comment.sh
        . "$(dirname "$0")/lib.sh"
        cd "$(git rev-parse --show-toplevel)" && ./check || exit 1
        grep -q version src/a.py"""
    tree = {"scripts/hook": Exe(hook), "check": Exe(b"bash deep.sh\n"), "src/a.py": b""}
    repository(tmp_path, tree | {"comment.sh": b""})
    write_tree(tmp_path, {".git/hooks/pre-commit": Link("../../scripts/hook")})
    used = "scripts/hook scripts/lib.sh check deep.sh"
    assert refused(store, tmp_path, f"{used} src/a.py comment.sh") == used.split()


HOOK = ".git/hooks/pre-push"


@pytest.mark.parametrize(
    ("file", "text", "used"),
    [
        (HOOK, 'cd "$(git rev-parse --show-toplevel)/tools" && python3 a.py', "tools/a.py"),
        (HOOK, 'D="$(pwd)/tools"\nS=$D/a.py\npython "${S}"', "tools/a.py"),
        (HOOK, 'for hook in tools/*; do "$hook"; done', "tools/a.py tools/new"),
        (HOOK, '"$VENV_PYTHON" tools/a.py; F=src/a.py; $LINTER $F', "tools/a.py"),
        (HOOK, "${PYTHON:-python3} tools/a.py; $(which ruff) src/a.py", "tools/a.py"),
        (HOOK, "run-parts --exit-on-error tools", "tools/a.py tools/new"),
        (HOOK, "for f in tools/*.py; do python $f; done", "tools/a.py"),
        (HOOK, "for f in src/*; do ruff check $f; done; cd src; ruff check a.py", ""),
        (HOOK, "case $f in\nsrc/*) ruff check ;;\n  src/a.py|tools/*) : ;;\nesac", ""),
        (
            HOOK,
            '#!/bin/python\nopen("src/a.py")\nrun([sys.executable, "tools/a.py"])',
            "tools/a.py",
        ),
        (HOOK, "#!/bin/node\nexecSync('python3 tools/a.py src/a.py')", "tools/a.py"),
        (".envrc", "source_env tools/a.py\nPATH_add src\nwatch_file src/a.py", "tools/a.py"),
        (".claude/settings.json", r'{"command": "\"$PROJECT\"/tools/a.py"}', "tools/a.py"),
        (".hg/hgrc", "%include ../tools/new\n[ui]\nignore = src/a.py", "tools/new"),
        (".hg/hgrc", "[hooks]\ncommit = python:tools/a.py:check", "tools/a.py"),
    ],
)
def test_a_script_is_protected_however_it_is_started(store, tmp_path, file, text, used):
    repository(tmp_path, {"tools/a.py": b"", "src/a.py": b""})
    write_tree(tmp_path, {file: Exe(text.encode())})
    protected = store.capture(tmp_path, ALL).restrictions.protected
    paths = ("tools/a.py", "tools/new", "src/a.py")
    assert [p for p in paths if {p, p.partition("/")[0]} & protected.keys()] == used.split()


def test_what_a_hook_manager_runs_is_protected_once_it_is_installed(store, tmp_path):
    repository(tmp_path, {".pre-commit-config.yaml": b"- id: x\n  entry: 'python tools/x.py'\n"})
    assert not refused(store, tmp_path, "tools/x.py")
    hook = b'#!/bin/sh\nexec "$PYTHON" -mpre_commit --config=.pre-commit-config.yaml\n'
    write_tree(tmp_path, {".git/hooks/pre-commit": Exe(hook)})
    assert refused(store, tmp_path, "tools/x.py pre_commit.py a") == ["tools/x.py", "pre_commit.py"]


def test_hooks_at_the_top_leave_the_other_files_free(store, tmp_path):
    configure(repository(tmp_path, {"a": b""}), "[core]\nhooksPath = .\n")
    assert refused(store, tmp_path, "a pre-commit") == ["pre-commit"]


def test_the_hooks_of_repositories_around_and_inside_are_protected(store, tmp_path):
    repository(tmp_path, {"app/a": b"", "CLAUDE.md": Link("app/notes.md")})
    configure(tmp_path, "[core]\nhooksPath = app/hooks\n")
    configure(repository(tmp_path / "app/inner", {"b": b""}), "[core]\nhooksPath = own\n")
    used = "hooks/pre-commit notes.md inner/own/pre-commit"
    assert refused(store, tmp_path / "app", f"{used} a inner/b") == used.split()


def test_apply_protects_what_git_began_to_use_after_the_capture(store, tmp_path):
    baseline = store.capture(repository(tmp_path, {"hooks/pre-commit": SCRIPT}), ALL)
    configure(tmp_path, "[core]\nhooksPath = hooks\n")
    with pytest.raises(Refused, match="hook"):
        store.apply(baseline, snapshot_of(store, {}, {"hooks/pre-commit": b"x"}), tmp_path, ALL)


def test_the_targets_of_protected_links_are_protected(store, tmp_path):
    tree = {
        "CLAUDE.md": Link("hop"),
        "hop": Link("docs/ai.md"),
        "docs/ai.md": b"",
        ".vscode": Link("tools/editor"),
        "tools/editor/tasks.json": Link("../../tasks.json"),
        "AGENTS.md": Link("missing/agents.md"),
        ".claude/top": Link(".."),
        "plain": Link("docs/other.md"),
        ".gitignore": b".idea/\n",
    }
    write_tree(repository(tmp_path, tree), {".idea/run.xml": Link("../run.xml")})
    used = "hop docs/ai.md tools/editor/new tasks.json missing/agents.md run.xml"
    assert refused(store, tmp_path, f"{used} docs/other.md tools/new") == used.split()
    assert "The link CLAUDE.md leads to it" in refusal(store, tmp_path, {"docs/ai.md": b"x"})
    for folder in ("missing", ".config"):
        assert "link on the way" in refusal(store, tmp_path, {folder: Link("docs")})


def test_a_guarded_test_that_links_to_the_sources_leaves_them_free(store, tmp_path):
    write_tree(tmp_path, {"tests/src": Link("../src"), "tests/t.py": Link("../t.py"), "src/a": b""})
    guarded = ALL.protecting(["tests/src", "tests/t.py"], "It is a test.", literal=True)
    assert refused(store, tmp_path, "src/a t.py", guarded) == ["t.py"]


@pytest.mark.parametrize(
    ("there", "added"),
    [
        ({}, BARE),
        ({}, {"HEAD": HEAD, "commondir": b"../.git"}),
        ({"HEAD": HEAD, "refs/.keep": b""}, {"objects": Link("refs")}),
        ({"objects/x.o": b"", "refs/x.o": b""}, {"HEAD": HEAD}),
        (BARE, {"hooks/post-update": SCRIPT}),
    ],
)
def test_no_patch_makes_or_changes_a_git_folder(store, tmp_path, there, added):
    write_tree(tmp_path, {".gitignore": b"*.o\n", **under("src", there)})
    assert "git folder" in refusal(store, tmp_path, under("src", added))
    assert not refusal(store, tmp_path, under("other", {"HEAD": HEAD, "objects/a": b""}))


def test_a_git_folder_is_hidden_unless_it_is_a_tracked_fixture(store, tmp_path):
    repository(tmp_path, under("fixture.git", BARE))
    write_tree(tmp_path, {**under(".bare", BARE), ".hg/hgrc": b"", ".jj/repo/x": b""})
    assert set(store.capture(tmp_path, ALL).entries) == set(under("fixture.git", BARE))
    used = "fixture.git/config .bare/hooks/pre-commit .hg/hgrc"
    assert refused(store, tmp_path, used) == used.split()
    assert not refused(store, tmp_path, "fixture.git/config", policy(unprotect=["fixture.git"]))


@pytest.mark.parametrize(
    "changes",
    [
        {".gitignore": b"*.log\n"},
        {".gitignore": b"local.py\n!app/*.py\n"},
        {".gitignore": None, "ignore": b"local.py\n"},
        {".gitignore": Link("rules"), "rules": b"local.py\n"},
        {"app/.gitignore": b"![[:alpha:]]ocal.py\n"},
    ],
)
def test_no_patch_brings_an_ignored_file_to_light(store, tmp_path, changes):
    repository(tmp_path, {".gitignore": b"local.py\n*.log\n"})
    write_tree(tmp_path, {"app/local.py": b"dummy-content"})
    reason = refusal(store, tmp_path, changes)
    assert "no longer ignore app/local.py" in reason
    assert "dummy-content" not in reason


def test_ordinary_edits_of_ignore_files_pass(store, tmp_path):
    repository(tmp_path, {".gitignore": b"*.ini\n", "app/.gitignore": b"out/\n*.log\n*.pyc\n"})
    write_tree(tmp_path / "app", dict.fromkeys(["out/:x", "a.pyc", "a.ini", "out/é"], b""))
    assert not refusal(store, tmp_path / "app", {".gitignore": b"/out\n!keep.ini\n*.tmp\n"})
    assert "a.ini" in refusal(store, tmp_path / "app", {".gitignore": b"/out\n!*.ini\n"})


FILTERED = {".gitattributes": b"keys/* filter=crypt\n*.png filter=lfs\n", "keys/a": BODY}


@pytest.mark.parametrize(
    ("changes", "cleared"),
    [
        ({".gitattributes": b"* text\n"}, "keys/a"),
        ({".gitattributes": None}, "keys/a"),
        ({"keys/.gitattributes": b"a -filter\n"}, "keys/a"),
        ({".gitattributes": b"keys/* filter=lfs\n"}, "keys/a"),
        ({"keys/a": None, "a": BODY}, "a"),
        ({"keys/a": None, "keys/b": BODY}, None),
        ({"keys/a": None, "b": BODY, ".gitattributes": b"b filter=crypt\n"}, None),
        ({".gitattributes": b"* text\nkeys/* filter=crypt\n"}, None),
    ],
)
def test_no_patch_takes_a_file_out_of_its_filter(store, tmp_path, changes, cleared):
    repository(tmp_path, FILTERED | {"logo.png": b"PNG"})
    reason = refusal(store, tmp_path, changes)
    assert reason.startswith(f"The patch may not take {cleared} out") if cleared else not reason


def test_no_patch_makes_a_whitelisted_workspace_a_plain_folder(store, tmp_path):
    repository(tmp_path, {".gitignore": b"*\n!*/\n!*.py\n"})
    new = write_tree(tmp_path / "new", {"a.py": b"", "private.txt": b""})
    assert "ignored ones" in refusal(store, new, {"a.py": None})
    assert not refusal(store, new, {"a.py": b"x"})


def test_a_file_is_searched_again_when_it_or_the_policy_changes(store, tmp_path):
    assert store.capture(write_tree(tmp_path, {"a": b"plain"}), ALL).entries
    assert not store.capture(write_tree(tmp_path, {"a": KEY}), ALL).entries
    assert store.capture(tmp_path, policy(unhide=["a"])).entries
    assert not store.capture(tmp_path, ALL).entries


def test_the_link_through_which_a_file_is_hidden_stays(store, tmp_path):
    write_tree(tmp_path, {"conf": Link("etc"), "etc/prod.yml": b"x", "etc/a.txt": b""})
    rules = policy(hide=["conf/*.yml"])
    assert set(store.capture(tmp_path, rules).entries) == {"conf", "etc/a.txt"}
    assert "hidden through this link" in refusal(store, tmp_path, {"conf": None}, rules)


def test_secrets_are_hidden_by_content_and_so_are_their_copies(store, tmp_path):
    tracked = {".gitignore": b"local.py\ndeploy/\n", "fixture": KEY, ".env.example": b"A=dummy\n"}
    secret = {"notes.txt": KEY, "notes.txt~": b"1", "local.py.orig": b"2", "same": b"A=dummy\n"}
    secret |= {"linked.cfg": b"3", "#.env#": b"4", ".env": b"A=dummy\n", "local.py": b"5"}
    plain = {
        "app.py": b"",
        "app.py.bak": b"x",
        ".env.local": b"",
        "deploy/.env": Link("../linked.cfg"),
    }
    write_tree(repository(tmp_path, tracked), secret | plain)
    os.link(tmp_path / ".env.local", tmp_path / "hard")
    baseline = store.capture(tmp_path, ALL)
    assert set(baseline.entries) == {*tracked, "app.py", "app.py.bak"}
    assert "holds a key" in baseline.restrictions.hidden["notes.txt"]
    assert "is hidden" in refusal(store, tmp_path, {"notes.txt": b"new"})
    assert "notes.txt" in store.capture(tmp_path, policy(unhide=["notes.txt"])).entries


def test_a_large_file_is_hidden_for_a_key_too(store, tmp_path):
    write_tree(tmp_path, {"dump.log": bytes(17 << 20) + KEY})
    assert list(store.capture(tmp_path, ALL).restrictions.hidden) == ["dump.log"]


def test_a_fixture_that_is_hidden_only_for_being_untracked_is_named(store, tmp_path):
    repository(tmp_path, {"tests/old.pem": KEY, ".gitignore": b"ignored.pem\n"})
    write_tree(tmp_path, dict.fromkeys(["tests/new.pem", "tests/ignored.pem", "a.pem"], KEY))
    hidden = store.capture(tmp_path, ALL).restrictions.hidden
    assert list(hidden) == ["tests/new.pem"]
    assert "`git add`" in hidden["tests/new.pem"]


def test_sources_are_not_hidden_for_their_copies_in_subversion_or_a_venv(store, tmp_path):
    copies = dict.fromkeys(["a.py", ".svn/pristine/1", ".env/lib/a.py"], b"print('hello')\n")
    write_tree(tmp_path, copies | {".env/pyvenv.cfg": b""})
    assert set(store.capture(tmp_path, ALL).entries) == {"a.py"}


def test_a_large_tree_is_searched_for_tokens_too(store, tmp_path):
    token = b"ghp_" + base64.b32encode(random.Random(2).randbytes(25))[:36]
    write_tree(tmp_path, {str(n): b"" for n in range(child_process.MANY)} | {"notes.txt": token})
    assert list(store.capture(tmp_path, ALL).restrictions.hidden) == ["notes.txt"]


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_file_outside_a_sparse_checkout_cannot_be_created(store, tmp_path, index):
    repository(tmp_path, {"src/a": b"", "pkg/util.py": b"real"})
    git(tmp_path, "sparse-checkout", "set", index, "src")
    taken = "pkg/util.py pkg pkg/util.py/x"
    assert refused(store, tmp_path, f"{taken} pkg/new.py src/b") == taken.split()


def test_commands_and_file_tools_are_told_the_reason(store, tmp_path):
    repository(tmp_path, {"CLAUDE.md": Link("ai.md"), "ai.md": b""})
    with staged(store, write_tree(tmp_path, {"notes.txt": KEY}), ALL) as stage:
        with pytest.raises(Refused, match="holds a key"):
            file_tools.read(stage, "notes.txt")
        with pytest.raises(Refused, match=r"CLAUDE\.md leads to it"):
            file_tools.write(stage, "ai.md", b"x", None)
        write_tree(stage.store.home / stage.tree.root, {"ai.md": b"x", "notes.txt": b"x"})
        assert [path for path, _ in stage.audit().reverted] == ["ai.md", "notes.txt"]


def test_restrictions_travel_with_a_baseline(store, tmp_path):
    checkout = repository(tmp_path / "c", {"CLAUDE.md": Link("ai.md")})
    configure(write_tree(checkout, {"notes.txt": KEY}), "[core]\nhooksPath = hooks\n")
    baseline = store.capture(checkout, ALL)
    other = Store(tmp_path / "other")
    received = other.receive(pickle.loads(pickle.dumps(store.export(baseline))))
    assert received.id == baseline.id
    for path in ("ai.md", "notes.txt", "hooks/pre-commit"):
        assert refusal(other, tmp_path / "elsewhere", {path: b""}, baseline=received)
