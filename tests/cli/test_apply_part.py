"""`jevbox apply RUN PATH...` and `--interactive`."""

import json
from contextlib import closing

import pytest

from harness.eventlog import open_store
from harness.eventlog.events import Created, Staged
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import RunRow
from harness.task.loading import Flags, load_task
from harness.task.policy import policy_of
from sandbox.workspace import LINK, PLAIN, Snapshot, Store
from sandbox.workspace.snapshot import EXECUTABLE, Content
from tests.rig import FIXED, VERIFY, jevbox, spec, tree, write

LINES = b"".join(b"line %d\r\n" % n for n in range(30)) + b"caf\xe9"
FIRST, SECOND, THIRD = (b"line 2\r", b"\x1b[2J\r"), (b"line 15\r", b"\xff"), (b"\xe9", b"\xe9\n")


def edited(*edits):
    text = LINES
    for old, new in edits:
        text = text.replace(old, new)
    return text


def kept(checkout, changes, verify=None):
    """The id of a run whose patch makes these changes. No sandbox is started."""
    task, files = load_task(spec(checkout, verify=verify), Flags(driver="outside")), Store()
    contents = {p: Content(c, PLAIN) if isinstance(c, bytes) else c for p, c in changes.items()}
    patch = Snapshot({path: new and files.keep(new) for path, new in contents.items()})
    with closing(Log(open_store(), AGENT_RUN, RunRow.new("agent", "task"), Created(task))) as log:
        log.record(Staged(files.capture(checkout, policy_of(task)).id, files.save(patch)))
    return log.run.id


def applied(*words, stdin=None, code=0):
    done = jevbox("apply", *words, "--json", stdin=stdin)
    assert done.exit_code == code, done.stderr
    return json.loads(done.stdout)


def is_applied(run):
    return json.loads(jevbox("status", run, "--json").stdout)["applied"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = write(tmp_path / "my [app]", {"docs/a.md": "a\n", "src/b.txt": LINES, "gone": "x\n"})
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    ("folder", "word", "taken"),
    [
        (".", "docs/", ["docs/a.md", "docs/new/[c].md"]),
        (".", "*.md", ["docs/a.md", "docs/new/[c].md", "src/d.md"]),
        (".", "docs/new/[c].md", ["docs/new/[c].md"]),
        ("src", "*.md", ["src/d.md"]),
        ("src", "../gone", ["gone"]),
        ("..", "link/s*", ["src/d.md"]),
    ],
)
def test_paths_are_read_as_git_reads_them(checkout, monkeypatch, folder, word, taken):
    changes = {"docs/a.md": b"A\n", "docs/new/[c].md": b"c\n", "src/d.md": b"d\n", "gone": None}
    run, before = kept(checkout, changes), tree(checkout)
    (checkout.parent / "link").symlink_to(checkout)
    monkeypatch.chdir(folder)
    part = applied(run, word)
    assert (part["changed_files"], part["outcome"], part["part_of"]) == (taken, "unverified", run)
    assert part["remaining_files"] == sorted(changes.keys() - taken)
    assert sorted({path for path, _ in before.items() ^ tree(checkout).items()}) == taken


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["docs", "doc"], "'doc' matches nothing in the patch"),
        ([""], "matches nothing"),
        (["gone/inside"], "takes the place of gone"),
        (["docs", "--undo"], "--undo takes no PATH"),
        (["-i"], "The input ended"),
    ],
)
def test_a_mistake_applies_nothing(checkout, words, cause):
    run = kept(checkout, {"docs/a.md": b"A\n", "gone": None, "gone/inside": b"x\n"})
    before = tree(checkout)
    assert cause in applied(run, *words, stdin="y\n", code=2)["reason"]
    assert tree(checkout) == before


@pytest.mark.parametrize(
    ("answers", "edits"),
    [
        ("y n y", [FIRST, THIRD]),
        ("? n a", [SECOND, THIRD]),
        ("y d", [FIRST]),
        ("n y q", [SECOND]),
    ],
)
def test_hunks_go_in_byte_for_byte_and_the_rest_can_follow(checkout, answers, edits):
    run, file = kept(checkout, {"src/b.txt": edited(FIRST, SECOND, THIRD)}), checkout / "src/b.txt"
    asked = jevbox("apply", run, "-i", stdin=answers.replace(" ", "\n") + "\n")
    assert "+\\x1b[2J\\r\n" in asked.stderr and "\x1b" not in asked.stderr
    assert file.read_bytes() == edited(*edits) and not is_applied(run)
    for _ in range(2):
        assert applied(run)["applied"] and is_applied(run)
        assert file.read_bytes() == edited(FIRST, SECOND, THIRD)
        assert not applied(run, "--undo")["applied"]
        assert file.read_bytes() == LINES


