"""Reading requests from a sandbox's connection, and streaming the replies back."""

import json
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from sandbox.gateway.messages import GatewayError, Reply, Request, printable
from sandbox.runtime.guest import wire
from sandbox.runtime.relay import Exchange

MOST_BODY = 32 << 20
_MOST_REQUESTS = 32  # at once; more wait. It bounds the host's memory
_IDLE = 600  # seconds
_LINGER = 2  # seconds for which the rest of a refused body is read, so that the refusal arrives
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[\t -~\x80-\xff]*")


@dataclass
class Server:
    answer: Callable[[Request], AbstractContextManager[Reply]]
    """Gives the reply, or raises GatewayError."""
    explain: Callable[[str, GatewayError], tuple[int, Mapping[str, object]]]
    """Hears of each error, with the request's "METHOD path", and gives its status and its JSON."""
    slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_MOST_REQUESTS))

    def serve(self, client: socket.socket) -> None:
        """Answer the connection's requests until it ends, and close it."""
        with client, suppress(OSError):
            _Client(client, self)


def summary(method: str, target: str) -> str:
    """A request's "METHOD path". Its query may hold anything, and is left out."""
    return printable(f"{method} {target.partition('?')[0]}", 200).strip()


class _Client(Exchange):
    protocol_version = "HTTP/1.1"
    timeout = _IDLE
    path = ""

    def __init__(self, client: socket.socket, server: Server) -> None:
        self._server = server
        super().__init__(client)

    def do_GET(self) -> None:
        with self._server.slots:
            try:
                request = Request(self.command, self.path, self._read_headers(), self._read_body())
            except GatewayError as error:
                return self._hang_up(error)
            begun = False
            try:
                with self._server.answer(request) as reply:
                    begun = True
                    end = self._return(reply)
                self.wfile.write(end)  # now that the next request can reuse the upstream
            except GatewayError as error:
                if begun:
                    self.close_connection = True  # the client sees that the reply was cut short
                else:
                    self._fail(error)
        return None

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Called for a request that cannot be parsed, or whose method is not known."""
        self.request_version = self.protocol_version
        reason = f"the request cannot be read ({HTTPStatus(code).phrase})"
        self._hang_up(GatewayError(reason, HTTPStatus.BAD_REQUEST))

    def _read_headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        for name, value in self.headers.items():
            if not (_NAME.fullmatch(name) and _VALUE.fullmatch(value)):
                raise _malformed("a header")
            name = name.lower()
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return headers

    def _read_body(self) -> bytes:
        lengths = self.headers.get_all("Content-Length", [])
        codings = self.headers.get_all("Transfer-Encoding", [])
        if not codings and re.fullmatch(r"[0-9]{0,18}", length := ",".join(lengths).strip()):
            return self._read(int(length or 0), MOST_BODY)
        if lengths or ",".join(codings).strip().lower() != "chunked":
            raise _malformed("the body's length")
        body = bytearray()
        while size := re.fullmatch(rb"([0-9a-fA-F]{1,15})(;.*)?\r\n", self.rfile.readline(256)):
            body += (part := self._read(int(size[1], 16), MOST_BODY - len(body)))
            if self.rfile.read(2) != b"\r\n":
                break
            if not part:
                return bytes(body)
        raise _malformed("a chunk")

    def _read(self, size: int, most: int) -> bytes:
        if size > most:
            message = f"a request may hold at most {MOST_BODY >> 20} MiB"
            raise GatewayError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def _return(self, reply: Reply) -> bytes:
        """Send all of the reply but the mark of its end, which is returned."""
        has_body = self.command != "HEAD" and reply.status not in (204, 304)
        chunked = has_body and self.request_version == "HTTP/1.1"
        self.close_connection |= has_body and not chunked
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        if chunked:
            self.send_header("transfer-encoding", "chunked")
        if self.close_connection:
            self.send_header("connection", "close")
        self.end_headers()
        for part in reply.body:
            if has_body:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part) if chunked else part)
        return b"0\r\n\r\n" if chunked else b""

    def _fail(self, error: GatewayError) -> None:
        status, page = self._server.explain(summary(self.command or "", self.path), error)
        headers = [("content-type", "application/json")]
        headers += [("x-should-retry", "false")] if status < 500 else []
        self.wfile.write(self._return(Reply(status, headers, iter([json.dumps(page).encode()]))))

    def _hang_up(self, error: GatewayError) -> None:
        self.close_connection = True
        self._fail(error)
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER)
        deadline = time.monotonic() + _LINGER
        while time.monotonic() < deadline and self.connection.recv(wire.CHUNK):
            pass


def _malformed(what: str) -> GatewayError:
    return GatewayError(f"{what} is malformed", HTTPStatus.BAD_REQUEST)
