"""A store that the released jevbox wrote can be opened, read whole and worked on."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness.eventlog import open_store
from harness.insight.viewer.feed import Feed
from harness.insight.viewer.page import as_json
from harness.model.scripted import ScriptedServer, calls
from tests.released import archive
from tests.rig import BUGGY, FINISH, FIX, FIXED, jevbox, launched

RUNS = json.loads((archive.HERE / "runs.json").read_text())


@pytest.fixture
def server():
    with ScriptedServer(lambda _: calls(FIX, FINISH)) as server:
        yield server


@pytest.fixture(autouse=True)
def root(jev_home, tmp_path, server, monkeypatch):
    archive.restore(tmp_path, server.base_url.split("/")[2])
    monkeypatch.setenv("JEV_HOME", str(tmp_path / "home"))
    return tmp_path


def printed(*args):
    done = jevbox(*args)
    assert done.exit_code == 0, done.stdout + done.stderr
    return done.stdout


def answer(*args):
    return json.loads(printed(*args, "--json"))


def lines(*args):
    return [json.loads(line) for line in printed(*args, "--json").splitlines()]


def stored(root, run_id):
    with closing(sqlite3.connect(root / "home/runs.db")) as db:
        sql = "SELECT seq, kind, data FROM events WHERE run = ? ORDER BY seq"
        rows = db.execute(sql, [run_id]).fetchall()
    return [{"seq": seq, "kind": kind, "data": json.loads(data)} for seq, kind, data in rows]


def without_additions(now, then):
    """`now`, less the fields that `then` lacks: later code may add to an event, but not lose."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


@pytest.mark.parametrize("name", RUNS)
def test_every_event_is_read_as_it_was_written(root, name):
    written, read = stored(root, RUNS[name]["id"]), lines("log", RUNS[name]["id"])
    if task := read[0]["data"].get("task"):  # its driver says what these two said
        task["outside"] = task["driver"] != "model"
        task["one_action"] = task["driver"] in ("command", "patch")
    assert without_additions(read, written) == written


@pytest.mark.parametrize("name", RUNS)
def test_every_run_is_shown_as_it_was_left(root, name):
    run = RUNS[name]
    for command in ("status", "explain"):
        assert answer(command, run["id"])["outcome"] == run["outcome"]
        assert run["id"] in printed(command, run["id"])
    assert printed("log", run["id"])
    if "patch" in run:
        assert printed("diff", run["id"]) == run["patch"]
    with closing(open_store()) as store:
        viewed = json.loads(as_json(Feed(store).report(store.find(run["id"]))))
    assert [e["kind"] for e in viewed["events"]] == [e["kind"] for e in stored(root, run["id"])]


def test_lists_and_stats_count_every_run():
    assert all(run["id"] in printed("runs") for run in RUNS.values())
    assert sum(group["runs"] for group in answer("stats")["groups"]) == len(RUNS)
    assert "scripted" in printed("stats")


@pytest.mark.parametrize("name", ["unapplied", "fix", "exec"])
def test_a_kept_patch_is_applied(root, name, image):
    assert answer("apply", RUNS[name]["id"])["applied"]
    assert (root / name / "src/calc.py").read_text() == FIXED


def test_an_applied_patch_is_taken_out(root):
    printed("apply", RUNS["applied"]["id"], "--undo")
    assert (root / "applied/src/calc.py").read_text() == BUGGY


@pytest.mark.parametrize("name", ["killed", "cancelled"])
def test_a_run_that_was_cut_off_in_a_command_resumes_and_does_it_once(root, name, image):
    assert answer("resume", RUNS[name]["id"])["outcome"] == "verified"
    assert (root / name / "NOTES").read_text() == "once\n"
    assert (root / name / "src/calc.py").read_text() == FIXED


def test_a_waiting_run_is_approved_and_ends(image):
    result = answer("approve", RUNS["waiting"]["id"])
    assert (result["outcome"], result["changed_files"]) == ("verified", ["a", "b", "src/calc.py"])


def test_a_conflict_is_resumed_on_top_of_the_users_change(root, image):
    assert answer("resume", RUNS["conflict"]["id"])["outcome"] == "verified"
    assert (root / "conflict/src/calc.py").read_text() == FIXED + "# mine\n"


def test_a_waiting_workflow_takes_its_event_and_finishes(image):
    result = answer("flow", "send", RUNS["flow-waiting"]["id"], "approve")
    assert (result["outcome"], result["state"]) == ("finished", "DONE")


def test_a_killed_batch_skips_what_is_done_and_resumes_the_rest(root, server, image):
    endings = {}
    env = {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}
    for line in jevbox("batch", root / "batch.jsonl", "--json", env=env).stdout.splitlines():
        ending = json.loads(line)
        endings[ending["run_id"]] = ending["outcome"], ending["skipped"]
    assert endings == {
        RUNS["batch-done"]["id"]: ("verified", True),
        RUNS["batch-cut"]["id"]: ("verified", False),
    }
    assert (root / "batch-cut/src/calc.py").read_text() == FIXED


def test_a_workflow_has_no_policy_to_suggest_for():
    with launched("policy", "suggest", RUNS["flow-waiting"]["id"]) as process:
        assert (process.wait(), "not an agent's run" in process.stderr.read()) == (2, True)
