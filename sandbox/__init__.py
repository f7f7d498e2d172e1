"""Run untrusted commands on a copy of a repository, under a policy. Knows nothing of models.

with Sandbox("path/to/repo", Policy.load("policy.yaml")) as box:
    result = box.run("pytest -q")
"""

from typing import TYPE_CHECKING

from sandbox.errors import (
    Conflict,
    EngineError,
    FileError,
    InputError,
    JevboxError,
    NeedsApproval,
    Refused,
    SandboxLost,
    StorageError,
)

if TYPE_CHECKING:
    from sandbox.box import Sandbox
    from sandbox.box.async_sandbox import AsyncSandbox
    from sandbox.environment import Additions
    from sandbox.environment.services import Service
    from sandbox.policy import Policy
    from sandbox.runtime import Attachments, CommandResult, Mount
    from sandbox.runtime.background import BackgroundStatus
    from sandbox.workspace import Snapshot
    from sandbox.workspace.stage import Audit

__all__ = [
    "Additions",
    "AsyncSandbox",
    "Attachments",
    "Audit",
    "BackgroundStatus",
    "CommandResult",
    "Conflict",
    "EngineError",
    "FileError",
    "InputError",
    "JevboxError",
    "Mount",
    "NeedsApproval",
    "Policy",
    "Refused",
    "Sandbox",
    "SandboxLost",
    "Service",
    "Snapshot",
    "StorageError",
]

# Imported on first use, so that a command that needs one part does not pay for the others.
_HOMES = {
    "AsyncSandbox": "box.async_sandbox",
    "Sandbox": "box",
    "Additions": "environment",
    "Service": "environment.services",
    "Policy": "policy",
    "Attachments": "runtime",
    "CommandResult": "runtime",
    "Mount": "runtime",
    "BackgroundStatus": "runtime.background",
    "Snapshot": "workspace",
    "Audit": "workspace.stage",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
