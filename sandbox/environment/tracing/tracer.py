"""Following a plan's commands to the files that they would execute or obey. It only reads.

Each command leads to the files that it names and to the tools that it starts. A tool leads to its
manifests, and those to more commands and scripts.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sandbox.environment import extensions
from sandbox.environment.plan import Dockerfile, Plan
from sandbox.environment.tracing import native, node, python, shell
from sandbox.environment.tracing.import_time import module_files
from sandbox.environment.tracing.names import ANY, WORD, is_prose, is_source, join, select
from sandbox.environment.tracing.state import TraceState
from sandbox.environment.trees import ListedTree

_PYTHON_TOOLS = {"pip", "pip3", "uv", "poetry", "pdm", "hatch", "pipenv", "maturin", "tox", "nox"}
_NODE_TOOLS = {"npm", "npx", "yarn", "pnpm", "bun"}
# What each tool reads from the folder where it runs, without being told to.
_READS = {
    "uv": ("uv.toml", "uv.lock", ".python-version"),
    "poetry": ("poetry.toml", "poetry.lock"),
    "pdm": ("pdm.toml", "pdm.lock", ".pdm-python"),
    "hatch": ("hatch.toml",),
    "pipenv": ("Pipfile", "Pipfile.lock"),
    "tox": ("tox.ini", "tox.toml", "toxfile.py"),
    "nox": ("noxfile.py",),
    "npm": (".npmrc", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "binding.gyp"),
    "yarn": (".yarnrc", ".yarnrc.yml", ".yarn/releases/*", ".yarn/plugins/*"),
    "pnpm": ("pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs"),
    "bun": ("bunfig.toml", "bun.lock", "bun.lockb"),
    "cargo": (".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml"),
    "go": ("go.mod", "go.sum", "go.work", "go.work.sum", "*/go.mod"),
    "bundle": ("Gemfile", "Gemfile.lock", "*.gemspec", ".bundle/config"),
    "composer": ("composer.json", "composer.lock"),
    "mvn": ("pom.xml", "*/pom.xml", ".mvn/*"),
    "gradle": ("*.gradle", "*.gradle.kts", "gradle.properties", "gradle/*", "buildSrc/*"),
    "cmake": ("CMakeLists.txt", "*/CMakeLists.txt", "*.cmake"),
    "meson": ("meson.build", "*/meson.build", "meson.options", "meson_options.txt", "*.wrap"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_ALSO_KNOWN_AS = {"gradlew": "gradle", "mvnw": "mvn", "mesonpy": "meson", "skbuild": "cmake"}


class Tracer:
    """Fills a `TraceState`. The modules beside this one each know one kind of tool."""

    def __init__(self, tree: ListedTree, suspects: Collection[str] = ()) -> None:
        self.tree, self.trace = tree, TraceState(tree, suspects, self)
        self._moved = False  # a Dockerfile may have copied files to other folders

    def plan(self, plan: Plan) -> None:
        if isinstance(plan.base, Dockerfile):
            self.dockerfile(plan.base.path)
        self.commands("\n".join(plan.commands), "set-up")

    def commands(self, text: str, source: str, folder: str = ".") -> None:
        """Follow shell text, or anything like it, that runs in `folder`."""
        text = re.sub(r"(?m)(^|\s)#(?!!).*", "", text)
        expanded = shell.expand(text)
        words = {*WORD.findall(text), *WORD.findall(expanded)}
        started = WORD.findall(re.sub(r"\b(install|printf)\s[^;&|\n]*", "", text))  # no packages
        programs = {_ALSO_KNOWN_AS.get(name, name) for name in map(posixpath.basename, started)}
        entered = re.findall(r"(?:\b(?:cd|pushd)|\s-C|--(?:prefix|directory|cwd))[ =]+(\S+)", text)
        entered = [join(folder, each.strip("\"';")) for each in entered]
        places = sorted({".", folder, *(each.removeprefix("/workspace/") for each in entered)})
        self._follow_unknown(expanded, source, places)
        named = {p for word in words if ANY not in word for p in self._candidates(word, places)}
        for path in sorted(filter(self.tree.is_file, named)):
            if not extensions.is_source(path):
                self.file(path, f"{_sentence(source)} names this file.")
        for place in sorted({*places, *filter(self.tree.is_folder, named)}):
            self.tools(programs, words, place)
        for module in re.findall(r"\bpython[\d.]*(?: -[^I\s]+)* -m *([\w.]+)", text):
            for place in places:
                python.note_shadows(self.trace, place, python.INSTALLER_MODULES)
                for path in module_files(place, [*module.split("."), "__main__"]):
                    self.file(path, f"{_sentence(source)} runs this module.")
        if re.search(r"\bpython[\d.]*(?: -[^I\s]+)* -c?\s", text):
            python.note_shadows(self.trace, folder, python.INSTALLER_MODULES)
            for module in re.findall(r"\b(?:import|from) ([\w.]+)", text):
                for path in module_files(folder, module.split(".")):
                    self.file(path, f"{_sentence(source)} imports this module.")

    def _follow_unknown(self, text: str, source: str, places: Iterable[str]) -> None:
        """Follow what a command finds for itself, or names by a variable that is not known."""
        reason = f"{_sentence(source)} may run or obey this file, by a name that it works out."
        for pattern in sorted(shell.unknown_files(text)):
            for place in places:
                self.trace.suspect(place, pattern, reason)
                if not pattern.startswith(ANY):
                    for path in select(self.tree.near(whole := join(place, pattern)), whole):
                        if not is_source(path) and not is_prose(path):
                            self.file(path, reason)

    def dockerfile(self, path: str) -> None:
        self.trace.note(path, "Set-up builds this Dockerfile.")
        self.trace.note(".dockerignore", f"It decides which files the build of {path} gets.")
        text = self.trace.files.peek(path).replace("\\\n", " ")
        self._moved = True
        for arguments in re.findall(r"(?im)^\s*(?:COPY|ADD)\s(.*)", text):
            for word in WORD.findall(arguments)[:-1]:
                for copied in self.trace.matching(".", word):
                    if not is_source(copied):
                        self.file(copied, f"{path} copies this file into its build.")
        run = re.sub(r"(?im)^\s*(COPY|ADD|CMD|ENTRYPOINT|LABEL|HEALTHCHECK|FROM)\s.*", "", text)
        self.commands(run, path)
        self._moved = False

    def _candidates(self, word: str, places: Iterable[str]) -> Iterator[str]:
        word = re.sub(r"^(/workspace/|-[rce](?=\w))", "", word)
        for place in places:
            yield from self.trace.matching(place, word)
        # What comes before a slash may be a variable, or a folder that only the image has.
        parts = word.split("/")
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
        yield from filter(self.tree.is_file, (join(p, tail) for tail in tails for p in places))
        is_path = "." in parts[-1].strip(".") or parts[0] == "."
        if self._moved and is_path and not self.tree.is_file(word):
            yield from (path for path in self.tree.paths if path.endswith(f"/{parts[-1]}"))

    def file(self, path: str, reason: str) -> None:
        """Note a file, and follow it by its kind."""
        if not self.tree.is_file(path) or not self.trace.first("file", path):
            return
        folder, name = posixpath.dirname(path) or ".", posixpath.basename(path)
        if name in ("pyproject.toml", "setup.cfg"):
            python.follow_project(self.trace, folder)
            return
        self.trace.note(path, reason)
        text = self.trace.files.peek(path)
        if name.endswith(".py") or re.match(r"#!.*python", text):
            python.follow_scripts(self.trace, folder, [folder], [path])
        elif name.endswith((".js", ".cjs", ".mjs", ".ts")) or re.match(r"#!.*node", text):
            node.follow_imports(self.trace, path)
        elif name == "MANIFEST.in":  # it only lists files to copy
            return
        elif name.endswith((".txt", ".in", ".pip")) and name != "CMakeLists.txt":
            python.follow_requirements(self.trace, path, text)
        elif not name.endswith((".lock", ".json", ".sum", ".md", ".rst")) and "\0" not in text:
            self.commands(text, path, folder)

    def tools(self, programs: set[str], words: set[str], folder: str) -> None:
        self.trace.programs |= programs & {*_NODE_TOOLS, *_READS}
        if programs & _NODE_TOOLS:
            programs = programs | {"npm"}
            node.follow_package(self.trace, folder, words)
        for tool in sorted(programs & _READS.keys()):
            for pattern in _READS[tool]:
                for path in self.trace.matching(folder, pattern):
                    self.file(path, f"{tool} obeys this file during set-up.")
        for name in self.trace.files.names(folder):
            if (tool := name.partition(".config.")[0]) != name and tool in programs:
                self.file(join(folder, name), f"{tool} runs this file during set-up.")
        if programs & _PYTHON_TOOLS:
            python.follow_project(self.trace, folder)
        if "cargo" in programs:
            builds = bool(words & {"build", "test", "check", "install", "run"})
            native.follow_crates(self.trace, folder, builds)
        if "make" in programs:
            for name in ("GNUmakefile", "makefile", "Makefile"):
                native.follow_makefile(self.trace, join(folder, name), words)


def trace_plan(plan: Plan, tree: ListedTree) -> TraceState:
    """Trace a plan as far as its files can be followed."""
    tracer = Tracer(tree)
    with suppress(RecursionError, ValueError):  # what was found until then still counts
        tracer.plan(plan)
    return tracer.trace


def _sentence(source: str) -> str:
    return "A set-up command" if source == "set-up" else f"Set-up runs {source}, which"
