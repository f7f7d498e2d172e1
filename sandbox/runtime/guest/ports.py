"""Making sockets on the sandbox's loopback for the host, which has no other way into it."""

from __future__ import annotations

import _thread
import ctypes
import socket

from . import wire

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


class Ports:
    def __init__(self) -> None:
        self._host = socket.socket(socket.AF_UNIX)
        self._host.connect(f"{wire.RUNTIME_FOLDER}/{wire.PORTS_SOCKET}")

    def offer(self, ports: list[int]) -> dict[str, str]:
        """Hands over a listener for each port. Returns the variables for port 0, the proxy's.

        None has an option for sharing, so no command can bind its port while the host holds it.
        """
        env = {}
        for port in ports:
            with socket.socket() as listener:
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                listener.bind((wire.ENDPOINTS, port))
                listener.listen(128)
                self._hand_over(listener)
                if not port:
                    url = "http://{}:{}".format(*listener.getsockname())
                    env = dict.fromkeys(_PROXY_VARIABLES, url)
        return env

    def supply(self) -> None:
        """From now on, answers each request with an unconnected socket, on a thread."""
        _thread.stack_size(1 << 18)  # it counts towards the memory limit
        _thread.start_new_thread(self._supply, ())

    def _supply(self) -> None:
        for version in iter(lambda: self._host.recv(1), b""):
            try:
                with socket.socket(socket.AF_INET6 if version == b"6" else socket.AF_INET) as made:
                    self._hand_over(made)
            except OSError as error:
                self._host.send(str(error).encode())

    def _hand_over(self, made: socket.socket) -> None:
        descriptor = bytes(ctypes.c_int(made.fileno()))
        self._host.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)])
