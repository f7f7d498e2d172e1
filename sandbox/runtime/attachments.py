"""`Attachments`: the mounts and ports that a caller adds to a working sandbox."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from socket import socket

from sandbox.errors import InputError
from sandbox.runtime.guest import wire

_RESERVED = (wire.WORKSPACE, wire.RUNTIME_FOLDER, "/proc", "/sys", "/dev")
_MOST_PORTS = 100


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Attachments:
    """What a working sandbox has, and no `fresh()` one."""

    mounts: Sequence[Mount] = ()
    endpoints: Mapping[int, Callable[[socket], None]] = field(default_factory=dict)
    """For each port, what serves one connection. Each call has a thread of its own."""
    publish: Sequence[int] = ()
    """The sandbox's ports that are offered on the host's 127.0.0.1."""
    ask_host: Callable[[str, int], bool] | None = None
    """Asked about each connection to a host that `network.allow` does not list. It may block."""

    def __post_init__(self) -> None:
        for ports in (self.endpoints, self.publish):
            if len(ports) > _MOST_PORTS:
                raise InputError(f"{len(ports)} ports are too many. The most is {_MOST_PORTS}.")
            for port in ports:
                if type(port) is not int or not 0 < port < 1 << 16:
                    raise InputError(f"{port!r} is not a port. Use a number from 1 to 65535.")
        if low := [port for port in self.endpoints if port < 1024]:
            raise InputError(f"An endpoint cannot have port {low[0]}. Use 1024 or above.")
        targets = [mount.target for mount in self.mounts]
        for target in targets:
            _check_target(target)
            if targets.count(target) > 1:
                raise InputError(f"Two mounts have the same target, {target}.")
        for outer in (mount for mount in self.mounts if mount.writable):
            for inner in (mount for mount in self.mounts if mount is not outer):
                # A command could put a link there, and the next start would follow it on the host.
                source = inner.source.absolute()
                if outer.source.absolute() in source.parents or _is_under(
                    inner.target, outer.target
                ):
                    raise InputError(
                        f"Cannot mount {inner.source} at {inner.target}: "
                        f"that is inside the writable mount at {outer.target}."
                    )

    def check_sources(self) -> None:
        for mount in self.mounts:
            if not mount.source.exists():
                raise InputError(f"Cannot mount {mount.source}: it does not exist.")


def _is_under(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def _check_target(target: str) -> None:
    if target != posixpath.normpath(f"/{target.lstrip('/')}") or "\0" in target:
        raise InputError(f"Cannot mount at {target!r}: give a plain, absolute path.")
    covers = any(_is_under(own, target) for own in (*_RESERVED, wire.HOME, "/tmp"))
    if covers or any(_is_under(target, own) for own in _RESERVED):
        raise InputError(f"Cannot mount at {target}: the sandbox uses that place itself.")
