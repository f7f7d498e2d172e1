"""Real servers on loopback: a scripted upstream, a company's proxy, and a gateway's listener."""

import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

from sandbox.runtime.relay import Connections, Exchange

KEY = "pretend-real-key/0123456789"


@contextmanager
def listening(handle):
    """The port at which `handle` is given each connection."""
    listener = socket.create_server(("127.0.0.1", 0))
    with closing(Connections(64)) as connections:
        connections.serve(listener, handle)
        yield listener.getsockname()[1]


class Scripted:
    """Answers each request with `status`, `headers` and `parts`. A callable part is called."""

    def __init__(self, tls=None):
        self.status, self.headers, self.parts = 200, {}, [b"{}"]
        self.requests, self.connections, self.tls = [], 0, tls
        self.asked = threading.Event()
        self.before_head = lambda client: None

    def __call__(self, client):
        self.connections += 1
        with self.tls.wrap_socket(client.dup(), server_side=True) if self.tls else client as opened:
            _Answer(opened, self)


class _Answer(Exchange):
    protocol_version = "HTTP/1.1"

    def __init__(self, client, script):
        self.script = script
        super().__init__(client)

    def do_GET(self):
        script = self.script
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        line = f"{self.command} {self.path}"
        script.requests.append(SimpleNamespace(line=line, headers=headers, body=body))
        script.asked.set()
        script.before_head(self.connection)
        self.send_response_only(script.status)
        for name, value in (script.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for part in script.parts:
            if callable(part):
                part(self.connection)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_PUT = do_DELETE = do_GET


def hang_up(connection):
    connection.shutdown(socket.SHUT_RDWR)


def until_hung_up(connection):
    connection.recv(1)


class CompanyProxy(Exchange):
    """Wants a login, notes each request, and takes every host to be one port on loopback."""

    def __init__(self, client, port, login, seen):
        self.port, self.login, self.seen = port, login, seen
        super().__init__(client)

    def do_CONNECT(self):
        self.seen.append(f"{self.command} {self.path}")
        if self.headers.get("Proxy-Authorization") != self.login:
            return self.send_error(407)
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            return self.pass_to_server(server)

    do_GET = do_POST = do_CONNECT


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20))


def call(port, line, body=None, headers=None):
    """One request, with its target sent exactly as it is written."""
    with connect(port) as client:
        body = json.dumps(body) if isinstance(body, dict) else body
        client.request(*line.split(" ", 1), body, headers or {})
        reply = client.getresponse()
        return SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())


def events(*items):
    return [f"data: {json.dumps(item)}\n\n".encode() for item in items]