def test_the_rest_follows_where_lines_repeat_and_a_merge_would_clash(checkout):
    old, new = ("\n".join(t) + "\n" for t in ("bbabbbbbbaabaababaabba", "bbabbbabaaabaababaabb"))
    run = kept(write(checkout, {"f": old}), {"f": new.encode()})
    assert applied(run, "-i", stdin="y\nn\n")["remaining_files"] == ["f"]
    assert applied(run)["remaining_files"] == []
    assert (checkout / "f").read_text() == new


def test_what_has_no_lines_to_choose_from_is_one_question(checkout):
    changes = {
        "docs/a.md": b"\0\1",
        "gone": None,
        "link": Content(b"docs", LINK),
        "new\n": b"",
        "src/b.txt": Content(edited(FIRST, THIRD), EXECUTABLE),
    }
    asked = jevbox("apply", kept(checkout, changes), "-i", stdin="y\nn\ny\nn\ny\n")
    assert [line for line in asked.stderr.splitlines() if line.endswith(")")] == [
        "docs/a.md (binary, from 2 to 2 bytes)",
        "gone (deleted file)",
        "link (new link)",
        "new\\n (new file)",
        "src/b.txt (file becomes executable file)",
    ]
    assert tree(checkout) == {
        "docs/a.md": b"\0\1",
        "gone": b"x\n",
        "src/b.txt": edited(FIRST, THIRD),
    }
    assert (checkout / "link").is_symlink() and (checkout / "src/b.txt").stat().st_mode & 0o100


def test_a_part_leaves_the_persons_own_edits_and_other_parts_alone(checkout):
    run = kept(checkout, {"docs/a.md": b"A\n", "src/b.txt": edited(FIRST), "gone": None})
    write(checkout, {"docs/a.md": "mine\n", "src/b.txt": edited(THIRD)})
    assert "docs/a.md" in applied(run, "docs", code=4)["reason"]
    part = applied(run, "src")["run_id"]
    assert f"jevbox apply {run}" in applied("last", code=2)["reason"]
    assert applied("last", "gone")["remaining_files"] == ["docs/a.md"]
    assert tree(checkout) == {"docs/a.md": b"mine\n", "src/b.txt": edited(FIRST, THIRD)}
    applied(part, "--undo")
    assert tree(checkout) == {"docs/a.md": b"mine\n", "src/b.txt": edited(THIRD)}


def test_a_run_is_no_longer_applied_once_a_part_is_taken_out(checkout):
    run = kept(checkout, {"docs/a.md": b"A\n", "gone": None})
    part = applied(run, "docs")["run_id"]
    applied(run, "gone")
    assert is_applied(run)
    applied(part, "--undo")
    assert not is_applied(run)
    assert applied(run)["changed_files"] == ["docs/a.md"]


def test_a_part_that_fails_stays_out_unless_it_is_forced(checkout):
    verify = "grep -qx $(cat gone) docs/a.md || grep -qx a docs/a.md"
    run, before = kept(checkout, {"docs/a.md": b"A\n", "gone": b"A\n"}, verify), tree(checkout)
    refused = jevbox("apply", run, "docs")
    assert refused.exit_code == 1 and tree(checkout) == before
    assert "The test command exited with 1" in refused.stdout
    applied(*refused.stdout.rpartition("jevbox apply ")[2].split())
    assert (checkout / "docs/a.md").read_text() == "A\n"
    applied(run, "--undo")
    assert applied(run, "docs", "--force")["outcome"] == "unverified"


def test_a_part_that_leaves_red_tests_red_goes_in_but_is_not_called_verified(project, monkeypatch):
    run = kept(project, {"README": b"Adds.\n", "src/calc.py": FIXED.encode()}, VERIFY)
    monkeypatch.chdir(project)
    said = jevbox("apply", run, "README")
    assert (said.exit_code, said.stdout.splitlines()[0]) == (0, "Applied, not verified: README")
    assert "The tests failed before the patch too" in said.stdout
    rest = applied(run)
    assert (rest["outcome"], rest["changed_files"]) == ("verified", ["src/calc.py"])
    assert (project / "src/calc.py").read_text() == FIXED
