"""Collecting a Python project's test dependencies from the many places that may declare them."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.poetry import poetry_requirements

TEST = ("test", "tests", "testing", "unittest", "unit-tests", "hatch-test")
DEV = ("dev", "develop", "development", "default", "ci")
_RUNTIME_FILES = ("requirements.txt", "requirements/base.txt", "requirements/main.txt")
_FILE_NAMES = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.txt", "{}/requirements.txt"),
)
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(\S+)")
_NOT_FOR_TESTS = re.compile(
    r"(pre[-_]commit|prek|mypy|pyright|ruff|black|isort|flake8\S*|pylint|sphinx\S*|furo|mkdocs\S*"
    r"|twine|tox\S*|nox|ipython|jupyter\S*|types-\S+)(?![\w.-])",
    re.IGNORECASE,
)
_TESTS_REQUIRE = re.compile(r"tests_require\s*=\s*\[(.{0,2000}?)\]\s*[,)\n]", re.S)
_SETUP_EXTRA = re.compile(r"""["']([\w-]+)["']\s*[]:]|\b(\w+)\s*=\s*\[""")


@dataclass
class Needs:
    """Arguments for pip, and every requirement that they stand for."""

    extras: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.extras or self.arguments)

    def add(self, requirements: list[str]) -> None:
        """Declared as data, so never an option of pip's."""
        plain = [line for line in requirements if not line.startswith("-")]
        self.arguments += plain
        self.requirements += plain


class Declarations:
    def __init__(self, files: Manifests) -> None:
        self.files = files
        self.pyproject = files.toml("pyproject.toml")
        self.setup_cfg = files.ini("setup.cfg")
        self.setup_py = files.text("setup.py")
        self.poetry = table(self.pyproject, "tool", "poetry")

    def needs(self, installable: bool) -> Needs:
        """Test dependencies; failing those, tox's; failing those, the development ones."""
        if not (needs := self._named(TEST) or self._tox()):
            needs = self._named(DEV)
            needs.arguments = [
                word
                for word in needs.arguments
                if not _NOT_FOR_TESTS.match(word) or self.files.is_file(word)
            ]
            needs.requirements = [r for r in needs.requirements if not _NOT_FOR_TESTS.match(r)]
        runtime = [
            *strings(table(self.pyproject, "project").get("dependencies")),
            *strings(table(self.setup_cfg, "options").get("install_requires")),
            *poetry_requirements(table(self.poetry, "dependencies")),
        ]
        if installable:
            needs.requirements += runtime
        else:
            needs.add(runtime + [r for name in needs.extras for r in self._extras[name]])
        for name in _RUNTIME_FILES:
            self._add_file(needs, name)
        return needs

    def locked(self) -> list[str]:
        """The versions in a lock file, as constraints. A package locked at several is left free."""
        versions: dict[str, list[str]] = {}
        for name in ("uv.lock", "poetry.lock", "pdm.lock"):
            entries = re.findall(
                r'^name = "([\w.-]+)"\nversion = "([\w.!+]+)"\n(?!source = \{ (?!registry))',
                self.files.text(name),
                re.MULTILINE,
            )
            for package, version in entries:
                versions.setdefault(package, []).append(version)
        return [f"{name}=={found[0]}" for name, found in versions.items() if len(found) == 1]

    @cached_property
    def _extras(self) -> dict[str, list[str]]:
        tables = (
            table(self.pyproject, "tool", "setuptools", "dynamic", "optional-dependencies"),
            table(self.pyproject, "tool", "flit", "metadata", "requires-extra"),
            table(self.poetry, "extras"),
            table(self.setup_cfg, "options.extras_require"),
            table(self.pyproject, "project", "optional-dependencies"),
        )
        extras = {name: strings(value) for found in tables for name, value in found.items()}
        if "extras_require" in self.setup_py:  # pip only warns if a guess is no extra after all
            extras |= {a or b: [] for a, b in _SETUP_EXTRA.findall(self.setup_py)}
        return extras

    def _named(self, names: Collection[str]) -> Needs:
        needs, tool = Needs(), table(self.pyproject, "tool")
        for name in names:
            self._add_extra(needs, name)
            needs.add(list(self._group(name, set())))
            needs.add(poetry_requirements(table(self.poetry, "group", name, "dependencies")))
            needs.add(strings(table(tool, "pdm", "dev-dependencies").get(name)))
            hatch = table(tool, "hatch", "envs", name)
            needs.add(strings(hatch.get("dependencies")) + strings(hatch.get("extra-dependencies")))
            for pattern in _FILE_NAMES:
                self._add_file(needs, pattern.format(name))
        if "dev" in names:
            needs.add(poetry_requirements(table(self.poetry, "dev-dependencies")))
            needs.add(strings(table(tool, "uv").get("dev-dependencies")))
        elif listed := _TESTS_REQUIRE.search(self.setup_py):
            needs.add([text for _, text in re.findall(r"""(["'])(.+?)\1""", listed[1])])
        return needs

    def _group(self, name: str, seen: set[str]) -> Iterator[str]:
        """A dependency group, with those it includes. Older pips cannot read them."""
        entries = table(self.pyproject, "dependency-groups").get(name)
        if name in seen or not isinstance(entries, list):
            return
        seen.add(name)
        yield from strings(entries)
        for entry in entries:
            yield from self._group(str(table(entry).get("include-group")), seen)

    def _tox(self) -> Needs:
        needs = Needs()
        section = (
            table(self.files.ini("tox.ini"), "testenv")
            or table(self.files.toml("tox.toml"), "env_run_base")
            or table(self.pyproject, "tool", "tox", "env_run_base")
        )
        for line in strings(section.get("deps")):
            line = re.sub(r"\{(toxinidir|tox_root)\}/?", "", line)
            if include := _INCLUDE.match(line):
                self._add_file(needs, include[2], include[1])
            elif "{" not in line and not re.match(r"[\w,!.\s-]+:\s", line):  # not for one factor
                needs.add([line])
        for name in strings(section.get("dependency_groups")):
            needs.add(list(self._group(name, set())))
        for name in re.split(r"[\s,]+", " ".join(strings(section.get("extras")))):
            self._add_extra(needs, name)
        return needs

    def _add_extra(self, needs: Needs, name: str) -> None:
        if name in self._extras:
            needs.extras.append(name)
            needs.requirements += self._extras[name] or [f".[{name}]"]

    def _add_file(self, needs: Needs, name: str, flag: str = "-r") -> None:
        if self.files.has(name):
            needs.arguments += [flag, name]
            needs.requirements += self._lines(name, set())

    def _lines(self, name: str, seen: set[str]) -> Iterator[str]:
        if name in seen or len(seen) > 100:
            return
        seen.add(name)
        for line in strings(re.sub(r"(^|\s)#.*", "", self.files.text(name))):
            if include := _INCLUDE.match(line):
                other = posixpath.join(posixpath.dirname(name), include[2])
                yield from self._lines(posixpath.normpath(other), seen)
            else:
                self.files.has(line.partition(" ")[0])  # a wheel kept in the project
                yield line
