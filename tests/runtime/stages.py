"""A small stage, and sandboxes started on it."""

import fcntl
import os
import time
import uuid
from pathlib import Path

from sandbox import runtime
from sandbox.runtime import Mount, Spec

LONG = 60  # tells "was cut off" from "ran for 300 s", however slow the machine


def spec_in(folder, backend, image=None, **options):
    """A read-only /workspace holding README, with a writable src/ inside it."""
    stage = Path(folder, "stage")
    (stage / "src").mkdir(parents=True)
    (stage / "README").write_text("hello\n")
    for path in (stage, stage / "src", stage / "README"):
        os.chown(path, *runtime.stage_owner())
    mounts = [Mount(stage / "src", "/workspace/src", True), Mount(stage, "/workspace", False)]
    return Spec(
        f"test-{uuid.uuid4().hex}", image, mounts, folder=stage.parent / "runtime", **options
    )


def start(folder, backend, **options):
    return runtime.backend(backend).start(spec_in(folder, backend, **options))


def sh(channel, command, **options):
    return channel.run(command, **{"timeout": LONG, **options})


def eventually(condition):
    deadline = time.monotonic() + LONG
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def holds_lock(path):
    """Whether a sandboxed `flock` on this file is alive: a view of one process from outside."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


# Leaves a detached child that ignores SIGTERM and holds src/lock, then says so.
LINGER = (
    "trap '' TERM; exec 9>src/lock; flock 9; setsid nohup sleep 300 >/dev/null 2>&1 & "
    "exec 9>&-; echo ready"
)
