"""Starting a sandbox's services together, and again whenever they must be empty."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from sandbox.environment.building import Builder
from sandbox.environment.services import Service
from sandbox.errors import EngineError, SandboxLost
from sandbox.runtime import Channel, Spec, engine
from sandbox.runtime.sidecar import Sidecar
from sandbox.services import checks, images, servers

TIMEOUT = 120  # seconds
_POLL = 0.02
_TAIL = 2000


class Services:
    """Services that are checked and have their images. Getting those can take minutes."""

    def __init__(self, services: Sequence[Service], backend: str, builder: Builder) -> None:
        checks.check(services, backend)
        self._services, self._cancelled = services, builder.cancelled
        self._commands = [servers.command(service) for service in services]
        self._images = [images.choose(service, builder) for service in services]
        self._running: list[Sidecar] = []
        self._connections: bytes | None = None  # their count when the servers became ready

    def reset(self, spec: Spec, sandbox: Channel) -> None:
        """Have them running, empty, on the sandbox's loopback.

        Only a connection can change a server. If there was none since they started, they stay.
        """
        if self._connections and self._connections == _connections(sandbox):
            return
        self._connections = None

        def start(image: str, command: servers.Command) -> Sidecar:
            sidecar = Sidecar(spec, sandbox.container, image, *command, servers.WRITABLE)
            self._running.append(sidecar)
            return sidecar

        with ThreadPoolExecutor(len(self._services), "jevbox-service") as threads:
            list(threads.map(Sidecar.kill, self._running))
            self._running.clear()
            sidecars = list(threads.map(start, self._images, self._commands))
        deadline = time.monotonic() + TIMEOUT
        for service, sidecar in zip(self._services, sidecars, strict=True):
            self._wait(service, sidecar, deadline)
        self._connections = _connections(sandbox)

    def close(self) -> None:
        while self._running:
            self._running.pop().close()

    def _wait(self, service: Service, sidecar: Sidecar, deadline: float) -> None:
        with engine.session(f"start the service {service.image}") as api:
            while (code := sidecar.exit_code(api)) is None and time.monotonic() < deadline:
                if self._cancelled.wait(_POLL):
                    raise SandboxLost("The sandbox was closed while its services started.")
            if code == 0:
                return
            output = sidecar.tail(api, servers.LOG, _TAIL).strip()
        what = f"was not ready in {TIMEOUT} s" if code is None else "did not start"
        raise EngineError(
            f"The service {service.image} on port {service.port} {what}. Its output ends:\n"
            f"{output}\nCheck its image and variables, and the policy's `limits`."
        )


def _connections(sandbox: Channel) -> bytes | None:
    """The kernel's count of the TCP connections that were ever accepted on the loopback."""
    lines = (sandbox.read("/proc/1/net/snmp", 1 << 16) or b"").splitlines()
    table = [line.split() for line in lines if line.startswith(b"Tcp:")]
    return dict(zip(*table, strict=False)).get(b"PassiveOpens")
