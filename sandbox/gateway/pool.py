"""Connections to one server, through the host's proxy, kept open between requests."""

import http.client
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sandbox.gateway.origins import HostProxy, Origin
from sandbox.runtime.guest import wire
from sandbox.runtime.relay import TIMEOUT

CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
FAILURES = (OSError, http.client.HTTPException)

_SILENCE = 900  # seconds that a server may take over its next byte: a model may think for long
_FRESH = 60  # seconds. A firewall may forget a connection that idles for longer, and tell no one


class Unreachable(ConnectionError):
    """No connection could be made, so the request was not sent."""


def trusting(authorities: Iterable[Path]) -> ssl.SSLContext:
    """A client's TLS settings that trust these files and folders, and the system's own."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # a company's CA often fails it
    for path in authorities:
        with suppress(OSError):
            context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
    return context


@dataclass
class Response:
    """A server's response, whose body has yet to be read."""

    head: http.client.HTTPResponse
    connection: socket.socket
    whole: bool = False

    def parts(self) -> Iterator[bytes]:
        """The body, as it comes. Raises one of FAILURES if it is cut short."""
        while part := self.head.read1(wire.CHUNK):
            yield part
        if self.head.length:
            raise http.client.IncompleteRead(b"")
        self.whole = True

    def cut(self) -> None:
        """Hang up, from any thread."""
        _shut(self.connection)


class Pool:
    """For any thread. It sends each path exactly as it is given, and follows no redirect."""

    def __init__(
        self, origin: Origin, proxy: HostProxy | None, trust: Callable[[], ssl.SSLContext]
    ) -> None:
        self._origin, self._proxy, self._trust = origin, proxy, trust
        self._lock = threading.Lock()
        self._idle: list[tuple[float, http.client.HTTPConnection]] = []
        self._busy: set[socket.socket] = set()
        self._closed = False

    @contextmanager
    def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> Iterator[Response]:
        """Raises one of FAILURES if no response comes."""
        if self._proxy and self._origin.scheme == "http":
            target = f"http://{self._origin.authority}{target}"
            headers = {**headers, **self._proxy.headers}

        def send(connection: http.client.HTTPConnection) -> Response:
            used = connection.sock
            with self._lock:
                self._busy.add(used)
            try:
                if self._closed:
                    raise Unreachable("jevbox is stopping")
                connection.request(method, target, body or None, headers)
                if (head := connection.getresponse()).status < 200:  # the real one would follow
                    raise http.client.BadStatusLine(f"unexpected status {head.status}")
                return Response(head, used)
            except BaseException:
                self._release(connection, used, keep=False)
                raise

        response = None
        if connection := self._reuse():
            # The server may hang up at this very moment. Only what is safe to repeat is repeated.
            with suppress(*([ConnectionError] if method in ("GET", "HEAD") else [])):
                response = send(connection)
        if not (connection and response):
            response = send(connection := self._connect())
        try:
            with response.head:
                yield response
        finally:
            self._release(connection, response.connection, keep=response.whole)

    def close(self) -> None:
        """Hang up on the server, and so wake whoever waits for it."""
        with self._lock:
            self._closed = True
            for busy in self._busy:
                _shut(busy)
            while self._idle:
                self._idle.pop()[1].close()

    def _connect(self) -> http.client.HTTPConnection:
        origin, proxy = self._origin, self._proxy
        _, host, port = (Origin.of(proxy.url) if proxy else None) or origin
        if origin.scheme == "http":
            connection = http.client.HTTPConnection(host, port, TIMEOUT)
        else:
            trust = self._trust()
            connection = http.client.HTTPSConnection(host, port, timeout=TIMEOUT, context=trust)
            if proxy:
                connection.set_tunnel(origin.host, origin.port, proxy.headers)
        try:
            connection.connect()
        except (*FAILURES, UnicodeError) as error:
            connection.close()
            raise Unreachable(error) from error
        connection.sock.settimeout(_SILENCE)
        return connection

    def _reuse(self) -> http.client.HTTPConnection | None:
        with self._lock:
            while self._idle:
                since, connection = self._idle.pop()
                hung_up = select.poll()
                hung_up.register(connection.sock, select.POLLIN)
                if time.monotonic() - since < _FRESH and not hung_up.poll(0):
                    return connection
                connection.close()
        return None

    def _release(
        self, connection: http.client.HTTPConnection, used: socket.socket, keep: bool
    ) -> None:
        with self._lock:
            self._busy.discard(used)
            if keep and connection.sock and not self._closed:
                self._idle.append((time.monotonic(), connection))
            else:
                connection.close()


def _shut(connection: socket.socket) -> None:
    # A TLS socket's own method would drop its encryption under the thread that is using it.
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
