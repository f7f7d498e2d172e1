"""Each tool, driven as an outside agent drives it."""

import pytest

from harness.agent.tools import TOOLS
from harness.task.schema import TOOL_NAMES
from sandbox.errors import InputError
from tests.rig import BUGGY, FILES, outside, write

LONG = "".join(f"line {n}\n" for n in range(1, 10_001))


@pytest.fixture(scope="module")
def run(image, tmp_path_factory):
    files = FILES | {f"src/{name}.txt": f"{name}\n" for name in ("a", "b", "c", "d", "e")}
    files |= {"src/long.txt": LONG, ".env": "KEY=1\n"}
    files |= {"src/stray.txt": b"caf\xc3\xa9 \xff\nx = 1\n"}
    permissions = {"write": ["src"], "shell": {"allowed_prefixes": ["*"], "denied": ["git push"]}}
    with outside(write(tmp_path_factory.mktemp("tools"), files), permissions=permissions) as run:
        yield run


def put(run, path, content="new\n"):
    return run.execute("write_file", {"path": path, "content": content})


def shell(run, command, **args):
    return run.execute("run_command", {"command": command, **args})


def test_a_file_that_was_never_shown_conflicts_once_and_shows_itself(run):
    first = put(run, "src/a.txt")
    assert (first.status, first.output.endswith("It now holds:\na\n")) == ("conflict", True)
    assert put(run, "src/a.txt").ok


def test_a_stale_write_conflicts(run):
    run.execute("read_file", {"path": "src/b.txt"})
    shell(run, "echo other > src/b.txt")
    assert "has changed since" in put(run, "src/b.txt").output
    assert shell(run, "head src/b.txt").output == "other"


def test_a_full_cat_counts_as_a_view_and_a_part_does_not(run):
    shell(run, "cat src/c.txt; cat src/d.txt | wc -l")
    assert put(run, "src/c.txt").ok
    assert put(run, "src/d.txt").status == "conflict"


def test_the_same_content_needs_no_view(run):
    assert put(run, "src/calc.py", BUGGY).ok


def test_a_file_seen_in_part_can_be_edited_but_not_replaced(run):
    part = run.execute("read_file", {"path": "src/long.txt", "start_line": 5, "end_line": 6})
    assert part.output == "[lines 5 to 6 of 10000]\nline 5\nline 6"
    assert [put(run, "src/long.txt").status for _ in range(2)] == ["conflict", "conflict"]
    assert "would lose the rest. Use edit_file." in put(run, "src/long.txt").output
    assert run.execute("edit_file", {"path": "src/long.txt", "old": "line 10000", "new": "end"}).ok


def test_a_file_with_a_byte_that_cannot_be_typed_is_edited_but_not_replaced(run):
    run.execute("read_file", {"path": "src/stray.txt"})
    assert "holds bytes that are not text" in put(run, "src/stray.txt").output
    edit = run.execute("edit_file", {"path": "src/stray.txt", "old": "1", "new": "2"})
    assert edit.output == "Edited src/stray.txt: line 2."
    assert run.context.box.read_file("src/stray.txt").data == b"caf\xc3\xa9 \xff\nx = 2\n"


def test_deleting_needs_a_view(run):
    results = [run.execute("delete_file", {"path": "src/e.txt"}).status for _ in range(3)]
    assert results == ["conflict", "ok", "failed"]


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("write_file", {"path": "tests/test_calc.py", "content": ""}),
        ("write_file", {"path": "../escape", "content": ""}),
        ("edit_file", {"path": "pytest.ini", "old": "nothing", "new": ""}),
        ("read_file", {"path": ".env"}),
        ("read_file", {"path": "/etc/passwd"}),
        ("run_command", {"command": "git -C . push"}),
    ],
)
def test_the_policy_refuses(run, tool, args):
    assert run.execute(tool, args).status == "refused"


@pytest.mark.parametrize(
    ("tool", "args", "told"),
    [
        ("read_files", {}, "did you mean `read_file`"),
        ("read_file", {"file": "x"}, "read_file takes path"),
        ("read_file", {"path": "src"}, "is a folder"),
        ("read_file", {"path": "src/calc.py", "start_line": 9}, "lines 1 to 2"),
        ("write_file", {"path": "src/x", "content": "\ud800"}, "nicode"),
        ("search", {"pattern": "("}, "parenthesis"),
        ("complete_step", {}, "No step is open"),
    ],
)
def test_a_wrong_call_is_told_why(run, tool, args, told):
    result = run.execute(tool, args)
    assert (result.status, told in result.output) == ("failed", True), result.output


def test_search_and_listing(run):
    found = run.execute("search", {"pattern": r"def \w+\(a", "path": "/workspace/src"})
    assert found.output == "src/calc.py:1:def add(a, b):\n"
    assert run.execute("search", {"pattern": "KEY=|--absent"}).output == "No matches."
    listed = run.execute("list_files", {"glob": "**/*.py"})
    assert listed.output == "src/calc.py\ntests/test_calc.py"


def test_a_command_is_killed_at_its_timeout_and_the_run_goes_on(run):
    assert shell(run, "sleep 300", timeout=0.3).status == "timed_out"
    assert shell(run, "echo on; exit 3").output == "on\n[exit code 3]"


def test_an_id_seen_before_gives_its_recorded_result(run):
    args = {"command": "echo x >> src/once; wc -l < src/once"}
    assert [run.execute("run_command", args, "k").output for _ in range(2)] == ["1", "1"]
    with pytest.raises(InputError, match="another action"):
        run.execute("run_command", {"command": "true"}, "k")


def test_a_huge_run_of_digits_in_a_result_does_not_stall_the_run(run):
    assert run.execute("read_file", {"path": "7" * 1_000_000}).status == "refused"


def test_a_plan_may_name_every_built_in_tool():
    assert tuple(TOOLS) == TOOL_NAMES
