"""What a model, or its service, can do wrong."""

import threading
from dataclasses import replace
from functools import wraps

import pytest

from harness.agent.tools.tool import Output
from harness.eventlog import events as ev
from harness.eventlog.record import Dropped
from harness.model.scripted import call, calls, drop, hang, say, slow, status, trickle
from tests.rig import FINISH, FIX, events, outside, play, sh, tree, until, write

TOKEN = "ghp_" + "a1B2" * 9


def test_passing_faults_are_ridden_out(project):
    script = [status(429, retry_after=0.05), status(500), drop(), say(""), FIX, FINISH]
    played = play(project, script)
    assert played.result.outcome == "verified"
    assert len(events(played.result.run_id, ev.Faulted)) == 3


@pytest.mark.parametrize("fault", [hang(), trickle()], ids=["hang", "trickle"])
def test_a_server_that_never_finishes_is_cut_off_three_times(project, fault):
    played = play(project, lambda _: fault, timeouts={"thinking": 0.3})
    assert played.result.outcome == "error"
    assert len(events(played.result.run_id, ev.Faulted)) == 3


def test_a_reply_after_its_deadline_is_not_acted_on(project):
    played = play(project, lambda _: slow(5, sh("touch src/late")), timeouts={"thinking": 0.3})
    assert (played.result.changed_files, played.acted) == ((), [])


def test_an_overflow_shrinks_the_prompt(project):
    turns = iter([*(sh(f"seq {n} 3000") for n in range(3)), calls(FIX, FINISH)])

    def script(request):
        if len(str(request["messages"])) > 25_000:
            return status(400, body="This model's maximum context length is 8192 tokens.")
        return next(turns)

    played = play(project, script)
    assert played.result.outcome == "verified"
    assert played.result.state.window == 8192


def test_the_same_action_again_and_again_is_warned_about_and_then_ended(project):
    played = play(project, lambda _: sh("ls"))
    assert "in a loop" in played.result.state.reason
    warned = ["in circles" in played.prompt(n) for n in range(len(played.requests))]
    assert warned == [False, False, False, True, True]


def test_files_that_flip_are_a_loop_however_the_commands_differ(project):
    script = [sh(f"echo {n % 2} > src/flip # {n}") for n in range(20)]
    played = play(project, script)
    assert "in a loop" in played.result.state.reason
    assert "in circles" in played.prompt()


def test_the_same_command_is_no_loop_while_it_makes_progress(project):
    script = [*[sh("echo x >> src/count"), sh("true")] * 8, FIX, FINISH]
    played = play(project, script)
    assert played.result.outcome == "verified"
    assert not events(played.result.run_id, ev.Noted)


def test_secrets_reach_neither_the_store_nor_a_prompt(project, jev_home, monkeypatch):
    key = "host-key-0123456789"
    monkeypatch.setenv("JEV_API_KEY", key)
    write(project, {"src/config.py": f"A = '{key}'\nB = '{TOKEN}'\nC = 1\n"})
    fixture = TOKEN.replace("a", "c")
    script = [
        sh("cat src/config.py; env"),
        call("write_file", path="src/config.py", content="C = 2\n"),
        call("edit_file", path="src/config.py", old="C = 1", new="C = 2"),
        call("write_file", path="src/fixture.py", content=fixture),
        calls(FIX, FINISH),
    ]
    played = play(project, script)
    assert [acted.status for acted in played.acted[:4]] == ["ok", "conflict", "ok", "ok"]
    assert (project / "src/config.py").read_text() == f"A = '{key}'\nB = '{TOKEN}'\nC = 2\n"
    assert (project / "src/fixture.py").read_text() == fixture
    logged = b"".join(data for name, data in tree(jev_home).items() if name.startswith("runs"))
    assert b"[redacted:" in logged
    for secret in (key, TOKEN, fixture):
        assert secret not in str(played.requests)
        assert secret.encode() not in logged


def test_work_that_ignores_its_deadline_is_abandoned_and_its_result_dropped(project, monkeypatch):
    monkeypatch.setattr("harness.agent.loop.GRACE", 0)
    with outside(project, timeouts={"acting": 0.3}) as run:
        stuck, tool = threading.Event(), run.context.tools["list_files"]
        late = lambda use, args: stuck.wait() and Output("Late.")  # noqa: E731
        run.context.tools["list_files"] = replace(tool, function=wraps(tool.function)(late))
        assert run.execute("list_files").status == "timed_out"
        stuck.set()
        until(lambda: run.execute("nothing") and events(run.id, Dropped))
        assert events(run.id, ev.Acted)[0].status == "timed_out"
