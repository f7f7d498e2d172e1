"""One background command: a container beside a sandbox, and a thread that collects its output."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sandbox.errors import JevboxError, SandboxLost
from sandbox.policy.rules import Network
from sandbox.runtime import container
from sandbox.runtime.attachments import Attachments
from sandbox.runtime.guest import wire
from sandbox.runtime.result import Clip, CommandResult
from sandbox.runtime.spec import Spec

_KEPT = 1 << 20  # bytes of unread output
_PACE = 2 << 20  # bytes a second. A faster writer waits, so that it cannot keep the host busy


@dataclass(frozen=True)
class BackgroundStatus:
    id: int
    command: str
    output: str  # both streams, since the last status
    ended: CommandResult | None  # None while it runs. Its own output is empty
    ports: tuple[int, ...] = ()  # those that began to listen while it started


class BackgroundCommand:
    """Starts at once. It goes when it exits, on `stop`, or when this process dies."""

    def __init__(
        self, spec: Spec, sandbox: str, id: int, command: str | Sequence[str], text: str
    ) -> None:
        self.id, self.text = id, text
        self.done = threading.Event()
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._unread = Clip(_KEPT)
        self._ended: CommandResult | None = None
        self._channel = container.start(_beside(spec, sandbox))
        threading.Thread(
            target=self._run, args=[command], name="jevbox-background", daemon=True
        ).start()

    def status(self) -> BackgroundStatus:
        with self._lock:
            output, self._unread = bytes(self._unread), Clip(_KEPT)
            return BackgroundStatus(
                self.id, self.text, output.decode(errors="replace"), self._ended
            )

    def stop(self) -> None:
        """Returns once its processes are dead and its ports are free."""
        self._stopping.set()
        self._channel.close()
        self.done.wait()

    def _run(self, command: str | Sequence[str]) -> None:
        result = CommandResult(137)
        try:
            with self._channel as channel:
                result = channel.run(
                    command, timeout=float("inf"), max_output=0, on_output=self._collect
                )
        except SandboxLost:  # its message would speak of the sandbox, which may be well
            result = replace(result, limit="Its container was removed, or ran out of memory.")
        except JevboxError as error:
            result = replace(result, limit=str(error))
        finally:
            with self._lock:
                self._ended = CommandResult(
                    result.exit_code,
                    interrupted=result.interrupted,
                    seconds=result.seconds,
                    limit=result.limit,
                    left_running=result.left_running,
                )
            self.done.set()

    def _collect(self, data: bytes) -> None:
        with self._lock:
            self._unread.add(data)
        self._stopping.wait(len(data) / _PACE)


def _beside(spec: Spec, sandbox: str) -> Spec:
    """The sandbox's image, user, variables and limits, with a read-only stage, and nothing else."""
    mounts = [m for m in spec.mounts if m.target == wire.WORKSPACE or not m.writable]
    return replace(
        spec,
        mounts=[replace(mount, writable=False) for mount in mounts],
        network=Network(),
        attachments=Attachments(),
        beside=sandbox,
    )
