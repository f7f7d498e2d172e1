"""What a command cannot do. Every test runs on both backends."""

import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from sandbox import runtime
from sandbox.errors import SandboxLost
from sandbox.runtime import engine
from tests.containers import containers
from tests.runtime.stages import LINGER, LONG, eventually, holds_lock, sh, spec_in, start


@pytest.fixture(scope="module")
def rootless(backend):
    """Whether commands are uid 0, which there is our own user and owns the image's files."""
    if backend != "docker":
        return False
    with engine.session("describe itself") as api:
        return engine.traits(api).rootless


def test_only_writable_mounts_can_be_written(channel, backend):
    for path in ("README", "new", "/new", "/etc/passwd", "/usr/new", "/run/jevbox/guest/main.py"):
        assert sh(channel, f"echo x > {path}").exit_code == 1, path
    assert sh(channel, "echo x > src/new").exit_code == 0
    made = (channel.stage / "src/new").stat()
    assert (made.st_uid, made.st_gid) == runtime.stage_owner()


def test_a_command_has_no_privileges(channel, rootless):
    lines = sh(channel, "cat /proc/self/status").stdout.splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert ("0" in status["Uid"] + status["Gid"]) == rootless
    assert int(status["CapEff"][0], 16) == int(status["CapPrm"][0], 16) == 0
    assert status["NoNewPrivs"] == ["1"]


def test_the_hosts_variables_and_files_are_invisible(channel, jev_home, rootless):
    assert "hunter2" not in sh(channel, "env; cat /proc/[0-9]*/environ").stdout
    for path in (jev_home, channel.stage):
        assert sh(channel, ["ls", str(path)]).exit_code != 0, path
    assert rootless or sh(channel, "cat /etc/shadow").stdout == ""


def test_there_is_no_network_but_localhost_works(channel):
    script = """
import fcntl, socket, struct, sys
def is_up(name):  # some kernels put idle tunnel devices in every namespace
    answer = fcntl.ioctl(socket.socket(), 0x8913, struct.pack("40s", name.encode()))
    return struct.unpack_from("H", answer, 16)[0] & 1
print([name for _, name in socket.if_nameindex() if is_up(name)])
with socket.create_server(("localhost", 0)) as own:
    socket.create_connection(("localhost", own.getsockname()[1])).close()
socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1])))
"""
    with socket.create_server(("127.0.0.1", 0)) as on_host:
        result = sh(channel, ["python3", "-S", "-c", script, str(on_host.getsockname()[1])])
        on_host.setblocking(False)
        with pytest.raises(BlockingIOError):
            on_host.accept()
    assert (result.exit_code, result.stdout) == (0, "['lo']\n"), result


def test_nothing_outlives_its_command(channel):
    result = sh(channel, f"{LINGER}; sleep 300 &")
    assert (result.stdout, result.timed_out) == ("ready\n", False)
    assert not holds_lock(channel.stage / "src/lock")


def test_a_hung_command_and_its_detached_child_are_dead_at_the_deadline(channel):
    timeout = 0.25
    while not (result := sh(channel, f"{LINGER}; sleep 300", timeout=timeout)).stdout:
        timeout *= 4  # this machine had not yet started the child
        assert timeout < 100
    assert (result.timed_out, result.interrupted, result.exit_code) == (True, False, 137)
    assert not holds_lock(channel.stage / "src/lock")
    assert sh(channel, "echo next").stdout == "next\n"


def test_a_command_that_never_stops_printing_is_cut_off(channel):
    assert sh(channel, "yes", timeout=0.2, max_output=100).timed_out


def test_a_command_cannot_harm_or_open_the_guest(channel):
    result = sh(channel, "for n in {1..31}; do kill -$n 1; done; kill -9 -1; sleep 0.1; echo done")
    assert (result.stdout, result.timed_out) == ("done\n", False)
    for attempt in ("echo x > /proc/1/fd/1", "head -c 1 /proc/1/fd/0", ": < /proc/1/mem"):
        assert "Permission denied" in sh(channel, attempt).stderr


def test_another_thread_can_interrupt(channel):
    def interrupt(_):
        threading.Thread(target=channel.interrupt).start()

    result = sh(channel, f"{LINGER}; sleep 300", on_output=interrupt)
    assert (result.interrupted, result.timed_out) == (True, False)
    assert not holds_lock(channel.stage / "src/lock")


