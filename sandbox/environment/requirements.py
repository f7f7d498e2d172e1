"""Finding a Python project's test dependencies by their usual names, where its CI does not say."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.project import Needs

_TEST = ("test", "tests", "testing", "unittest", "unit-tests")
_DEV = ("dev", "develop", "development", "ci", "local")
_RUNTIME_FILES = ("requirements.txt", "requirements/base.txt", "requirements/main.txt")
_FILE_NAMES = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.txt", "{}/requirements.txt", "requirements.{}.txt"),
    *("requirements/requirements-{}.txt", "requirements/{}-requirements.txt"),
    *("tests/requirements-{}.txt", "tests/{}-requirements.txt", "requirements/{}.pip"),
    *("requirements-{}.in", "requirements/{}.in"),
)
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(\S+)")
_TESTS_REQUIRE = re.compile(r"tests_require\s*=\s*\[(.{0,2000}?)\]\s*[,)\n]", re.S)
_SETUP_EXTRA = re.compile(r"""["']([\w-]+)["']\s*[]:]|\b(\w+)\s*=\s*\[""")
_FOR_TESTS = re.compile(r"test|dev|all|ci\b|\*")


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Declarations:
    def __init__(self, files: Manifests) -> None:
        self.files = files
        self.pyproject = files.toml("pyproject.toml")
        self.setup_cfg = files.ini("setup.cfg")
        self.setup_py = files.text("setup.py")
        self.poetry = table(self.pyproject, "tool", "poetry")

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        """Each extra's requirements, where they are known, by its normal name."""
        tables = (
            table(self.pyproject, "tool", "setuptools", "dynamic", "optional-dependencies"),
            table(self.pyproject, "tool", "flit", "metadata", "requires-extra"),
            table(self.poetry, "extras"),
            table(self.setup_cfg, "options.extras_require"),
            table(self.pyproject, "project", "optional-dependencies"),
        )
        extras = {name: strings(value) for found in tables for name, value in found.items()}
        if "extras_require" in self.setup_py:  # uv only warns if a guess is no extra after all
            extras |= {a or b: [] for a, b in _SETUP_EXTRA.findall(self.setup_py)}
        return {normal(name): requirements for name, requirements in extras.items()}

    @cached_property
    def groups(self) -> dict[str, object]:
        tables = (
            table(self.poetry, "group"),
            table(self.pyproject, "tool", "pdm", "dev-dependencies"),
            table(self.pyproject, "dependency-groups"),
        )
        return {normal(name): entries for found in tables for name, entries in found.items()}

    def existing(self, needs: Needs) -> Needs:
        """Less the extras and groups that the project does not have."""
        return replace(
            needs,
            extras=[name for name in needs.extras if normal(name) in {"*", *self.extras}],
            groups=[name for name in needs.groups if normal(name) in {"*", *self.groups}],
        )

    def complete(self, needs: Needs) -> Needs:
        """With the usual extras, groups and files for tests, if it names none."""
        needs = self.existing(needs)
        files = [word for call in needs.installs for word in call if self.files.is_file(word)]
        usual = Needs()
        if not any(map(_FOR_TESTS.search, [*needs.extras, *needs.groups, *files])):
            usual = self._named(_TEST)
            has_runner = any(word.startswith("pytest") for call in needs.installs for word in call)
            if usual == Needs() and not (needs.extras or needs.groups or files or has_runner):
                usual = self._named(_DEV)
        runtime = [] if files else [self._file(n) for n in _RUNTIME_FILES if self.files.has(n)]
        return Needs(
            extras=list(dict.fromkeys(needs.extras + usual.extras)),
            groups=list(dict.fromkeys(needs.groups + usual.groups)),
            installs=list(dict.fromkeys(runtime + usual.installs + needs.installs)),
            indexes=needs.indexes,
        )

    def requirements(self, needs: Needs) -> Iterator[str]:
        """Every requirement that is declared, or a stand-in for those that cannot be listed."""
        yield from strings(table(self.pyproject, "project").get("dependencies"))
        yield from strings(table(self.setup_cfg, "options").get("install_requires"))
        for name in needs.extras:
            yield from self.extras.get(normal(name)) or [name]
        for name in needs.groups:
            entries = self.groups.get(normal(name))
            yield from map(str, entries) if isinstance(entries, list) else [name]
        for word in (word for call in needs.installs for word in call if word[0] != "-"):
            yield from self._lines(word, set()) if self.files.is_file(word) else [word]

    def _named(self, names: tuple[str, ...]) -> Needs:
        needs = Needs()
        for name in names:
            if name in self.extras:
                needs.extras.append(Found(name, self.manifest))
            if name in self.groups:
                needs.groups.append(Found(name, "pyproject.toml"))
            paths = (pattern.format(name) for pattern in _FILE_NAMES)
            if path := next(filter(self.files.has, paths), None):
                needs.installs.append(self._file(path))
        if names is _TEST and (listed := _TESTS_REQUIRE.search(self.setup_py)):
            texts = [text for _, text in re.findall(r"""(["'])(\w.*?)\1""", listed[1])]
            needs.installs += [tuple(Found(text, "setup.py") for text in texts)] * bool(texts)
        return needs

    @property
    def manifest(self) -> str:
        is_modern = "project" in self.pyproject or self.poetry
        return "setup.py" if self.setup_py and not is_modern else "pyproject.toml"

    def _file(self, name: str) -> tuple[Found, ...]:
        return Found("-r", name), Found(name, name)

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
