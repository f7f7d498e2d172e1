"""Background commands: what they can reach, and how long they last."""

import subprocess
import sys
import uuid

import pytest

from sandbox import InputError, Refused, Sandbox
from sandbox.box import background
from tests.box.conftest import RULES
from tests.containers import containers, remove
from tests.rig import until, write

SERVE = "python3 -m http.server 8000"
GET = "curl -sS localhost:8000/src/page"

HOLD = """
import sys
from sandbox import Sandbox

Sandbox(sys.argv[1], run_id=sys.argv[2]).start_background("sleep 600", wait=0)
print("ready", flush=True)
sys.stdin.read()
"""

CONFINED = """
import asyncio, fcntl, socket
asyncio.run(asyncio.sleep(0))
for attempt in (
    lambda: open("src/new", "w"),
    lambda: open(".git/new", "w"),
    lambda: socket.socket(socket.AF_UNIX),
    lambda: socket.socketpair(type=socket.SOCK_DGRAM),
    lambda: fcntl.fcntl(open("src/page"), fcntl.F_SETLEASE, fcntl.F_RDLCK),
):
    try:
        print(attempt())
    except OSError as error:
        print(error.strerror)
print(*(name for _, name in socket.if_nameindex()))
"""


@pytest.fixture(scope="module")
def box(image, tmp_path_factory):
    checkout = write(tmp_path_factory.mktemp("checkout"), {"src/page": "old"})
    with Sandbox(checkout, RULES, home=tmp_path_factory.mktemp("home")) as box:
        yield box
    assert containers(box.run_id) == []


def test_a_server_outlives_commands_sees_edits_and_is_not_in_a_fresh_sandbox(box):
    server = box.start_background(SERVE, wait=60)
    assert (server.ports, server.ended, server.output[:12]) == ((8000,), None, "Serving HTTP")
    assert box.run(f"printf new > src/page; {GET}").stdout == "new"
    with box.fresh() as fresh:
        assert (fresh.run(GET).exit_code, fresh.background) == (7, {})
    assert "GET /src/page" in box.check_background(server.id).output
    assert box.check_background(server.id).output == ""

    again = box.start_background(SERVE, wait=60)
    assert (again.ports, box.background) == ((8000,), {again.id: SERVE})
    assert box.check_background(again.id, stop=True).ended.interrupted
    assert box.run(GET).exit_code == 7
    with pytest.raises(InputError, match="no background command"):
        box.check_background(again.id)


def test_it_cannot_write_to_the_stage_or_be_handed_a_descriptor(box):
    status = box.start_background(["python3", "-c", CONFINED], wait=60)
    refusals = 2 * ["Read-only file system"] + 3 * ["Permission denied"]
    assert (status.output.splitlines(), status.ended.exit_code) == ([*refusals, "lo"], 0)


def test_the_policy_and_the_limit_hold_and_a_flood_is_clipped(box, monkeypatch):
    monkeypatch.setattr(background, "MOST", 1)
    with pytest.raises(Refused):
        box.start_background("sudo true")
    flood = box.start_background("yes", wait=0.3)
    assert len(flood.output) < 1_100_000
    with pytest.raises(InputError, match=r"Only 1 .* \(`yes`\)"):
        box.start_background("true")


def test_a_result_says_whether_processes_were_left_running(shared_box):
    commands = ("sleep 60 &", "setsid sleep 60 >/dev/null 2>&1 &", "true & wait", "ls | cat")
    assert [shared_box.run(text).left_running for text in commands] == [True, True, False, False]


def test_bwrap_refuses(bwrap, tmp_path):
    with Sandbox(tmp_path, backend="bwrap") as box, pytest.raises(InputError, match="docker"):
        box.start_background(SERVE)


def test_it_goes_when_jevbox_is_killed(image, tmp_path):
    run_id, pipe = f"test-{uuid.uuid4().hex}", subprocess.PIPE
    command = [sys.executable, "-c", HOLD, tmp_path, run_id]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as jevbox:
        try:
            assert jevbox.stdout.readline() == b"ready\n"
            assert len(containers(run_id)) == 2
            jevbox.kill()
            until(lambda: not containers(run_id))
        finally:
            remove(run_id)
