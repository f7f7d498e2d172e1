"""Tracing the files that pip and a Python project's build would execute or obey."""

import posixpath
import re
import sys
from collections.abc import Iterable
from typing import Any

from sandbox.environment import extensions
from sandbox.environment.detection.python import import_roots
from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.tracing.import_time import ImportTime, module_files, places
from sandbox.environment.tracing.names import (
    ANY,
    REQUIREMENTS,
    WORD,
    for_installers,
    is_prose,
    is_source,
    join,
    leaves,
    select,
)
from sandbox.environment.tracing.state import TraceState

# What Python or pip imports from any folder on the path, even the last.
_OPTIONAL_MODULES = {"sitecustomize", "usercustomize", "_manylinux"}
# What a folder that comes first on the path can replace, less what nothing imports.
INSTALLER_MODULES = {
    *("pip", "setuptools", "pkg_resources", "_distutils_hack", "distutils", "wheel", "packaging"),
    *("keyring", "socks", "tomli", *_OPTIONAL_MODULES, *sys.stdlib_module_names),
} - {"test", "this"}
_VERSION = re.compile(r"(?im)^\W*version\W*=.*")


def follow_project(trace: TraceState, folder: str) -> None:
    if not trace.first("python", folder):
        return
    trace.programs.add("pip")  # the other Python tools start it
    files = Manifests(trace.tree)
    toml, cfg = join(folder, "pyproject.toml"), join(folder, "setup.cfg")
    pyproject, setup_cfg = dict(files.toml(toml)), for_installers(files.ini(cfg))
    pyproject["tool"] = for_installers(table(pyproject, "tool"))
    for path, settings in ((toml, pyproject), (cfg, setup_cfg)):
        obeyed = {key: value for key, value in settings.items() if value != {}}
        reason = "It tells set-up what to install, and how to build the project."
        trace.note(path, reason, None if files.malformed else obeyed)
    _follow_build(trace, folder, pyproject, setup_cfg)


def _follow_build(
    trace: TraceState, folder: str, pyproject: dict[str, Any], setup_cfg: dict[str, Any]
) -> None:
    """Follow the backend, and the code and local packages that the manifests point it to."""
    toml = join(folder, "pyproject.toml")
    system, tool = table(pyproject, "build-system"), table(pyproject, "tool")
    backend = str(system.get("build-backend", "setuptools"))
    in_tree = [join(folder, each) for each in strings(system.get("backend-path"))]
    hooks = [join(folder, "setup.py")]
    hooks += [join(folder, f"{name}_build.py") for name in ("hatch", "pdm") if name in backend]
    if "hatch" in backend:
        trace.follow.file(join(folder, "hatch.toml"), "It tells set-up how to build the project.")
    parts = backend.partition(":")[0].split(".")
    hooks += [path for root in in_tree for path in module_files(root, parts)]

    references, attributes = [], []
    for keys, value in leaves({"tool": tool, **setup_cfg, "project": pyproject.get("project")}):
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
            hooks.append(join(folder, value))
        elif "version" in where and trace.tree.is_file(
            file := join(folder, value.removeprefix("file:").strip())
        ):
            lines = _VERSION.findall(trace.files.peek(file)) if is_source(file) else None
            trace.note_data(file, lines)
        elif re.search(r"dependencies|require|sources|members|files?$", " ".join(keys)):
            _declared(trace, value, keys, folder, toml)
    for requirement in strings(system.get("requires")):
        _declared(trace, requirement, (), folder, toml)

    roots = [*in_tree, folder, *(join(folder, r) for r in (*import_roots(trace.files), "src"))]
    hooks = list(filter(trace.tree.is_file, hooks))
    follow_scripts(trace, folder, list(dict.fromkeys(roots)), hooks, references, attributes)
    requires = {re.split(r"[^\w-]", each)[0] for each in strings(system.get("requires"))}
    plugins = {name.replace("-", "_") for name in requires}
    for root in (*in_tree, *([folder] if hooks else [])):
        note_shadows(trace, root, INSTALLER_MODULES | plugins | {name.title() for name in plugins})
    for root in roots:  # an editable install puts these last on the path
        note_shadows(trace, root, _OPTIONAL_MODULES)
    scripts = "\n".join([str(system), *map(trace.files.peek, hooks)])
    if extensions.RUST.search(scripts):
        trace.follow.tools({"cargo"}, {"build"}, folder)
    native = re.findall(r"meson|cmake", re.sub(r"scikit.build|skbuild", "cmake", scripts))
    trace.follow.tools(set(native), set(), folder)


