"""What a server does for workflows: it hands them events, and fires their deadlines."""

import logging
import time
from typing import Any

from harness.eventlog.store import EventStore, RunRow
from harness.flow import instances
from harness.flow.resources import Supervisor
from harness.insight import tracing
from harness.serve.bodies import BadRequest, Send
from sandbox.errors import InputError, JevboxError

_TICK = 1  # seconds


class Workflows:
    def __init__(self, store: EventStore) -> None:
        self._store, self._supervisor = store, Supervisor(tracing.attach)

    def send(self, run: RunRow, sent: Send) -> dict[str, Any]:
        store, supervisor = self._store, self._supervisor
        try:
            return instances.send(
                store, run.id, sent.event, sent.data, supervisor, id=sent.id, text=sent.text
            )
        except InputError as error:
            raise BadRequest(error) from error

    def keep_time(self) -> None:
        """Fire deadlines as they pass, until `stop`."""
        while not self._supervisor.stopping:
            try:
                instances.fire_due(self._store, self._supervisor)
            except (JevboxError, OSError) as error:
                logging.getLogger(__name__).warning("Deadlines could not be fired: %s", error)
            time.sleep(_TICK)

    def stop(self) -> None:
        """Cancel the work that instances are doing. `jevbox resume` continues it."""
        self._supervisor.stop()
