"""Mounts, endpoints, published ports and `ask_host`, on the real backends."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from sandbox import Attachments, InputError, Mount, Sandbox
from sandbox.runtime import stage_owner
from sandbox.runtime.relay import Connections
from tests.box.conftest import RULES
from tests.rig import write
from tests.runtime.test_proxy import CLIENT, Echo

ASK = "exec 3<>/dev/tcp/127.0.0.2/61000; echo hello >&3; cat <&3"
TAKE_OVER = """
import socket
for family, address in (socket.AF_INET, "127.0.0.2"), (socket.AF_INET, ""), (socket.AF_INET6, "::"):
    rival = socket.socket(family)
    rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    try:
        rival.bind((address, 61000))
    except OSError as error:
        print(error.strerror)
"""
SERVE = """
import socket, sys
address, port = sys.argv[1:]
family = socket.AF_INET6 if ":" in address else socket.AF_INET
server = socket.create_server((address, int(port)), family=family)
print("ready")
client = server.accept()[0]
client.sendall(client.makefile("rb").read()[::-1])
"""


def shout(client):
    client.sendall(client.recv(100).upper())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), 10) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


@pytest.fixture(scope="module")
def world(backend, tmp_path_factory):
    folder = write(
        tmp_path_factory.mktemp("attached"),
        {"checkout/src/a": "", "tools/agent": "tool", "settings.json": "{}", "state/old": ""},
    )
    for name in ("state", "settings.json"):
        os.chown(folder / name, *stage_owner())
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    server.seen = []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    world = SimpleNamespace(folder=folder, server=server, log=[], approved=set())
    world.port, world.both = free_port(), free_port()
    attachments = Attachments(
        mounts=[
            Mount(folder / "tools", "/opt/jevbox/agent"),
            Mount(folder / "settings.json", "/etc/agent/settings.json"),
            Mount(folder / "state", "/home/sandbox/.agent/state", writable=True),
        ],
        endpoints={61000: shout, world.both: shout},
        publish=[world.port, world.both],
        ask_host=lambda host, _: host in world.approved,
    )
    with Sandbox(
        folder / "checkout",
        RULES,
        backend=backend,
        home=tmp_path_factory.mktemp("home"),
        attachments=attachments,
        on_connection=world.log.append,
    ) as world.box:
        yield world
    server.shutdown()
    server.server_close()


def test_mounts_are_read_only_unless_writable_and_leave_the_home_writable(world):
    result = world.box.run(
        "cat /opt/jevbox/agent/agent /etc/agent/settings.json; echo kept > ~/.agent/state/new; "
        "touch ~/.agent/other /opt/jevbox/agent/new /etc/agent/settings.json"
    )
    assert result.stdout == "tool{}"
    assert [line.endswith("Read-only file system") for line in result.stderr.splitlines()] == [1, 1]
    assert (world.folder / "state/new").read_text() == "kept\n"


def test_the_growth_of_a_writable_mount_counts_towards_the_disk_limit(world):
    result = world.box.run("truncate -s 20m ~/.agent/state/big; sleep 60")
    (world.folder / "state/big").unlink()
    assert "disk limit" in result.limit


def test_an_endpoint_answers_bypasses_the_proxy_and_cannot_be_taken_over(world):
    assert world.box.run(["python3", "-Sc", TAKE_OVER]).stdout == "Address already in use\n" * 3
    assert world.box.run(f"{ASK}; echo ${{no_proxy##*,}}").stdout == "HELLO\n127.0.0.2\n"


def test_a_port_is_kept_when_accepting_fails():
    class Flaky(socket.socket):
        failures = 2

        def accept(self):
            self.failures -= 1
            if self.failures >= 0:
                raise OSError("Too many open files")
            return super().accept()

    listener, connections = Flaky(), Connections(1)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    connections.serve(listener, shout)
    assert exchange(listener.getsockname()[1], b"still") == b"STILL"
    connections.close()


def test_a_fresh_sandbox_has_no_attachments(world):
    with world.box.fresh() as fresh:
        result = fresh.run(f"ls -d /opt/jevbox /etc/agent ~/.agent; printf %s $http_proxy; {ASK}")
    assert result.stdout == ""
    assert "Connection refused" in result.stderr


def test_a_background_command_has_none_of_the_mounts(world, backend):
    if backend == "docker":
        status = world.box.start_background("ls /opt/jevbox/agent || echo absent", wait=60)
        assert status.output.endswith("absent\n")


@pytest.mark.parametrize(
    ("host", "approved", "answer", "reason"),
    [
        ("127.0.0.1", False, "403", "127.0.0.1:{} is not listed"),
        ("127.0.0.1", True, "/path", "approved when asked; connected"),
        ("localhost", True, "403", "approved when asked; localhost resolves to"),
    ],
)
def test_an_unlisted_host_is_asked_about(world, host, approved, answer, reason):
    world.approved, port = {host} if approved else set(), world.server.server_port
    result = world.box.run(["python3", "-Sc", CLIENT, "get", host, str(port)])
    assert result.stdout.startswith(answer)
    assert world.log[-1].reason.startswith(reason.format(port))
    assert world.log[-1].allowed == (answer == "/path")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_published_port_reaches_a_server_inside_also_after_a_restart(world, address):
    if address == "::1":
        world.box.restart()
    ready, data = threading.Event(), os.urandom(1 << 20)
    command = ["python3", "-Sc", SERVE, address, str(world.port)]
    with ThreadPoolExecutor() as pool:
        pool.submit(world.box.run, command, on_output=lambda _: ready.set(), timeout=20)
        assert ready.wait(20)
        assert exchange(world.port, data) == data[::-1]


def test_a_published_port_does_not_lead_to_an_endpoint(world):
    with socket.create_connection(("127.0.0.1", world.both), 10) as client:
        assert client.recv(100) == b""  # the endpoint would wait for a word


def test_a_port_that_is_taken_is_refused_at_the_start(world, backend, tmp_path):
    attachments = Attachments(publish=[world.port])
    checkout = world.folder / "checkout"
    box = Sandbox(checkout, RULES, backend=backend, home=tmp_path, attachments=attachments)
    with pytest.raises(InputError, match=f"publish port {world.port} .*already in use"):
        box.start()


@pytest.mark.parametrize("target", ["opt", "/", "/opt/../proc", "/workspace/src", "/run", "/home"])
def test_a_mount_cannot_cover_the_sandboxs_own_places(tmp_path, target):
    with pytest.raises(InputError, match="Cannot mount at"):
        Attachments([Mount(tmp_path, target)])


@pytest.mark.parametrize(
    ("source", "target"), [("state/inner", "/other"), ("other", "/state/inner")]
)
def test_no_mount_lies_in_a_writable_one(tmp_path, source, target):
    with pytest.raises(InputError, match="inside the writable mount"):
        Attachments([Mount(tmp_path / "state", "/state", True), Mount(tmp_path / source, target)])


@pytest.mark.parametrize("port", [0, 65536, "80", True])
def test_what_is_no_port_is_refused(port):
    with pytest.raises(InputError, match="not a port"):
        Attachments(publish=[port])
