"""The `Project` that detection describes, and the `Environment` that set-up makes for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sandbox.environment.extensions import Extensions
from sandbox.environment.found import Found
from sandbox.environment.services import Service

Kind = Literal["python", "npm", "cargo", "go"]
TOOLCHAINS: Mapping[Kind, str] = {"python": "python", "npm": "node", "cargo": "rust", "go": "go"}


@dataclass
class Needs:
    """What a Python project's CI job or task runner installs beside the project."""

    extras: list[Found] = field(default_factory=list)  # `*` is all of them
    groups: list[Found] = field(default_factory=list)
    installs: list[tuple[Found, ...]] = field(default_factory=list)  # each one call's arguments
    indexes: list[Found] = field(default_factory=list)  # those that it names, by URL


@dataclass(frozen=True)
class Check:
    """A linter or a type checker."""

    kind: Kind
    program: tuple[str, ...]  # the words that the command starts with
    command: Found
    needs: Needs


@dataclass(frozen=True)
class Project:
    kind: Kind
    test_command: Found
    env: Mapping[str, str]  # right in any image
    toolchains: Mapping[str, str]  # versions, by name
    packages: tuple[Found, ...]  # Debian's
    services: tuple[Service, ...]
    needs: Needs
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Additions:
    """What the user adds to what is detected. A variable or a version here wins."""

    toolchains: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    extra_setup: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    services: tuple[Service, ...] = ()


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
