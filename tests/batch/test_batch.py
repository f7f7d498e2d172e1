import signal
import threading
import uuid
from collections import Counter

import pytest
from rich.console import Console

from harness.batch.scheduler import Batch
from harness.batch.slots import Limits
from harness.batch.sources import Unreadable, read
from harness.cli.batch_table import table
from harness.eventlog import open_store
from harness.eventlog.events import Replied
from harness.model.scripted import ScriptedServer, call, calls, hang, slow, status
from harness.task.definition import Budget
from harness.task.loading import Flags
from sandbox.environment import installer
from sandbox.environment.cache import forget
from sandbox.runtime.engine import OWNER_LABEL, labels
from tests.batch.tasks import (
    at_once,
    batch,
    by_task,
    in_two_turns,
    lines_file,
    name_in,
    outcomes,
    task,
    turn_of,
    using,
    write_own_file,
)
from tests.containers import containers
from tests.rig import FINISH, events, jevbox, launched, sh, until


def left_over():
    return [found for run in open_store().runs() for found in containers(run.id)]


def test_each_task_gets_its_own_line_and_a_second_batch_redoes_only_the_error(project, tmp_path):
    turns = {"quits": call("give_up", reason="No."), "asks": sh("ls"), "errs": status(401)}
    asking = {"shell": {"allowed_prefixes": ["*"], "ask": ["ls"]}}
    good = task(project, "good", verify="test -f good.txt")
    others = (
        task(project, "quits"),
        task(project, "errs"),
        task(project, "asks", permissions=asking),
    )
    path = lines_file(tmp_path, good, "{oops", *others)
    with ScriptedServer(lambda r: slow(0.1, turns.get(name_in(r)) or at_once(r))) as server:
        code, first = batch(server, path, "--model-slots", 2)
    expected = {"good": "verified", "quits": "failed", "asks": "waiting", f"{path}:2": "invalid"}
    assert (code, outcomes(first)) == (2, expected | {"errs": "error"})
    assert server.peak <= 2
    assert first["good"]["changed_files"] == ["good.txt"]
    assert (project / "good.txt").exists()

    with ScriptedServer(at_once) as elsewhere:
        code, second = batch(elsewhere, lines_file(tmp_path, good, *others))
        told = jevbox("batch", path, env=using(elsewhere)).stdout
    assert [name_in(request) for request in elsewhere.requests] == ["errs"]
    assert (code, second["errs"]["outcome"]) == (1, "unverified")
    assert {name for name, line in second.items() if line["skipped"]} == {"good", "quits", "asks"}
    assert all(line["run_id"] == first[name]["run_id"] for name, line in second.items())
    assert "1 failed, 1 unverified, 1 verified, 1 waiting (4 of them skipped" in told
    assert left_over() == []


def test_a_spent_budget_stops_the_batch_and_a_larger_one_lets_it_go_on(project, tmp_path):
    path = lines_file(tmp_path, task(project, "a"), task(project, "b", budget={"turns": 1}))
    with ScriptedServer(in_two_turns) as server:
        code, lines = batch(server, path, "--containers", 2, "--total-tokens", 1)
        assert (code, outcomes(lines), server.count) == (1, {"a": "failed", "b": "not_started"}, 1)
        assert outcomes(batch(server, path)[1]) == {"a": "unverified", "b": "failed"}
        assert batch(server, path)[1]["b"]["skipped"]
        assert batch(server, path, "--max-tokens", 10**9)[1]["b"]["skipped"]  # not the spent one
        code, lines = batch(server, path, "--max-turns", 2)
    assert (code, lines["b"]["outcome"], server.count) == (0, "unverified", 4)


def test_two_tasks_that_change_one_file_never_overwrite_each_other(project, tmp_path):
    both_have_staged = threading.Barrier(2)

    def script(request):
        both_have_staged.wait(120)
        return calls(call("write_file", path="same.txt", content=name_in(request)), FINISH)

    with ScriptedServer(script) as server:
        code, lines = batch(server, lines_file(tmp_path, task(project, "a"), task(project, "b")))
    by_outcome = {outcome: name for name, outcome in outcomes(lines).items()}
    assert (code, set(by_outcome)) == (4, {"unverified", "conflict"})
    assert (project / "same.txt").read_text() == by_outcome["unverified"]


def test_a_cost_budget_that_could_not_be_kept_can_be_taken_back(project, tmp_path):
    path = lines_file(tmp_path, task(project, "a"))
    with ScriptedServer(at_once) as server:
        _, first = batch(server, path, "--max-cost", 1)
        _, second = batch(server, path)
    assert "price of scripted is unknown" in first["a"]["reason"]
    assert (second["a"]["run_id"], second["a"]["outcome"]) == (first["a"]["run_id"], "unverified")


