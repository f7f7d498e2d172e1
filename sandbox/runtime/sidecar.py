"""A sidecar: a container that shares a sandbox's loopback, and none of its files or processes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from sandbox.runtime import container, container_defaults, engine, images, sidecar_seccomp
from sandbox.runtime.spec import Spec

if TYPE_CHECKING:
    from docker import APIClient

# A database's superuser can run programs as the server's user. PID 1 has another, so that they
# cannot stop it or hold its input open.
_USER, _PID_1_USER = 65532, 65534
# A host that was killed while the container started may never close its input: hence a greeting.
# The shell stays as PID 1, to reap orphans.
_LIFELINE = "timeout 120 head -c 1 && cat; exit"


class Sidecar:
    """Runs one program in the background. It goes on `close`, or when this process dies."""

    def __init__(
        self,
        spec: Spec,
        sandbox: str,
        image: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        writable: Sequence[str],
    ) -> None:
        config = _config(spec, sandbox, image, writable)
        with engine.session(f"start a container of {image}") as api, ExitStack() as undo:
            created = api.create_container_from_config(config)  # type: ignore[no-untyped-call]
            self._attached = container.Attached(api, created["Id"])
            undo.callback(self.close)
            self._attached.socket.sendall(b"\n")
            self._program = self._prepare(api, argv, env)
            api.exec_start(self._program, detach=True)
            undo.pop_all()

    def exit_code(self, api: APIClient) -> int | None:
        """None while the program runs. What it has started in the background outlives it."""
        state = api.exec_inspect(self._program)
        return None if state["Running"] else state["ExitCode"]

    def tail(self, api: APIClient, path: str, size: int) -> str:
        output = api.exec_start(self._prepare(api, ["tail", "-c", str(size), path], {}))
        return output.decode(errors="replace")

    def kill(self) -> None:
        """Unlike `close`, this returns only when the container is gone and its ports are free."""
        self._attached.kill()

    def close(self) -> None:
        self._attached.release()

    def _prepare(self, api: APIClient, argv: Sequence[str], env: Mapping[str, str]) -> str:
        user = f"{_USER}:{_USER}"
        made = api.exec_create(self._attached.id, list(argv), user=user, environment=dict(env))
        return str(made["Id"])


def _config(spec: Spec, sandbox: str, image: str, writable: Sequence[str]) -> dict[str, Any]:
    etc = container_defaults.mounts(container_defaults.write_files(spec, _USER, _USER))
    config = container.confined(spec, image, (_PID_1_USER, _PID_1_USER), etc)
    # A volume that the image declares would be on the host's disk, with no limit.
    volumes = (images.inspect(image).get("Config") or {}).get("Volumes") or ()
    tmpfs = f"rw,nosuid,nodev,size={spec.limits.tmp},uid={_USER},gid={_USER}"
    config["HostConfig"]["SecurityOpt"].append(f"seccomp={sidecar_seccomp.PROFILE}")
    config["HostConfig"] |= {
        "NetworkMode": f"container:{sandbox}",
        "Tmpfs": dict.fromkeys([*writable, *volumes], tmpfs),
        "ShmSize": spec.limits.tmp,
        "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
    }
    return config | {"Entrypoint": ["sh"], "Cmd": ["-c", _LIFELINE]}
