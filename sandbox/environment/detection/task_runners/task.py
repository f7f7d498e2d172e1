"""What a task runner would do."""

import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sandbox.environment.found import Found
from sandbox.environment.services import Service


class Task(NamedTuple):
    scripts: list[Found]
    isolated: bool = False  # it makes an environment of its own, so earlier installs do not count
    aside: bool = False  # it runs checks, and says nothing of the tests
    services: tuple[Service, ...] = ()


def install(requirements: Iterable[str], extras: Iterable[str], groups: Iterable[str]) -> str:
    """The pip command that says the same."""
    chosen = [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
    return shlex.join(["pip", "install", *chosen, *requirements])


def export(variables: Mapping[str, object]) -> str:
    return shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])
