"""The only way out of a sandbox: an HTTP proxy on the host that passes listed hosts alone.

The sandbox has no network. Before any command runs, its guest listens on a loopback port there
and hands that socket over a unix socket, so the proxy accepts the commands' connections itself.
"""

import socket
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path

from sandbox.errors import EngineError
from sandbox.runtime.allowlist import Allowlist
from sandbox.runtime.guest import wire
from sandbox.runtime.relay import TIMEOUT, Connections, Exchange, listen, receive_socket
from sandbox.runtime.spec import Connection

_MOST_CONNECTIONS = 64
_LOCAL = ("localhost", "127.0.0.1", "::1")


class Proxy:
    def __init__(
        self, allow: Iterable[str], report: Callable[[Connection], None] | None, folder: Path
    ) -> None:
        self._allowlist = Allowlist(allow)
        self._report = report or (lambda _: None)
        self.connections = Connections(_MOST_CONNECTIONS)
        self._path = folder / wire.PROXY_SOCKET
        try:
            self._server = listen(self._path)
        except OSError as error:
            raise EngineError(
                f"`network.allow` needs a unix socket in {folder}: {error}"
            ) from error

    @property
    def env(self) -> dict[str, str]:
        """A loopback name means the sandbox itself, unless it is listed: then it means the host."""
        direct = ",".join(host for host in _LOCAL if host not in self._allowlist.hosts)
        return {"no_proxy": direct, "NO_PROXY": direct}

    def start(self) -> None:
        """Takes the socket that the guest has offered, and serves on it."""
        self._server.settimeout(TIMEOUT)
        with self._server, self._server.accept()[0] as guest:
            listener = receive_socket(guest)
        self._path.unlink()
        self.connections.serve(listener, lambda client: _Client(client, self))

    def close(self) -> None:
        self._server.close()
        self.connections.close()

    def dial(self, host: str, port: int) -> socket.socket:
        """Connects, or raises PermissionError if that is not allowed. Reports it either way."""
        try:
            upstream = self._connect(host, port)
        except OSError as error:
            self._report(Connection(host, port, not isinstance(error, PermissionError), str(error)))
            raise
        try:
            self._report(Connection(host, port, True, f"connected to {upstream.getpeername()[0]}"))
        except BaseException:  # what cannot be logged does not pass
            upstream.close()
            raise
        return upstream

    def _connect(self, host: str, port: int) -> socket.socket:
        # Before any lookup, since a DNS query would itself carry data out.
        if not self._allowlist.lists(host, port):
            raise PermissionError(f"{host}:{port} is not listed in network.allow")
        found = [str(row[4][0]) for row in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        failure: OSError = PermissionError(
            f"{host} resolves to {', '.join(found)}, which is not public. "
            "To reach it, list that address and port in network.allow too"
        )
        for address in found:
            if self._allowlist.admits(address, port):
                try:  # the address that was checked, never the name again
                    return socket.create_connection((address, port), TIMEOUT)
                except OSError as error:
                    failure = ConnectionError(f"cannot reach {host}:{port}: {error}")
        raise failure


class _Client(Exchange):
    """One client's connection. Its first request decides where all of it goes."""

    def __init__(self, client: socket.socket, proxy: Proxy) -> None:
        self._proxy = proxy
        super().__init__(client)

    def do_CONNECT(self) -> None:
        try:
            upstream = self._proxy.dial(*self.destination())
        except ValueError:
            self.send_error(HTTPStatus.BAD_REQUEST, explain="expected an http:// URL or CONNECT")
        except PermissionError as error:
            self.send_error(HTTPStatus.FORBIDDEN, explain=str(error))
        except OSError as error:
            self.send_error(HTTPStatus.BAD_GATEWAY, explain=str(error))
        else:
            with self._proxy.connections.holding(upstream):
                self.pass_to_server(upstream)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT
