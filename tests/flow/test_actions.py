import shutil
import threading
from dataclasses import replace

import pytest

from harness.flow import events as ev
from harness.flow.instances import resume, send, start
from harness.flow.resources import FlowResources
from harness.model.scripted import call, calls, hang
from harness.task.loading import Flags
from sandbox import Policy
from sandbox.errors import InputError
from tests.containers import containers
from tests.flow.cases import BUILD, CI_TRIAGE, patient, route, triage
from tests.rig import FINISH, FIX, FIXED, VERIFY, events, jevbox, launched, sh, until, write

FIX_BASKET = call("edit_file", path="src/basket.py", old="* discount", new="* (1 - discount)")


@pytest.fixture
def shop(tmp_path, image):
    return shutil.copytree(CI_TRIAGE.parent / "project", tmp_path / "shop")


def test_an_action_that_the_state_does_not_allow_is_refused_and_logged(store, model):
    model([triage("flaky", "fix")])
    shown = start(store, patient(CI_TRIAGE), BUILD)
    assert route(shown) == "CLASSIFY RERUN ASK_PERSON"
    assert [refused.name for refused in events(shown["run_id"], ev.ActionRefused)] == ["fix"]
    assert events(shown["run_id"], ev.ActionBegan) == []


def test_a_flaky_test_is_run_again(store, model, shop):
    model([triage("flaky", "rerun_test")])
    build = BUILD | {"failed_test": "tests/test_basket.py::test_an_empty_basket_is_free"}
    shown = start(store, patient(CI_TRIAGE, Flags(workspace=shop)), build)
    assert route(shown) == "CLASSIFY RERUN GREEN"
    assert "1 passed" in shown["results"]["rerun_test"]["stdout"]


def test_a_bug_called_flaky_is_fixed_and_applied_only_once_approved(store, model, shop):
    def script(request):
        if "response_format" in request:
            return triage("flaky", "rerun_suite")
        send(store, next(r.id for r in store.runs() if r.kind == "flow"), "approve", id="early")
        return FIX_BASKET

    model(script)
    shown = start(store, patient(CI_TRIAGE, Flags(workspace=shop)), BUILD)
    assert (route(shown), shown["unheeded"]) == ("CLASSIFY RERUN FIX AWAIT_APPROVAL", 1)
    assert "1 - discount" not in (shop / "src/basket.py").read_text()
    assert send(store, shown["run_id"], "approve")["state"] == "FIXED"
    assert "1 - discount" in (shop / "src/basket.py").read_text()


def test_a_real_bug_that_cannot_be_fixed_goes_to_a_person(store, model, tmp_path, image):
    model([triage("real", "fix")])
    (gone := tmp_path / "gone").mkdir()
    flow = patient(CI_TRIAGE, Flags(workspace=gone))
    gone.rmdir()
    assert route(start(store, flow, BUILD)) == "CLASSIFY FIX ASK_PERSON"


ONE_ACTION = """
input: {{text: {{type: string, default: ""}}}}
{more}
actions: {{act: {action}}}
states:
  WORK:
    do: act
    deadline: {deadline}
    on: {{succeeded: DONE, "failed, timeout{extra}": BAD}}
  DONE: {{final: true}}
  BAD: {{final: true}}
"""


def one_action(action, more="", deadline="4m", extra=", interrupted"):
    return ONE_ACTION.format(action=action, more=more, deadline=deadline, extra=extra)


def test_data_reaches_a_command_as_a_variable_and_changes_stay_in_the_sandbox(
    store, written, project
):
    action = """{run: 'touch made; printf %s "$TEXT"', with: {TEXT: text}}"""
    text = "\"; echo no; $(echo no) `echo no` '\n日本語"
    shown = start(store, written(one_action(action, "workspace: project")), {"text": text})
    assert shown["results"]["act"]["stdout"] == text
    assert not (project / "made").exists()


def test_a_command_is_stopped_at_the_deadline(store, written, project):
    flow = written(one_action("{run: sleep 300}", "workspace: project", deadline="1s"))
    run = start(store, flow, {})["run_id"]
    assert [ended.outcome for ended in events(run, ev.ActionEnded)] == ["timeout"]
    until(lambda: not containers(run))


def test_a_killed_task_resumes_its_own_run(store, written, model, project, tmp_path):
    server = model([hang(), FIX, FINISH])
    (tmp_path / "task.yaml").write_text(f"goal: Make add() add.\nverify: {VERIFY}\n")
    written(one_action("{task: task.yaml}", "workspace: project", extra=""))
    with launched("flow", "run", tmp_path / "flow.yaml"):
        until(lambda: server.count)
    child, parent = store.runs()
    shown = resume(store, parent.id)
    assert (shown["state"], shown["results"]["act"]["run_id"]) == ("DONE", child.id)
    assert shown["results"]["act"]["changed_files"] == ["src/calc.py"]
    assert (project / "src/calc.py").read_text() != FIXED


def test_a_task_takes_the_flows_workspace_from_any_folder(written, tmp_path, monkeypatch):
    write(tmp_path, {"task.yaml": "goal: Go.", "project/app.py": ""})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    flow = written(one_action("{task: task.yaml}", "workspace: project", extra=""))
    assert flow.actions["act"].task.workspace == str(tmp_path / "project")


