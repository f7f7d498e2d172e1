"""Reaching a listed host through the host's own proxy."""

import os
import socket
from http import HTTPStatus

from sandbox.errors import InputError
from sandbox.gateway.origins import Origin, proxy_for
from sandbox.runtime.relay import TIMEOUT

_LONGEST_HEAD = 1 << 16


def tunnel(host: str, port: int) -> socket.socket | None:
    """A connection through the proxy for `host`. None if it has none that speaks plain HTTP.

    The proxy is given the name. A company's often has the only outside DNS, and rules by name.
    """
    try:
        proxy = proxy_for(Origin("https", host, port), os.environ)
    except InputError:
        return None
    if not (proxy and (place := Origin.of(proxy.url))):
        return None
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = [f"{name}: {value}" for name, value in {"Host": target, **proxy.headers}.items()]
    try:
        connection = socket.create_connection((place.host, place.port), TIMEOUT)
    except OSError as error:
        raise ConnectionError(f"the host's proxy {proxy.url} is down: {error}") from None
    try:
        connection.sendall("\r\n".join([f"CONNECT {target} HTTP/1.1", *headers, "", ""]).encode())
        if (status := _status(connection)) != HTTPStatus.OK:
            raise ConnectionError(f"the host's proxy {proxy.url} answered {status} for {target}")
    except BaseException:
        connection.close()
        raise
    return connection


def _status(connection: socket.socket) -> int:
    """Reads a byte at a time, since the server's first words may follow the proxy's."""
    head = bytearray()
    while not head.endswith((b"\n\r\n", b"\n\n")) and len(head) < _LONGEST_HEAD:
        if not (byte := connection.recv(1)):
            break
        head += byte
    if not (head.startswith(b"HTTP/1.") and head[9:12].isdigit()):
        raise ConnectionError("the host's proxy gave no HTTP answer")
    return int(head[9:12])
