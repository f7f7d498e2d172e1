"""What the host's proxies and ports share: accepting clients, and relaying their bytes."""

import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sandbox.runtime.guest import wire
from sandbox.workspace.folder import opened

TIMEOUT = 30.0  # for a request's head, and for connecting; a tunnel may then idle
_RETRY = 0.05
FOR_THE_PROXY = {"host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"}


class Connections:
    """A proxy's open sockets, each client on a thread of its own."""

    def __init__(self, most_clients: int) -> None:
        self._slots = threading.Semaphore(most_clients)
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._closed = False

    def serve(self, listener: socket.socket, handle: Callable[[socket.socket], object]) -> None:
        with self._lock:  # now, so that no `close` can return with the port still taken
            self._sockets.add(listener)
        threading.Thread(target=self._accept, args=[listener, handle], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in self._sockets:
                _shut(connection)

    @contextmanager
    def holding(self, connection: socket.socket) -> Iterator[None]:
        """Closes a socket after the block. `close` wakes whoever is blocked on it."""
        with connection, suppress(OSError):
            with self._lock:
                self._sockets.add(connection)
                if self._closed:
                    _shut(connection)
            try:
                yield
            finally:
                with self._lock:
                    self._sockets.discard(connection)

    def _accept(self, listener: socket.socket, handle: Callable[[socket.socket], object]) -> None:
        with self.holding(listener):
            while self._slots.acquire() and not self._closed:
                try:
                    client = listener.accept()[0]
                    threading.Thread(target=self._serve, args=[client, handle], daemon=True).start()
                except (OSError, RuntimeError):  # out of descriptors or threads, or closed
                    # Giving up would free the port, for a command to take over.
                    self._slots.release()
                    time.sleep(0 if self._closed else _RETRY)

    def _serve(self, client: socket.socket, handle: Callable[[socket.socket], object]) -> None:
        try:
            with self.holding(client):
                handle(client)
        finally:
            self._slots.release()


class Exchange(BaseHTTPRequestHandler):
    """One client's connection. Creating it serves it."""

    timeout = TIMEOUT
    disable_nagle_algorithm = True
    error_content_type = "text/plain; charset=utf-8"
    error_message_format = "jevbox proxy: %(explain)s.\n"

    def __init__(self, client: socket.socket) -> None:
        no_server: Any = None
        super().__init__(client, ("sandbox", 0), no_server)

    def destination(self) -> tuple[str, int]:
        """The host and port that the request is for. Raises ValueError if it names none."""
        url = urlsplit(f"//{self.path}" if self.command == "CONNECT" else self.path)
        host, port = url.hostname or "", url.port or (80 if url.scheme else 0)
        is_name = re.fullmatch(r"[a-z0-9_.:-]{1,253}", host)
        if url.scheme not in ("http", "") or not port or not is_name:
            raise ValueError(self.path)
        return host, port

    def pass_to_server(self, server: socket.socket) -> None:
        """Send the request, and all that follows it, to its destination."""
        if self.command == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            server.sendall(self._head(self.target(), []))
        self._relay(server)

    def pass_to_proxy(self, proxy: socket.socket, authorization: str | None) -> None:
        """Send the request, and all that follows it, to another proxy."""
        login = [f"Proxy-Authorization: {authorization}"] if authorization else []
        proxy.sendall(self._head(self.path, login))
        self._relay(proxy)

    def target(self) -> str:
        """The request's path and query."""
        url = urlsplit(self.path)
        return (url.path or "/") + (f"?{url.query}" if url.query else "")

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing goes to stderr."""

    def _head(self, target: str, more: list[str]) -> bytes:
        tunnel = self.command == "CONNECT"
        lines = [
            f"{self.command} {target} {self.request_version}",
            f"Host: {self.path if tunnel else urlsplit(self.path).netloc.rpartition('@')[2]}",
            # The client's next request may be for another host.
            *([] if tunnel else ["Connection: close"]),
            *more,
            *(f"{k}: {v}" for k, v in self.headers.items() if k.lower() not in FOR_THE_PROXY),
        ]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")

    def _relay(self, upstream: socket.socket) -> None:
        self.close_connection = True
        splice(self.connection, self.rfile.read1, upstream)  # type: ignore[attr-defined,unused-ignore]


def splice(client: socket.socket, read: Callable[[int], bytes], server: socket.socket) -> None:
    """Relay both ways until the server has finished. `read` gives the client's bytes."""

    def send() -> None:
        with suppress(OSError):
            while data := read(wire.CHUNK):
                server.sendall(data)
        _shut(server, socket.SHUT_WR)

    for connection in (client, server):
        connection.settimeout(None)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    try:
        while data := server.recv(wire.CHUNK):
            client.sendall(data)
    finally:
        _shut(client)
        _shut(server)
        sender.join()


def listen(path: Path, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    """Listen on a unix socket that any user of a container may connect to."""
    # A socket's path may be only 108 bytes long, so it is named through its open folder.
    server = socket.socket(socket.AF_UNIX, kind)
    try:
        with opened(path.parent, os.O_RDONLY | os.O_DIRECTORY) as folder:
            server.bind(f"/proc/self/fd/{folder}/{path.name}")
        path.chmod(0o666)
        server.listen()
    except OSError:
        server.close()
        raise
    return server


def receive_socket(channel: socket.socket) -> socket.socket:
    """Take the socket that a container hands over, or raise with the reason that it gives."""
    channel.settimeout(4 * TIMEOUT)
    message, descriptors, _, _ = socket.recv_fds(channel, 1024, 1)
    if not descriptors:
        raise ConnectionError(message.decode(errors="replace") or "the container hung up")
    received = socket.socket(fileno=descriptors[0])
    received.set_inheritable(False)
    received.setblocking(True)
    return received


def _shut(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with suppress(OSError):
        connection.shutdown(how)
