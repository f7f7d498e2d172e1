"""What a task adds to the environment that is detected: versions, packages, variables, services."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.task.definition import Task
from harness.task.policy import policy_of
from harness.task.schema import ServiceSpec, TaskSpec
from sandbox.document import Document
from sandbox.environment import Additions, FolderTree, detect
from sandbox.environment.project import Project
from sandbox.environment.services import DEFAULT_PORTS, Service, kind_of
from sandbox.environment.toolchains import is_package, problem_with
from sandbox.errors import InputError
from sandbox.home import home_path
from sandbox.workspace.visibility import visibility


def toolchains(doc: Document, spec: TaskSpec, flags: Sequence[str]) -> dict[str, str]:
    versions = spec.toolchains | dict(flag.partition("=")[::2] for flag in flags)
    for name, version in versions.items():
        if problem := problem_with(name, version):
            raise doc.error(["toolchains", name], problem)
    return versions


def packages(doc: Document, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not is_package(name):
            raise doc.error(["packages"], f"`{name}` is not the name of one Debian package.")
    return names


def variables(doc: Document, spec: TaskSpec, flags: Sequence[str]) -> dict[str, str | None]:
    pairs = (flag.partition("=") for flag in flags)
    env = spec.env | {name: value if equals else None for name, equals, value in pairs}
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise doc.error(["env", name], f"`{name}` is not the name of a variable.")
        if value is None:
            _from_host(name)
    return env


def services(doc: Document, entries: Sequence[ServiceSpec | str]) -> tuple[dict[str, Any], ...]:
    found: dict[int, dict[str, Any]] = {}
    for number, entry in enumerate(entries):
        spec = ServiceSpec(image=entry) if isinstance(entry, str) else entry
        if not (kind := kind_of(spec.image)):
            raise doc.error(
                ["services", number],
                f"`{spec.image}` is not a service. Choose from postgres, mysql, mariadb and redis.",
            )
        if (port := spec.port or DEFAULT_PORTS[kind]) in found:
            raise doc.error(["services", number], f"two services have port {port}. Set `port`.")
        found[port] = spec.model_dump() | {"kind": kind, "port": port}
    return tuple(found.values())


def additions_of(task: Task, restore: Callable[[str], str]) -> Additions:
    """`restore` puts back what the log's redaction took out."""

    def service(env: dict[str, str], **fields: Any) -> Service:
        return Service(**fields, env={name: restore(value) for name, value in env.items()})

    return Additions(
        toolchains=task.toolchains,
        packages=task.packages,
        extra_setup=tuple(map(restore, task.extra_setup)),
        env={name: _from_host(name) if v is None else restore(v) for name, v in task.env.items()},
        services=tuple(service(**fields) for fields in task.services),
    )


def checkout_of(task: Task) -> FolderTree:
    """The checkout, less the files that a run does not get."""
    root = Path(task.workspace)
    return FolderTree(root, visibility(root, policy_of(task), home_path()))


def detected(task: Task) -> Project | None:
    return detect(checkout_of(task))


def _from_host(name: str) -> str:
    if name not in os.environ:
        raise InputError(
            f"The variable {name} has no value, and is not set here. Give {name}=VALUE."
        )
    return os.environ[name]
