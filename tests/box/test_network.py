"""A policy's endpoints, and listed hosts behind the host's proxy. Each server is the test's own."""

import socket
import threading
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from sandbox import Sandbox
from sandbox.runtime.relay import Connections, Exchange
from tests.rig import write
from tests.runtime.test_proxy import CLIENT, Echo
from tests.workspace.trees import policy

ADDRESS, NAME = "127.0.0.1", "listed.test"
FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"


class Signed(Echo):
    def do_GET(self):
        self.path += f" {self.headers['Authorization'] == 'Bearer hunter2hunter2'}"
        self.do_POST()


@pytest.fixture(scope="module")
def world(bwrap, tmp_path_factory):
    server = ThreadingHTTPServer((ADDRESS, 0), Signed)
    server.seen, port = [], server.server_port
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    endpoint = {
        "url": f"http://{ADDRESS}:{port}",
        "secret_env": "API_TOKEN",
        "url_env": "API_URL",
        "header": "Authorization",
        "scheme": "Bearer",
        "allow": ["GET /items"],
    }
    rules = policy(network={"allow": [f"{NAME}:{port}"], "endpoints": [endpoint]})
    checkout, log = write(tmp_path_factory.mktemp("checkout"), {"a": ""}), []
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("API_TOKEN", "hunter2hunter2")
        box = Sandbox(checkout, rules, backend="bwrap", home=home, on_connection=log.append).start()
    with box:
        yield SimpleNamespace(box=box, port=port, log=log)
    server.shutdown()
    server.server_close()


@pytest.fixture
def corporate(world, monkeypatch):
    """A proxy of the host's, for which the test's server has a name and counts as public."""
    state = SimpleNamespace(heard=[], refuses=False)

    class Corporate(Exchange):
        def do_CONNECT(self):
            state.heard.append((self.path, self.headers["Proxy-Authorization"]))
            if state.refuses:
                return self.send_error(403)
            with socket.create_connection((ADDRESS, world.port)) as server:
                return self.pass_to_server(server)

    listener, connections = socket.create_server((ADDRESS, 0)), Connections(4)
    connections.serve(listener, Corporate)
    monkeypatch.setenv("https_proxy", f"http://me:pw@{ADDRESS}:{listener.getsockname()[1]}")
    monkeypatch.setenv("no_proxy", "other.test")
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve(ADDRESS, *a, **k))
    for module in ("allowlist", "proxy"):
        monkeypatch.setattr(f"sandbox.runtime.{module}.is_public", lambda _: state.public)
    state.public = True
    yield state
    connections.close()


def fetch(world):
    command = ["python3", "-Sc", CLIENT, "tunnel", NAME, str(world.port)]
    return world.box.run_trusted(command).stdout


def test_a_policys_endpoint_adds_its_secret_and_a_fresh_sandbox_has_none(world):
    result = world.box.run_trusted(f"python3 -Sc '{FETCH}' $API_URL/items; env")
    assert result.stdout.startswith("/items True")
    assert "hunter2" not in result.stdout
    with world.box.fresh() as fresh:
        result = fresh.run_trusted("printf %s $API_URL; : </dev/tcp/127.0.0.2/61010")
    assert (result.stdout, "refused" in result.stderr) == ("", True)


def test_the_hosts_proxy_is_given_the_name_and_its_login(world, corporate):
    assert fetch(world).startswith("/path")
    assert corporate.heard == [(f"{NAME}:{world.port}", "Basic bWU6cHc=")]
    assert world.log[-1].reason.endswith("through the host's proxy")


def test_the_host_need_not_resolve_the_name(world, corporate, monkeypatch):
    resolve = socket.getaddrinfo

    def inside_only(host, *more, **options):
        if host != ADDRESS:
            raise socket.gaierror("no such name")
        return resolve(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", inside_only)
    assert fetch(world).startswith("/path")
    monkeypatch.setenv("no_proxy", NAME)
    assert "502" in fetch(world)
    assert world.log[-1].reason == "no such name"


def test_a_proxy_of_another_kind_is_passed_over(world, corporate, monkeypatch):
    monkeypatch.setenv("https_proxy", f"socks5://{ADDRESS}:1")
    assert fetch(world).startswith("/path")


def test_its_refusal_stands_and_is_named(world, corporate):
    corporate.refuses = True
    assert "502" in fetch(world)
    assert "answered 403" in world.log[-1].reason
    assert "pw@" not in world.log[-1].reason


def test_it_is_not_asked_for_a_private_address_or_an_exempt_host(world, corporate, monkeypatch):
    corporate.public = False
    assert "403" in fetch(world)
    corporate.public = True
    monkeypatch.setenv("no_proxy", NAME)
    assert fetch(world).startswith("/path")
    assert corporate.heard == []