def follow_scripts(
    trace: TraceState,
    folder: str,
    roots: list[str],
    scripts: list[str],
    references: Iterable[str] = (),
    attributes: Iterable[str] = (),
) -> None:
    running = ImportTime(trace.tree, roots, trace.suspects)
    for attribute in attributes:
        running.read_attribute(attribute)
    for script in scripts:
        trace.note(script, "Set-up runs this build script.")
        running.run_script(script)
    for reference in references:
        running.run_reference(reference)
    for root in {*running.roots[len(roots) :], *(posixpath.dirname(s) or "." for s in scripts)}:
        note_shadows(trace, root, INSTALLER_MODULES)
    # A function that starts whatever it is given may be called from any of the other modules.
    starts_anything = any(re.split("[ ;]", line)[0].endswith(ANY) for _, line in running.started)
    if starts_anything:
        trace.suspect(folder, f"{ANY}.sh", "Set-up starts a program that may be this script.")
    moves = "".join(f"; cd /{root}" for root in running.roots[len(roots) :])
    for module, line in sorted(running.started):
        trace.follow.commands(re.sub(r"(?<!\S)/", "/workspace/", line + moves), module, folder)
    for module, pattern in sorted(running.read):
        for place in places(module, pattern, [folder]):
            _read_by_module(trace, module, place)
    for path, code in running.code.items():
        reason = "Set-up imports this module, and the change is to code that then runs."
        if caller := running.suspected.get(path):
            reason = f"Set-up runs {caller}, which loads a module that may be this one."
        trace.note(path, reason, sorted(set(code)))
        beside, stem = posixpath.dirname(path) or ".", posixpath.basename(path)[: -len("py")]
        for name in trace.files.names(beside):
            if name.startswith(stem) and name.endswith(".so"):
                trace.note(join(beside, name), f"Set-up would import it in place of {path}.")
        starts_programs = starts_anything or any(path == each for each, _ in running.started)
        _named_by_module(trace, path, running.strings[path], folder, starts_programs)


def follow_requirements(trace: TraceState, path: str, text: str) -> None:
    """Includes start at the file's own folder, and packages at the folder where pip runs."""
    for line in strings(re.sub(r"(^|\s)#.*", "", text.replace("\\\n", ""))):
        if include := re.match(r"(?:-[rc]|--(?:req|con)[a-z]*)[\s=]*(.+)", line):
            other = join(posixpath.dirname(path), include[1].strip("\"'"))
            if trace.first("requirements", other):
                trace.note(other, f"{path} includes it, and set-up installs from that.")
                follow_requirements(trace, other, trace.files.peek(other))
        elif "/" in line or line.startswith(("-", ".")) or trace.tree.is_file(line):
            for word in WORD.findall(line):
                for folder in (".", posixpath.dirname(path)):
                    _local_package(trace, join(folder, word.removeprefix("-e")), path)


def _local_package(trace: TraceState, path: str, source: str) -> None:
    """A dependency that lies in the project: an archive, a folder of them, or a source tree."""
    reason = f"{source} has set-up install it."
    trace.note(path, reason)
    if trace.tree.is_folder(path):
        follow_project(trace, path)
        for name in trace.files.names(path):
            if name.endswith((".whl", ".tar.gz", ".zip")):
                trace.note(join(path, name), reason)


def _declared(
    trace: TraceState, value: str, keys: tuple[str, ...], folder: str, manifest: str
) -> None:
    """Follow one value of a manifest's dependency settings, if it points into the project."""
    if re.search(r"readme|licen[cs]e|description", " ".join(keys)):
        return
    value = re.sub(r"^.*(file:(//)?(/workspace/)?|\{root:uri\}/)\s*", "", value)
    for word in re.split(r"[\s,]+", value):
        if word.endswith((".txt", ".in")):
            trace.follow.file(join(folder, word), f"{manifest} takes dependencies from it.")
        elif "members" in keys:
            for path in trace.matching(folder, f"{word}/pyproject.toml"):
                follow_project(trace, posixpath.dirname(path))
        elif ("/" in word or "path" in keys) and not is_source(word):
            _local_package(trace, join(folder, word), manifest)


def _named_by_module(
    trace: TraceState, module: str, literals: set[str], folder: str, starts_programs: bool
) -> None:
    """Follow the files that running code names: it may hand them to code that is not traced."""
    for text in sorted(literals):
        if REQUIREMENTS.search(text):
            for path in trace.matching(folder, f"*{text}"):
                trace.follow.file(path, f"{module} reads dependencies from it during set-up.")
        elif starts_programs and re.search(r"\.sh\b|^(make|npm|cargo|python\d?)\b", text):
            trace.follow.commands(text, module, folder)
        elif starts_programs and text.endswith(".py"):
            trace.follow.file(join(folder, text), f"{module} names it, and may run it.")
        elif "*" not in text:
            _read_by_module(trace, module, join(folder, text))


def _read_by_module(trace: TraceState, module: str, pattern: str) -> None:
    """Follow the files that running code may open."""
    reason = f"{module} reads it during set-up, and may run or obey it."
    if "*" not in pattern:
        found = [pattern]
    elif not pattern.strip("*/"):
        found = list(filter(REQUIREMENTS.search, trace.suspects))
    else:
        found = select(trace.tree.near(pattern), pattern)
    for path in found:
        if REQUIREMENTS.search(path):
            trace.follow.file(path, reason)
        elif is_source(path) or is_prose(path):
            continue
        elif "version" in posixpath.basename(path).lower():
            trace.note_data(path)
        elif "*" not in pattern or path.endswith((".txt", ".in", ".cfg", ".toml")):
            trace.follow.file(path, reason)


def note_shadows(trace: TraceState, folder: str, modules: set[str]) -> None:
    """Note what an installer with this folder on its path would load in place of its own."""
    for name in trace.files.names(folder):
        path, stem = join(folder, name), name.partition(".")[0]
        if name.endswith((".egg-info", ".dist-info")):
            trace.note(f"{path}/entry_points.txt", "An installer loads the plugins it lists.")
        elif stem in modules:
            is_module = name.endswith((".py", ".pyc", ".so"))
            for file in [path] if is_module else trace.matching(path, "__init__.*"):
                trace.note(file, f"An installer would import it as `{stem}`.")
