"""Running commands: a backend starts the guest, our PID 1 in a container, and gives a channel."""

from typing import Protocol

from sandbox.errors import InputError
from sandbox.runtime.attachments import Attachments, Mount
from sandbox.runtime.channel import Channel
from sandbox.runtime.result import CommandResult, Reverted
from sandbox.runtime.spec import Connection, Spec, stage_owner

__all__ = [
    "Attachments",
    "Backend",
    "Channel",
    "CommandResult",
    "Connection",
    "Mount",
    "Reverted",
    "Spec",
    "backend",
    "stage_owner",
]


class Backend(Protocol):
    """A module that starts the guest in some kind of isolation."""

    def start(self, spec: Spec) -> Channel: ...


def backend(name: str) -> Backend:
    if name == "docker":
        from sandbox.runtime import container

        return container
    if name == "bwrap":
        from sandbox.runtime import bwrap

        return bwrap
    raise InputError(f"There is no backend called {name!r}. Use docker or bwrap.")
