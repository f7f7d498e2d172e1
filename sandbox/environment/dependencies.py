"""The commands that install what a project's manifests declare."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.environment.manifests import Manifests, table
from sandbox.environment.pip import pip_commands
from sandbox.environment.project import Project
from sandbox.environment.trees import Tree
from sandbox.errors import InputError

_NPM_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "workspaces")
_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
# Vendored crates work from a read-only image, whichever mirror they came through. With no lock
# file, the newest versions may need a newer compiler. Files keep the modes that they were
# published with, and the sandbox's user is not their owner.
_VENDOR = (
    "mkdir -p /.cargo && CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback "
    "cargo vendor --respect-source-config /opt/crates >/tmp/vendored "
    "&& cp /tmp/vendored /.cargo/config.toml "
    "&& { [ ! -d /opt/crates ] || chmod -R a+rX /opt/crates; }"
)


@dataclass(frozen=True)
class Dependencies:
    commands: tuple[str, ...] = ()
    manifests: tuple[str, ...] = ()  # every file whose change calls for a new set-up
    env: Mapping[str, str] = field(default_factory=dict)  # right only after the commands
    refusal: str = ""  # why there are no commands that would install the right packages


def dependencies(project: Project, folder: Path | Tree) -> Dependencies:
    files = Manifests(folder)
    match project.kind:
        case "python":
            try:
                commands = pip_commands(files)
            except InputError as error:
                return Dependencies((), tuple(sorted(files.consulted)), refusal=str(error))
            return Dependencies(commands, tuple(sorted(files.consulted)))
        case "npm":
            return _npm(files)
        case "cargo":
            return Dependencies((_VENDOR,), _found(files, "Cargo.toml", "Cargo.lock"))
        case "go":
            return Dependencies(
                ("GOMODCACHE=/opt/go-modules go mod download",),
                _found(files, "go.mod", "go.sum", "go.work", "go.work.sum"),
                {"GOMODCACHE": "/opt/go-modules"},
            )


def _npm(files: Manifests) -> Dependencies:
    package = table(files.json("package.json"))
    command = "npm --version"  # brings npm in, for those who type `npm test`
    if files.malformed or any(package.get(key) for key in _NPM_DEPENDENCIES):
        locked = any(map(files.is_file, _NPM_LOCKS))
        command = f"npm {'ci' if locked else 'install --no-package-lock'} --no-audit --no-fund"
    depth = 3 if "workspaces" in package else 0
    manifests = _found(files, "package.json", ".npmrc", *_NPM_LOCKS, depth=depth)
    return Dependencies((command,), manifests)


def _found(files: Manifests, *names: str, depth: int = 3) -> tuple[str, ...]:
    return tuple(path for path in files.walk(depth) if path.rpartition("/")[2] in names)
