"""The only way out of a sandbox: an HTTP proxy on the host that passes listed hosts alone."""

import socket
from http import HTTPStatus
from ipaddress import ip_address

from sandbox.runtime.allowlist import Allowlist, is_public
from sandbox.runtime.relay import TIMEOUT, Connections, Exchange
from sandbox.runtime.spec import Connection, Spec

_MOST_CONNECTIONS = 64


class Proxy:
    def __init__(self, spec: Spec) -> None:
        self.allowlist = Allowlist(spec.network.allow)
        self._report = spec.on_connection or (lambda _: None)
        self._ask, self._tunnel = spec.attachments.ask_host, spec.tunnel
        self.connections = Connections(_MOST_CONNECTIONS)

    def serve(self, client: socket.socket) -> None:
        _Client(client, self)

    def dial(self, host: str, port: int, tunnelled: bool) -> socket.socket:
        """Connects, or raises PermissionError if that is not allowed. Reports it either way."""
        allowlist, how = self.allowlist, ""
        if not allowlist.lists(host, port) and self._ask and self._ask(host, port):
            allowlist, how = allowlist.plus(host, port), "approved when asked; "
        try:
            upstream, where = self._connect(allowlist, host, port, tunnelled)
        except OSError as error:
            allowed = not isinstance(error, PermissionError)
            self._report(Connection(host, port, allowed, f"{how}{error}"))
            raise
        try:
            self._report(Connection(host, port, True, f"{how}connected to {where}"))
        except BaseException:  # what cannot be logged does not pass
            upstream.close()
            raise
        return upstream

    def _connect(
        self, allowlist: Allowlist, host: str, port: int, tunnelled: bool
    ) -> tuple[socket.socket, str]:
        # Before any lookup, since a DNS query would itself carry data out.
        if not allowlist.lists(host, port):
            raise PermissionError(f"{host}:{port} is not listed in network.allow")
        failure: OSError
        try:
            rows = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            found, failure = [], error
        except UnicodeError as error:  # an empty or overlong label
            raise ConnectionError(f"{host} is not a host's name") from error
        else:
            found = [str(row[4][0]) for row in rows]
            failure = PermissionError(
                f"{host} resolves to {', '.join(found)}, which is not public. "
                "To reach it, list that address and port in network.allow too"
            )
        outside = all(is_public(ip_address(address)) for address in found)
        if tunnelled and outside and (upstream := self._tunnel(host, port)):
            return upstream, f"{host} through the host's proxy"
        for address in found:
            if allowlist.admits(address, port):
                try:  # the address that was checked, never the name again
                    return socket.create_connection((address, port), TIMEOUT), address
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
            upstream = self._proxy.dial(*self.destination(), self.command == "CONNECT")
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
