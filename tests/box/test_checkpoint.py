"""Checkpoints: audits from another thread, while a command runs."""

import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from sandbox import Audit, Sandbox, SandboxLost
from tests.box.conftest import RULES
from tests.box.running import running
from tests.containers import containers
from tests.rig import until, write

HOLD = """
import sys, threading
from sandbox import Sandbox

def hold(_):
    with box._launched.channel.paused():
        print("stopped", flush=True)
        sys.stdin.read()

box = Sandbox(sys.argv[1], run_id=sys.argv[2])
box.run_trusted("echo; sleep 600", on_output=hold)
"""
MAPPED = """
import mmap
with open("src/app.py", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    open("src/other", "w").close()
    input("ready")
    memory[:5] = b"PRINT"
"""


def test_a_checkpoint_records_and_reverts_and_the_command_goes_on(box):
    command = (
        "echo new > src/new; echo bad > src/pkg/locked.py; echo ready; read; "
        "cat src/pkg/locked.py; rm src/app.py"
    )
    with running(box, command, terminal=(24, 80)) as run:
        run.expect("ready")
        audit = box.checkpoint()
        assert (audit.changed, list(box.snapshot)) == (("src/new",), ["src/new"])
        assert [path for path, _ in audit.reverted] == ["src/pkg/locked.py"]
        assert box.checkpoint() == Audit()
        box.send_keys(b"\n")
        result = run.result()
    assert result.stdout.endswith("locked\r\n")
    assert (result.changed, result.reverted) == (("src/app.py", "src/new"), ())


def test_with_no_change_nothing_is_stopped(box):
    command = "trap 'echo continued' CONT; echo ready; read; touch src/new; echo made; read; :"
    with running(box, command, terminal=(24, 80)) as run:
        run.expect("ready")
        assert box.checkpoint() == Audit()
        box.send_keys(b"\n")
        run.expect("made")
        assert b"continued" not in run.output
        box.checkpoint()
        box.send_keys(b"\n")
        run.expect("continued")


def test_nothing_runs_during_a_pause_however_it_has_detached(box):
    log = Path(box._launched.stage.tree.root, "src/a.log")
    writer = "while :; do /bin/echo >> src/a.log; done"
    with running(box, f"setsid -f sh -c '{writer}'; {writer}"):
        until(log.exists)
        with box._launched.channel.paused():
            size = log.stat().st_size
            time.sleep(0.1)
            assert log.stat().st_size == size
        until(lambda: log.stat().st_size > size)


def test_a_checkpoint_does_not_wait_for_a_slow_listener_and_no_output_is_lost(box):
    stuck, release, output = threading.Event(), threading.Event(), bytearray()

    def listen(data):
        stuck.set()
        release.wait(30)
        output.extend(data)

    with running(box, "touch src/new; seq 1000000", on_output=listen) as run:
        stuck.wait(30)
        time.sleep(0.1)  # for the buffers to fill
        assert (box.checkpoint().changed, output) == (("src/new",), b"")
        release.set()
        run.result()
    assert output.split() == [b"%d" % number for number in range(1, 1000001)]


def test_a_listener_may_ask_for_one_and_with_no_command_it_is_a_plain_audit(box):
    audits = []
    box.run("touch src/new; echo", on_output=lambda _: audits.append(box.checkpoint()))
    Path(box._launched.stage.tree.root, "src/later").touch()
    assert [*audits, box.checkpoint()] == [Audit(("src/new",)), Audit(("src/later",))]


def test_a_write_through_memory_after_a_checkpoint_is_seen_at_the_end(box):
    with running(box, ["python3", "-Sc", MAPPED], terminal=(24, 80)) as run:
        run.expect("ready")
        assert box.checkpoint().changed == ("src/other",)
        box.send_keys(b"\n")
        assert run.result().changed == ("src/app.py", "src/other")


def test_checkpoints_from_many_threads_survive_endings_interrupts_and_close(backend, tmp_path):
    box = Sandbox(write(tmp_path / "checkout", {"src/a": ""}), RULES, backend=backend).start()

    def keep_asking():
        with suppress(SandboxLost):
            while True:
                box.checkpoint()
                time.sleep(0.001)

    churn = "echo ready; while :; do echo >> src/a; done"
    with ThreadPoolExecutor() as pool, box:
        askers = [pool.submit(keep_asking) for _ in range(3)]
        for number in range(15):
            result = box.run(f"touch src/{number}; echo {number}")
            assert (result.stdout, result.changed) == (f"{number}\n", (f"src/{number}",))
        for end in (box.interrupt, box.interrupt, box.close):
            before = box.snapshot
            with running(box, churn) as run:
                until(lambda: box.snapshot != before)  # noqa: B023
                end()
                assert run.result().interrupted
    assert [asker.result() for asker in askers] == [None] * 3


@pytest.mark.usefixtures("image")
def test_the_container_goes_if_the_host_dies_during_a_pause(tmp_path):
    run_id = uuid.uuid4().hex
    command = [sys.executable, "-c", HOLD, write(tmp_path / "checkout", {"a": ""}), run_id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"stopped\n"
        host.kill()
    until(lambda: not containers(run_id))
