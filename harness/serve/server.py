"""Serving the app on loopback, and stopping without losing a run."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from harness.flow import instances
from harness.flow.resources import Supervisor
from harness.insight import tracing
from harness.serve.app import create_app
from harness.serve.client_limits import ClientLimits
from harness.serve.pool import Pool
from sandbox.errors import InputError, JevboxError

_TICK = 1  # seconds between looks for a workflow's deadline


class Server(uvicorn.Server):
    """Takes connections from its making, and answers them from `run` until `stop`."""

    def __init__(
        self, pool: Pool, token: str, limits: ClientLimits | None = None, port: int = 0
    ) -> None:
        self.pool, self._flows = pool, Supervisor(tracing.attach)
        super().__init__(
            uvicorn.Config(
                create_app(pool, self._flows, token, limits),
                log_config=None,
                access_log=False,
                ws="none",
                proxy_headers=False,
                timeout_keep_alive=600,  # an agent may think for minutes between two calls
                timeout_graceful_shutdown=5,
            )
        )
        self._keeps_time = limits is not None  # a viewer sets nothing in motion by itself
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. --port 0 takes a free one."
            ) from error
        # asyncio leaves this off for a socket it is handed, which adds 40 ms to each answer.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        if self._keeps_time:
            threading.Thread(target=self._keep_time, daemon=True).start()
        super().run([self._socket])

    def stop(self) -> None:
        """For any thread, and for signal handlers."""
        self.should_exit = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the caller's

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # These come first, so that calls in flight get their answers.
        self._flows.stop()
        await asyncio.to_thread(self.pool.close)
        await super().shutdown(sockets)

    def _keep_time(self) -> None:
        """Fire the deadlines of workflows as they pass, until the server shuts down."""
        while not self._flows.stopping:
            try:
                instances.fire_due(self.pool.store, self._flows)
            except (JevboxError, OSError) as error:
                logging.getLogger(__name__).warning("Deadlines could not be fired: %s", error)
            time.sleep(_TICK)
