"""What a model or an outside agent can do with background commands, and what it is told."""

from harness.eventlog.events import Acted
from harness.model.scripted import ScriptedServer, call
from harness.runs.run import ActiveRun
from harness.task.loading import load_task
from tests.rig import FINISH, FIX, events, outside, play, sh, spec, until

SERVE = {"command": "python3 -m http.server 8000", "background": True, "timeout": 60}
GET = "curl -sS localhost:8000/src/calc.py"
GONE = "These background commands are gone: 1 (`python3 -m http.server 8000`)"


def test_a_server_answers_the_model_but_neither_verification_nor_a_steps_check(project):
    script = [sh("sleep 60 &"), sh(**SERVE), FIX, sh(GET), FINISH, call("give_up")]
    played = play(project, script, verify=GET)
    left, started, _, got, finished, *_ = (acted.output for acted in played.acted)
    assert "`background: true`" in left
    assert "Serving HTTP" in started and "listens on port 8000" in started
    assert "a + b" in got and "Background command 1: python3" in played.prompt(3)
    assert finished.startswith("Verification failed") and played.result.outcome == "failed"

    with outside(project, verify=None, plan=[{"name": "Serve", "check": GET}]) as run:
        assert run.execute("run_command", SERVE).ok
        checked = run.execute("complete_step", {})
        assert not checked.ok and "were stopped first" in checked.output
        assert run.state.background == {}


def test_an_outside_agent_hears_of_an_exit_and_of_a_new_sandbox(project):
    with outside(project, verify=None) as run:
        failed = run.execute("run_command", SERVE | {"command": "echo no; exit 3"})
        assert (failed.status, failed.exit_code, "\nno\n" in failed.output) == ("failed", 3, True)
        waits = "until test -e src/end; do sleep 0.05; done; echo bye"
        run.execute("run_command", SERVE | {"command": waits, "timeout": 0.1})
        assert "is running" in run.execute("check_background", {"id": 2}).output
        end = {"command": "touch src/end"}
        until(lambda: "code 0]\nbye" in run.execute("run_command", end).output, 10, 0.5)
        run.execute("run_command", SERVE)
    with ActiveRun.open(run.id) as run:
        assert "are gone: 3 (" in run.execute("run_command", {"command": GET}).output
        assert "gone" not in run.execute("list_files", {}).output


def test_a_model_is_told_after_a_resume(project):
    with ScriptedServer([sh(**SERVE), call("give_up")]) as server:
        with ActiveRun.create(load_task(spec(project, server, verify=None))) as run:
            while not events(run.id, Acted):
                run.step()
        with ActiveRun.open(run.id) as run:
            run.resume()
            run.run()
        told = server.requests[-1]["messages"][-1]["content"]
    assert GONE in told and "Background command 1:" not in told
