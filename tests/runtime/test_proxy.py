"""`network.allow`, against loopback servers that these tests start."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from sandbox.policy import Network
from sandbox.runtime.allowlist import Allowlist
from tests.runtime.stages import sh, start

CLIENT = """
import http.client, os, sys, urllib.error, urllib.request
how, host, port = sys.argv[1:]
proxy = os.environ["https_proxy"].partition("//")[2]
try:
    if how == "tunnel":
        connection = http.client.HTTPConnection(proxy)
        connection.set_tunnel(host, int(port))
        connection.request("POST", "/path?q=1", bytes(300000))
        print(connection.getresponse().read().decode())
    else:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ""
        url = f"http://{host}:{port}/path?q=1"
        print(urllib.request.urlopen(url, bytes(300000) if how == "post" else None).read().decode())
except urllib.error.HTTPError as error:
    print(error.code, error.read().decode())
except OSError as error:
    print(error)
"""


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Host']} {len(body)}".encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def world(backend, tmp_path_factory):
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Echo) for _ in range(3)]
    for server in servers:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    listed, by_name, unlisted = servers
    silent = socket.socket()  # bound and not listening: refuses, and nobody else can take its port
    silent.bind(("127.0.0.1", 0))
    allow = (
        f"127.0.0.1:{listed.server_port}",
        f"localhost:{listed.server_port}",
        f"localhost:{by_name.server_port}",
        f"127.0.0.1:{silent.getsockname()[1]}",
    )
    folder = tmp_path_factory.mktemp("proxy") / ("longer-than-a-socket-path-may-be" * 4)
    log = []
    with silent, start(folder, backend, network=Network(allow), on_connection=log.append) as box:

        def fetch(how, host, port):
            log.clear()
            return sh(box, ["python3", "-S", "-c", CLIENT, how, host, str(port)]).stdout.strip()

        yield SimpleNamespace(
            box=box,
            fetch=fetch,
            log=log,
            listed=listed,
            by_name=by_name,
            unlisted=unlisted,
            silent=silent.getsockname()[1],
        )
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(("how", "host"), [("post", "127.0.0.1"), ("tunnel", "localhost")])
def test_a_listed_host_is_reached_and_reported(world, how, host):
    port = world.listed.server_port
    assert world.fetch(how, host, port) == f"/path?q=1 {host}:{port} 300000"
    assert [(c.host, c.port, c.allowed) for c in world.log] == [(host, port, True)]


@pytest.mark.parametrize("how", ["get", "tunnel"])
def test_an_unlisted_port_is_refused_and_reported(world, how):
    assert "403" in world.fetch(how, "127.0.0.1", world.unlisted.server_port)
    [connection] = world.log
    assert not connection.allowed
    assert "not listed in network.allow" in connection.reason
    assert world.unlisted.seen == []


def test_a_listed_name_that_leads_to_an_unlisted_private_address_is_refused(world):
    answer = world.fetch("get", "localhost", world.by_name.server_port)
    assert answer.startswith("403")
    assert "not public" in answer
    assert world.by_name.seen == []


def test_a_listed_host_that_is_down_is_a_bad_gateway(world):
    assert world.fetch("get", "127.0.0.1", world.silent).startswith("502")


@pytest.mark.parametrize("line", ["GET / HTTP/1.0", "CONNECT 127.0.0.1:99999 HTTP/1.0"])
def test_a_malformed_request_gets_400_and_goes_nowhere(world, line):
    world.log.clear()
    talk = (
        f"exec 3<>/dev/tcp/127.0.0.2/${{http_proxy##*:}}; printf '{line}\\r\\n\\r\\n' >&3; cat <&3"
    )
    assert sh(world.box, talk).stdout.startswith("HTTP/1.0 400")
    assert world.log == []


def test_only_loopback_names_that_are_not_listed_bypass_the_proxy(world):
    assert sh(world.box, "echo $no_proxy; ls /run/jevbox/*.sock").stdout == "::1,127.0.0.2\n"


@pytest.mark.parametrize(
    ("host", "port", "listed"),
    [
        ("API.example.com.", 443, True),
        ("api.example.com", 80, False),
        ("api.example.com.example.net", 443, False),
        ("a.b.example.org", 443, True),
        ("example.org", 443, False),
        ("notexample.org", 443, False),
        ("0:0::1", 8000, True),
    ],
)
def test_a_host_is_listed_by_its_whole_name_and_port(host, port, listed):
    allowlist = Allowlist(["api.example.com:443", "*.example.org:443", "[::1]:8000"])
    assert allowlist.lists(host, port) is listed


@pytest.mark.parametrize(
    "address",
    [
        *("10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "127.0.0.2", "0.0.0.0"),
        *("169.254.0.1", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_an_address_that_is_not_public_must_be_listed_itself(address):
    assert not Allowlist(["example.com:443", f"[{address}]:80"]).admits(address, 443)
    assert Allowlist(["example.com:443", f"[{address}]:443"]).admits(address, 443)


@pytest.mark.parametrize("address", ["11.0.0.1", "2600::1", "64:ff9b::b00:1"])
def test_a_public_address_needs_no_entry(address):
    assert Allowlist(["example.com:443"]).admits(address, 443)