def test_tasks_that_need_one_image_wait_for_one_build(project, tmp_path, jev_home, monkeypatch):
    built, install = [], installer.install

    def counted(base, commands, copy, output, tag, job):
        built.append(tag)
        install(base, commands, copy, output, tag, job)

    monkeypatch.setattr(installer, "install", counted)
    setup = [f"echo {uuid.uuid4()} > /opt/ready"]  # so that no earlier image can stand in
    path = lines_file(tmp_path, *(task(project, name, setup=setup) for name in "ab"))
    try:
        with ScriptedServer(at_once) as server:
            code, _ = batch(server, path)
    finally:
        for tag in built:
            forget(jev_home, tag)
    assert (code, len(built)) == (0, 1)


def test_a_run_that_waits_for_an_exec_slot_holds_no_model_slot(project, tmp_path):
    with ScriptedServer(at_once) as server:
        model = {"name": "scripted", "base_url": server.base_url}
        path = lines_file(tmp_path, *(task(project, n, model=model) for n in ("a", "b")))
        many, endings = Batch(open_store(), Limits(1, 1, 4), Budget()), []
        working = threading.Thread(target=many.run, args=(read([path], Flags()), endings.append))
        with many.slots["exec"].held():
            working.start()
            until(lambda: many.slots["exec"].waiting == 2)
            assert (server.count, server.peak, many.slots["model"].taken) == (2, 1, 0)
            console = Console(width=120, height=40, color_system=None)
            with console.capture() as screen:
                console.print(table(many, Counter(verified=3), 10))
        working.join()
    assert [ending.outcome for ending in endings] == ["unverified"] * 2
    for text in ("queued: exec", "write_file a.txt", "exec 1/1 (+2 queued)", "3 verified"):
        assert text in screen.get()


STUCK = """
import pathlib, time

def register(hooks):
    @hooks.tool
    def stall(box) -> str:
        "Returns when its marker is removed."
        marker = pathlib.Path(__file__).with_name("stalling")
        marker.touch()
        while marker.exists():
            time.sleep(0.05)
        return ""
"""


def test_a_cancelled_run_gives_up_the_slot_in_which_its_plugin_is_stuck(project, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    marker = tmp_path / "stalling"
    with ScriptedServer([call("stall")]) as server:
        model = {"name": "scripted", "base_url": server.base_url}
        path = lines_file(tmp_path, task(project, "a", model=model, plugins=["stuck.py"]))
        many, endings = Batch(open_store(), Limits(1, 1, 2), Budget()), []
        working = threading.Thread(target=many.run, args=(read([path], Flags()), endings.append))
        working.start()
        until(marker.exists)
        jevbox("cancel", "last")
        working.join()
    taken = many.slots["exec"].taken
    marker.unlink()
    assert (endings[0].outcome, taken) == ("cancelled", 0)


def test_tasks_are_read_only_as_there_is_room_and_a_failed_report_stops_the_batch():
    taken = []

    def endless():
        while True:
            taken.append(1)
            yield Unreadable("source", "reason")

    def report(_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        Batch(open_store(), Limits(1, 1, 3), Budget()).run(endless(), report)
    assert len(taken) <= 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["int", "kill"])
def test_a_batch_that_is_stopped_half_way_goes_on_and_leaves_no_container(
    project, tmp_path, how, engine, image
):
    path = lines_file(tmp_path, *(task(project, name) for name in "abc"))
    with (
        ScriptedServer(lambda r: hang() if turn_of(r) else write_own_file(r)) as server,
        launched(
            "batch", path, "--json", "--containers", 3, "--exec-slots", 1, env=using(server)
        ) as process,
    ):
        until(lambda: server.count == 4)
        with ScriptedServer(at_once) as idle:  # a second batch leaves the first one's runs alone
            (tmp_path / "copy").mkdir()
            _, refused = batch(idle, lines_file(tmp_path / "copy", task(project, "a")))
        assert "Another process" in refused["a"]["reason"]
        process.send_signal(how)
        stdout, _ = process.communicate(timeout=120)
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert outcomes(by_task(stdout)) == {"a": "cancelled", "b": "cancelled"}
        assert left_over() == []
    else:  # as if the kill had come between a container's making and its start
        marks = labels(open_store().runs()[0].id)
        marks[OWNER_LABEL] = f"{process.pid}@{marks[OWNER_LABEL].partition('@')[2]}"
        engine.api.create_container(image, ["true"], labels=marks)

    with ScriptedServer(in_two_turns) as server:
        code, lines = batch(server, path)
    assert (code, len(open_store().runs()), server.count) == (0, 3, 4)
    assert all(len(events(line["run_id"], Replied)) == 2 for line in lines.values())
    assert all((project / f"{name}.txt").exists() for name in "abc")
    until(lambda: not left_over())  # the engine removes a killed batch's containers in its own time
