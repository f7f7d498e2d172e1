"""The `Project` that manifests describe, and the `Environment` that set-up makes for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from sandbox.environment.extensions import Extensions
from sandbox.environment.services import Service


class Project(NamedTuple):
    kind: Literal["python", "npm", "cargo", "go"]
    test_command: str
    env: Mapping[str, str]  # right in any image


@dataclass(frozen=True)
class Environment:
    image: str | None = None  # None when the backend uses the host's toolchain
    env: Mapping[str, str] = field(default_factory=dict)
    generated: Path | None = None  # a host folder, laid under every stage
    generated_paths: tuple[str, ...] = ()  # its files and whole folders: scratch, unless staged
    extensions: Extensions | None = None  # if set-up built some
    tests_compile: bool = False  # the test command builds the project's extensions itself
    prebuilt: tuple[str, ...] = ()  # the endings of source that only set-up compiles
    services: tuple[Service, ...] = ()
