"""Search and listings tell the truth, and whatever is cut can be read by the call that it names."""

import ast
import re

import pytest

from harness.agent.tools import paging
from tests.rig import commit, outside
from tests.secrets.dummies import KEY, LINES, shown

WIDE = "a=1;" * 30_000
TOKEN = "glpat-" + "x9Kq2LmZ8vTn4RbW7sYc"
MANY = [f"many/{folder}/file{n:03}.txt" for folder in "ab" for n in range(160)]
FILES = {
    ".gitignore": "build/\nnode_modules/\n",
    "enc/latin.txt": "café needle\n".encode("latin-1"),
    "enc/crlf.txt": b"one\r\ncaf\xc3\xa9 needle\r\nmixed\n",
    "enc/wide.txt": "\ufeffone\r\ncafé needle".encode("utf-16-be"),
    "enc/bom.txt": "\ufeffcafé needle\n",
    "enc/blob.bin": b"\0\1\2needle\n",
    "js/a.min.js": f"{WIDE}render(1);{WIDE}\n",
    "flood/a.js": f"draw({'1,' * 200});\n" * 300,
    "flood/y.js": "draw(2);\n",
    "js/z.js": "render(2);\n",
    "keys/wide.txt": f"\ufeff{KEY}\n{TOKEN}\n".encode("utf-16-le"),
    "keys/long.txt": f"{WIDE}{TOKEN}{' ' * 45}marker{WIDE}",
    "long.txt": "".join(f"row {n}\n" for n in range(12_000)),
    "test_many.py": "import unittest\nclass T(unittest.TestCase): pass\nfor n in range(70):\n"
    "    setattr(T, f'test_{n:02}', lambda self, n=n: self.fail(f'cause-{n} ' + 'x' * 300))\n",
} | dict.fromkeys(MANY, "")


@pytest.fixture(scope="module")
def run(image, tmp_path_factory):
    project = commit(tmp_path_factory.mktemp("looking"), FILES)
    permissions = {"write": ["."], "shell": {"allowed_prefixes": ["*"]}}
    with outside(project, verify="python -m unittest", permissions=permissions) as run:
        yield run


def use(run, tool, **args):
    return run.execute(tool, args).output


def follow(run, output):
    """The result of each call that the result before it spells out."""
    pages = []
    while spelt := re.search(r"read_\w+\((?:output|path)=.*?\)(?=\])", output):
        call = ast.parse(spelt[0], mode="eval").body
        output = use(run, call.func.id, **{k.arg: k.value.value for k in call.keywords})
        pages.append(output)
    return pages


def rest(run, output):
    return "\n".join(page.rpartition("\n")[0] for page in follow(run, output))


def test_search_sees_each_line_as_read_file_shows_it(run):
    assert use(run, "search", pattern=r"^caf\w needle$", path="enc").splitlines() == [
        "enc/bom.txt:1:café needle",
        "enc/crlf.txt:2:café needle",
        "enc/latin.txt:1:café needle",
        "enc/wide.txt:2:café needle",
    ]
    assert use(run, "read_file", path="enc/wide.txt") == "[UTF-16-BE]\none\ncafé needle"
    assert "[binary files that match: enc/blob.bin]" in use(run, "search", pattern="needle")


def test_a_file_full_of_hits_does_not_crowd_out_the_others(run):
    assert use(run, "search", pattern="draw", path="flood").startswith("flood/y.js:1:")


def test_a_long_line_comes_last_and_is_cut_around_its_match(run):
    short, long, _ = use(run, "search", pattern="render", path="js/*.js").splitlines()
    assert short == "js/z.js:1:render(2);"
    assert long.startswith("js/a.min.js:1:[columns 119941 to 120120 of 240010] ")
    assert "render(1)" in long and len(long) < 300
    assert "]\nrender(1);" in use(run, "read_file", path="js/a.min.js", column=120_001)


def test_ignored_files_are_found_and_skipped_folders_are_named(run):
    use(
        run,
        "run_command",
        command="mkdir build node_modules; echo made | tee {build,node_modules}/x",
    )
    assert use(run, "search", pattern="^made").splitlines() == [
        "build/x:1:made",
        "[not looked in, unless given as the path: node_modules/]",
    ]
    assert use(run, "search", pattern="made", path="node_modules") == "node_modules/x:1:made\n"
    assert use(run, "list_files", path="build").startswith("build/x\n[these are ignored")
    use(run, "run_command", command="rm -r build node_modules")


