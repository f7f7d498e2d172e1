"""A driver's input: a command's standard input, or a patch. It is a file in the run's folder."""

from harness.eventlog.log import Log
from harness.eventlog.state import RunState
from harness.eventlog.store import storage
from sandbox.errors import InputError


def save_input(log: Log[RunState], data: bytes) -> None:
    with storage(log.store.home):
        (log.folder / "input").write_bytes(data)


def read_input(log: Log[RunState]) -> bytes:
    path = log.folder / "input"
    with storage(log.store.home):
        data = path.read_bytes() if path.exists() else b""
    if len(data) != log.state.task.input_size:
        raise InputError(f"Run {log.run.id} no longer has its input. Start it again.")
    return data


def forget_input(log: Log[RunState]) -> None:
    """Standard input may hold a secret, and is not redacted, so it goes once it has been used."""
    (log.folder / "input").unlink(missing_ok=True)
