"""--branch and --pr, against a bare remote in a folder and a stand-in for gh."""

import os
import subprocess

import pytest

from harness.fix.publishing import Destination
from harness.fix.repository import CommandFailed, Repository
from harness.model.scripted import call, calls
from sandbox.errors import InputError
from sandbox.workspace.snapshot import PLAIN, Content
from tests.fix.jobs import GIVE_UP, PATCH, fix, verify
from tests.rig import BUGGY, FILES, FIX, FIXED, VERIFY, sh, tree, write

ADDRESS = "https://example.invalid/pull/1"
GH = f"""#!/bin/sh
[ -e "$0.refuses-$1" ] && {{ echo "gh refuses $1" >&2; exit 1; }}
[ "$1" = pr ] && {{ printf '%s\\n' "$@" > "$0.arguments"; cat > "$0.body"; echo {ADDRESS}; }}
exit 0
"""
HOOKS = ("pre-commit", "post-commit", "pre-push", "reference-transaction", "post-index-change")
PADDING = "".join(f"# line {number}\n" for number in range(10))


def git(folder, *words):
    me = ("-c", "user.name=Tester", "-c", "user.email=tester@example.invalid")
    argv = ["git", "-C", folder, *me, "-c", f"core.hooksPath={os.devnull}", *words]
    return subprocess.run(argv, check=True, capture_output=True).stdout.decode()


def commit(top, files):
    git(write(top, files), "add", "--all")
    git(top, "commit", "--message", "Change")


@pytest.fixture
def gh(tmp_path, monkeypatch):
    program = write(tmp_path / "bin", {"gh": GH}) / "gh"
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return program


