"""Reaching the Docker engine, and finding the containers that jevbox made on it.

The SDK is imported late, and always as `from docker import ...`: two threads that enter a package
through different submodules at once can deadlock on Python's import locks.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandbox.errors import EngineError

if TYPE_CHECKING:
    from docker import APIClient, DockerClient

RUN_LABEL = "jevbox.run"
OWNER_LABEL = "jevbox.owner"

_DEFAULT_HOST = "unix:///var/run/docker.sock"
_OLDEST_API = "1.41"
_TIMEOUT = 120
_TIDYING = "jevbox-tidy"
_CONTROLLERS = {"memory": "MemoryLimit", "pids": "PidsLimit", "cpu": "CpuCfsQuota"}


@dataclass(frozen=True)
class Traits:
    rootless: bool
    cpus: int
    controllers: frozenset[str]  # the cgroup controllers that it can use, of those we need

    def require(self, cpus: float = math.inf) -> None:
        """An engine accepts limits that it cannot enforce, and a rootless one does not warn."""
        needed = {"memory": "memory", "processes": "pids"}
        if cpus < self.cpus:
            needed["cpus"] = "cpu"
        lost = {limit: name for limit, name in needed.items() if name not in self.controllers}
        if not lost:
            return
        names = " ".join(lost.values())
        remedy = (
            f"Rootless Docker needs cgroup v2, and systemd's `Delegate=` to include `{names}`."
            if self.rootless
            else f"Turn on these cgroup controllers in its kernel: {names}."
        )
        way_out = (
            f"set `limits: {{cpus: {self.cpus}}}` in the policy, which is all that it has"
            if list(lost) == ["cpus"]
            else "use `--backend bwrap`, whose limits are weaker but need no cgroups"
        )
        raise EngineError(
            f"This Docker engine would ignore these limits: {', '.join(lost)}. "
            f"{remedy} Or {way_out}."
        )


def client() -> DockerClient:
    """A new client of an engine that has just answered. The caller closes it."""
    from docker import DockerClient, errors

    host = "the configured address"
    try:
        host, tls = endpoint()
        engine = DockerClient(base_url=host, tls=tls, version=_OLDEST_API, timeout=_TIMEOUT)
        engine.api.trust_env = False  # HTTP_PROXY is not meant for the engine
        # The SDK would negotiate through /version, which makes the engine run three programs.
        reply = engine.api.get(f"{engine.api.base_url}/_ping", timeout=30)
        reply.raise_for_status()
    except (errors.DockerException, OSError, ValueError) as error:
        raise _unreachable(host, error) from error
    vars(engine.api)["_version"] = reply.headers.get("Api-Version", _OLDEST_API)
    return engine


def endpoint() -> tuple[str, Any]:
    """The engine's address and TLS settings: DOCKER_HOST, else the current Docker context."""
    from docker import ContextAPI, utils

    if os.environ.get("DOCKER_HOST"):
        settings = utils.kwargs_from_env()
        return settings["base_url"], settings.get("tls")
    name = os.environ.get("DOCKER_CONTEXT") or None
    context = ContextAPI.get_context(name)
    if context is None:
        raise EngineError(
            f"The Docker context {name or 'in use'} does not exist. See `docker context ls`."
        )
    if context.name == "default":
        return _DEFAULT_HOST, None
    return context.Host or _DEFAULT_HOST, context.TLSConfig


def _unreachable(host: str, error: BaseException) -> EngineError:
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, PermissionError):
        return EngineError(
            f"No permission to use the Docker engine at {host}. Add your user to the `docker` "
            "group and log in again, or use rootless Docker or `--backend bwrap`."
        )
    return EngineError(
        f"No Docker engine answers at {host} ({getattr(error, 'strerror', None) or error}). "
        "Start Docker, point DOCKER_HOST at it, or use `--backend bwrap`."
    )


@contextmanager
def session(doing: str) -> Iterator[APIClient]:
    """The engine's API for one job. A failure becomes an EngineError that names the job."""
    from docker import errors
    from requests import RequestException
    from urllib3 import exceptions

    with closing(client()) as engine:
        try:
            yield engine.api
        except (errors.DockerException, RequestException, exceptions.HTTPError) as error:
            cause = getattr(error, "explanation", None) or error
            raise EngineError(f"Docker could not {doing}: {cause}") from error


def traits(api: APIClient) -> Traits:
    info = api.info()
    return Traits(
        rootless="name=rootless" in (info.get("SecurityOptions") or ()),
        cpus=info["NCPU"],
        controllers=frozenset(name for name, key in _CONTROLLERS.items() if info.get(key)),
    )


def sweep() -> int:
    """Removes the containers whose owning process is dead. Returns how many there were.

    A started container goes by itself when its owner dies. One that was only created does not.
    """
    with session("list containers") as api:
        rows = api.containers(all=True, filters={"label": OWNER_LABEL})
    orphans = [row["Id"] for row in rows if _is_dead(row["Labels"].get(OWNER_LABEL, ""))]
    for orphan in orphans:
        discard(orphan)
    return len(orphans)


def discard(container_id: str) -> None:
    """Kills and removes one container, and returns once it is gone."""
    from docker import errors

    with session("remove a container") as api, suppress(errors.NotFound):
        for last in (False, True):
            try:
                api.remove_container(container_id, force=True, v=True)
                return
            except errors.APIError as error:
                if error.status_code == 409:  # auto-remove got there first
                    _await_removal(api, container_id)
                    return
                # The engine's kill can fail on a container that exits by itself at that instant.
                if last or not error.is_server_error():
                    raise


def _await_removal(api: APIClient, container_id: str) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while api.containers(all=True, quiet=True, filters={"id": container_id}):
        if time.monotonic() > deadline:
            raise EngineError(f"Docker did not remove the container {container_id[:12]}.")
        time.sleep(0.02)


def tidy(job: Callable[[], object]) -> None:
    """Runs clean-up beside the caller. The process does not exit before it is done."""

    def quietly() -> None:
        with suppress(EngineError):  # what is left now is found by a later sweep
            job()

    try:
        threading.Thread(target=quietly, name=_TIDYING, daemon=False).start()
    except RuntimeError:  # the interpreter is shutting down
        quietly()


def settle() -> None:
    """Waits for the clean-up that this process has begun."""
    for thread in threading.enumerate():
        if thread.name == _TIDYING and thread.is_alive():
            thread.join()


def labels(run_id: str) -> dict[str, str]:
    """What every container must carry: its run, and the owner that `sweep` looks for."""
    return {RUN_LABEL: run_id, OWNER_LABEL: f"{os.getpid()}@{_pid_space()}"}


def _pid_space() -> str:
    """Where this process's id has meaning. Several machines or CI jobs may share one engine."""
    namespace = Path("/proc/self/ns/pid")
    return f"{os.uname().nodename}/{namespace.stat().st_ino if namespace.exists() else 0}"


def _is_dead(owner: str) -> bool:
    pid, _, space = owner.partition("@")
    if space != _pid_space() or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