def test_a_wrong_path_or_glob_is_not_taken_for_no_matches(run):
    missing = run.execute("search", {"pattern": "x", "path": "src/z.js"})
    assert not missing.ok and missing.output.endswith("src/z.js. There is js/z.js.")
    assert use(run, "search", pattern="x", glob="*.rs").startswith("No file was searched")
    assert "further down" in use(run, "list_files", glob="a/file000.*")


def test_a_commands_output_is_paged_without_running_it_again(run):
    output = use(run, "run_command", command="echo x >> ran; seq 9000; exit 2")
    assert len(output) < run.context.budget.output + 50 and output.endswith("9000\n[exit code 2]")
    head = output.partition("\n[...")[0]
    assert f"{head}\n{rest(run, output)}".split() == [str(n) for n in range(1, 9001)]
    assert use(run, "read_file", path="ran") == "x\n"


def test_a_cut_result_that_differs_only_in_timings_counts_as_a_repeat(run):
    command = {"command": "echo took 0.$(date +%N)s; seq 9000"}
    first, second = (run.execute("run_command", command) for _ in range(2))
    assert first.output != second.output and first.fingerprint == second.fingerprint


def test_hits_and_listings_are_paged(run):
    hits = use(run, "search", pattern=r"^row \d*0$")
    assert "[1200 lines in 1 files" in hits
    assert (hits + rest(run, hits)).count("long.txt:") == 1200
    listing = use(run, "list_files", path="many")
    assert listing.startswith("many/a/ (160 files)\nmany/b/ (160 files)\n")
    assert rest(run, listing).split() == MANY


@pytest.mark.parametrize(("path", "joint"), [("long.txt", "\n"), ("js/a.min.js", "")])
def test_a_file_is_paged_even_inside_a_line(run, path, joint):
    first = run.execute("read_file", {"path": path})
    pages = [first.output, *follow(run, first.output)]
    bodies = (page.partition("\n")[2].partition("\n[cut here")[0] for page in pages)
    assert joint.join(bodies) + "\n" == FILES[path]
    assert not first.seen[path].whole


def test_earlier_log_entries_are_paged(run):
    for n in range(42):
        use(run, "record_decision", decision=f"choice-{n}.")
    listing = use(run, "read_event_log")
    assert "choice-41." in listing and "choice-0." not in listing
    assert "choice-0." in rest(run, listing)


@pytest.mark.parametrize("tool", ["run_tests", "finish"])
def test_every_failure_is_named_and_the_whole_report_can_be_read(run, tool):
    told = use(run, tool)
    assert all(f"test_{n:02}" in told for n in range(70))
    assert 0 < told.count("Traceback") < 10 < rest(run, told).count("Traceback")


def test_no_secret_is_shown_or_kept_in_any_encoding_or_at_any_cut(run):
    inside = len(WIDE) + 9
    outputs = [
        use(run, "search", pattern=r"^\S{64}$|^glpat", path="keys/wide.txt"),
        use(run, "read_file", path="keys/wide.txt", start_line=3),
        use(run, "edit_file", path="keys/wide.txt", old=" " + TOKEN[:-1] + "!", new=""),
        use(run, "search", pattern="marker"),
        use(run, "read_file", path="keys/long.txt", column=inside),
        use(run, "run_command", command="cat keys/wide.txt; seq 9000"),
    ]
    assert all("[redacted:" in output for output in outputs)
    stored = [path.read_text() for path in (run.log.folder / "outputs").iterdir()]
    everything = "".join([*outputs, *stored]).replace("\0", "")
    assert not shown(LINES, everything) and TOKEN[-8:] not in everything


def test_what_is_kept_is_bounded(run, monkeypatch):
    monkeypatch.setattr(paging, "KEPT", 30_000)
    monkeypatch.setattr(paging, "KEPT_IN_ALL", 50_000)
    first, second = (use(run, "run_command", command=f"seq {n}") for n in (20_000, 30_000))
    assert "characters are lost: a result keeps 30000 at most" in rest(run, second)
    assert follow(run, first)[0].startswith("No output 0x")


def test_a_progress_bar_collapses_and_its_frames_can_be_read(run):
    output = use(run, "run_command", command=r"printf '\r%s%%' $(seq 100); echo; echo done")
    assert output.startswith("100%\ndone\n[lines that were drawn over")
    assert "\n57%\n" in rest(run, output)


def test_what_was_printed_before_a_timeout_is_shown(run):
    hang = (
        """python -Sc 'import time; print("step 2"); time.sleep(60)' | grep step | sort | tail -1"""
    )
    output = use(run, "run_command", command=f"{hang}; echo after", timeout=1.5)
    assert output.startswith("step 2\n[timed out")
