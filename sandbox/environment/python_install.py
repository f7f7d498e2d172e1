"""The commands that install a Python project and what its tests need, with the project's own tool.

Each tool reads its own lock file, sources and indexes, so no package comes from the wrong one.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

from sandbox.environment.detection.python import import_roots
from sandbox.environment.extensions import COMPILED, PYTHON_SCRIPTS, RUST
from sandbox.environment.found import Found, derived, source_of
from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.project import Check, Needs, Project
from sandbox.environment.requirements import Declarations, normal

_UV_PIP = "uv pip install"
_TESTED = "/tmp/tested.txt"  # the tests' packages, which those of the checks may not replace
_TOOL = "uv tool run -q --python /usr/bin/python3"
_FOR_UV_SYNC = {"sources", "workspace", "dev-dependencies"}
_FOR_POETRY = {"dependencies", "dev-dependencies", "group", "source"}
# The sandbox cannot write bytecode, so every start would compile each dependency again.
# Their own tests are not imported, and mypy's wheels hold native code beside its source.
_COMPILE = "python -Im compileall -qq -j0 -x '/(tests|mypyc?)/' /opt/venv/lib || true"
_HAS_SOURCE = re.compile(r"^(-[eif]|--(editable|(extra-)?index|find)|\.)|://")
_IMAGE_PYTEST = (7, 2)  # Debian's, in the default image
_DEBIANS_PYTEST = " || python -Ic 'import pytest'"  # it will do if a private index has no other
_PYTEST = re.compile(r"pytest\s*(?:>=\s*(\d{1,9}(?:\.\d{1,9})?)[\d.]*)?")
_PLUGINS = {
    r"--cov\b": "pytest-cov",
    r"--numprocesses\b|-n[\s=]*(\d|auto|logical)": "pytest-xdist",
    r"--timeout\b": "pytest-timeout",
}
_TAGGED = re.compile(r"setuptools[_-]scm|use_scm_version|hatch-vcs|versioneer|versioningit|\bpbr\b"
                     r"""|dynamic-versioning|flit[_-]scm|["']scm["']""")  # fmt: skip
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs", "Cargo.toml")
_ENTRY_POINTS = re.compile(r"entry[_-]points|console_scripts|\.scripts\]|poetry\.plugins")
_OWN_METADATA = re.compile(r"importlib[._]metadata|importlib import .*metadata|pkg_resources")
_VERSION_FILES = ("__init__.py", "__about__.py", "version.py", "_version.py", "__version__.py")


def python_commands(files: Manifests, project: Project, shared: Sequence[str]) -> tuple[str, ...]:
    """The install commands: none if the default image can run the tests."""
    declared, roots = Declarations(files), import_roots(files)
    texts = "\n".join(map(files.text, PYTHON_SCRIPTS))
    installable = _installable(files, declared, roots)
    needs, tool = declared.complete(project.needs), "uv.lock" if shared else _tool(declared)
    plugins, versions = _pytest_needs(Manifests(files.tree))  # read apart, to key no cache
    requirements = [*declared.requirements(needs), *plugins, *versions]
    must_install = installable and _must_install(files, declared, roots, texts)
    is_usual = not (tool or must_install or project.checks or "python" in project.toolchains)
    if is_usual and all(map(_in_default_image, requirements)):
        return ()

    steps: list[str] = []
    if installable and COMPILED.search(texts):
        for path in files.walk(depth=6):
            if path.endswith(_NATIVE_SOURCES):
                files.has(path)  # so that a change to it builds the extension again
    if installable and _TAGGED.search(texts):
        steps.append(_tag(files))
    # Or every stage would get cargo's build.
    before = "export CARGO_TARGET_DIR=/tmp/cargo-target; " if RUST.search(texts) else ""
    for_checks = _install_checks(declared, "" if shared else tool, needs, project.checks)
    by_pip = [step for step in for_checks if step.startswith(_UV_PIP)]
    steps += [step for step in for_checks if step not in by_pip]  # later, they would undo pip's
    installs = _calls(needs)
    own = [
        Found(each, tool or declared.manifest)
        for each in _install_project(declared, tool, needs, installable)
    ]
    if installs and not tool and any(map(_HAS_SOURCE.search, requirements)):
        # Apart, one call would take from the index a package whose source another call gives.
        words = " ".join(each.removeprefix(f"{_UV_PIP} ") for each in (*own, *installs))
        own, installs = [Found(f"{_UV_PIP} {words}", installs[0].source)], []
    for command in own:
        # Only some members are there, so uv could not check the lock file against them all.
        frozen = " --frozen" * any(name.endswith("uv.lock") for name in shared)
        steps.append(derived(before + command + frozen, command))
    steps += [derived(before + command, command) for command in installs]
    runners = ["pytest", *(name for name in plugins if not name.startswith("-"))]
    fallback = "" if runners[1:] else _DEBIANS_PYTEST
    steps.append(f"{_UV_PIP} {shlex.join(runners)}{fallback}")
    if by_pip:
        steps += [f"uv pip freeze --exclude-editable >{_TESTED}", *by_pip]
    return (*steps, _COMPILE)


def _calls(needs: Needs) -> list[Found]:
    return [Found(f"{_UV_PIP} {shlex.join(call)}", source_of(call[0])) for call in needs.installs]


def _install_checks(
    declared: Declarations, tool: str, tests: Needs, checks: Sequence[Check]
) -> list[Found]:
    """What their jobs install beside what the tests have. Each step may fail."""
    steps = []
    for check in checks:
        needs = declared.existing(check.needs)
        more = Needs(
            extras=[name for name in needs.extras if name not in tests.extras],
            groups=[name for name in needs.groups if name not in tests.groups],
            installs=[call for call in needs.installs if call not in tests.installs],
        )
        # Installed apart from its source, a package could come from the index.
        if needs.indexes or any(map(_HAS_SOURCE.search, declared.requirements(more))):
            continue
        commands: list[str] = [*_calls(more)]
        if more.extras or more.groups:
            commands += _install_project(declared, tool, more, installable=False)
        steps += [derived(command, check.command) for command in commands]
    steps.append(Found(f"{_UV_PIP} {shlex.join(dict.fromkeys(c.program[0] for c in checks))}"))
    kept = (derived(step.replace(_UV_PIP, f"{_UV_PIP} -c {_TESTED}", 1), step) for step in steps)
    return [derived(f"{step} || true", step) for step in dict.fromkeys(kept)] if checks else []


def _tool(declared: Declarations) -> str:
    """The lock file of the project's own tool, whether or not it is there. Empty for plain uv."""
    files, tool = declared.files, table(declared.pyproject, "tool")
    files.has("uv.toml")
    uses = {
        "uv.lock": table(tool, "uv").keys() & _FOR_UV_SYNC,
        "poetry.lock": declared.poetry.keys() & _FOR_POETRY,
        "pdm.lock": table(tool, "pdm").keys() & {"source", "dev-dependencies"},
    }
    if "project" not in declared.pyproject:
        uses = {"poetry.lock": uses["poetry.lock"]} if declared.poetry else {}
    return next(filter(files.has, uses), None) or next(filter(uses.get, uses), "")


def _install_project(
    declared: Declarations, tool: str, needs: Needs, installable: bool
) -> Iterator[str]:
    def flags(flag: str, names: list[Found], every: str) -> list[str]:
        return [every] if "*" in names else [f"{flag}={normal(name)}" for name in names]

    if tool == "uv.lock":
        chosen = flags("--extra", needs.extras, "--all-extras")
        chosen += flags("--group", needs.groups, "--all-groups")
        chosen += ["--all-packages"] * ("workspace" in table(declared.pyproject, "tool", "uv"))
        yield shlex.join(["uv", "sync", "--active", "--inexact", "--python=/opt/venv", *chosen])
    elif tool == "poetry.lock":
        chosen = flags("--extras", needs.extras, "--all-extras")
        chosen += flags("--with", needs.groups, "--all-groups")
        chosen += ["--no-root"] * (not installable or not _has_package(declared))
        install = f"{_TOOL} poetry install {shlex.join(['--no-interaction', *chosen])}"
        yield f"{_TOOL} poetry check -q --lock || {_TOOL} poetry lock; {install}"
    elif tool == "pdm.lock":
        chosen = flags("--group", needs.extras + needs.groups, "--group=:all")
        yield f"{_TOOL} --from 'pdm[locked]' pdm {shlex.join(['install', *chosen])}"
    else:
        extras = declared.extras if "*" in needs.extras else list(map(normal, needs.extras))
        groups = table(declared.pyproject, "dependency-groups")
        wanted = {*map(normal, needs.groups)}
        chosen = [f"--group={name}" for name in groups if wanted & {"*", normal(name)}]
        if installable:
            chosen += ["-e", f".[{','.join(extras)}]" if extras else "."]
        elif "project" in declared.pyproject:
            chosen += ["-r", "pyproject.toml", *(f"--extra={name}" for name in extras)]
        if chosen:
            yield f"{_UV_PIP} {shlex.join(chosen)}"


def _has_package(declared: Declarations) -> bool:
    """Poetry calls every project a package, and fails on an application that has none."""
    name = table(declared.pyproject, "project").get("name") or declared.poetry.get("name")
    package, files = normal(str(name)).replace("-", "_"), declared.files
    places = (f"{root}/{package}" for root in (".", "src"))
    return "packages" in declared.poetry or any(
        files.names(place) or files.is_file(f"{place}.py") for place in places
    )


def _pytest_needs(files: Manifests) -> tuple[list[str], list[str]]:
    """The plugins, and the versions of pytest, that its own settings call for."""
    in_pyproject = table(files.toml("pyproject.toml"), "tool", "pytest")
    own_toml = [table(files.toml(name), "pytest") for name in ("pytest.toml", ".pytest.toml")]
    sections = [
        *own_toml,
        in_pyproject,
        table(in_pyproject, "ini_options"),
        *(table(files.ini(name), "pytest") for name in ("pytest.ini", ".pytest.ini", "tox.ini")),
        table(files.ini("setup.cfg"), "tool:pytest"),
    ]

    def setting(key: str) -> str:
        return " ".join(line for section in sections for line in strings(section.get(key)))

    options = setting("addopts")
    plugins = [name for flag, name in _PLUGINS.items() if re.search(rf"(^|\s)({flag})", options)]
    versions = [
        f"pytest>={section['minversion']}" for section in sections if "minversion" in section
    ]
    if any(own_toml) or in_pyproject.keys() - {"ini_options"}:  # no older pytest reads these
        versions.append("pytest>=9")
    return plugins + setting("required_plugins").split(), versions


def _must_install(files: Manifests, declared: Declarations, roots: list[str], texts: str) -> bool:
    """Whether a package needs more than its folder on PYTHONPATH."""
    return bool(
        files.malformed
        or any(sign.search(texts) for sign in (_TAGGED, COMPILED, _ENTRY_POINTS))
        or re.search(r"install_requires(?!\s*=\s*\[\s*\])", declared.setup_py)
        or "dependencies" in strings(table(declared.pyproject, "project").get("dynamic"))
        or _reads_own_metadata(files, roots)
    )


def _installable(files: Manifests, declared: Declarations, roots: list[str]) -> bool:
    """Whether it is a package. An application often has a `[project]` and no way to build it."""
    pyproject = declared.pyproject
    switches = (declared.poetry.get("package-mode"), table(pyproject, "tool", "uv").get("package"))
    if False in switches:
        return False
    if declared.setup_py or "build-system" in pyproject or "options" in declared.setup_cfg:
        return True
    if files.is_file("pyproject.toml") and not pyproject:
        return files.malformed  # so that uv says what is wrong with it
    package = re.sub(r"[-.]", "_", str(table(pyproject, "project").get("name"))).lower()
    return "project" in pyproject and (
        bool(table(pyproject, "tool", "setuptools"))
        or any(files.is_file(f"{root}/{package}/__init__.py") for root in roots)
    )


def _reads_own_metadata(files: Manifests, roots: list[str]) -> bool:
    return any(
        _OWN_METADATA.search(files.peek(f"{root}/{package}/{name}"))
        for root in roots
        for package in files.names(root)
        if files.is_file(f"{root}/{package}/__init__.py")
        for name in _VERSION_FILES
    )


def _in_default_image(requirement: str) -> bool:
    match = _PYTEST.fullmatch(requirement)
    return match is not None and tuple(map(int, (match[1] or "0").split("."))) <= _IMAGE_PYTEST


def _tag(files: Manifests) -> str:
    """The copy has no history, so a build that takes its version from a tag is given one."""
    released = re.search(r"^Version: ([\w.!+]+)", files.text("PKG-INFO"), re.MULTILINE)
    return (
        "git init -q && git add -A && git -c user.name=jevbox -c user.email=jevbox@localhost "
        f"commit -qm baseline && git tag v{released[1] if released else '999.0.0'}"
    )
