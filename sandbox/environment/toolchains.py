"""The commands that add toolchains and system packages to the default image.

They read nothing of a project, so each makes a layer that all projects share.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sandbox.errors import InputError


class _Toolchain(NamedTuple):
    programs: tuple[str, ...]
    in_conda: str
    in_debian: tuple[str, ...] = ()  # each program's packages, for when no version is asked for
    needs_cc: bool = False  # Rust links with it, and Go's `net` and `os/user` use cgo


_TOOLCHAINS = {
    "python": _Toolchain((), "python"),
    # `cargo-web` is the recent Rust that Debian keeps for building browsers.
    "rust": _Toolchain(("cargo",), "rust", ("cargo-web",), needs_cc=True),
    "go": _Toolchain(("go",), "go-nocgo", ("golang-go",), needs_cc=True),
    "node": _Toolchain(("node", "npm", "npx"), "nodejs", ("nodejs", "npm", "npm")),
    "pnpm": _Toolchain(("pnpm",), "pnpm"),
    "yarn": _Toolchain(("yarn",), "yarn"),
}
_STARTED = re.compile(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*(\w+)(?!\S)")
_VERSION = re.compile(r"(>=)?\d{1,4}(\.\d{1,4}){0,2}|debian")
_LOCALE = re.compile(r"([a-z]{2,3}_[A-Z]{2})\.(?i:utf-?8)")
_DEBIAN_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")

# conda's own C compiler is left out, since Debian's is used. So is the node that pnpm would bring.
_CONDA = """\
# {name} {version}, from conda-forge
uv run -q --no-project --python /usr/bin/python3 --with py-rattler==0.30.0 python - <<'END'
import asyncio, os, re, rattler
async def main():
    channel = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/") + "/conda-forge"
    machine = rattler.VirtualPackage.detect()
    found = await rattler.solve([channel.lstrip("/")], ["{spec}"], virtual_packages=machine)
    unused = "gcc_impl|binutils|sysroot|kernel-headers|libsanitizer|.*-devel_{unused}"
    wanted = [each for each in found if not re.match(unused, each.name.normalized)]
    await rattler.install(wanted, "{folder}", show_progress=False)
asyncio.run(main())
os._exit(0)
END
rm -rf {folder}/share/{{doc,man}}; chmod -R a+rX {folder}
"""
_LINK = "ln -sf $(ls -d /opt/{name}/bin/* | grep -E '/({programs})$') /usr/local/bin"
_FINISH = {
    "python": "/opt/python/bin/python -m venv --clear /opt/venv",
    "rust": _LINK.format(name="rust", programs="cargo.*|rust.*|clippy.*"),
    "go": _LINK.format(name="go", programs="go|gofmt")
    + "; printf '\\nCC=gcc\\nCGO_ENABLED=1\\nGOTOOLCHAIN=local\\n' >>$(go env GOROOT)/go.env",
    "node": _LINK.format(name="node", programs="node|npm|npx"),
    "pnpm": _LINK.format(name="pnpm", programs="pnpm"),
    "yarn": _LINK.format(name="yarn", programs="yarn"),
}


def _apt(packages: str, chosen: str = "") -> str:
    return (
        f"# {packages}, from Debian\napt-get update -qq\n"
        f"apt-get install -qq --no-install-recommends {chosen or packages}\n"
        "rm -rf /var/lib/apt/lists/*"
    )


COMPILERS = _apt("g++ make pkg-config python3-dev")
CLIPPY = _apt("rust-web-clippy")  # conda-forge's Rust comes with it
# For a dependency that has no wheel. Hosted CI runners have these, so CI files do not name them.
BUILD_TOOLS = _apt(
    "g++ make pkg-config python3-dev libffi-dev libssl-dev zlib1g-dev libpq-dev libxml2-dev "
    "libxslt1-dev libjpeg-dev default-libmysqlclient-dev"
)


def problem_with(name: str, version: str) -> str | None:
    if name not in _TOOLCHAINS:
        return f"`{name}` is not a toolchain. Choose from {', '.join(_TOOLCHAINS)}."
    if not _VERSION.fullmatch(version):
        return f"`{version}` is not a version of {name}. Write it as 3.13, >=1.90 or debian."
    return None


def is_package(name: str) -> bool:
    return bool(_DEBIAN_NAME.fullmatch(name))


def toolchain_layers(versions: Mapping[str, str], commands: Iterable[str]) -> list[str]:
    """Layers for these versions, and for whichever known programs the commands start."""
    started = {program for command in commands for program in _STARTED.findall(command)}
    if started & {"pnpm", "yarn"}:
        started.add("npm")
    layers = []
    for name, toolchain in _TOOLCHAINS.items():
        used = started.intersection(toolchain.programs)
        if not (used or name in versions):
            continue
        layers += [_apt("gcc libc6-dev")] * toolchain.needs_cc
        if name in versions or not toolchain.in_debian:
            version = versions.get(name, ">=1")
            layers.append(conda_install(name, version, f"/opt/{name}") + _FINISH[name])
        else:
            pairs = zip(toolchain.programs, toolchain.in_debian, strict=True)
            layers += [_apt(package) for program, package in pairs if program in used]
    return list(dict.fromkeys(layers + [_apt("make")] * ("make" in started)))


def package_layers(detected: Iterable[str], named: Iterable[str]) -> list[str]:
    """A CI file's names are Ubuntu's, so those that Debian lacks are passed over."""
    layers = []
    if names := sorted(set(detected)):
        known = f"$(apt-cache pkgnames | grep -Fx {shlex.join(f'-e{name}' for name in names)})"
        layers.append(_apt(" ".join(names), known))
    if names := sorted(set(named)):
        layers.append(_apt(shlex.join(names)))
    return layers


def locale_layers(env: Mapping[str, str]) -> list[str]:
    """The image has only the C locales, and hosted CI runners have more."""
    named = (value for name, value in env.items() if re.fullmatch(r"LANG|LC_\w+", name))
    locales = sorted({found[1] for each in named if (found := _LOCALE.fullmatch(each))})
    made = (f"\nlocaledef -i {name} -f UTF-8 {name}.UTF-8" for name in locales)
    return [_apt("locales") + "".join(made)] if locales else []


def conda_install(name: str, version: str, folder: str) -> str:
    """The commands that put a toolchain from conda-forge in `folder`."""
    if problem := problem_with(name, version):
        raise InputError(problem)
    spec = f"{_TOOLCHAINS[name].in_conda} {version}{'' if '>' in version else '.*'}"
    unused = "|nodejs|icu" if name in ("pnpm", "yarn") else ""
    return _CONDA.format(name=name, version=version, spec=spec, unused=unused, folder=folder)
