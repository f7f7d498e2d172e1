"""Resuming, reconciling, rolling back, approving and cancelling."""

import json
import os
import pty
import signal
import threading

import pytest

from harness.agent.phases import completing
from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.model.scripted import ScriptedServer, call, calls, hang
from harness.runs.run import ActiveRun
from harness.task.loading import load_task
from sandbox.workspace import Store
from tests.containers import containers, remove
from tests.rig import (
    BUGGY,
    FINISH,
    FIX,
    FIXED,
    events,
    jevbox,
    launched,
    outside,
    play,
    sh,
    task_file,
    until,
    write,
)

ASKING = {"shell": {"allowed_prefixes": ["*"], "ask": ["touch"]}}


def outcome(*args):
    done = jevbox(*args, "--json")
    return json.loads(done.stdout)["outcome"], done.exit_code


def last_prompt(server):
    return "\n".join(message.get("content") or "" for message in server.requests[-1]["messages"])


def test_a_spent_budget_carries_over_until_a_person_raises_it(project, tmp_path):
    with ScriptedServer([sh("true"), FIX, FINISH]) as server:
        task = task_file(tmp_path, project, server, budget={"turns": 1})
        assert "--max-turns 2" in jevbox("run", task).stdout
        assert outcome("resume", "last") == ("failed", 1)
        assert server.count == 1
        assert outcome("resume", "last", "--max-turns", 5) == ("verified", 0)
    assert jevbox("resume", "last").exit_code == 2


def test_a_resume_takes_in_other_files_and_verifies_with_them(project, tmp_path):
    with ScriptedServer([FIX, call("give_up"), FINISH]) as server:
        jevbox("run", task_file(tmp_path, project, server, verify="grep + src/calc.py && cat NEWS"))
        write(project, {"NEWS": "mine\n"})
        assert outcome("resume", "last") == ("verified", 0)
    assert [staged.taken for staged in events("last", ev.Staged) if staged.taken] == [("NEWS",)]
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_file_changed_on_both_sides_loses_neither(project, tmp_path):
    theirs = BUGGY + "\n\ndef mine():\n    pass\n"
    with ScriptedServer([FIX, call("give_up"), FIX, FINISH]) as server:
        jevbox("run", task_file(tmp_path, project, server))
        write(project, {"src/calc.py": theirs})
        assert outcome("resume", "last") == ("conflict", 4)
        assert (project / "src/calc.py").read_text() == theirs
        assert "+    return a + b" in jevbox("diff", "last").stdout
        assert outcome("resume", "last") == ("verified", 0)
        handed = "\n".join(m.get("content") or "" for m in server.requests[2]["messages"])
    assert "def mine()" in handed
    assert "+    return a + b" in handed
    assert (project / "src/calc.py").read_text() == theirs.replace("-", "+")


def test_a_conflict_that_the_user_clears_needs_no_more_of_the_model(project, tmp_path):
    def script(_):
        write(project, {"src/calc.py": "mine\n"})
        return calls(FIX, FINISH)

    with ScriptedServer(script) as server:
        assert outcome("run", task_file(tmp_path, project, server)) == ("conflict", 4)
        write(project, {"src/calc.py": BUGGY})
        assert outcome("resume", "last") == ("verified", 0)
        assert server.count == 1


def test_a_rollback_appends_and_the_run_goes_on_from_there(project, tmp_path):
    with ScriptedServer([FIX, sh("echo junk > src/junk"), FINISH, FINISH]) as server:
        jevbox("run", task_file(tmp_path, project, server))
        before = events("last")
        edit = 1 + next(n for n, event in enumerate(before) if isinstance(event, ev.Acted))
        assert "--undo" in jevbox("rollback", "last", "--to", edit).stderr
        jevbox("apply", "last", "--undo")
        assert jevbox("rollback", "last", "--to", 10_000).exit_code == 2
        assert jevbox("rollback", "last", "--to", edit).exit_code == 0
        result = json.loads(jevbox("resume", "last", "--json").stdout)
        assert "junk" not in last_prompt(server)
    assert (result["changed_files"], result["usage"]["turns"]) == (["src/calc.py"], 4)
    assert events("last")[: len(before)] == before
    assert not (project / "src/junk").exists()


def test_a_resume_refuses_when_a_done_steps_file_is_lost(project, tmp_path, jev_home):
    with ScriptedServer([FIX, call("complete_step"), call("give_up")]) as server:
        jevbox("run", task_file(tmp_path, project, server, plan=["Fix", "Rest"]))
    (done,) = events("last", ev.StepDone)
    Store().blob_store.path("blobs", done.artifacts["src/calc.py"]).write_text("damaged")
    refused = jevbox("resume", "last")
    assert (refused.exit_code, "Step 1 is logged as done" in refused.stderr) == (3, True)


def test_an_approval_holds_for_one_action_and_a_rejection_reaches_the_model(project, tmp_path):
    with ScriptedServer([sh("touch src/a"), sh("touch src/b"), FIX, FINISH]) as server:
        assert outcome("run", task_file(tmp_path, project, server, permissions=ASKING)) == (
            "waiting",
            4,
        )
        assert outcome("resume", "last") == ("waiting", 4)
        assert outcome("approve", "last") == ("waiting", 4)
        result = json.loads(jevbox("reject", "last", "--reason", "Not b.", "--json").stdout)
        assert "Not b." in last_prompt(server)
    assert result["changed_files"] == ["src/a", "src/calc.py"]
    assert jevbox("approve", "last").exit_code == 2


