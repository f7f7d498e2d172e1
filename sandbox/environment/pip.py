"""The commands that install a Python project, and what its tests need."""

import re
import shlex

from sandbox.environment.extensions import COMPILED, PYTHON_SCRIPTS, RUST
from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.python import import_roots
from sandbox.environment.requirements import Declarations, Needs
from sandbox.environment.sources import APPLY, Sources
from sandbox.environment.toolchains import COMPILERS, toolchains

_PIP = "python3 -I -m pip install"  # isolated, or a `pip.py` in the project would run in its place
_IMAGE_PYTEST = (7, 2)  # Debian's, in the default image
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


def pip_commands(files: Manifests) -> tuple[str, ...]:
    """The install commands: none if the default image can run the tests. May raise InputError."""
    declared, roots = Declarations(files), import_roots(files)
    texts = "\n".join(map(files.text, PYTHON_SCRIPTS))
    installable = _installable(files, declared, roots)
    needs = declared.needs(installable)
    plugins, versions = _pytest_needs(Manifests(files.tree))  # read apart, to key no cache
    needs.add(plugins)
    must_install = installable and _must_install(files, declared, roots, texts)
    if not must_install and all(map(_in_default_image, [*needs.requirements, *versions])):
        return ()

    steps = []
    if installable and COMPILED.search(texts):
        steps.append(COMPILERS)
        for path in files.walk(depth=6):
            if path.endswith(_NATIVE_SOURCES):
                files.has(path)  # so that a change to it builds the extension again
    if installable and _TAGGED.search(texts):
        steps.append(_tag(files))
    sources = list(Sources(declared, needs).commands())
    *before, install = _install(needs, installable, declared.locked())
    if installable and RUST.search(texts):
        steps += toolchains(["cargo"])
        install = f"export CARGO_TARGET_DIR=/tmp/cargo-target; {install}"  # or every stage gets it
    return (*steps, *sources, *before, APPLY + install if sources else install)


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


def _install(needs: Needs, installable: bool, locked: list[str]) -> list[str]:
    target = f".[{','.join(needs.extras)}]" if needs.extras else "."
    arguments = [*(["-e", target] if installable else []), *needs.arguments]
    # Hashes in a requirements file make pip demand them of everything in the same call.
    hashed = any("--hash" in line for line in needs.requirements)
    calls = _apart(arguments) if hashed else [["--upgrade", "pytest", *arguments]]
    installs = " && ".join(f"{_PIP} {shlex.join(call)}" for call in calls)
    if not locked:
        return [installs]
    return [
        f"printf '%s\\n' {shlex.join(locked)} >/tmp/locked.txt",
        f'(export PIP_CONSTRAINT="$PIP_CONSTRAINT /tmp/locked.txt"; {installs}) || ({installs})',
    ]


def _apart(arguments: list[str]) -> list[list[str]]:
    """One call for each requirements file, and a last one for the rest."""
    calls, rest, words = [], ["pytest"], iter(arguments)
    for word in words:
        if word == "-r":
            calls.append([word, next(words)])
        else:
            rest.append(word)
    return [*calls, rest]


def _installable(files: Manifests, declared: Declarations, roots: list[str]) -> bool:
    """Whether it is a package. An application often has a `[project]` and no way to build it."""
    pyproject = declared.pyproject
    switches = (declared.poetry.get("package-mode"), table(pyproject, "tool", "uv").get("package"))
    if False in switches:
        return False
    if declared.setup_py or "build-system" in pyproject or "options" in declared.setup_cfg:
        return True
    if files.is_file("pyproject.toml") and not pyproject:
        return files.malformed  # so that pip says what is wrong with it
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
