"""SIGKILL at seeded instants of a run of many steps. JEVBOX_TEST_KILLS=100 tries more of them."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.record import Queued
from harness.model.scripted import ScriptedServer, call, calls
from harness.runs.run import ActiveRun
from tests.containers import containers
from tests.rig import FILES, FINISH, FIX, events, play, sh, task_file, tree, until, write

SCRIPT = [
    sh("echo one >> src/log; sleep 0.05; echo two >> src/log"),
    call("complete_step", summary="Logged."),
    calls(FIX, sh("echo three >> src/log; mkdir src/new; cp src/log src/new/copy")),
    call("write_file", path="src/made.py", content="made = True\n"),
    sh("mv src/made.py src/moved.py; sleep 0.05; rm pytest.ini; echo four >> src/log"),
    FINISH,
]
PLAN = ["Log", "Fix"]


def by_turn(request):
    return SCRIPT[sum(message["role"] == "assistant" for message in request["messages"])]


def spoken(requests):
    """Each distinct prompt, less the ids that the server made up."""
    prompts = ([message.get("content") for message in r["messages"]] for r in requests)
    return list(dict.fromkeys(map(json.dumps, prompts)))


@pytest.fixture(scope="module")
def unbroken(image, tmp_path_factory):
    project = write(tmp_path_factory.mktemp("unbroken"), FILES)
    played = play(project, by_turn, plan=PLAN)
    assert (project / "src/log").read_text() == "one\ntwo\nthree\nfour\n"
    logged = events(played.result.run_id)
    certain = [event for event in logged if not isinstance(event, ev.Printed | Queued)]
    return tree(project), spoken(played.requests), len(certain)


@pytest.fixture(scope="module")
def forker():
    command = [sys.executable, str(Path(__file__).with_name("forker.py"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        yield process


@pytest.mark.parametrize("seed", range(int(os.environ.get("JEVBOX_TEST_KILLS", 12))))
def test_a_killed_run_resumes_to_the_same_end(seed, unbroken, forker, project, tmp_path, jev_home):
    files, prompts, length = unbroken
    dice, store = random.Random(seed), open_store()
    # Starting and verifying log few events and take much of the time, so they get more kills.
    after = dice.choice([2, dice.randint(3, length - 4), dice.randint(3, length - 4), length - 6])
    delay = dice.uniform(0, 0.4 if after in (2, length - 6) else 0.03)

    with ScriptedServer(by_turn) as server:
        args = ["run", str(task_file(tmp_path, project, server, plan=PLAN))]
        print(json.dumps([args, {"JEV_HOME": str(jev_home)}]), file=forker.stdin)
        pid = int(forker.stdout.readline())
        try:
            (row,) = until(store.runs)
            until(lambda: next(store.records(row, after - 1), None), pause=0.002)
            time.sleep(delay)
        finally:
            os.kill(pid, signal.SIGKILL)
            print(file=forker.stdin)
            forker.stdout.readline()

        with ActiveRun.open(row.id) as run:
            if run.state.outcome is None:
                run.resume()
            result = run.run()

    assert (result.outcome, result.applied) == ("verified", True), result.state.reason
    assert tree(project) == files
    assert len(events(row.id, ev.Replied)) == len(SCRIPT)
    assert spoken(server.requests) == prompts
    until(lambda: not containers(row.id))
