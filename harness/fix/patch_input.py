"""Reading a patch that was made elsewhere, and fitting it to the checkout."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from harness.task.definition import Task
from harness.task.policy import policy_of
from sandbox.errors import InputError, Refused
from sandbox.workspace import Store
from sandbox.workspace.conversion import as_checked_out
from sandbox.workspace.patch import MAX_PATCH


def read_patch(source: BinaryIO) -> bytes:
    """The patch as git wrote it, before an editor or a clipboard had it."""
    patch = source.read(MAX_PATCH + 1).removeprefix(b"\xef\xbb\xbf")
    if not patch.strip():
        raise InputError("The patch is empty.")
    if patch.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("The patch is UTF-16. Write it with `git diff --output=FILE` instead.")
    # A patch to a CRLF file still has LF after its own headers.
    if patch.count(b"\n") == patch.count(b"\r\n"):
        patch = patch.replace(b"\r\n", b"\n")
    return patch if patch.endswith(b"\n") else patch + b"\n"


def fitted(task: Task, patch: bytes) -> bytes:
    """The patch for the files as they lie in the workspace, whatever git converts there.

    Raises `InputError` for what is no patch to this workspace, before any container starts.
    """
    files, policy = Store(), policy_of(task)
    baseline = files.capture(task.workspace, policy)
    patch = as_checked_out(Path(task.workspace), baseline, patch)
    with suppress(Refused):  # that is a verdict on the patch, which its run will record
        files.from_patch(baseline, patch, policy)
    return patch
