"""Following a plan's commands to the files that they would execute or obey. It only reads.

Each command leads to the files that it names and to the tools that it starts. A tool leads to its
manifests, and those to more commands and scripts.
"""

import fnmatch
import json
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sandbox.environment import extensions
from sandbox.environment.import_time import ImportTime, module_files
from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.plan import Dockerfile, Plan
from sandbox.environment.python import import_roots
from sandbox.environment.trees import StoredTree

_WORD = re.compile(r"[\w./@+*-]+")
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
# Sections of a shared manifest that no installer reads. Any other may be a build plugin's.
_CHECKERS = re.compile(
    r"(tool:)?(ruff|black|isort|flake8|pycodestyle|pydocstyle|pep8|pylint|mypy|(based)?pyright|ty"
    r"|pytest|coverage|tox|codespell|typos|bandit|yapf|vulture|interrogate|importlinter|towncrier"
    r"|bumpversion|commitizen|cibuildwheel|eslintConfig|prettier|jest|mocha|ava|nyc|c8|xo)\b.*"
)
_NPM_HOOKS = re.compile(r"(pre|post)?(install|prepare|dependencies)|prepublish")
# What Python or pip imports from any folder on the path, even the last.
_OPTIONAL_MODULES = {"sitecustomize", "usercustomize", "_manylinux"}
# What a folder that comes first on the path can replace, less what nothing imports.
_INSTALLER_MODULES = {
    *("pip", "setuptools", "pkg_resources", "_distutils_hack", "distutils", "wheel", "packaging"),
    *("keyring", "socks", "tomli", *_OPTIONAL_MODULES, *sys.stdlib_module_names),
} - {"test", "this"}
_JS_IMPORT = re.compile(r"""(?:require\s*\(|import\s*\(?|from)\s*["'`](\.[^"'`\n]*)""")
_JS_ENDINGS = ("", ".js", ".cjs", ".mjs", ".ts", ".json", "/index.js")
_PROGRAM_SOURCE = (".py", ".js", ".cjs", ".mjs", ".ts", ".go", ".rb", ".java")
_MAKE_RULE = re.compile(r"(?m)^([^\s#:=][^:=\n]*)::?(?!=)(.*(?:\n(?:\t.*|(?=\n)))*)")


class Input(NamedTuple):
    reason: str
    content: str  # equal for two versions of the file that set-up cannot tell apart


def trace(tree: StoredTree, plans: Iterable[Plan], kind: str | None) -> dict[str, Input]:
    """The files that these plans would execute or obey, by the names that they use for them."""
    tracer = _Tracer(tree)
    # Even if nothing is installed today, one line of ordinary source can change that.
    tracer.commands({"python": "pip", None: ""}.get(kind, kind or ""), "set-up")
    for plan in plans:
        if isinstance(plan.base, Dockerfile):
            tracer.dockerfile(plan.base.path)
        tracer.commands("\n".join(plan.commands), "set-up")
    return {path: found for path, found in tracer.found.items() if found.content}


