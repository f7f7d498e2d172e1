"""The HTTP service, as a client sees it."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.eventlog.events import Acted
from harness.model.scripted import ScriptedServer
from harness.runs.run import ActiveRun
from harness.serve.app import MAX_BODY
from harness.task.loading import Flags, load_task
from tests.containers import containers
from tests.rig import (
    BUGGY,
    FINISH,
    FIX,
    FIXED,
    VERIFY,
    events,
    jevbox,
    launched,
    outside,
    sh,
    spec,
    task_file,
    until,
    write,
)
from tests.secrets.dummies import GITHUB
from tests.serve.service import ASKING, EDIT, TOKEN, client, serving

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_loop_fixes_a_bug(project, tmp_path, http, monkeypatch):
    task = task_file(tmp_path, project, verify="pytest -q")
    with ScriptedServer([FIX, FINISH]) as model:
        monkeypatch.setenv("JEV_MODEL", "scripted")
        monkeypatch.setenv("JEV_BASE_URL", model.base_url)
        command = [sys.executable, EXAMPLES / "http_loop.py", str(http.base_url), task]
        env = os.environ | {"JEV_TOKEN": TOKEN}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "+    return a + b" in done.stdout
    assert (project / "src/calc.py").read_text() == FIXED
    assert [acted.action.tool for acted in events("last", Acted)] == ["edit_file", "finish"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://page.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 404),
    ],
)
def test_only_a_local_caller_with_the_token_gets_in(shared, headers, status):
    assert shared.get("/runs/none/state", headers=headers).status_code == status


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(shared):
    assert shared.post("/runs", content=b" " * (MAX_BODY + 1)).status_code == 413
    assert shared.post("/runs", content=iter([b" " * MAX_BODY, b" "])).status_code == 413


def test_json_that_is_sent_as_a_form_is_told_what_it_lacks(shared):
    run = shared.post("/runs", json={"goal": "Anything."}).json()["run_id"]
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for path in ("/runs", f"/runs/{run}/execute"):
        answer = shared.post(path, content='{"goal": "Anything."}', headers=form)
        assert (answer.status_code, "application/json" in answer.text) == (422, True)


def test_broken_json_is_told_where_it_breaks(shared):
    answer = shared.post(
        "/runs", content='{"goal": 1', headers={"Content-Type": "application/json"}
    )
    assert answer.status_code == 422
    assert "not valid JSON" in answer.text and "line 1 column 11" in answer.text


def test_a_client_cannot_ask_for_what_reaches_the_host(tmp_path):
    root = write(tmp_path / "root", {"env.yaml": "env: [HOME]", "p.py": "raise SystemExit"})
    write(tmp_path, {"outer.yaml": "read: ['**']"})
    (root / "link").symlink_to(tmp_path)
    refused = [
        ({"workspace": str(tmp_path)}, "outside the folders"),
        ({"workspace": "link"}, "outside the folders"),
        ({"policy": "../outer.yaml"}, "outside the folders"),
        ({"permissions": {"env": ["HOME"]}}, "env"),
        ({"policy": "env.yaml"}, "`env`"),
        ({"permissions": {"extends": ["env.yaml"]}}, "`env`"),
        ({"permissions": {"network": {"allow": ["api.example:443"]}}}, "`network`"),
        ({"plugins": ["p.py"]}, "`plugins`"),
        ({"backend": "bwrap"}, "`backend`"),
        ({"model": {"name": "m", "base_url": "http://model.example"}}, "base_url"),
        ({"model": "another/provider"}, "the model"),
        ({"verfy": "true"}, "did you mean `verify`"),
    ]
    with serving(root) as http:
        for keys, why in refused:
            answer = http.post("/runs", json={"goal": "Anything."} | keys)
            assert (answer.status_code, why in answer.json()["detail"]) == (422, True), answer.text
        assert http.post("/runs", json=str(root / "env.yaml")).status_code == 422
    assert json.loads(jevbox("runs", "--json").stdout) == {"runs": []}


def test_the_servers_own_flags_may(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GREETING", "hello")
    policy = write(tmp_path, {"policy.yaml": "env: [GREETING]"}) / "policy.yaml"
    flags = Flags(policy=str(policy), plugins=(str(EXAMPLES / "plugin.py"),))
    with serving(tmp_path, flags) as http:
        run = http.create(project, policy="read-only")
        assert http.act(run, "run_command", command="echo $GREETING")["output"] == "hello"
        assert http.act(run, "count_lines", path="src/calc.py")["output"] == "2"


def test_a_run_outside_the_roots_can_be_read_and_cancelled_but_not_driven(shared, tmp_path):
    store = shared.store
    with ActiveRun.create(load_task(spec(tmp_path), Flags(driver="outside")), store) as run:
        pass
    assert shared.post(f"/runs/{run.id}/execute", json={"tool": "finish"}).status_code == 403
    for verb in ("decide", "resume", "approve", "reject"):
        assert shared.post(f"/runs/{run.id}/{verb}").status_code == 403
    assert shared.state(run.id)["state"] == "IDLE"
    assert shared.post(f"/runs/{run.id}/cancel").json()["outcome"] == "cancelled"


def test_calls_on_one_run_take_turns_and_an_id_acts_once(project, http):
    run = http.create(project)
    count = "n=$(cat n || echo 0); echo $((n + 1)) > n"
    with ThreadPoolExecutor(12) as threads:
        ids = [f"call-{n % 6}" for n in range(12)]
        answers = list(threads.map(lambda id: http.act(run, "run_command", id, command=count), ids))
    assert all(answer["ok"] for answer in answers)
    assert http.act(run, "read_file", path="n")["output"].strip() == "6"
    reused = http.post(f"/runs/{run}/execute", json={"tool": "finish", "id": "call-0"})
    assert (reused.status_code, "another action" in reused.text) == (409, True)
    assert http.act(run, "raed_file")["output"].startswith("There is no tool")


def test_a_blocked_run_holds_up_no_read_and_no_other_run_and_can_be_cancelled(project, http):
    blocked, other = http.create(project), http.create(project)
    assert http.act(blocked, "edit_file", **EDIT)["ok"]
    with ThreadPoolExecutor(51) as threads:
        sleeping = threads.submit(http.act, blocked, "run_command", command="sleep 300")
        until(lambda: http.state(blocked)["state"] == "ACTING")
        queued = [threads.submit(http.act, blocked, "list_files") for _ in range(50)]
        assert http.act(other, "run_command", command="echo free")["output"] == "free"
        assert http.get(f"/runs/{blocked}/events").json()["events"]
        assert "+    return a + b" in http.get(f"/runs/{blocked}/diff").text
        assert not sleeping.done()
        assert http.post(f"/runs/{blocked}/cancel").json()["outcome"] == "cancelled"
        assert {call.result()["outcome"] for call in (sleeping, *queued)} == {"cancelled"}
    until(lambda: not containers(blocked))


def test_the_event_stream_follows_a_run_to_its_end_and_resumes(project, http):
    run = http.create(project)

    def streamed(**headers):
        headers["Accept"] = "text/event-stream"
        with http.stream("GET", f"/runs/{run}/events", headers=headers) as stream:
            yield from (json.loads(x[5:]) for x in stream.iter_lines() if x.startswith("data:"))

    live = streamed()
    first = next(live)
    http.act(run, "give_up", reason="No.")
    logged = http.get(f"/runs/{run}/events").json()["events"]
    assert [first, *live] == logged
    assert list(streamed(**{"Last-Event-ID": "3"})) == logged[3:]
    assert http.get(f"/runs/{run}/events?after=3").json()["events"] == logged[3:]


def test_an_asked_action_waits_for_a_person_here_or_on_the_command_line(project, http):
    run = http.create(project, permissions=ASKING)
    for answer, output in (
        (lambda: http.post(f"/runs/{run}/approve").raise_for_status(), "asked"),
        (lambda: jevbox("approve", run), "asked"),
        (lambda: http.post(f"/runs/{run}/reject", json={"reason": "No."}), "rejected it. No."),
    ):
        waiting = http.act(run, "run_command", command="echo asked")
        assert (waiting["ok"], waiting["status"]) == (False, "waiting")
        answer()
        done = http.act(run, "run_command", waiting["id"], command="echo asked")
        assert (done["output"].endswith(output), done["outcome"]) == (True, None)
    assert http.post(f"/runs/{run}/approve").status_code == 409


def test_an_answer_that_names_one_action_is_not_taken_for_another(project, http):
    run = http.create(project, permissions=ASKING, verify=None)
    http.act(run, "run_command", "second", command="echo asked")
    for verb in ("approve", "reject"):
        late = http.post(f"/runs/{run}/{verb}?action=first")
        assert (late.status_code, "another action" in late.text) == (409, True)
    assert http.state(run)["needs_approval"]
    assert not http.post(f"/runs/{run}/approve?action=second").json()["needs_approval"]


def test_an_idle_run_is_closed_and_comes_back_with_its_changes(project, tmp_path):
    with serving(tmp_path, idle=0.05) as http:
        run = http.create(project)
        http.act(run, "edit_file", **EDIT)
        until(lambda: not http.state(run)["live"] and not containers(run))
        assert jevbox("apply", run).exit_code == jevbox("apply", run, "--undo").exit_code == 0
        assert "a + b" in http.act(run, "read_file", path="src/calc.py")["output"]


def test_the_longest_idle_run_makes_room_for_another(project, tmp_path):
    with serving(tmp_path, capacity=2) as http:
        runs = [http.create(project, verify=None) for _ in range(3)]
        assert all(http.act(run, "list_files")["ok"] for run in runs)
        assert [http.state(run)["live"] for run in runs] == [False, True, True]
        until(lambda: not containers(runs[0]))


def test_the_command_line_cancels_a_run_that_the_server_holds(project, http):
    run = http.create(project)
    http.act(run, "edit_file", **EDIT)
    assert json.loads(jevbox("cancel", run, "--json").stdout)["outcome"] == "cancelled"
    assert http.act(run, "finish")["outcome"] == "cancelled"
    http.post(f"/runs/{run}/resume").raise_for_status()
    assert http.act(run, "finish")["outcome"] == "verified"


def test_a_cancel_is_not_lost_on_a_run_that_is_being_closed(shared, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        with ActiveRun.create(
            load_task(spec(tmp_path), Flags(driver="outside")), shared.store
        ) as run:
            answer = thread.submit(shared.post, f"/runs/{run.id}/cancel")
            until((run.log.folder / "cancel").exists)
        assert answer.result().json()["outcome"] == "cancelled"


def test_a_run_outlives_its_server(project, tmp_path):
    with launched(
        "serve", "--port", 0, cwd=tmp_path, env={"PYTHONPATH": str(EXAMPLES.parent)}
    ) as server:
        url, token = server.stdout.readline().split()[2], server.stdout.readline().split()[1]
        with client(url.rstrip(","), token) as http:
            run = http.create(project)
            http.act(run, "edit_file", **EDIT)
        server.send_signal(signal.SIGTERM)
        assert server.wait(120) == 0
    until(lambda: not containers(run))
    assert (project / "src/calc.py").read_text() == BUGGY
    with serving(tmp_path) as http:
        assert http.act(run, "finish")["applied"]
    assert (project / "src/calc.py").read_text() == FIXED


def test_view_lets_a_run_go_on_with_its_own_model_and_drives_none(project):
    with ScriptedServer([sh("echo asked"), FIX, FINISH]) as model, serving(None) as view:
        with ActiveRun.create(load_task(spec(project, model, permissions=ASKING))) as run:
            assert run.run().outcome == "waiting"
        view.post(f"/runs/{run.id}/approve").raise_for_status()
        assert until(lambda: view.state(run.id)["outcome"]) == "verified"
        with outside(project) as theirs:
            pass
        assert view.post("/runs", json=spec(project)).status_code in (404, 405)
        assert view.post(f"/runs/{theirs.id}/execute", json={}).status_code in (404, 405)


@pytest.mark.parametrize(
    ("words", "env", "told"),
    [
        (["--plugin", "missing.py"], {}, "did not load"),
        (["--policy", "read-onyl"], {}, "did you mean `read-only`"),
        (["--policy", "typo.yaml"], {}, "did you mean `write`"),
        (["--plugin", "boxless.py"], {}, "boxless cannot be used"),
        ([], {"JEV_TOKEN": "two words"}, "JEV_TOKEN"),
        ([], {}, "--port 0"),
    ],
)
def test_a_server_that_cannot_work_does_not_start(shared, tmp_path, monkeypatch, words, env, told):
    boxless = "def boxless(): ...\ndef register(hooks): hooks.tool(boxless)"
    monkeypatch.chdir(write(tmp_path, {"typo.yaml": "wrte: [src]", "boxless.py": boxless}))
    refused = jevbox("serve", "--port", shared.base_url.port, *words, env=env)
    assert (refused.exit_code, told in refused.stderr) == (2, True)


def test_a_token_shaped_fixture_in_verify_outlasts_the_closing_of_its_run(project, http):
    run = http.create(project, verify=f"test $(echo {GITHUB} | wc -c) = 41 && {VERIFY}")
    http.act(run, "edit_file", **EDIT)
    assert http.act(run, "finish")["outcome"] == "verified"
