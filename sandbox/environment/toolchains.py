"""Programs that the default image lacks, and the Debian packages that they come from."""

import re
from collections.abc import Iterable

# `cargo-web` is the recent Rust that Debian keeps for building browsers.
_PACKAGES = {
    "node": "nodejs",
    "npm": "npm",
    "npx": "npm",
    "cargo": "cargo-web gcc libc6-dev",
    "go": "golang-go gcc libc6-dev",  # `net` and `os/user` use cgo
    "make": "make",
}
_PROGRAM = re.compile(rf"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*({'|'.join(_PACKAGES)})(?!\S)")


def _install(program: str, packages: str) -> str:
    return (
        f"command -v {program} >/dev/null || {{ apt-get update -qq && "
        f"apt-get install -qq --no-install-recommends {packages} && rm -rf /var/lib/apt/lists/*; }}"
    )


COMPILERS = _install("g++", "g++ make pkg-config python3-dev")


def is_toolchain(command: str) -> bool:
    """Whether it is one of this module's commands, which read nothing of the project."""
    return command == COMPILERS or any(command == _install(*row) for row in _PACKAGES.items())


def toolchains(commands: Iterable[str]) -> list[str]:
    """Commands that install whichever known programs these commands start."""
    programs = {program for command in commands for program in _PROGRAM.findall(command)}
    return [_install(program, _PACKAGES[program]) for program in sorted(programs)]