def test_an_interrupt_between_commands_does_nothing(channel):
    channel.interrupt()
    assert sh(channel, "sleep 0.05; echo whole").stdout == "whole\n"


def test_a_watchdog_ends_a_command_and_gives_the_reason(channel):
    result = sh(channel, "sleep 300", watchdog=lambda: "The disk limit was hit.")
    assert result.limit == "The disk limit was hit."
    assert not (result.interrupted or result.timed_out)


def test_the_workspace_cannot_shadow_the_guests_imports(backend, tmp_path):
    spec = spec_in(tmp_path, backend, env={"PYTHONPATH": "/workspace", "PATH": "/workspace"})
    for name in ("select.py", "ctypes.py", "sitecustomize.py", "guest.py", "bash", "python3"):
        (tmp_path / "stage" / name).write_text("#!/bin/false\nraise SystemExit(9)\n")
        (tmp_path / "stage" / name).chmod(0o755)
    with runtime.backend(backend).start(spec) as channel:
        assert sh(channel, "echo fine").stdout == "fine\n"


def test_a_command_that_locks_the_workspace_does_not_end_the_sandbox(backend, tmp_path):
    stage = spec_in(tmp_path, backend).mounts[1].source
    spec = runtime.Spec(
        "test-locked", None, [runtime.Mount(stage, "/workspace", True)], folder=tmp_path / "runtime"
    )
    with runtime.backend(backend).start(spec) as channel:
        sh(channel, "chmod 0 .")
        refused = sh(channel, "cat README")
        stage.chmod(0o755)
        assert "Permission denied" in refused.stderr
        assert sh(channel, "cat README").stdout == "hello\n"


def test_a_startup_file_runs_with_a_command_and_never_between_two(backend, tmp_path):
    with start(tmp_path, backend, env={"BASH_ENV": "/tmp/startup"}) as channel:
        channel.write("/tmp/startup", b"echo ran >> /tmp/count")
        sh(channel, "true")
        assert sh(channel, ["cat", "/tmp/count"]).stdout == "ran\n"
        assert sh(channel, "cat /tmp/count").stdout == "ran\nran\n"


def test_once_close_returns_nothing_runs(backend, tmp_path):
    channel, ready, results = start(tmp_path, backend), threading.Event(), []

    def work():
        results.append(sh(channel, f"{LINGER}; sleep 300", on_output=lambda _: ready.set()))

    worker = threading.Thread(target=work)
    worker.start()
    assert ready.wait(LONG)
    assert holds_lock(tmp_path / "stage/src/lock")
    channel.close()
    assert not holds_lock(tmp_path / "stage/src/lock")
    worker.join()
    assert results[0].interrupted
    assert not channel.alive
    channel.close()
    with pytest.raises(SandboxLost, match="closed"):
        sh(channel, "true")


def test_an_exception_in_the_caller_leaves_nothing_running(backend, tmp_path):
    def fail(_):
        raise ZeroDivisionError

    with start(tmp_path, backend) as channel:
        with pytest.raises(ZeroDivisionError):
            sh(channel, f"{LINGER}; sleep 300", on_output=fail)
        assert not channel.alive
        assert not holds_lock(tmp_path / "stage/src/lock")


def test_sigkill_of_the_host_process_leaves_nothing(backend, tmp_path):
    script = """
import sys
from sandbox import runtime
from tests.runtime.stages import LINGER, spec_in
spec = spec_in(*sys.argv[1:])
runtime.backend(sys.argv[2]).start(spec).run(
    LINGER + "; sleep 300", timeout=300, on_output=lambda _: print(spec.run_id, flush=True))
"""
    argv = [sys.executable, "-c", script, str(tmp_path), backend]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE) as host:
        try:
            run_id = host.stdout.readline().decode().strip()
            assert holds_lock(tmp_path / "stage/src/lock")
            assert backend != "docker" or len(containers(run_id)) == 1
        finally:
            host.send_signal(signal.SIGKILL)
        # Not yet reaped, the host is not "dead" to a sweep: the guest has to end by itself.
        eventually(lambda: not holds_lock(tmp_path / "stage/src/lock"))
        eventually(lambda: backend != "docker" or not containers(run_id))
