"""The set-up plan for a project: its base image, its commands, and the files that key its cache."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sandbox.environment.dependencies import Dependencies, dependencies
from sandbox.environment.detection import detect, is_dockerfile
from sandbox.environment.extensions import PYTHON_SCRIPTS, RUST, built_by
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, table
from sandbox.environment.monorepo import Monorepo
from sandbox.environment.prebuilt import compiled_by
from sandbox.environment.project import Additions
from sandbox.environment.services import Service
from sandbox.environment.toolchains import (
    CLIPPY,
    COMPILERS,
    locale_layers,
    package_layers,
    toolchain_layers,
)
from sandbox.environment.trees import FolderTree, Tree
from sandbox.errors import InputError

_FOR_TESTS = ("Dockerfile.jevbox", "Dockerfile.test", "test.Dockerfile")
_LOCK = re.compile(r"^[^/]*(\.lock|-lock\.\w+|shrinkwrap\.json)$")
_TEST_STAGE = re.compile(r"^\s*FROM\s.*\sAS\s+(jevbox|tests?|testing)\s*$", re.I | re.M)


class Dockerfile(NamedTuple):
    path: str
    target: str | None


class Plan(NamedTuple):
    base: str | Dockerfile | None  # None is the default image
    commands: tuple[str, ...]
    inputs: tuple[str, ...]  # the files that the cache is keyed by
    env: Mapping[str, str]
    compiled: bool = False  # the commands build extensions, which must be ready for a rebuild
    prebuilt: tuple[str, ...] = ()  # the endings of source that it compiles, and the tests do not
    layers: tuple[str, ...] = ()  # commands that see no project, and go on the default image first
    toolchains: Mapping[str, str] = {}  # the versions that those install
    packages: tuple[str, ...] = ()  # and the system packages
    services: tuple[Service, ...] = ()
    monorepo: Monorepo | None = None
    test_command: str = ""  # as it is detected
    checks: tuple[str, ...] = ()  # likewise
    indexes: tuple[Found, ...] = ()  # those that the project's CI installs from

    @property
    def sees_project(self) -> bool:
        return bool(self.commands) or isinstance(self.base, Dockerfile)


def make_plan(
    folder: Path | Tree,
    image: str | None,
    setup: Sequence[str] | None,
    test_command: str | None = None,
    additions: Additions = Additions(),
    monorepo: Monorepo | None = None,
) -> Plan:
    files, project = Manifests(folder), detect(folder)
    declared = Dependencies()
    if project:
        project = replace(project, toolchains=_versions(project.toolchains, additions))
        declared = dependencies(project, folder, monorepo.shared if monorepo else ())
    env = dict(project.env) if project else {}
    detected = project.test_command if project else ""
    checks = tuple(check.command for check in project.checks) if project else ()
    base: str | Dockerfile | None = None
    if image:
        base = _named_dockerfile(files, image) if is_dockerfile(image) else image
    elif setup is None:
        base = _dockerfile_for_tests(files)
    if base and (additions.toolchains or additions.packages):
        raise InputError(
            "`toolchains` and `packages` are added to the default image only. "
            "Install them in your own image, or with `extra_setup`."
        )

    commands, versions = list(setup or ()), dict[str, str]()
    packages: tuple[str, ...] = ()
    services: tuple[Service, ...] = ()
    indexes: tuple[Found, ...] = ()
    if project and base is None and setup is None:
        commands, env = list(declared.commands), {**env, **declared.env}
        versions = {**project.toolchains, **declared.toolchains}
        packages, services = project.packages, project.services
        # A lock file says where each package comes from.
        if not any(_LOCK.search(name) for name in declared.manifests):
            indexes = tuple(project.needs.indexes)
    commands += additions.extra_setup
    versions = _versions(versions, additions)
    compiled = built_by(commands, files)
    layers = []
    if base is None and (commands or versions or setup is None):
        with_rust = compiled and RUST.search("".join(map(files.peek, PYTHON_SCRIPTS)))
        started = [*commands, detected, test_command or "", "cargo" if with_rust else ""]
        started += ["node" for check in checks if check.startswith("pyright")]
        started += _npm_test_scripts(files, test_command or detected)
        layers = [COMPILERS] * (compiled and setup is None) + toolchain_layers(versions, started)
        if "rust" not in versions and any(each.startswith("cargo clippy") for each in checks):
            layers.append(CLIPPY)
        layers += locale_layers({**env, **additions.env})

    own = "\n".join([*(setup or ()), *additions.extra_setup])
    if isinstance(base, Dockerfile):
        own += f"\n{base.path} .dockerignore\n{files.text(base.path)}"
    if prebuilt := _compiled(files, own):
        prebuilt -= _compiled(files, test_command or detected)
    named = {service.kind for service in additions.services}
    return Plan(
        base=base,
        commands=tuple(commands),
        inputs=tuple(sorted({*declared.manifests, *_files_named(files, own)})),
        env={**env, **additions.env},
        compiled=compiled,
        prebuilt=tuple(sorted(prebuilt)),
        layers=(*layers, *package_layers(packages, additions.packages)),
        toolchains=versions,
        packages=(*packages, *additions.packages),
        services=(*(each for each in services if each.kind not in named), *additions.services),
        monorepo=monorepo if any(re.search(r"\buv ", each) for each in commands) else None,
        test_command=detected,
        checks=checks,
        indexes=indexes,
    )


def _versions(detected: Mapping[str, str], additions: Additions) -> dict[str, str]:
    """Debian's own toolchain needs no version."""
    versions = {**detected, **additions.toolchains}
    return {name: version for name, version in versions.items() if version != "debian"}


def _compiled(files: Manifests, commands: str) -> set[str]:
    """What the commands compile, themselves or in a script that they name."""
    named = {name: files.peek(name) for name in _files_named(files, commands)}
    scripts = [text for name, text in named.items() if name.endswith(".sh") or text[:2] == "#!"]
    return compiled_by("\n".join([commands, *scripts, *_npm_test_scripts(files, commands)]))


def _npm_test_scripts(files: Manifests, commands: str) -> list[str]:
    if not re.search(r"\b(npm|yarn|pnpm)( run)? test\b", commands):
        return []
    scripts = table(files.json("package.json"), "scripts")
    return [str(scripts[name]) for name in ("pretest", "test", "posttest") if name in scripts]


def _files_named(files: Manifests, text: str) -> set[str]:
    """The user's own commands may read any file that they name."""
    words = set(re.findall(r"[\w./@+-]+", text))
    if re.search(r"\bmake\b", text):
        words.add("Makefile")
    return set(filter(files.is_file, words))


def _named_dockerfile(files: Manifests, path: str) -> Dockerfile:
    root = files.tree.root if isinstance(files.tree, FolderTree) else None
    if not files.is_file(path):
        raise InputError(f"image: there is no file {path} in the workspace {root}.")
    relative = os.path.relpath(root / path, root) if root else os.path.normpath(path)
    return _dockerfile(files, relative)


def _dockerfile_for_tests(files: Manifests) -> Dockerfile | None:
    """A plain Dockerfile is as often for production, so it counts only if it has a test stage."""
    for path in _FOR_TESTS:
        if files.is_file(path):
            return _dockerfile(files, path)
    plain = _dockerfile(files, "Dockerfile")
    return plain if plain.target else None


def _dockerfile(files: Manifests, path: str) -> Dockerfile:
    stage = _TEST_STAGE.search(files.peek(path))
    return Dockerfile(path, stage[1].lower() if stage else None)
