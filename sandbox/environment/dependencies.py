"""The commands that install what a project's manifests declare."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, table
from sandbox.environment.project import Project
from sandbox.environment.python_install import python_commands
from sandbox.environment.trees import Tree

_NPM_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "workspaces")
_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
_OTHER_LOCKS = ("pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock", ".yarnrc.yml")
# Vendored crates work from a read-only image, whichever mirror they came through. Files keep
# the modes that they were published with, and the sandbox's user is not their owner.
_VENDOR = (
    "mkdir -p /.cargo && cargo vendor --respect-source-config /opt/crates >/tmp/vendored "
    "&& cp /tmp/vendored /.cargo/config.toml "
    "&& { [ ! -d /opt/crates ] || chmod -R a+rX /opt/crates; }"
)
# With no lock file, the newest versions may need a newer compiler. This goes by `rust-version`, and
# so may choose older ones than the tests need: a recent compiler does without it.
_OLDER_CRATES = "export CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback; "


@dataclass(frozen=True)
class Dependencies:
    commands: tuple[str, ...] = ()
    manifests: tuple[str, ...] = ()  # every file whose change calls for a new set-up
    env: Mapping[str, str] = field(default_factory=dict)  # right only after the commands
    toolchains: Mapping[str, str] = field(default_factory=dict)  # versions of package managers


def dependencies(project: Project, folder: Path | Tree, shared: Sequence[str] = ()) -> Dependencies:
    """`shared` has the files of the uv workspace that the project is a member of."""
    files = Manifests(folder)
    match project.kind:
        case "python":
            commands = python_commands(files, project, shared)
            return Dependencies(commands, tuple(sorted(files.consulted)))
        case "npm":
            return _npm(files)
        case "cargo":
            is_recent = project.toolchains.get("rust", "").startswith(">=")
            command = _VENDOR if is_recent else _OLDER_CRATES + _VENDOR
            return Dependencies((command,), _found(files, "Cargo.toml", "Cargo.lock"))
        case "go":
            return Dependencies(
                ("GOMODCACHE=/opt/go-modules go mod download",),
                _found(files, "go.mod", "go.sum", "go.work", "go.work.sum"),
                {"GOMODCACHE": "/opt/go-modules"},
            )


def _npm(files: Manifests) -> Dependencies:
    package = table(files.json("package.json"))
    depth = 3 if "workspaces" in package or files.is_file("pnpm-workspace.yaml") else 0
    manifests = _found(files, "package.json", ".npmrc", *_NPM_LOCKS, *_OTHER_LOCKS, depth=depth)
    if manager := _other_manager(files, str(package.get("packageManager"))):
        name, major = manager
        # Plug'n'Play would keep packages where the test runners' hooks cannot see them.
        linker = "YARN_NODE_LINKER=node-modules " if name == "yarn" else ""
        install = Found(f"{linker}{name} install", major.source)
        return Dependencies((install,), manifests, {}, {name: major})
    command = "npm --version"  # brings npm in, for those who type `npm test`
    if files.malformed or any(package.get(key) for key in _NPM_DEPENDENCIES):
        locked = any(map(files.is_file, _NPM_LOCKS))
        command = f"npm {'ci' if locked else 'install --no-package-lock'} --no-audit --no-fund"
    return Dependencies((Found(command, "package.json"),), manifests)


def _other_manager(files: Manifests, named: str) -> tuple[str, Found] | None:
    """pnpm or yarn, and its major version."""
    if found := re.match(r"(pnpm|yarn)@(\d{1,3})", named):
        return found[1], files.found(found[2], "package.json", "packageManager")
    if files.is_file("pnpm-lock.yaml"):
        is_old = re.match(r"lockfileVersion: '?[56]", files.peek("pnpm-lock.yaml"))
        return "pnpm", Found("8" if is_old else "10", "pnpm-lock.yaml")
    if files.is_file("yarn.lock") and not any(map(files.is_file, _NPM_LOCKS)):
        return "yarn", Found("4" if "__metadata:" in files.peek("yarn.lock") else "1", "yarn.lock")
    return None


def _found(files: Manifests, *names: str, depth: int = 3) -> tuple[str, ...]:
    return tuple(path for path in files.walk(depth) if path.rpartition("/")[2] in names)
