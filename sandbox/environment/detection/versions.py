"""Choosing toolchain versions. None is chosen where Debian's own will do."""

import re
from collections.abc import Mapping

from sandbox.environment.found import Found, derived
from sandbox.environment.manifests import Manifests, table
from sandbox.environment.project import TOOLCHAINS, Kind

Version = tuple[int, ...]

NEWEST_PYTHON = (3, 14)  # that the test hooks are known to work on; a later one must be required
_PYTHONS = [(3, minor) for minor in (11, *range(12, 20), 10, 9, 8)]  # nearest to Debian's first
_DEBIAN = {"python": (3, 11, 2), "rust": (1, 85), "go": (1, 19), "node": (18,)}
_RECENT = {"rust": (1, 96), "go": (1, 26), "node": (24,)}  # the least that "stable" means
_REQUIRED = re.compile(
    r"""(?m)^[ \t]*+(?:requires-python|python_requires|python)\s*=\s*["']?([<>=~^][^"'\n]*)"""
)


def numbers(text: str) -> Version:
    """The first version in the text."""
    found = re.search(r"\d{1,6}(\.\d{1,6}){0,2}", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def toolchains(kind: Kind, files: Manifests, in_ci: Mapping[str, Found]) -> dict[str, Found]:
    """Each version is a prefix, such as `3.13`, or a least one, such as `>=1.96`."""
    name = TOOLCHAINS[kind]
    choose = {"python": _python, "rust": _rust, "go": _go, "node": _node}[name]
    version = choose(files, in_ci.get(name, Found("")))
    return {name: version} if version else {}


def _python(files: Manifests, in_ci: Found) -> Found | None:
    required = _required_python(files)
    asked = [in_ci, _first_line(files, ".python-version"), _first_line(files, "runtime.txt")]
    for each in asked:
        listed = [(3, int(minor)) for minor in re.findall(r"(?<![\d.])3\.(\d\d?)\b", each)]
        usable = [v for v in listed if (3, 8) <= v <= NEWEST_PYTHON and _allows(required, (*v, 99))]
        if usable:
            return _spelt(max(usable), each) if _is_other(max(usable), required) else None
    allowed = next((v for v in _PYTHONS if _allows(required, (*v, 99))), None)
    return _spelt(allowed, required) if allowed and _is_other(allowed, required) else None


def _is_other(version: Version, required: str) -> bool:
    return version != _DEBIAN["python"][:2] or not _allows(required, _DEBIAN["python"])


def _required_python(files: Manifests) -> Found:
    for name in ("pyproject.toml", "setup.cfg", "setup.py"):
        if found := _REQUIRED.search(files.peek(name)):
            return files.found(found[1], name, found[0].strip())
    return Found("")


def _allows(required: str, version: Version) -> bool:
    if not required:
        return True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    # Poetry's caret and tilde.
    text = re.sub(r"~(3\.\d+)(?![\d.])", r"~=\1.0", required.replace("^", ">="))
    try:
        return ".".join(map(str, version)) in SpecifierSet(re.sub(r"~(?=\d)", "~=", text))
    except InvalidSpecifier:
        return True  # the installer says what is wrong with it


def _rust(files: Manifests, in_ci: Found) -> Found | None:
    for name in ("rust-toolchain.toml", "rust-toolchain"):
        channel = table(files.toml(name), "toolchain").get("channel") or files.peek(name).strip()
        if re.fullmatch(r"1\.\d+(\.\d+)?", str(channel)):
            return files.found(channel, name, channel)
        in_ci = files.found("stable", name, str(channel)) if channel else in_ci
    least = re.search(r'(?m)^[ \t]*+rust-version\s*=\s*"([\d.]+)"', files.peek("Cargo.toml"))
    return _newer("rust", in_ci, _stated(files, "Cargo.toml", least), 2)


def _go(files: Manifests, in_ci: Found) -> Found | None:
    least = re.search(r"(?m)^go\s+([\d.]+)", files.peek("go.mod"))
    return _newer("go", in_ci, _stated(files, "go.mod", least), 2)


def _node(files: Manifests, in_ci: Found) -> Found | None:
    asked = in_ci or _first_line(files, ".nvmrc") or _first_line(files, ".node-version")
    if major := numbers(asked)[:1]:
        asked = derived(str(major[0] + major[0] % 2), asked)  # odd releases soon go out of use
    least = re.search(r'"engines"[^}]*?"node"\s*:\s*"([^"]+)"', files.peek("package.json"))
    return _newer("node", asked, _stated(files, "package.json", least), 1)


def _newer(name: str, asked: Found, least: Found, parts: int) -> Found | None:
    """A toolchain that keeps old code working. `parts` is how many numbers name a release."""
    release, floor = numbers(asked)[:parts], numbers(least)
    is_pinned = len(release) == parts and not re.search(r"nightly|\^|>", asked)
    if is_pinned and release >= floor[:parts]:
        return _spelt(release, asked) if release > _DEBIAN[name] else None
    if asked or floor[:parts] > _DEBIAN[name]:
        return derived(f">={_spelt(max(_RECENT[name], floor), '')}", asked or least)
    return None


def _stated(files: Manifests, name: str, found: re.Match[str] | None) -> Found:
    return files.found(found[1], name, found[0].strip()) if found else Found("")


def _first_line(files: Manifests, name: str) -> Found:
    lines = (line.strip() for line in files.peek(name).splitlines())
    return Found(next((line for line in lines if line[:1] not in "#"), ""), name)


def _spelt(version: Version, origin: str) -> Found:
    return derived(".".join(map(str, version)), origin)
