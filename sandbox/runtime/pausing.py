"""Having the guest stop a running command's processes, from a thread other than the command's."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from sandbox.errors import SandboxLost
from sandbox.runtime.guest import wire
from sandbox.runtime.stream import FrameStream, check_deadline

_PATIENCE = 60.0
_POLL = 0.001
_MOST_HELD = 64 << 20  # bytes of output, read ahead of a slow listener
_FRAME_COST = 128


class Pauses:
    """Shares a command's frames between its thread and one that waits for the guest's STOPPED.

    That answer comes behind the command's output. If the command's thread is busy in a listener,
    the waiting one reads on, and holds the output for it.
    """

    def __init__(self, stream: FrameStream) -> None:
        self._stream = stream
        self.lock = threading.RLock()  # held through a pause, and to start a command
        self.running = False
        self._reading = threading.Lock()
        self._stopped = threading.Event()
        self._held: deque[tuple[bytes, bytes]] = deque()
        self._held_bytes = 0
        self._failure: SandboxLost | None = None

    def receive(self, deadline: float) -> tuple[bytes, bytes] | None:
        """The command's next frame, or None if there is none yet."""
        with self._reading:
            if self._failure:
                raise self._failure
            if not self._held:
                return self._read(deadline)
            self._held_bytes -= len(self._held[0][1]) + _FRAME_COST
            return self._held.popleft()

    def finish(self) -> None:
        """The command has ended. Waits for a pause under way, which may be owed its answer."""
        self.running = False
        with self.lock:
            pass

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self.lock:
            if not self.running:
                yield
                return
            self._stop()
            try:
                yield
            finally:
                self._stream.send((wire.CONTINUE, b""), deadline=time.monotonic() + _PATIENCE)

    def _stop(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        self._stopped.clear()
        try:
            self._stream.send((wire.STOP, b""), deadline=deadline)
            while not self._stopped.wait(0 if self._read_ahead(deadline) else _POLL):
                check_deadline(deadline)
        except BaseException as error:  # the stream is out of step, so the command must fail too
            lost = SandboxLost("A checkpoint was cut short, so the sandbox was stopped.")
            self._failure = error if isinstance(error, SandboxLost) else lost
            raise

    def _read_ahead(self, deadline: float) -> bool:
        if self._held_bytes > _MOST_HELD or not self._reading.acquire(blocking=False):
            return False
        try:
            if not self._stopped.is_set() and (frame := self._read(deadline)):
                self._held.append(frame)
                self._held_bytes += len(frame[1]) + _FRAME_COST
        finally:
            self._reading.release()
        return True

    def _read(self, deadline: float) -> tuple[bytes, bytes] | None:
        frame = self._stream.receive(deadline)
        if frame and frame[0] == wire.STOPPED:
            self._stopped.set()
            return None
        return frame
