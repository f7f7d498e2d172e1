"""A sandbox's background commands: their numbers, their limit, and the wait for each to listen."""

import itertools
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from sandbox.errors import InputError
from sandbox.runtime import Channel, Spec
from sandbox.runtime.background import BackgroundCommand, BackgroundStatus

MOST = 3  # each has the policy's limits to itself
WAIT = 5.0  # seconds
_POLL = 0.05
_SETTLE = 0.2  # a server says that it is listening just after it begins to
_LISTENER = re.compile(rb":([0-9A-F]{4}) 0+:0000 0A ")


class BackgroundCommands:
    """A command is listed from its start until a status has said that it ended."""

    def __init__(self, spec: Spec, sandbox: Channel) -> None:
        self._spec, self._sandbox = spec, sandbox
        self._ids = itertools.count(1)
        self._commands: dict[int, BackgroundCommand] = {}
        self.interrupted = threading.Event()  # ends the wait in `start`

    @property
    def listed(self) -> dict[int, str]:
        return {each.id: each.text for each in list(self._commands.values())}

    def start(self, command: str | Sequence[str], text: str, wait: float) -> BackgroundStatus:
        if not self._sandbox.container:
            raise InputError(
                "Background commands need the docker backend. "
                "Here, start a server and its client in the same command."
            )
        self.interrupted.clear()
        for id in [id for id, other in self.listed.items() if other == text]:
            self.check(id, stop=True)
        if sum(not each.done.is_set() for each in self._commands.values()) >= MOST:
            raise InputError(f"Only {MOST} background commands can run. Stop one: {self._named()}")
        before = self._listening()
        started = BackgroundCommand(
            self._spec, self._sandbox.container, next(self._ids), command, text
        )
        self._commands[started.id] = started
        deadline, ports = time.monotonic() + wait, set[int]()
        while not (ports or self.interrupted.is_set() or time.monotonic() >= deadline):
            if started.done.wait(_POLL):
                break
            if ports := self._listening() - before:
                started.done.wait(_SETTLE)
        return replace(self.check(started.id), ports=tuple(sorted(ports)))

    def check(self, id: int, stop: bool = False) -> BackgroundStatus:
        if id not in self._commands:
            raise InputError(f"There is no background command {id}. Running: {self._named()}")
        if stop:
            self._commands[id].stop()
        status = self._commands[id].status()
        if status.ended:
            del self._commands[id]
        return status

    def ended(self) -> list[BackgroundStatus]:
        return [self.check(id) for id in self.listed if self._commands[id].done.is_set()]

    def close(self) -> None:
        for id in self.listed:
            self.check(id, stop=True)

    def _named(self) -> str:
        return ", ".join(f"{id} (`{text[:100]}`)" for id, text in self.listed.items()) or "none"

    def _listening(self) -> set[int]:
        """The TCP ports that are open on the loopback. The kernel lists those first."""
        tables = (self._sandbox.read(f"/proc/1/net/{name}", 1 << 16) for name in ("tcp", "tcp6"))
        rows = (_LISTENER.findall(table or b"") for table in tables)
        return {int(port, 16) for ports in rows for port in ports}
