"""What a server does for workflows: it hands them events, and fires their deadlines."""

import logging
import threading
from typing import Any
from weakref import WeakSet

from harness.eventlog.store import EventStore, RunRow
from harness.flow import instances
from harness.flow.definition import Flow
from harness.flow.instances import FlowResources
from harness.insight import tracing
from harness.serve.bodies import BadRequest, Send
from sandbox.errors import InputError, JevboxError

_TICK = 1  # seconds


class Workflows:
    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._crews: WeakSet[FlowResources] = WeakSet()
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def send(self, run: RunRow, sent: Send) -> dict[str, Any]:
        try:
            return instances.send(
                self._store,
                run.id,
                sent.event,
                sent.data,
                id=sent.id,
                text=sent.text,
                hire=self._hire,
            )
        except InputError as error:
            raise BadRequest(error) from error

    def keep_time(self) -> None:
        """Fire deadlines as they pass, until `stop`."""
        while not self._stopped.is_set():
            try:
                instances.fire_due(self._store, hire=self._hire)
            except (JevboxError, OSError) as error:
                logging.getLogger(__name__).warning("Deadlines could not be fired: %s", error)
            self._stopped.wait(_TICK)

    def stop(self) -> None:
        """Cancel the work that instances are doing. `jevbox resume` goes on with it."""
        self._stopped.set()
        with self._lock:
            for crew in self._crews:
                crew.stop()

    def _hire(self, definition: Flow) -> FlowResources:
        crew = FlowResources(definition, tracing.attach)
        with self._lock:
            self._crews.add(crew)
            if self._stopped.is_set():  # its request came in just as the server was stopping
                crew.stop()
        return crew
