"""Refusing services that cannot be run. Their values may come from the repository."""

import re
from collections.abc import Sequence

from sandbox.environment.services import Service
from sandbox.errors import InputError
from sandbox.wording import some

MOST = 8  # each has the policy's limits to itself
_HOST = re.compile(r"\w[\w.-]{0,252}", re.ASCII)


def check(services: Sequence[Service], backend: str) -> None:
    names = some([service.image for service in services])
    if backend != "docker":
        raise InputError(
            f"Services ({names}) need the docker backend: {backend} cannot run them. "
            "Use `--backend docker`, or take the task's `services:` out."
        )
    if len(services) > MOST:
        raise InputError(
            f"A sandbox can have {MOST} services, and these are {len(services)}: {names}. "
            "Name those that the tests need in the task's `services:`."
        )
    ports = [service.port for service in services]
    for service in services:
        if problem := _problem(service, ports):
            raise InputError(
                f"The service {some([service.image])} {problem}. "
                "Fix that where it is declared, or give the task its own `services:`."
            )


def _problem(service: Service, ports: Sequence[int]) -> str | None:
    if not service.image.isprintable():
        return "has a control character in its name"
    if not _HOST.fullmatch(service.host):
        return f"has {service.host!r} as its host, which is not a host name"
    if not 1024 <= service.port <= 65535:
        return f"has the port {service.port}, which is not from 1024 to 65535"
    if ports.count(service.port) > 1:
        return f"shares the port {service.port} with another"
    return None
