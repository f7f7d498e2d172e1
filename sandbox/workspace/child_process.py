"""Runs work on thousands of files in a child process.

Every system call gives up the GIL, and winning it back from a busy thread takes 5 ms. Beside an
import of litellm, a loop over a large tree would barely move.
"""

import gc
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar, TypeVarTuple

from sandbox.errors import JevboxError, StorageError

MANY = 300
"""Below this many files, the work is done before a child would have started."""

_Args = TypeVarTuple("_Args")
_T = TypeVar("_T")
_CHILD = (
    "import sys; sys.path += sys.argv[1:]; import sandbox.workspace.child_process as b; b.serve()"
)


def run(files: int, work: Callable[[*_Args], _T], *args: *_Args) -> _T:
    """Call `work`, whose arguments and result must be fit to pickle."""
    if files < MANY:
        return work(*args)
    with _request(work, *args) as exchange:
        child = _start(exchange, stderr=subprocess.PIPE)
        try:
            complaint = child.communicate()[1]
        finally:
            child.kill()
        if child.returncode:
            cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise StorageError(f"Copying the workspace failed: {cause or child.returncode}")
        exchange.seek(0)
        outcome: _T | BaseException = pickle.loads(exchange.read())
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def detach(work: Callable[[str], None], argument: str, *, holding: IO[bytes]) -> None:
    """Start `work` in a child that may outlive us, and that keeps `holding` open meanwhile."""
    with _request(work, argument) as exchange:
        child = _start(exchange, stderr=subprocess.DEVNULL, keep=(holding.fileno(),))
    threading.Thread(target=child.wait, daemon=True).start()


@contextmanager
def _request(*call: object) -> Iterator[IO[bytes]]:
    # One file carries both request and reply: a pipe would cost a GIL hand-over per 64 KiB.
    with tempfile.TemporaryFile() as exchange:
        exchange.write(pickle.dumps(call))
        exchange.seek(0)
        yield exchange


def _start(exchange: IO[bytes], stderr: int, keep: tuple[int, ...] = ()) -> subprocess.Popen[bytes]:
    encoding = f"-Xutf8={sys.flags.utf8_mode}"  # file names must decode alike on both sides
    path = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    return subprocess.Popen(
        [sys.executable, "-I", "-S", encoding, "-c", _CHILD, *path],
        stdin=exchange,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        pass_fds=keep,
        start_new_session=True,  # Ctrl-C is for the parent to handle
    )


def serve() -> None:
    gc.disable()  # the work makes many objects and no cycles
    with open(0, "r+b") as exchange:
        work, *args = pickle.loads(exchange.read())
        try:
            outcome = work(*args)
        except (OSError, JevboxError) as error:
            outcome = error
        exchange.seek(0)
        exchange.write(pickle.dumps(outcome))
