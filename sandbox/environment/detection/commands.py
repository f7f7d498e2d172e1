"""Following scripts, through task runners and shell files, to what they install and test.

Nothing is run. A command that is not understood is passed over.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sandbox.environment.detection import checks, installs, task_runners
from sandbox.environment.detection.compose import compose_services, service_named
from sandbox.environment.detection.recipe import UNKNOWN, Recipe, Test
from sandbox.environment.detection.test_commands import recognise
from sandbox.environment.detection.words import expand, options, simple_commands, values
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, table
from sandbox.environment.project import Check, Needs
from sandbox.environment.services import kind_of
from sandbox.environment.toolchains import is_package
from sandbox.shell.syntax import Command, text_of

_MOST_SCRIPTS = 200  # scripts may start each other without end
_DEEPEST = 12
_LONGEST = 10_000  # of a variable, which may double on each line
_MODULES = ("pip", "tox", "nox", "hatch", "poetry", "pdm", "uv", "coverage", "pipx", "flit")
_COVERAGE_VALUED = (
    *("--source", "--omit", "--include", "--rcfile", "--data-file", "--concurrency", "--context"),
    *("--debug", "--save-signal"),
)
_INDEX_VARIABLE = re.compile(r"(PIP|UV)_\w*(INDEX(_URL)?|LINKS)")
_PYTHON = re.compile(r"python[\d.]*|py")


@dataclass
class Shell:
    """One shell's state. `child` gives that of a command which it starts."""

    files: Manifests
    recipe: Recipe
    variables: dict[str, Found] = field(default_factory=dict)
    folder: str = "."
    exported: dict[str, Found] = field(default_factory=dict)  # to later steps, as GitHub does
    followed: list[Found] = field(default_factory=list)
    depth: int = 0

    def child(self, **variables: Found) -> "Shell":
        return replace(self, variables=self.variables | variables, depth=self.depth + 1)

    def may_follow(self, script: Found) -> bool:
        self.followed.append(script)
        return len(self.followed) <= _MOST_SCRIPTS and self.depth <= _DEEPEST

    def follow(self, script: Found) -> None:
        for command in simple_commands(script) if self.may_follow(script) else ():
            checks_before = len(self.recipe.checks)
            self._command(command, _source(script, command))
            if _may_fail(script, command):
                del self.recipe.checks[checks_before:]

    def _command(self, command: Command, source: str) -> None:
        known = {"PWD": "/workspace", **self.variables}
        words = [each for word in command.words for each in expand(word, known)]
        settings = [each for word in command.assignments for each in expand(word, known)]
        if any("GITHUB_ENV" in text_of(each.target) for each in command.redirects):
            self.exported |= _assigned(words[1:], source)
        elif not words or words[0] == "export":
            self.variables |= _assigned([*settings, *words[1:]], source)
        elif words[0] in ("cd", "pushd", "popd"):
            there = posixpath.join(self.folder, words[1]) if words[1:] else "."
            self.folder = "." if there.endswith("/-") else _relative(there)
        else:
            shell = self.child(**_assigned(settings, source))
            shell._run(words, source)
            if words[0] in ("source", "."):
                self.variables |= shell.variables

    def _run(self, words: Sequence[str], source: str) -> None:
        if not words or self.depth > 2 * _DEEPEST:
            return
        path, rest = _relative(posixpath.join(self.folder, words[0])), list(words[1:])
        program = posixpath.basename(words[0]).partition("@")[0]
        if _PYTHON.fullmatch(program):
            program = "python"
            rest = _after_python_options(rest)
        elif "/" in words[0] and self.files.is_file(path):
            program, rest = "python" if path.endswith(".py") else "sh", list(words)
        words = [program, *rest]
        if inner := self._unwrap(words, source):
            count = next((n for n, word in enumerate(inner) if "=" not in word), len(inner))
            self.child(**_assigned(inner[:count], source))._run(inner[count:], source)
        elif not self._script(words, source) and not self._install(words, source):
            self._test(words, source)
            self._check(words, source)

    def _unwrap(self, words: list[str], source: str) -> list[str] | None:
        """The command that this one only starts."""
        match words:
            case ["sudo" | "env" | "time" | "exec" | "xvfb-run" | "npx" | "cross-env", *rest]:
                return options(rest, ["-u"], anywhere=False)[1]
            case ["timeout", _, *rest] | ["pipenv" | "poetry", "run", *rest]:
                return rest
            case ["python", "-m", module, *rest] if module in _MODULES:
                return [module, *rest]
            case ["coverage", "run", *rest]:
                found, inner = options(rest, _COVERAGE_VALUED, anywhere=False)
                return ["python", *(name for name, _ in found if name == "-m"), *inner]
            case ["uvx", *rest] | ["uv", "tool", "run", *rest] | ["pipx", "run", *rest]:
                found, inner = options(rest, (*installs.VALUED, "--spec"), anywhere=False)
                self._python_named(found, source)
                if inner and re.fullmatch(r"(ruff|mypy|flake8)@[\d.]+", inner[0]):
                    self._install(["pip", "install", inner[0].replace("@", "==")], source)
                return inner
            case ["uv", "run", *rest]:
                found, inner = options(rest, installs.VALUED, anywhere=False)
                self._install(["uv", "sync", *rest[: len(rest) - len(inner)]], source)
                more = [value for name, value in found if name == "--with"]
                self._install(["pip", "install", *more], source)
                is_module = any(name in ("-m", "--module") for name, _ in found)
                if is_module or (inner and inner[0].endswith(".py")):
                    return ["python", *["-m"] * is_module, *inner]
                return inner
        return None

    def _script(self, words: list[str], source: str) -> bool:
        """Follows a shell file or a task runner, if the command starts one."""
        match words:
            case ["sh" | "bash" | "source" | ".", *rest]:
                found, others = options(rest, ["-c", "-o"], anywhere=False)
                path = _relative(posixpath.join(self.folder, others[0])) if others else ""
                inline = [Found(text, source) for name, text in found if name == "-c"]
                self.follow(inline[0] if inline else Found(self.files.peek(path), path))
                return True
        if self.folder != ".":
            return False
        python = self.recipe.toolchains.get("python", "")
        task = task_runners.read(words, self.files, {"python": python, **self.variables})
        if task is None:
            return False
        if task.aside:
            self._follow_aside(task.scripts)
            return True
        if task.isolated and not self.recipe.tests:
            self.recipe.needs = Needs(indexes=self.recipe.needs.indexes)
        self.recipe.services += task.services
        shell, needs = self.child(), self.recipe.needs
        if self.recipe.tests and task.isolated:
            self.recipe.needs = Needs()  # those of a later job, such as a linter's
        for script in task.scripts:
            shell.follow(script if script.source else Found(script, source))
            shell.folder = self.folder
        self.recipe.needs = needs
        return True

    def _follow_aside(self, scripts: Sequence[Found]) -> None:
        """Only for the checks that they run."""
        needs = Needs(indexes=[*self.recipe.needs.indexes])
        shell = replace(self.child(), recipe=Recipe(needs=needs, checks=self.recipe.checks))
        for script in scripts:
            shell.follow(script)
            shell.folder = self.folder

    def _install(self, words: list[str], source: str) -> bool:
        recipe = self.recipe
        match words:
            case ["pip" | "pip3", "install", *rest] | ["uv", "pip", "install" | "sync", *rest]:
                indexed = self._note_indexes(rest, source)
                if words[:3] == ["uv", "pip", "sync"]:
                    rest = [f"-r{word}" for word in rest if word[:1] != "-"]
                if not recipe.tests:
                    installs.read_pip_install(
                        rest, source, recipe.needs, self.files, self.folder, indexed
                    )
            case ["uv" | "poetry" | "pdm" | "flit" as tool, "sync" | "install", *rest]:
                self._python_named(options(rest, installs.VALUED)[0], source)
                self._note_indexes(rest, source)
                if self.folder == "." and not recipe.tests:
                    installs.read_project_install(rest, source, recipe.needs, tool)
            case ["pip" | "pip3" | "npm" | "yarn" | "pnpm", "config", "set", key, url] if (
                re.search(r"index|links|:registry", key)
            ):  # fmt: skip
                recipe.needs.indexes.append(Found(url, source))
            case ["uv", "python", "install" | "pin", version, *_]:
                self._python_named([("--python", version)], source)
            case ["apt" | "apt-get", *rest] if "install" in rest:
                for name in options(rest, ["-o", "-t"])[1]:
                    if kind_of(name):
                        recipe.services += service_named(Found(name, source))
                    elif name != "install" and is_package(name):
                        recipe.packages.append(Found(name, source))
            case ["systemctl", "start", name] | ["service", name, "start"]:
                recipe.services += service_named(Found(name.removesuffix(".service"), source))
            case ["docker", "compose", *rest] | ["docker-compose", *rest] if "up" in rest:
                named = values(options(rest, ["-f", "--file"])[0], "-f", "--file")
                recipe.services += compose_services(self.files, named)
            case ["npm" | "yarn" | "pnpm", *rest] if rest[-1:] == ["build"]:
                recipe.builds = recipe.builds or not recipe.tests
            case _:
                return False
        return True

    def _note_indexes(self, words: list[str], source: str) -> bool:
        """Whether an install has an index, or a folder of packages, of its own."""
        named = [value for name, value in self.variables.items() if _INDEX_VARIABLE.fullmatch(name)]
        named += [Found(value, source) for value in installs.indexes(words)]
        if not self.recipe.tests:
            self.recipe.needs.indexes += [url for url in named if "://" in url or UNKNOWN in url]
        return bool(named or self.recipe.needs.indexes)

    def _python_named(self, found: list[tuple[str, str]], source: str) -> None:
        for version in values(found, "--python", "-p"):
            if re.fullmatch(r"3\.\d+", version):
                self.recipe.use("python", Found(version, source))

    def _test(self, words: list[str], source: str) -> None:
        if not (found := recognise(words, self.files, self.variables)):
            return
        if (folder := self.folder) != ".":
            manifests = ("pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod")
            is_apart = any(self.files.is_file(f"{folder}/{name}") for name in manifests)
            if is_apart or found.kind != "python":
                return
            # Such a folder only keeps the checkout off the import path.
            if not self.files.names(folder) or any(w.startswith("/workspace") for w in words):
                folder = "."
        known = {name: value for name, value in self.variables.items() if UNKNOWN not in value}
        self.recipe.tests.append(Test(found, folder, source, known))

    def _check(self, words: list[str], source: str) -> None:
        if self.folder != ".":
            return
        if found := checks.recognise(words, self.variables):
            linter, command = found
            self.recipe.checks.append(Check(*linter, Found(command, source), self.recipe.needs))
        elif words[0] in ("npm", "yarn", "pnpm"):
            name = next((word for word in words[1:] if word != "run" and word[:1] != "-"), "")
            script = table(self.files.json("package.json"), "scripts").get(name)
            if isinstance(script, str) and name != "test":  # that is the test command already
                self._follow_aside([self.files.found(script, "package.json", f'"{name}"')])


