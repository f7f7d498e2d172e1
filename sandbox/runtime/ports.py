"""The host's side of a sandbox's ports: its endpoints, its proxy, and those that it publishes.

The sandbox has no network. Before any command runs, its guest listens on loopback ports there and
hands those sockets over a unix socket, so the host accepts the commands' connections itself.
"""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from sandbox.errors import EngineError, InputError
from sandbox.runtime.guest import wire
from sandbox.runtime.proxy import Proxy
from sandbox.runtime.relay import TIMEOUT, Connections, listen, receive_socket, splice
from sandbox.runtime.spec import Spec

_MOST_CLIENTS = 64  # of each port, so that a crowd at one cannot shut out another's clients
_MOST_VISITORS = 256  # a browser keeps many connections open
_LOCAL = ("localhost", "127.0.0.1", "::1")

Handler = Callable[[socket.socket], object]


class Ports:
    def __init__(self, spec: Spec, folder: Path) -> None:
        attached = spec.attachments
        self._served: dict[int, tuple[Connections, Handler]] = {
            port: (Connections(_MOST_CLIENTS), handle)
            for port, handle in attached.endpoints.items()
        }
        self._proxy: Proxy | None = None
        if spec.network.allow or attached.ask_host:
            self._proxy = Proxy(spec)
            self._served[0] = self._proxy.connections, self._proxy.serve
        self._path = folder / wire.PORTS_SOCKET
        self._asking = threading.Lock()
        with ExitStack() as undo:
            self._published = {
                port: undo.enter_context(_listen_on_host(port))
                for port in dict.fromkeys(attached.publish)
            }
            try:
                self._server = undo.enter_context(listen(self._path))
            except OSError as error:
                raise EngineError(
                    f"`network`, agents and published ports need a unix socket in {folder}: {error}"
                ) from error
            self._undo = undo.pop_all()

    @property
    def wanted(self) -> list[int]:
        """The ports for the guest to listen on. 0 is the proxy's, which may be any."""
        return list(self._served)

    def env(self, given: Mapping[str, str]) -> dict[str, str]:
        """A loopback name means the sandbox itself, unless it is listed: then it means the host."""
        if self._proxy:
            direct = [host for host in _LOCAL if host not in self._proxy.allowlist.hosts]
        else:
            direct = [given.get("no_proxy") or given.get("NO_PROXY") or ",".join(_LOCAL)]
        return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join([*direct, wire.ENDPOINTS]))

    def start(self) -> None:
        """Takes the sockets that the guest has offered, and serves on them."""
        self._server.settimeout(TIMEOUT)
        with self._server:
            self._guest = self._undo.enter_context(self._server.accept()[0])
        self._path.unlink()
        for connections, handle in self._served.values():
            self._undo.callback(connections.close)
            connections.serve(receive_socket(self._guest), handle)
        for port, listener in self._published.items():
            visitors = self._undo.enter_context(closing(Connections(_MOST_VISITORS)))
            visitors.serve(listener, partial(self._pass_in, port, visitors))

    def close(self) -> None:
        """Once this returns, the published ports are free."""
        self._undo.close()

    def _pass_in(self, port: int, visitors: Connections, client: socket.socket) -> None:
        """Neither address is that of the endpoints and the proxy, so no port can lead to those."""
        for version, address in ((b"4", "127.0.0.1"), (b"6", "::1")):
            with suppress(OSError), visitors.holding(inside := self._socket_inside(version)):
                inside.settimeout(TIMEOUT)
                inside.connect((address, port))
                with suppress(OSError):
                    splice(client, client.recv, inside)
                return

    def _socket_inside(self, version: bytes) -> socket.socket:
        with self._asking:
            self._guest.sendall(version)
            return receive_socket(self._guest)


def _listen_on_host(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = (error.strerror or str(error)).partition(" (")[0]
        raise InputError(
            f"Cannot publish port {port} on 127.0.0.1: {why}. Free it, or choose another."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
