"""`Spec`: the image, mounts, limits and network of the container that a backend is to start."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from socket import socket

from sandbox.policy.rules import Limits, Network
from sandbox.runtime.attachments import Attachments
from sandbox.runtime.attachments import Mount as Mount
from sandbox.runtime.guest import wire

Progress = Callable[[str], None]
Tunnel = Callable[[str, int], socket | None]
"""Connects to a host and port through the host's own proxy, if one is set for it."""

# The customary id of "some unprivileged user", which no account on the host should have.
_UNPRIVILEGED = 65532


@dataclass(frozen=True)
class Connection:
    """A command's request to the proxy, and what became of it."""

    host: str
    port: int
    allowed: bool
    reason: str
    endpoint: bool = False  # a request to one of the policy's endpoints, which has rules of its own


@dataclass(frozen=True)
class Spec:
    run_id: str
    image: str | None  # None is the default image; bwrap uses none
    mounts: Sequence[Mount]  # one of them is at /workspace
    limits: Limits = field(default_factory=Limits)
    env: Mapping[str, str] = field(default_factory=dict)
    network: Network = field(default_factory=Network)
    folder: Path = field(kw_only=True)  # private scratch on the host, which the caller removes
    hidden: tuple[Path, ...] = ()  # host folders that bwrap must not expose
    hosts: tuple[str, ...] = ()  # further names for 127.0.0.1
    beside: str | None = None  # for a background command, the container whose loopback it shares
    attachments: Attachments = field(default_factory=Attachments)
    tunnel: Tunnel = lambda *_: None
    on_connection: Callable[[Connection], None] | None = None
    progress: Progress | None = None  # hears of an image being built or pulled
    meanwhile: Callable[[], object] = lambda: None  # work to do while the guest's Python starts

    def ordered_mounts(self) -> list[Mount]:
        """Outer ones first, so that none covers another."""
        mounts = (*self.mounts, *self.attachments.mounts)
        return sorted(mounts, key=lambda mount: mount.target.rstrip("/").count("/"))

    def folders_in_memory(self) -> list[str]:
        """The folders on the way to a mount in /tmp or the home, which must stay writable."""
        targets = [PurePosixPath(mount.target) for mount in self.attachments.mounts]
        return sorted(
            {
                str(folder)
                for target in targets
                for folder in target.parents
                if str(folder).startswith(("/tmp/", f"{wire.HOME}/"))
                and not any(map(folder.is_relative_to, targets))
            }
        )


def stage_owner() -> tuple[int, int]:
    """Commands act as the user who runs jevbox, unless that is root."""
    return (os.getuid(), os.getgid()) if os.getuid() else (_UNPRIVILEGED, _UNPRIVILEGED)
