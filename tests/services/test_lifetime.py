"""Where a service can be reached, how it is confined, and how long it and its data last."""

import subprocess
import sys
import uuid
from dataclasses import replace

import pytest

from sandbox.errors import EngineError, SandboxLost
from sandbox.runtime.sidecar import Sidecar
from sandbox.services import starting
from tests.containers import containers, remove
from tests.runtime.stages import eventually
from tests.services.boxes import REDIS, redis, sandbox

HOLD = """
import sys
from dataclasses import replace
from tests.services.boxes import REDIS, sandbox

box = sandbox(sys.argv[1], replace(REDIS, image="unknown"), run_id=sys.argv[2]).start()
print("ready", flush=True)
sys.stdin.read()
"""


def test_data_outlives_commands_but_not_a_fresh_sandbox_or_a_restart(tmp_path):
    with sandbox(tmp_path, REDIS) as box:
        assert redis(box, "INCR n") == ":1"
        assert [redis(box, "INCR n", host) for host in ("127.0.0.1", "cache")] == [":2", ":3"]
        with box.fresh() as fresh:
            assert redis(fresh, "INCR n") == ":1"
        assert redis(box, "INCR n") == ":4"
        box.restart()
        assert redis(box, "INCR n") == ":1"
    assert containers(box.run_id) == []


def test_a_service_has_only_the_loopback_and_no_privileges_or_stage(engine, tmp_path):
    with sandbox(tmp_path, REDIS) as box:
        [row] = [r for r in containers(box.run_id) if r["HostConfig"]["NetworkMode"] != "none"]
        seen = engine.api.inspect_container(row["Id"])
        users = {process[0] for process in engine.api.top(row["Id"])["Processes"]}
        devices = engine.containers.get(row["Id"]).exec_run("cat /proc/net/dev").output
    host = seen["HostConfig"]
    assert [line.split()[0] for line in devices.splitlines()[2:]] == [b"lo:"]
    assert (host["CapDrop"], host["ReadonlyRootfs"]) == (["ALL"], True)
    assert host["Memory"] == box.policy.limits.memory
    assert not any(m["RW"] or m["Destination"].startswith("/workspace") for m in seen["Mounts"])
    assert len(users) == 2 and "root" not in users  # the server's, and that of PID 1


def test_services_go_when_jevbox_is_killed(tmp_path, pytestconfig):
    run_id, pipe = f"test-{uuid.uuid4().hex}", subprocess.PIPE
    command = [sys.executable, "-c", HOLD, tmp_path, run_id]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=pytestconfig.rootpath) as jevbox:
        try:
            assert jevbox.stdout.readline() == b"ready\n"
            assert len(containers(run_id)) == 2
            jevbox.kill()
            eventually(lambda: not containers(run_id))
        finally:
            remove(run_id)


def test_a_service_that_is_never_ready_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(Sidecar, "exit_code", lambda *_: None)
    monkeypatch.setattr(starting, "TIMEOUT", 0)
    box = sandbox(tmp_path, REDIS, replace(REDIS, port=6381))
    with pytest.raises(EngineError, match="on port 6380 was not ready in 0 s"):
        box.start()
    assert containers(box.run_id) == []


def test_closing_the_sandbox_ends_the_wait_for_a_service(tmp_path, monkeypatch):
    box = sandbox(tmp_path, REDIS)
    monkeypatch.setattr(Sidecar, "exit_code", lambda *_: box.close())
    with pytest.raises(SandboxLost, match="closed while its services started"):
        box.start()
    assert containers(box.run_id) == []


def test_a_sandbox_without_services_imports_none_of_this(tmp_path):
    use = "import sys, sandbox; sandbox.Sandbox(sys.argv[1]).start().close(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", use, tmp_path], text=True).split()
    assert not {"sandbox.services", "sandbox.runtime.sidecar"} & set(modules)
