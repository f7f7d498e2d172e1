"""The byte stream to a guest, cut into frames. Nothing that comes from it is trusted."""

import socket
import threading
import time
from typing import Protocol

from sandbox.errors import SandboxLost
from sandbox.runtime.guest import wire

TICK = 0.1


class Started(Protocol):
    """A guest, as its backend has started it."""

    socket: socket.socket

    def unwrap(self, received: bytes) -> bytes:
        """The part of what came over the socket that is the guest's stdout."""

    def stderr_tail(self) -> str:
        """The end of the guest's stderr."""

    def kill(self) -> None:
        """Ends the guest by force, and returns once nothing in the sandbox runs."""

    def release(self) -> None:
        """Cleans up after a guest that has ended every process and is exiting."""


class FrameStream:
    """The frames to and from a guest. Any thread may send; one at a time may receive."""

    def __init__(self, guest: Started) -> None:
        self._guest = guest
        self._received = bytearray()
        self.sending = threading.RLock()
        guest.socket.settimeout(TICK)

    def send(self, *frames: tuple[bytes, bytes], deadline: float) -> None:
        parts = (part for kind, body in frames for part in (wire.header(kind, len(body)), body))
        unsent = memoryview(b"".join(parts))
        with self.sending:
            while unsent:
                try:
                    unsent = unsent[self._guest.socket.send(unsent) :]
                except TimeoutError:
                    check_deadline(deadline)
                except OSError as error:
                    raise self._gone() from error

    def receive(self, deadline: float) -> tuple[bytes, bytes] | None:
        """The next frame, or None if one TICK has brought none."""
        if frame := self._take():
            return frame
        try:
            data = self._guest.socket.recv(wire.CHUNK)
        except TimeoutError:
            check_deadline(deadline)
            return None
        except OSError as error:
            raise self._gone() from error
        if not data:
            raise self._gone()
        self._received += self._guest.unwrap(data)
        return self._take()

    def _take(self) -> tuple[bytes, bytes] | None:
        if len(self._received) < wire.HEADER:
            return None
        end = wire.HEADER + int.from_bytes(self._received[1 : wire.HEADER], "big")
        if end > wire.HEADER + wire.CHUNK:
            raise garbled()
        if len(self._received) < end:
            return None
        frame = bytes(self._received[:1]), bytes(self._received[wire.HEADER : end])
        del self._received[:end]
        return frame

    def _gone(self) -> SandboxLost:
        words = self._guest.stderr_tail().strip()
        return SandboxLost(
            "The sandbox stopped: it was removed, or ran out of memory."
            if not words
            else f"The sandbox stopped, saying: {words!r}"
        )


def garbled() -> SandboxLost:
    return SandboxLost("The sandbox sent something that makes no sense, so it was stopped.")


def check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise SandboxLost("The sandbox did not answer in time, so it was stopped.")
