"""The Docker backend: one hardened container, reached over one attached stream."""

from __future__ import annotations

import dataclasses
import functools
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandbox.errors import EngineError, SandboxLost
from sandbox.runtime import container_defaults, engine, images
from sandbox.runtime.channel import Channel
from sandbox.runtime.guest import wire
from sandbox.runtime.spec import Mount, Spec, stage_owner

if TYPE_CHECKING:
    from docker import APIClient

_CPU_PERIOD = 100_000
_FEWEST_PROCESSES = 16  # the engine's own launcher needs several threads
_NEEDS = "Any image with bash and python3 (3.7 or newer) on its PATH works."
_SAME_DISK = (
    "The Docker engine cannot see {folder}. It runs on another machine, or jevbox runs in a "
    "container that has only the engine's socket. Set JEV_HOME to a folder that both see at the "
    "same path, or use `--backend bwrap`."
)


def start(spec: Spec) -> Channel:
    image = spec.image or images.default_tag()
    try:
        with engine.session(f"start a container of {image}") as api:
            traits = engine.traits(api)
            traits.require(spec.limits.cpus)
            # Under rootless Docker only the container's uid 0 is this user on the host.
            user = (0, 0) if traits.rootless and os.getuid() else stage_owner()
            folder = container_defaults.write_files(spec, *user)
            guest = Attached(api, _create(api, spec, _config(spec, image, folder, user)))
        channel = Channel(guest, spec, cgroups=True, container=guest.id)
        channel.handshake(folder, rlimits={})
        if traits.rootless:
            _confirm_limits(channel, traits, spec.limits.cpus)
    except EngineError as error:
        if message := _diagnose(error, image, spec.folder):
            raise EngineError(message) from error
        raise
    return channel


def _confirm_limits(channel: Channel, traits: engine.Traits, cpus: float) -> None:
    """A rootless engine may claim a controller that systemd has not delegated to it."""
    listed = channel.read("/sys/fs/cgroup/cgroup.controllers", 4096) or b""
    controllers = frozenset(listed.decode(errors="replace").split())
    try:
        dataclasses.replace(traits, controllers=controllers).require(cpus)
    except EngineError:
        channel.close()
        raise


def _config(spec: Spec, image: str, folder: Path, user: tuple[int, int]) -> dict[str, Any]:
    tmpfs = f"rw,exec,nosuid,nodev,size={spec.limits.tmp},uid={user[0]},gid={user[1]}"
    config = confined(
        spec, image, user, [*container_defaults.mounts(folder), *spec.ordered_mounts()]
    )
    private = dict.fromkeys([wire.HOME, *spec.folders_in_memory()], f"{tmpfs},mode=700")
    config["HostConfig"]["Tmpfs"] = {"/tmp": f"{tmpfs},mode=1777", **private}
    config |= {"Entrypoint": ["python3"], "Cmd": list(container_defaults.GUEST_ARGUMENTS)}
    if spec.beside:
        config["HostConfig"]["NetworkMode"] = f"container:{spec.beside}"
        return config
    return config | {
        "Hostname": container_defaults.HOSTNAME,
        # Spares the engine its network set-up. We mount the /etc/hosts that this leaves out.
        "NetworkDisabled": True,
    }


def confined(
    spec: Spec, image: str, user: tuple[int, int], mounts: Sequence[Mount]
) -> dict[str, Any]:
    """The settings that confine a sandbox and its sidecars.

    They are in the engine's own form, since the SDK's would add the host's proxy passwords.
    """
    limits = spec.limits
    return {
        "Image": image,
        "User": f"{user[0]}:{user[1]}",
        "WorkingDir": "/",
        "Labels": engine.labels(spec.run_id),
        "Healthcheck": {"Test": ["NONE"]},
        # When our connection ends, however it ends, PID 1 reads end-of-input and exits.
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        "HostConfig": {
            "NetworkMode": "none",
            "AutoRemove": True,
            "Init": False,
            "ReadonlyRootfs": True,
            # With `userns-remap` our uid would be another on the host, with no right to the stage.
            "UsernsMode": "host",
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "LogConfig": {"Type": "none"},
            "Memory": limits.memory,
            "MemorySwap": limits.memory,
            "CpuPeriod": _CPU_PERIOD,
            "CpuQuota": max(1000, int(min(limits.cpus, 4096) * _CPU_PERIOD)),
            "PidsLimit": max(limits.processes + 1, _FEWEST_PROCESSES),
            # Unlike `Binds`, `Mounts` fails on a source that the engine cannot see.
            "Mounts": [
                {
                    "Type": "bind",
                    "Source": str(mount.source.absolute()),
                    "Target": mount.target,
                    "ReadOnly": not mount.writable,
                }
                for mount in mounts
            ],
        },
    }


def _create(api: APIClient, spec: Spec, config: dict[str, Any]) -> str:
    from docker import errors

    create: Callable[..., dict[str, Any]] = api.create_container_from_config
    try:
        created = create(config)
    except errors.NotFound:
        if config["Image"] == images.default_tag():
            images.default_image(spec.progress)
        else:
            images.pull(config["Image"], spec.progress)
        created = create(config)
    return str(created["Id"])


def _diagnose(error: EngineError, image: str, folder: Path) -> str | None:
    text = str(error)
    if "bind source path does not exist" in text:
        missing = Path(text.rpartition("does not exist: ")[2])
        return _SAME_DISK.format(folder=missing) if missing.exists() else None
    if "No module named" in text and "guest" in text:
        return _SAME_DISK.format(folder=folder)
    if "python3" in text and "executable file not found" in text:
        return f"The image {image} has no python3. {_NEEDS}"
    if isinstance(error, SandboxLost):
        return f"The image {image} cannot be used: {text}. {_NEEDS}"
    return None


class Attached:
    """A running container's stream, in which the engine interleaves stdout and stderr."""

    def __init__(self, api: APIClient, container_id: str) -> None:
        """Start the container. If that fails, it is removed."""
        self.id = container_id
        self._received = bytearray()
        self._stderr = bytearray()
        with ExitStack() as undo:
            undo.callback(engine.discard, container_id)
            wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._stream: Any = api.attach_socket(container_id, params=wanted)
            self.socket: socket.socket = getattr(self._stream, "_sock", self._stream)
            undo.callback(self._hang_up)
            api.start(container_id)
            undo.pop_all()

    def unwrap(self, received: bytes) -> bytes:
        self._received += received
        stdout = bytearray()
        while len(self._received) >= (end := 8 + int.from_bytes(self._received[4:8], "big")):
            (stdout if self._received[0] == 1 else self._stderr).extend(self._received[8:end])
            del self._received[:end], self._stderr[:-1000]
        return bytes(stdout)

    def stderr_tail(self) -> str:
        return self._stderr.decode(errors="replace")

    def kill(self) -> None:
        self._hang_up()
        with suppress(EngineError):  # no engine to ask; the guest exits on the end of its input
            engine.discard(self.id)

    def release(self) -> None:
        self._hang_up()
        engine.tidy(self._clean_up)

    def _clean_up(self) -> None:
        engine.discard(self.id)
        _sweep_once()

    def _hang_up(self) -> None:
        # The SDK hangs its HTTP response on the stream, and that objects to being closed second.
        getattr(self._stream, "_response", self._stream).close()
        self.socket.close()


_sweep_once = functools.cache(engine.sweep)