@pytest.fixture
def remote(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    git(tmp_path, "init", "--bare", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def top(tmp_path, remote, gh, image):
    """A pushed checkout whose user has no identity, and whose hooks must not run."""
    top = tmp_path / "checkout"
    git(tmp_path, "init", "--initial-branch=main", "checkout")
    git(top, "config", "user.useConfigOnly", "true")
    commit(top, FILES | {"notes.txt": "notes\n"})
    git(top, "remote", "add", "origin", remote)
    git(top, "push", "origin", "main")
    write(top / ".git/hooks", dict.fromkeys(HOOKS, f"#!/bin/sh\ntouch '{tmp_path}/hooked'\n"))
    for hook in HOOKS:
        (top / ".git/hooks" / hook).chmod(0o755)
    yield top
    assert not (tmp_path / "hooked").exists()


def branches(repository):
    return git(repository, "branch", "--format=%(refname:short)").split()


def test_a_branch_holds_just_the_patch_and_all_else_is_left_alone(top):
    commit(top, {f"app/{path}": text for path, text in FILES.items()})
    commit(top, {"app/src/calc.py": BUGGY + PADDING})
    git(write(top, {"notes.txt": "staged\n"}), "add", "notes.txt")
    write(top, {"app/src/calc.py": f"{BUGGY}{PADDING}# mine\n", "app/untracked.txt": ""})
    files, index = tree(top), (top / ".git/index").read_bytes()

    done = fix(top / "app", [FIX], "--branch", "mend", "--", VERIFY)
    assert (done.ending, done.json["applied"]) == ((0, "verified"), False)
    assert (tree(top), (top / ".git/index").read_bytes()) == (files, index)
    assert git(top, "branch", "--show-current") == "main\n"
    assert git(top, "rev-parse", "mend", "mend^").split() == [
        done.json["commit"],
        git(top, "rev-parse", "main").strip(),
    ]
    assert git(top, "diff", "--name-only", "main", "mend") == "app/src/calc.py\n"
    assert git(top, "show", "mend:app/src/calc.py") == FIXED + PADDING
    assert done.log.endswith("next: git show mend\n")


def test_a_patch_made_in_a_sub_folder_can_be_verified_there(top):
    commit(top, {f"app/{path}": text for path, text in FILES.items()})
    done = verify(top / "app", PATCH.replace("/src/", "/app/src/"), "--", VERIFY)
    assert done.ending == (0, "verified")
    assert git(top, "diff", "--name-only") == "app/src/calc.py\n"


def test_a_commit_has_the_line_ends_that_git_add_would_give_it(top):
    commit(top, {".gitattributes": "*.py text eol=crlf\n"})
    write(top, {"src/calc.py": BUGGY.replace("\n", "\r\n")})
    done = fix(top, [FIX], "--branch", "mend", "--apply", "--", VERIFY)
    assert (done.ending, done.json["applied"]) == ((0, "verified"), True)
    assert git(top, "show", "mend:src/calc.py") == FIXED


@pytest.mark.parametrize(
    ("uncommitted", "ending"),
    [({"needed.txt": ""}, (1, "failed")), ({"src/calc.py": BUGGY + "\n"}, (4, "conflict"))],
    ids=["needs a file", "overlaps an edit"],
)
def test_a_patch_that_rests_on_uncommitted_work_is_kept_but_not_published(top, uncommitted, ending):
    command = f"{VERIFY} && ls {' '.join(uncommitted)}"
    done = fix(write(top, uncommitted), [FIX], "--branch", "mend", "--", command)
    assert (done.ending, done.json["changed_files"]) == (ending, ["src/calc.py"])
    assert "not committed" in done.json["reason"]
    assert branches(top) == ["main"]


def add_submodule(top):
    git(top.parent, "init", "lib")
    commit(top.parent / "lib", {"data.txt": "1\n"})
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", top.parent / "lib", "lib")
    commit(top, {})


@pytest.mark.parametrize(
    ("folder", "hide"),
    [
        (".", "update-index --assume-unchanged notes.txt"),
        (".", "update-index --skip-worktree notes.txt"),
        ("lib", "update-index --assume-unchanged data.txt"),
        ("lib", "config --file ../.git/config submodule.lib.ignore all"),
    ],
)
def test_an_edit_that_git_status_hides_counts_as_uncommitted(top, folder, hide):
    add_submodule(top)
    assert not Repository.holding(top).is_dirty()
    git(top / folder, *hide.split())
    write(top, {"lib/data.txt" if folder == "lib" else "notes.txt": "mine\n"})
    assert git(top, "status", "--porcelain") == ""
    assert Repository.holding(top).is_dirty()


def test_a_commit_is_tested_with_its_submodules_and_this_checkouts_cone(top):
    commit(top, {"far/away.txt": "", "src/kept.log": ""})
    commit(top, {".gitignore": "*.log\n"})
    add_submodule(top)
    git(top, "sparse-checkout", "set", "--sparse-index", "src", "tests")
    repository, clean = Repository.holding(top), tree(top)
    assert not repository.is_dirty()
    write(top, {"lib/data.txt": "mine\n", "untracked": ""})

    new = repository.tree_with({"new": None}, {"new": Content(b"new", PLAIN)})
    assert git(top, "diff", "--name-only", "HEAD", new) == "new\n"
    with repository.exported(new) as folder:
        exported = {path: data for path, data in tree(folder).items() if ".git/" not in path}
        assert exported.keys() ^ clean.keys() <= {"new", "lib/.git"}
        assert exported["lib/data.txt"] == b"1\n"
        assert "src/kept.log" in git(folder, "ls-files").split()


def test_a_patch_inside_a_submodule_is_refused_for_that_reason(top):
    add_submodule(top)
    patch = "--- a/lib/data.txt\n+++ b/lib/data.txt\n@@ -1 +1 @@\n-1\n+2\n"
    done = verify(top, patch, "--branch", "mend", "--", "true")
    assert (done.ending, branches(top)) == ((1, "failed"), ["main"])
    assert "lib/data.txt is in the submodule lib" in done.json["reason"]


def test_a_file_that_was_committed_with_crlf_keeps_it(top):
    commit(top, {"dos": "1\r\n"})
    git(top, "config", "core.autocrlf", "true")
    sides = ({"dos": Content(data, PLAIN)} for data in (b"1\r\n", b"2\r\n"))
    assert git(top, "show", f"{Repository.holding(top).tree_with(*sides)}:dos") == "2\r\n"


@pytest.mark.parametrize("setting", ["filter.crypt.clean", "filter.other.clean"])
def test_a_filter_that_fails_or_is_missing_does_not_let_clear_text_into_a_commit(top, setting):
    commit(top, {".gitattributes": "plan filter=crypt\n"})
    git(top, "config", setting, "false")
    with pytest.raises(CommandFailed, match="crypt"):
        Repository.holding(top).tree_with({"plan": None}, {"plan": Content(b"clear", PLAIN)})


@pytest.fixture
def encrypted(top):
    """`src/calc.py` is under a stand-in for git-crypt, and a test quotes it in every way."""
    for way in ("clean", "smudge"):
        git(top, "config", f"filter.crypt.{way}", "tr A-Za-z N-ZA-Mn-za-m")
    test = (
        "import calc, pytest\n@pytest.mark.parametrize('word', [calc.PLAN])\n"
        "def test_add(word):\n    assert calc.add(2, 3) == 5, word\n"
    )
    files = {"src/calc.py": f'PLAN = "walrus"\n{BUGGY}', "tests/test_calc.py": test}
    commit(top, files | {".gitattributes": "src/calc.py filter=crypt\n"})
    git(top, "push", "origin", "main")
    return top


def test_the_text_of_a_filtered_file_is_in_nothing_that_is_published(encrypted, remote, gh):
    out, page = encrypted.parent / "out", encrypted.parent / "page"
    note = call("write_file", path="src/note.txt", content="for everyone\n")
    script = [sh("sudo walrus"), calls(FIX, note, call("finish", summary="It is walrus."))]
    done = fix(encrypted, script, "--pr", "--output", out, env={"GITHUB_STEP_SUMMARY": str(page)})
    assert done.ending == (0, "verified")
    assert (done.json["withheld"], done.json["fixed"]) == (["src/calc.py"], ["test 1"])

    body = gh.with_suffix(".body").read_text("utf-8")
    assert "+for everyone" in body
    assert "clean filter" in body
    assert (out / "patch.diff").read_bytes() == b""
    files = [path.read_text("utf-8") for path in (page, *out.iterdir())]
    for text in (body, *files, done.log, str(done.json), git(remote, "log", "--all", "--patch")):
        assert "walrus" not in text


def test_a_patch_that_copies_filtered_text_into_a_plain_file_is_not_published(encrypted):
    patch = "--- /dev/null\n+++ b/src/plain.txt\n@@ -0,0 +1 @@\n+It is walrus.\n"
    out = encrypted.parent / "out"
    done = verify(encrypted, patch, "--branch", "mend", "--output", out, "--", "true")
    assert (done.ending, branches(encrypted)) == ((1, "failed"), ["main"])
    assert "copies text" in done.json["reason"]
    assert not any(b"walrus" in data for data in tree(out).values())


def test_a_pull_request_is_opened_from_the_host_and_the_token_stays_there(top, remote, gh):
    secretless = f'{VERIFY} && [ -z "$GH_TOKEN" ] && ! git remote get-url origin'
    done = fix(top, [FIX], "--pr", "--", secretless, env={"GH_TOKEN": "stand-in"})
    assert (done.ending, done.json["pull_request"]) == ((0, "verified"), ADDRESS)
    branch = done.json["branch"]
    assert git(remote, "show", f"{branch}:src/calc.py") == FIXED
    assert git(remote, "rev-parse", f"{branch}^") == git(remote, "rev-parse", "main")
    arguments = gh.with_suffix(".arguments").read_text().splitlines()
    assert arguments[:4] == ["pr", "create", f"--head={branch}", "--base=main"]
    assert "+    return a + b" in gh.with_suffix(".body").read_text("utf-8")


def test_a_patch_that_does_not_verify_is_never_published(top, remote, gh):
    done = fix(top, [FIX, GIVE_UP], "--pr", "--", "false")
    assert (done.ending, done.json["changed_files"]) == ((1, "failed"), ["src/calc.py"])
    assert branches(top) == branches(remote) == ["main"]
    assert not gh.with_suffix(".arguments").exists()


def test_when_gh_fails_at_the_end_the_job_is_an_error_that_names_the_branch(top, gh):
    gh.with_suffix(".refuses-pr").touch()
    done = verify(top, PATCH, "--pr", "--branch", "mend", "--", VERIFY)
    assert (done.ending, done.json["branch"]) == ((3, "error"), "mend")
    assert "gh refuses pr" in done.json["reason"]


def test_bad_input_that_shows_only_in_publishing_is_an_error(top, monkeypatch):
    def refuse(*_):
        raise InputError("The commit is too large to stage.")

    monkeypatch.setattr(Destination, "commit", refuse)
    done = verify(top, PATCH, "--branch", "mend", "--", VERIFY)
    assert (done.ending, done.json["changed_files"]) == ((3, "error"), ["src/calc.py"])
    assert "too large" in done.json["reason"]


def test_a_program_that_cannot_be_run_is_named(top, gh):
    gh.chmod(0o644)
    with pytest.raises(CommandFailed, match="gh cannot be run"):
        Repository.holding(top).run(str(gh))


@pytest.mark.parametrize(
    ("prepare", "branch", "message"),
    [
        ("status", "a..b", "not a valid name"),
        ("status", "-f", "not a valid name"),
        ("status", "main", "already a branch main"),
        ("status", "main/fix", "already a branch main"),
        ("push origin main:mend", "mend", "already a branch mend on origin"),
        ("commit --allow-empty --message private", "mend", "Push them first"),
        ("switch --detach", "mend", "--base"),
        ("switch --create local", "mend", "origin has no branch local"),
        ("config remote.origin.url ./absent.git", "mend", "ls-remote"),
        ("status", "mend", "gh refuses auth"),
    ],
)
def test_what_would_stop_a_pull_request_is_found_before_a_run(top, gh, prepare, branch, message):
    git(top, *prepare.split())
    if "auth" in message:
        gh.with_suffix(".refuses-auth").touch()
    done = fix(top, [], "--pr", f"--branch={branch}", "--", VERIFY)
    assert (done.ending, done.json["run_id"], done.prompts) == ((2, "invalid"), None, [])
    assert message in done.json["reason"]
