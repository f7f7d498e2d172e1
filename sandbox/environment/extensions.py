"""A project's compiled extensions: which files they are made from, and what set-up built."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from sandbox.environment.manifests import Manifests, strings, table

PYTHON_SCRIPTS = ("pyproject.toml", "setup.py", "setup.cfg")
COMPILED = re.compile(
    r"ext[_-]modules|cffi_modules|cythonize|maturin|setuptools[_-]rust|mesonpy|scikit[_-]build"
)
RUST = re.compile(r"maturin|setuptools[_-]rust")

_CYTHON = (".pyx", ".pxd", ".pxi")
_CARGO = (".rs", "Cargo.toml", "Cargo.lock")
_BUILD_FILES = ("meson.build", "CMakeLists.txt", ".cmake", ".gyp", ".gypi")
_NATIVE = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".S", ".f", ".f90"),
    *(".i", ".pyf", ".cu"),
    *_CYTHON,
    *_CARGO,
    *_BUILD_FILES,
)
_INCLUDE = re.compile(
    r"""\b(?:include(?:_str|_bytes)?|extern from)[ !(]{0,9}["'<]([^"'>\n]{1,300})"""
)
_ASIDE = re.compile(r"(^|/)(examples?|samples?|tests?|testing|docs?|benchmarks?|fixtures)/")
_OWN_BACKEND = re.compile(r"""backend-path\s*=\s*\[\s*["']([\w/-]+?)/?["']""")
_WORD = re.compile(r"[\w.+-]+")
_LISTS_FOLDERS = re.compile(r"(?i)glob|listdir|iterdir|walk\(|\*\.c")
_BUILDS = re.compile(
    r"build_ext|pip3? install (-\S+ )*\.|setup\.py (develop|install)|maturin develop"
    r"|node-gyp (re)?build|npm rebuild"
)
_INSTALLS = re.compile(r"\b(pip3?|python[\d.]*|maturin|uv|poetry|pdm|make|sh|bash)\b")
_NATIVE_TOOL = re.compile(r"\b(cargo|go|make|cmake|ctest|meson|ninja)\b")
_INTERPRETER = re.compile(r"(?i)\b(python[\d.]*|py\.?test|tox|nox|node|npm|npx|yarn|pnpm)\b")


@dataclass(frozen=True, eq=False)
class Extensions:
    """What set-up left in the image for a rebuild."""

    built_from: Mapping[str, str]  # the sha256 of each of the project's files at the time
    libraries: tuple[str, ...]  # those that it built in the workspace
    problem: str  # why they cannot be rebuilt, if they cannot

    @classmethod
    def parse(cls, record: bytes) -> "Extensions | None":
        try:
            found = json.loads(record)
            libraries = tuple(map(str, found["in_workspace"]))
            return cls(dict(found["built_from"]), libraries, str(found["problem"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            return None


def built_by(commands: Iterable[str], files: Manifests) -> bool:
    """Whether a set-up with these commands may build Python extensions."""
    declared = (COMPILED.search(files.peek(name)) for name in PYTHON_SCRIPTS)
    return any(map(_INSTALLS.search, commands)) and any(declared)


def build_settings(files: Manifests) -> dict[str, object]:
    """What `rebuilder.prepare` must know, since the image's Python may have no TOML parser."""
    pyproject = files.toml("pyproject.toml")
    declared = table(pyproject, "build-system")
    build_system = {
        "requires": strings(declared.get("requires", ["setuptools", "wheel"])),
        "build-backend": str(declared.get("build-backend", "setuptools.build_meta:__legacy__")),
        "backend-path": strings(declared.get("backend-path")),
    }
    scripts = "\n".join(map(files.peek, PYTHON_SCRIPTS))
    named = [word for word in re.findall(r"[\w./-]+", scripts) if word.endswith("/Cargo.toml")]
    crates = [*filter(files.is_file, dict.fromkeys(["Cargo.toml", *named]))] or [
        path for path in files.walk(depth=3) if path.endswith("/Cargo.toml")
    ]
    return {"build_system": build_system, "crates": crates if RUST.search(scripts) else []}


def is_native(path: str) -> bool:
    """Whether it is for a compiler or its build system, or is a template for such a file."""
    return path.removesuffix(".in").removesuffix(".tp").endswith(_NATIVE)


def is_source(path: str) -> bool:
    """Whether a compiler reads it, as opposed to a build system, which would obey it."""
    return is_native(path) and not path.endswith((*_BUILD_FILES, "Cargo.toml", "Cargo.lock"))


def tests_compile(files: Manifests, command: str) -> bool:
    """Whether the test command compiles what it tests, so that nothing built earlier is used."""
    if re.search(r"\bmake\b", command):
        command += "\n" + files.peek("Makefile")
    if re.search(r"\b(npm|yarn|pnpm)\b", command):
        command += " ".join(re.findall(r'"(?:pre)?test"\s*:.*', files.peek("package.json")))
    native_only = _NATIVE_TOOL.search(command) and not _INTERPRETER.search(command)
    return bool(native_only or _BUILDS.search(command))


def sources(paths: Collection[str], read: Callable[[str], str]) -> set[str]:
    """The files that extensions are made from, as far as build scripts and includes tell."""
    by_name = defaultdict(list)
    for path in paths:
        by_name[posixpath.basename(path)].append(path)
    scripts = [
        path
        for name in (*PYTHON_SCRIPTS, "binding.gyp")
        for path in by_name[name]
        if not _ASIDE.search(path) and (name == "binding.gyp" or COMPILED.search(read(path)))
    ]
    native = list(filter(is_native, paths))
    found, pending = set(), scripts
    while pending:
        if (path := pending.pop()) in found:
            continue
        found.add(path)
        text = read(path)
        for name in _INCLUDE.findall(text):
            pending += by_name.pop(posixpath.basename(name), ())
        if path.endswith((".py", ".toml", ".cfg", *_BUILD_FILES)):
            reach = "" if re.search(r"\.\.[/\"']|\.parent", text) else path[: path.rfind("/") + 1]
            nearby = [each for each in native if each.startswith(reach) and each not in found]
            pending += _named(text, nearby, by_name)
    if found and (own := _OWN_BACKEND.search(read("pyproject.toml"))):
        found |= {path for path in paths if path.startswith(f"{own[1]}/") and path.endswith(".py")}
    # These hold the settings of every other tool too.
    shared = {path for path in found if path.endswith(("pyproject.toml", "setup.cfg"))}
    return found - {path for path in shared if "ext-modules" not in read(path)}


def _named(script: str, native: list[str], by_name: Mapping[str, list[str]]) -> list[str]:
    """The files that a build script hands to a compiler, or imports."""
    words = set(_WORD.findall(script))
    lists_folders = _LISTS_FOLDERS.search(script)
    whole_kinds = (
        *(_CYTHON if re.search(r"(?i)cython|\.pyx", script) else ()),
        *(_CARGO if RUST.search(script) else ()),
        *(_BUILD_FILES if re.search(r"(?i)meson|cmake|scikit", script) else ()),
    )
    named = []
    for path in native:
        *folders, name = path.split("/")
        listed = lists_folders and (not folders or not words.isdisjoint(folders))
        if listed or path.endswith(whole_kinds) or {name, name.partition(".")[0]} & words:
            named.append(path)
    for name in re.findall(r"\b(\w+\.py):\w", script):  # cffi's builders
        named += by_name.get(name, ())
    for module in re.findall(r"(?m)^(?:from|import) (\w*(?:setup|build)\w*)", script):
        named += by_name.get(f"{module}.py", ())
    return named