class _Tracer:
    def __init__(self, tree: StoredTree) -> None:
        self.found: dict[str, Input] = {}
        self._tree, self._files = tree, Manifests(tree)
        self._done: set[tuple[str, ...]] = set()
        self._moved = False  # a Dockerfile may have copied files to other folders

    def commands(self, text: str, source: str, folder: str = ".") -> None:
        """Follow shell text, or anything like it, that runs in `folder`."""
        text = re.sub(r"(?m)(^|\s)#(?!!).*", "", text)
        words = set(_WORD.findall(text))
        started = _WORD.findall(re.sub(r"\b(install|printf)\s[^;&|\n]*", "", text))  # no packages
        programs = {_ALSO_KNOWN_AS.get(name, name) for name in map(posixpath.basename, started)}
        entered = re.findall(r"(?:\b(?:cd|pushd)|\s-C|--(?:prefix|directory|cwd))[ =]+(\S+)", text)
        places = sorted({".", folder, *(_join(folder, each.strip("\"';")) for each in entered)})
        named = {path for word in words for path in self._candidates(word, places)}
        for path in sorted(filter(self._tree.is_file, named)):
            if not extensions.is_source(path):
                self._file(path, f"{_sentence(source)} names this file.")
        for place in sorted({*places, *filter(self._tree.is_folder, named)}):
            self._tools(programs, words, place)
        for module in re.findall(r"\bpython[\d.]*(?: -[^I\s]+)* -m *([\w.]+)", text):
            for place in places:
                self._shadows(place, _INSTALLER_MODULES)
                for path in module_files(place, [*module.split("."), "__main__"]):
                    self._file(path, f"{_sentence(source)} runs this module.")
        if re.search(r"\bpython[\d.]*(?: -[^I\s]+)* -c?\s", text):
            self._shadows(folder, _INSTALLER_MODULES)
            for module in re.findall(r"\b(?:import|from) ([\w.]+)", text):
                for path in module_files(folder, module.split(".")):
                    self._file(path, f"{_sentence(source)} imports this module.")

    def dockerfile(self, path: str) -> None:
        self._note(path, "Set-up builds this Dockerfile.")
        self._note(".dockerignore", f"It decides which files the build of {path} gets.")
        text = self._files.peek(path).replace("\\\n", " ")
        self._moved = True
        for arguments in re.findall(r"(?im)^\s*(?:COPY|ADD)\s(.*)", text):
            for word in _WORD.findall(arguments)[:-1]:
                for copied in self._matching(".", word):
                    if not _is_source(copied):
                        self._file(copied, f"{path} copies this file into its build.")
        run = re.sub(r"(?im)^\s*(COPY|ADD|CMD|ENTRYPOINT|LABEL|HEALTHCHECK|FROM)\s.*", "", text)
        self.commands(run, path)
        self._moved = False

    def _candidates(self, word: str, places: Iterable[str]) -> Iterator[str]:
        word = re.sub(r"^(/workspace/|-[rce](?=\w))", "", word)
        for place in places:
            yield from self._matching(place, word)
        # What comes before a slash may be a variable, or a folder that only the image has.
        parts = word.split("/")
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
        yield from filter(self._tree.is_file, (_join(p, tail) for tail in tails for p in places))
        if self._moved and "." in parts[-1].strip(".") and not self._tree.is_file(word):
            yield from (path for path in self._tree.entries if path.endswith(f"/{parts[-1]}"))

    def _matching(self, folder: str, pattern: str) -> list[str]:
        path = _join(folder, pattern)
        if "*" not in pattern:
            return [path]
        return fnmatch.filter(self._tree.entries, path) if pattern.strip("*./") else []

    def _file(self, path: str, reason: str) -> None:
        """Note a file, and follow it by its kind."""
        if not self._tree.is_file(path) or not self._first("file", path):
            return None
        folder, name = posixpath.dirname(path) or ".", posixpath.basename(path)
        if name in ("pyproject.toml", "setup.cfg"):
            return self._python_project(folder)
        self._note(path, reason)
        text = self._files.peek(path)
        if name.endswith(".py") or re.match(r"#!.*python", text):
            self._python(folder, [folder], [path])
        elif name.endswith((".js", ".cjs", ".mjs", ".ts")) or re.match(r"#!.*node", text):
            for module in _JS_IMPORT.findall(text):
                for ending in _JS_ENDINGS:
                    self._file(_join(folder, module + ending), f"{path} loads it during set-up.")
        elif name.endswith((".txt", ".in", ".pip")) and name != "CMakeLists.txt":
            self._requirements(path, text)
        elif not name.endswith((".lock", ".json", ".sum", ".md", ".rst")) and "\0" not in text:
            self.commands(text, path, folder)
        return None

    def _tools(self, programs: set[str], words: set[str], folder: str) -> None:
        if programs & _NODE_TOOLS:
            programs = programs | {"npm"}
            self._node_package(folder, words)
        for tool in sorted(programs & _READS.keys()):
            for pattern in _READS[tool]:
                for path in self._matching(folder, pattern):
                    self._file(path, f"{tool} obeys this file during set-up.")
        for name in self._files.names(folder):
            if (tool := name.partition(".config.")[0]) != name and tool in programs:
                self._file(_join(folder, name), f"{tool} runs this file during set-up.")
        if programs & _PYTHON_TOOLS:
            self._python_project(folder)
        if "cargo" in programs:
            self._crates(folder, builds=bool(words & {"build", "test", "check", "install", "run"}))
        if "make" in programs:
            for name in ("GNUmakefile", "makefile", "Makefile"):
                self._makefile(_join(folder, name), words)

    def _requirements(self, path: str, text: str) -> None:
        """Includes start at the file's own folder, and packages at the folder where pip runs."""
        for line in strings(re.sub(r"(^|\s)#.*", "", text.replace("\\\n", ""))):
            if include := re.match(r"(?:-[rc]|--(?:req|con)[a-z]*)[\s=]*(.+)", line):
                other = _join(posixpath.dirname(path), include[1].strip("\"'"))
                if self._first("requirements", other):
                    self._note(other, f"{path} includes it, and set-up installs from that.")
                    self._requirements(other, self._files.peek(other))
            elif "/" in line or line.startswith(("-", ".")) or self._tree.is_file(line):
                for word in _WORD.findall(line):
                    for folder in (".", posixpath.dirname(path)):
                        self._local_package(_join(folder, word.removeprefix("-e")), path)

    def _local_package(self, path: str, source: str) -> None:
        """A dependency that lies in the project: an archive, a folder of them, or a source tree."""
        reason = f"{source} has set-up install it."
        self._note(path, reason)
        if self._tree.is_folder(path):
            self._python_project(path)
            for name in self._files.names(path):
                if name.endswith((".whl", ".tar.gz", ".zip")):
                    self._note(_join(path, name), reason)

    def _python_project(self, folder: str) -> None:
        if not self._first("python", folder):
            return
        files = Manifests(self._tree)
        toml, script, cfg = (_join(folder, name) for name in extensions.PYTHON_SCRIPTS)
        pyproject, setup_cfg = dict(files.toml(toml)), _for_installers(files.ini(cfg))
        pyproject["tool"] = _for_installers(table(pyproject, "tool"))
        for path, settings in ((toml, pyproject), (cfg, setup_cfg)):
            obeyed = {key: value for key, value in settings.items() if value != {}}
            reason = "It tells set-up what to install, and how to build the project."
            self._note(path, reason, None if files.malformed else obeyed)

        system, tool = table(pyproject, "build-system"), table(pyproject, "tool")
        backend = str(system.get("build-backend", "setuptools"))
        in_tree = [_join(folder, each) for each in strings(system.get("backend-path"))]
        hooks = [script, *([_join(folder, "pdm_build.py")] if "pdm" in backend else [])]
        if "hatch" in backend:
            self._file(_join(folder, "hatch.toml"), "It tells set-up how to build the project.")
            hooks.append(_join(folder, "hatch_build.py"))
        parts = backend.partition(":")[0].split(".")
        hooks += [path for root in in_tree for path in module_files(root, parts)]

        references, attributes = [], []
        for keys, value in _leaves(
            {"tool": tool, **setup_cfg, "project": pyproject.get("project")}
        ):
            where = set(keys)
            if found := re.match(r"attr:\s*(\S+)", value):
                attributes.append(found[1])
            elif keys[-1] == "attr":
                attributes.append(value)
            elif where & {"cmdclass", "getter", "call", "provider"}:
                references += re.findall(r"[\w.:]+", value)
            elif (
                value.endswith(".py")
                and (where & {"hooks", "custom", "script", "custom-hook"} or keys[-1] == "build")
            ) or (keys[-1] == "path" and table(tool, "hatch", "version").get("source") == "code"):
                hooks.append(_join(folder, value))
            elif re.search(r"dependencies|require|sources|members|files?$", " ".join(keys)):
                self._declared(value, keys, folder, toml)
        for requirement in strings(system.get("requires")):
            self._declared(requirement, (), folder, toml)

        roots = [*in_tree, folder, *(_join(folder, r) for r in (*import_roots(files), "src"))]
        hooks = list(filter(self._tree.is_file, hooks))
        self._python(folder, list(dict.fromkeys(roots)), hooks, references, attributes)
        requires = {re.split(r"[^\w-]", each)[0] for each in strings(system.get("requires"))}
        plugins = {name.replace("-", "_") for name in requires}
        for root in (*in_tree, *([folder] if hooks else [])):
            self._shadows(root, _INSTALLER_MODULES | plugins | {name.title() for name in plugins})
        for root in roots:  # an editable install puts these last on the path
            self._shadows(root, _OPTIONAL_MODULES)
        scripts = "\n".join([str(system), *map(self._files.peek, hooks)])
        if extensions.RUST.search(scripts):
            self._tools({"cargo"}, {"build"}, folder)
        native = re.findall(r"meson|cmake", re.sub(r"scikit.build|skbuild", "cmake", scripts))
        self._tools(set(native), set(), folder)

    def _declared(self, value: str, keys: tuple[str, ...], folder: str, manifest: str) -> None:
        """Follow one value of a manifest's dependency settings, if it points into the project."""
        if re.search(r"readme|licen[cs]e|description", " ".join(keys)):
            return
        value = re.sub(r"^.*(file:(//)?(/workspace/)?|\{root:uri\}/)\s*", "", value)
        for word in re.split(r"[\s,]+", value):
            if word.endswith((".txt", ".in")):
                self._file(_join(folder, word), f"{manifest} takes dependencies from it.")
            elif "members" in keys:
                for path in self._matching(folder, f"{word}/pyproject.toml"):
                    self._python_project(posixpath.dirname(path))
            elif ("/" in word or "path" in keys) and not _is_source(word):
                self._local_package(_join(folder, word), manifest)

    def _python(
        self,
        folder: str,
        roots: list[str],
        scripts: list[str],
        references: Iterable[str] = (),
        attributes: Iterable[str] = (),
    ) -> None:
        added = self._added_to_path(folder, scripts)
        running = ImportTime(self._tree, [*roots, *added])
        for root in {*added, *(posixpath.dirname(script) or "." for script in scripts)}:
            self._shadows(root, _INSTALLER_MODULES)
        for attribute in attributes:
            running.read_attribute(attribute)
        for script in scripts:
            self._note(script, "Set-up runs this build script.")
            running.run_script(script)
        for reference in references:
            running.run_reference(reference)
        for path, code in running.code.items():
            reason = "Set-up imports this module, and the change is to code that then runs."
            self._note(path, reason, sorted(set(code)))
            beside, stem = posixpath.dirname(path) or ".", posixpath.basename(path)[: -len("py")]
            for name in self._files.names(beside):
                if name.startswith(stem) and name.endswith(".so"):
                    self._note(_join(beside, name), f"Set-up would import it in place of {path}.")
        for script in scripts:
            literals = running.strings(script)
            starts_programs = re.search(r"subprocess|os\.(system|popen)", self._files.peek(script))
            for text in sorted(literals):
                if re.search(r"(?i)(req|constr|dep)[^/]*(/.*)?\.(txt|in|pip)$", text):
                    for path in self._matching(folder, f"*{text}"):
                        self._file(path, f"{script} reads dependencies from it.")
                elif starts_programs and re.search(r"\.sh\b|^(make|npm|cargo|python\d?)\b", text):
                    self.commands(text, script, folder)
                elif starts_programs and text.endswith(".py") and "/" in text:
                    self._file(_join(folder, text), f"{script} may run it during set-up.")

    def _added_to_path(self, folder: str, scripts: list[str]) -> list[str]:
        lines = re.findall(r"sys\.path.*", "\n".join(map(self._files.peek, scripts)))
        parts = (re.findall(r"""["']([\w./-]+)["']""", line) for line in lines)
        return [_join(folder, "/".join(each)) for each in parts if each]

    def _shadows(self, folder: str, modules: set[str]) -> None:
        """Note what an installer with this folder on its path would load in place of its own."""
        for name in self._files.names(folder):
            path, stem = _join(folder, name), name.partition(".")[0]
            if name.endswith((".egg-info", ".dist-info")):
                self._note(f"{path}/entry_points.txt", "An installer loads the plugins it lists.")
            elif stem in modules:
                is_module = name.endswith((".py", ".pyc", ".so"))
                for file in [path] if is_module else self._matching(path, "__init__.*"):
                    self._note(file, f"An installer would import it as `{stem}`.")

    def _node_package(self, folder: str, words: set[str]) -> None:
        path = _join(folder, "package.json")
        files = Manifests(self._tree)
        package = _for_installers(table(files.json(path)))
        scripts = {name: str(text) for name, text in table(package, "scripts").items()}
        run = {
            name: text
            for name, text in scripts.items()
            if _NPM_HOOKS.fullmatch(name) or {name, re.sub("^(pre|post)", "", name)} & words
        }
        if not (package or files.malformed) or not self._first("node", path, *run):
            return
        reason = "It tells set-up what to install, and which scripts to run."
        self._note(path, reason, None if files.malformed else {**package, "scripts": run})
        for text in run.values():
            self.commands(text, path, folder)
            self._node_package(folder, words | set(_WORD.findall(text)))
            for module in re.findall(r"\bnode\s+([\w./-]+)", text):
                for ending in _JS_ENDINGS:
                    self._file(_join(folder, module + ending), f"{path} runs it during set-up.")
        for keys, value in _leaves(package):
            if keys[0] == "workspaces":
                for member in self._matching(folder, f"{value}/package.json"):
                    self._tools({"npm"}, set(), posixpath.dirname(member))
            elif keys[0].lower().endswith("dependencies") and re.match(r"file:|link:|\.", value):
                local = _join(folder, re.sub("^(file|link):", "", value))
                self._note(local, f"{path} has set-up install it.")
                self._tools({"npm"}, set(), local)

    def _crates(self, folder: str, builds: bool) -> None:
        for path in self._matching(folder, "*Cargo.toml") + self._matching(folder, "*Cargo.lock"):
            if re.search(r"(^|/)(fixtures|testdata)/", path):
                continue
            self._note(path, "cargo obeys this file during set-up.")
            if builds and path.endswith(".toml"):
                crate, manifest = posixpath.dirname(path), self._files.toml(path)
                script = _join(crate, str(table(manifest, "package").get("build", "build.rs")))
                self._note(script, "Set-up runs this build script.")
                for module in re.findall(r"\bmod (\w+);", self._files.peek(script)):
                    for part in self._matching(posixpath.dirname(script), f"{module}*.rs"):
                        self._note(part, f"It is part of the build script {script}.")
                if table(manifest, "lib").get("proc-macro"):
                    for source in self._matching(crate, "src/*.rs"):
                        self._note(source, "The compiler runs this macro during set-up.")

    def _makefile(self, path: str, goals: set[str]) -> None:
        """Follow the rules that the goals and the default goal lead to."""
        text = self._files.peek(path).replace("\\\n", " ")
        rules = [(set(names.split()), body) for names, body in _MAKE_RULE.findall(text)]
        first = next((names for names, _ in rules if not min(names).startswith(".")), set())
        wanted, reached = goals & {name for names, _ in rules for name in names} or first, ""
        if not text or not self._first("make", path, *sorted(wanted)):
            return
        self._note(path, "Set-up runs make with this file.")
        while reached != (now := "\n".join(body for names, body in rules if names & wanted)):
            reached, wanted = now, wanted | set(now.split())
        outside_rules = _MAKE_RULE.sub("", text)
        self.commands(f"{outside_rules}\n{reached}", path, posixpath.dirname(path) or ".")

    def _note(self, path: str, reason: str, part: object = None) -> None:
        """Record a file. If `part` is given, set-up depends on no more of it than that."""
        if not (digest := self._tree.digest(path)):
            return
        content = digest if part is None else json.dumps(part, default=str) if part else ""
        earlier = self.found.get(path, Input(reason, ""))
        if content not in earlier.content:
            self.found[path] = Input(earlier.reason, earlier.content + content)

    def _first(self, *visit: str) -> bool:
        is_new = visit not in self._done
        self._done.add(visit)
        return is_new


def _for_installers(sections: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sections.items() if not _CHECKERS.fullmatch(name)}


def _leaves(data: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every string in a manifest, with the keys that lead to it."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(value, (*keys, key))
    elif isinstance(data, list):
        for value in data:
            yield from _leaves(value, keys)
    elif isinstance(data, str):
        yield keys, data


def _is_source(path: str) -> bool:
    return path.endswith(_PROGRAM_SOURCE) or extensions.is_source(path)


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _sentence(source: str) -> str:
    return "A set-up command" if source == "set-up" else f"Set-up runs {source}, which"