def _assigned(words: Sequence[str], source: str) -> dict[str, Found]:
    pairs = (re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word, re.S | re.A) for word in words)
    return {pair[1]: Found(pair[2][:_LONGEST], source) for pair in pairs if pair}


def _after_python_options(words: list[str]) -> list[str]:
    """From `-m` or the script's name on."""
    while words and words[0].startswith("-") and words[0] != "-m":
        if re.fullmatch(r"-[a-zA-VYZ]*m", words[0]):  # as in `-Im`
            return ["-m", *words[1:]]
        words = words[2 if words[0] in ("-W", "-X") else 1 :]
    return words


def _relative(path: str) -> str:
    """A path within the project. One that leaves it becomes a name that no project has."""
    path = posixpath.normpath(re.sub(r"^/workspace(/|$)", "./", path))
    return UNKNOWN if path.startswith(("/", "..")) else path


def _may_fail(script: str, command: Command) -> bool:
    start = " +".join(re.escape(text_of(word)) for word in command.words[:2])
    return "||" in script and bool(
        re.search(rf"{start}[^\n;&|]*\|\| *(true|:|echo|exit 0)", script)
    )


def _source(script: Found, command: Command) -> str:
    """The script's own source, or the command's line if the script is a whole file."""
    if ":" in script.source or not command.words:
        return script.source
    wanted = [text_of(word) for word in command.words[:2]]
    lines = enumerate(script.splitlines(), 1)
    line = next((n for n, text in lines if all(word in text for word in wanted)), 1)
    return f"{script.source}:{line}"