ASKING = """
workspace: project
events: {go_on: }
actions: {act: {task: task.yaml}}
states:
  WORK:
    do: act
    deadline: 4m
    on: {succeeded: DONE, needs_approval: PERSON, "failed, timeout": BAD}
  PERSON:
    on: {go_on: WORK}
  DONE: {final: true}
  BAD: {final: true}
"""


def test_a_task_that_needs_an_approval_continues_as_the_same_run(
    store, written, model, project, tmp_path
):
    model([calls(sh("ls"), FIX, FINISH)])
    write(tmp_path, {"task.yaml": "goal: Make add() add.\npermissions: {shell: {ask: [ls]}}"})
    with pytest.raises(InputError, match="WORK has no route for `needs_approval`"):
        written(ASKING.replace("needs_approval: PERSON, ", ""))
    shown = start(store, written(ASKING), {})
    instance, child = shown["run_id"], shown["results"]["act"]["run_id"]
    assert route(send(store, instance, "go_on")) == "WORK PERSON WORK PERSON"
    assert jevbox("approve", child).exit_code == 0
    shown = send(store, instance, "go_on")
    assert (shown["state"], shown["results"]["act"]["run_id"]) == ("DONE", child)


@pytest.mark.parametrize("policy", ["", "policy: rules.yaml"])
def test_a_fix_may_not_edit_the_script_that_tests_it(written, tmp_path, policy):
    write(tmp_path, {"check.sh": "false", "rules.yaml": "protect: [kept]"})
    flow = written(one_action("{fix: bash check.sh}", f"workspace: .\n{policy}", extra=""))
    writable = Policy.from_json(flow.actions["act"].task.policy).writable
    assert (writable("check.sh"), writable("kept")) == (False, not policy)


@pytest.mark.parametrize("action", ["{fix: make test}", "{task: task.yaml}"])
def test_no_patch_may_change_the_flow_or_its_plugins(written, tmp_path, action):
    write(tmp_path, {"task.yaml": "goal: Go.", "bank.py": ""})
    flow = written(one_action(action, "workspace: .\nplugins: [bank.py]", extra=""))
    writable = Policy.from_json(flow.actions["act"].task.policy).writable
    assert [*filter(writable, ["flow.yaml", "bank.py", "src/calc.py"])] == ["src/calc.py"]


PLUGIN = """
import os, pathlib, signal

def register(hooks):
    @hooks.action
    def pay():
        with pathlib.Path(__file__).with_name("paid").open("a") as paid:
            paid.write("x")
        if os.environ.get("DIE"):
            os.kill(os.getpid(), signal.SIGKILL)

    @hooks.action
    def fail():
        raise SystemExit("declined")

    @hooks.action
    async def quote():
        return 7
"""


@pytest.fixture
def calling(written, tmp_path):
    (tmp_path / "bank.py").write_text(PLUGIN)
    return lambda action, **keys: written(one_action(action, "plugins: [bank.py]", **keys))


@pytest.mark.parametrize(
    ("repeatable", "paid", "state"), [(False, "x", "BAD"), (True, "xx", "DONE")]
)
def test_a_killed_action_runs_again_only_if_it_is_repeatable(
    store, calling, tmp_path, repeatable, paid, state
):
    calling(f"{{call: pay, repeatable: {repeatable}}}", extra="" if repeatable else ", interrupted")
    with launched("flow", "run", tmp_path / "flow.yaml", env={"DIE": "1"}) as process:
        assert process.wait() == -9
    assert resume(store, "last")["state"] == state
    assert (tmp_path / "paid").read_text() == paid


def test_a_function_that_raises_has_failed(store, calling):
    shown = start(store, calling("{call: fail}"), {})
    assert (shown["state"], shown["results"]["act"]) == ("BAD", {"error": "SystemExit('declined')"})


@pytest.mark.parametrize("value", ["(-1) ** 0.5", "1e308 * 10", "b'bytes'"])
def test_a_value_that_is_not_json_fails_the_action_before_it_starts(store, calling, value):
    shown = start(store, calling(f'{{call: pay, with: {{sum: "{value}"}}}}'), {})
    assert shown["state"] == "BAD"
    assert "not started" in shown["results"]["act"]["error"]


def test_an_async_function_is_run_to_its_end(store, calling):
    assert start(store, calling("{call: quote}"), {})["results"]["act"]["value"] == 7


def test_a_function_that_stalls_is_left_behind(store, calling):
    flow = calling("{call: pay}", deadline=0.05)
    resources = FlowResources(flow)
    release = threading.Event()
    resources.hooks.actions["pay"] = release.wait
    try:
        assert start(store, flow, {}, resources)["state"] == "BAD"
    finally:
        release.set()


def test_a_function_that_no_plugin_offers_starts_nothing(store, calling):
    with pytest.raises(InputError, match="no plugin offers"):
        start(store, replace(calling("{call: pay}"), plugins=()), {})
    assert store.runs() == []
