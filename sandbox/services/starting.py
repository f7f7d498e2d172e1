"""Starting a sandbox's services together, and waiting until each is ready."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from sandbox.environment.building import Builder
from sandbox.environment.services import Service
from sandbox.errors import EngineError, SandboxLost
from sandbox.runtime import Spec, engine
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

    @contextmanager
    def running(self, spec: Spec, sandbox: str) -> Iterator[None]:
        """Run them, empty, on the loopback of the container `sandbox`."""
        with ExitStack() as stack:

            def start(image: str, command: servers.Command) -> Sidecar:
                sidecar = Sidecar(spec, sandbox, image, *command, servers.WRITABLE)
                stack.callback(sidecar.close)
                return sidecar

            with ThreadPoolExecutor(len(self._services), "jevbox-service") as threads:
                sidecars = list(threads.map(start, self._images, self._commands))
            deadline = time.monotonic() + TIMEOUT
            for service, sidecar in zip(self._services, sidecars, strict=True):
                self._wait(service, sidecar, deadline)
            yield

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