def test_a_terminal_is_asked_for_the_approval(project, tmp_path):
    write(tmp_path, {"policy.yaml": json.dumps(ASKING)})
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    words = ("exec", "--workspace", project, "--policy", tmp_path / "policy.yaml", "--json")
    with launched(*words, "--", "touch", "made", stdin=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"Allow it?" not in shown:
            shown += os.read(ours, 4096)
        result = json.loads(process.communicate()[0].lstrip())
    os.close(ours)
    assert result["changed_files"] == ["made"]


@pytest.mark.parametrize("how", ["cancel", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stop_is_clean_and_keeps_what_the_command_had_edited(project, how):
    command = "echo half > src/half; mkfifo src/pipe; echo going; sleep 300"
    store = open_store()
    with launched("exec", "--workspace", project, "--", command) as process:
        assert process.stdout.readline() == "going\n"
        run_id = store.find("last").id
        assert "already being worked on" in jevbox("resume", run_id).stderr
        if how == "cancel":
            assert jevbox("cancel", run_id).exit_code == 0
        else:
            process.send_signal(how)
            process.send_signal(how)
        _, stderr = process.communicate()
    assert (process.returncode, f"jevbox resume {run_id}" in stderr) == (130, True)
    assert "kept, not applied: src/half\n" in stderr
    assert "Traceback" not in stderr
    assert "+half" in jevbox("diff", run_id).stdout
    assert jevbox("apply", run_id).exit_code == 0
    assert (project / "src/half").read_text() == "half\n"
    assert not containers(run_id)


def test_a_cancel_ends_a_model_call(project, tmp_path):
    def script(_):
        run.request_cancel()
        return hang()

    with ScriptedServer(script) as server:
        with ActiveRun.create(load_task(task_file(tmp_path, project, server))) as run:
            assert run.run().outcome == "cancelled"
        until(lambda: not server.active)


def test_a_removed_container_is_replaced_before_the_next_model_call(project):
    counts = []

    def script(_):
        run_id = open_store().find("last").id
        counts.append(sum(c["State"] == "running" for c in containers(run_id)))
        if len(counts) == 2:
            remove(run_id)
        return [sh("echo kept > src/kept"), sh("cat src/kept"), calls(FIX, FINISH)][len(counts) - 1]

    played = play(project, script)
    assert (played.result.outcome, counts) == ("verified", [1, 1, 1])
    assert played.acted[1].output == "kept"


def test_a_cacheable_command_is_skipped_only_on_the_same_files(project):
    permissions = {"shell": {"allowed_prefixes": ["*"], "cacheable": ["wc"]}}
    with outside(project, permissions=permissions) as run:
        commands = [
            "wc src/calc.py",
            "wc src/calc.py",
            "touch src/x",
            "wc src/calc.py",
            "wc no",
            "wc no",
        ]
        seen = [run.execute("run_command", {"command": command}).status for command in commands]
    assert seen == ["ok", "skipped", "ok", "ok", "failed", "failed"]


def test_gc_keeps_an_unapplied_patch_unless_told(project):
    kept = play(project, [FIX, FINISH], apply=False).result.run_id
    play(project, [call("give_up")])
    assert json.loads(jevbox("gc", "--json").stdout)["removed"]["runs"] == 0
    jevbox("gc", "--older-than", 0)
    assert [row.id for row in open_store().runs()] == [kept]
    assert "+    return a + b" in jevbox("diff", kept).stdout
    jevbox("gc", "--older-than", 0, "--unapplied")
    assert open_store().runs() == []


def test_a_run_that_was_applied_or_cancelled_takes_no_answer_until_that_is_undone(
    project, tmp_path
):
    with ScriptedServer([FIX, sh("touch src/a"), FINISH]) as server:
        jevbox("run", task_file(tmp_path, project, server, permissions=ASKING))
        jevbox("apply", "last")
        assert all("--undo" in jevbox(answer, "last").stderr for answer in ("approve", "reject"))
        jevbox("apply", "last", "--undo")
        jevbox("cancel", "last")
        assert "not waiting" in jevbox("approve", "last").stderr
        assert outcome("resume", "last") == ("waiting", 4)
        assert outcome("approve", "last") == ("verified", 0)


def test_a_verifier_that_returns_after_a_cancel_applies_nothing(project, monkeypatch):
    stopped, ended, deliver = threading.Event(), threading.Event(), completing.deliver

    def deliver_and_tell(*args):
        try:
            return deliver(*args)
        finally:
            ended.set()

    monkeypatch.setattr(completing, "deliver", deliver_and_tell)

    def verifier(_):
        run.request_cancel()
        stopped.wait(120)

    with outside(project, verify=None, apply=True) as run:
        run.context.tester.verifiers.append(verifier)
        run.execute("edit_file", {"path": "src/calc.py", "old": "-", "new": "+"})
        run.execute("finish")
        stopped.set()
        assert ended.wait(120)
        assert run.result.outcome == "cancelled"
    assert (project / "src/calc.py").read_text() == BUGGY
