"""What pip and a Python project's build would execute or obey."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sandbox.environment import extensions
from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.python import import_roots
from sandbox.environment.tracing.import_time import ImportTime, module_files
from sandbox.environment.tracing.names import WORD, for_installers, is_source, join, leaves

if TYPE_CHECKING:
    from sandbox.environment.tracing.tracer import Tracer

_PROSE = re.compile(r"(?i)readme|change|history|news|licen[cs]e|authors|version|\.(md|rst)$")
# What Python or pip imports from any folder on the path, even the last.
_OPTIONAL_MODULES = {"sitecustomize", "usercustomize", "_manylinux"}
# What a folder that comes first on the path can replace, less what nothing imports.
INSTALLER_MODULES = {
    *("pip", "setuptools", "pkg_resources", "_distutils_hack", "distutils", "wheel", "packaging"),
    *("keyring", "socks", "tomli", *_OPTIONAL_MODULES, *sys.stdlib_module_names),
} - {"test", "this"}


def follow_project(tracer: Tracer, folder: str) -> None:
    if not tracer.first("python", folder):
        return
    files = Manifests(tracer.tree)
    toml, cfg = join(folder, "pyproject.toml"), join(folder, "setup.cfg")
    pyproject, setup_cfg = dict(files.toml(toml)), for_installers(files.ini(cfg))
    pyproject["tool"] = for_installers(table(pyproject, "tool"))
    for path, settings in ((toml, pyproject), (cfg, setup_cfg)):
        obeyed = {key: value for key, value in settings.items() if value != {}}
        reason = "It tells set-up what to install, and how to build the project."
        tracer.note(path, reason, None if files.malformed else obeyed)
    _follow_build(tracer, folder, pyproject, setup_cfg)


def _follow_build(
    tracer: Tracer, folder: str, pyproject: dict[str, Any], setup_cfg: dict[str, Any]
) -> None:
    """Follow the backend, and the code and local packages that the manifests point it to."""
    toml = join(folder, "pyproject.toml")
    system, tool = table(pyproject, "build-system"), table(pyproject, "tool")
    backend = str(system.get("build-backend", "setuptools"))
    in_tree = [join(folder, each) for each in strings(system.get("backend-path"))]
    hooks = [join(folder, "setup.py")]
    hooks += [join(folder, f"{name}_build.py") for name in ("hatch", "pdm") if name in backend]
    if "hatch" in backend:
        tracer.file(join(folder, "hatch.toml"), "It tells set-up how to build the project.")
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
        elif re.search(r"dependencies|require|sources|members|files?$", " ".join(keys)):
            _declared(tracer, value, keys, folder, toml)
    for requirement in strings(system.get("requires")):
        _declared(tracer, requirement, (), folder, toml)

    roots = [*in_tree, folder, *(join(folder, r) for r in (*import_roots(tracer.files), "src"))]
    hooks = list(filter(tracer.tree.is_file, hooks))
    follow_scripts(tracer, folder, list(dict.fromkeys(roots)), hooks, references, attributes)
    requires = {re.split(r"[^\w-]", each)[0] for each in strings(system.get("requires"))}
    plugins = {name.replace("-", "_") for name in requires}
    for root in (*in_tree, *([folder] if hooks else [])):
        note_shadows(tracer, root, INSTALLER_MODULES | plugins | {name.title() for name in plugins})
    for root in roots:  # an editable install puts these last on the path
        note_shadows(tracer, root, _OPTIONAL_MODULES)
    scripts = "\n".join([str(system), *map(tracer.files.peek, hooks)])
    if extensions.RUST.search(scripts):
        tracer.tools({"cargo"}, {"build"}, folder)
    native = re.findall(r"meson|cmake", re.sub(r"scikit.build|skbuild", "cmake", scripts))
    tracer.tools(set(native), set(), folder)


def follow_scripts(
    tracer: Tracer,
    folder: str,
    roots: list[str],
    scripts: list[str],
    references: Iterable[str] = (),
    attributes: Iterable[str] = (),
) -> None:
    added = _added_to_path(tracer, folder, scripts)
    running = ImportTime(tracer.tree, [*roots, *added])
    for root in {*added, *(posixpath.dirname(script) or "." for script in scripts)}:
        note_shadows(tracer, root, INSTALLER_MODULES)
    for attribute in attributes:
        running.read_attribute(attribute)
    for script in scripts:
        tracer.note(script, "Set-up runs this build script.")
        running.run_script(script)
    for reference in references:
        running.run_reference(reference)
    for path, code in running.code.items():
        reason = "Set-up imports this module, and the change is to code that then runs."
        tracer.note(path, reason, sorted(set(code)))
        beside, stem = posixpath.dirname(path) or ".", posixpath.basename(path)[: -len("py")]
        for name in tracer.files.names(beside):
            if name.startswith(stem) and name.endswith(".so"):
                tracer.note(join(beside, name), f"Set-up would import it in place of {path}.")
        _named_by_module(tracer, path, running.strings(path), folder)


def follow_requirements(tracer: Tracer, path: str, text: str) -> None:
    """Includes start at the file's own folder, and packages at the folder where pip runs."""
    for line in strings(re.sub(r"(^|\s)#.*", "", text.replace("\\\n", ""))):
        if include := re.match(r"(?:-[rc]|--(?:req|con)[a-z]*)[\s=]*(.+)", line):
            other = join(posixpath.dirname(path), include[1].strip("\"'"))
            if tracer.first("requirements", other):
                tracer.note(other, f"{path} includes it, and set-up installs from that.")
                follow_requirements(tracer, other, tracer.files.peek(other))
        elif "/" in line or line.startswith(("-", ".")) or tracer.tree.is_file(line):
            for word in WORD.findall(line):
                for folder in (".", posixpath.dirname(path)):
                    _local_package(tracer, join(folder, word.removeprefix("-e")), path)


def _local_package(tracer: Tracer, path: str, source: str) -> None:
    """A dependency that lies in the project: an archive, a folder of them, or a source tree."""
    reason = f"{source} has set-up install it."
    tracer.note(path, reason)
    if tracer.tree.is_folder(path):
        follow_project(tracer, path)
        for name in tracer.files.names(path):
            if name.endswith((".whl", ".tar.gz", ".zip")):
                tracer.note(join(path, name), reason)


def _declared(
    tracer: Tracer, value: str, keys: tuple[str, ...], folder: str, manifest: str
) -> None:
    """Follow one value of a manifest's dependency settings, if it points into the project."""
    if re.search(r"readme|licen[cs]e|description", " ".join(keys)):
        return
    value = re.sub(r"^.*(file:(//)?(/workspace/)?|\{root:uri\}/)\s*", "", value)
    for word in re.split(r"[\s,]+", value):
        if word.endswith((".txt", ".in")):
            tracer.file(join(folder, word), f"{manifest} takes dependencies from it.")
        elif "members" in keys:
            for path in tracer.matching(folder, f"{word}/pyproject.toml"):
                follow_project(tracer, posixpath.dirname(path))
        elif ("/" in word or "path" in keys) and not is_source(word):
            _local_package(tracer, join(folder, word), manifest)


def _named_by_module(tracer: Tracer, module: str, literals: set[str], folder: str) -> None:
    """Follow the files that running code names: it may read dependencies there, or run them."""
    starts_programs = re.search(r"subprocess|os\.(system|popen)", tracer.files.peek(module))
    for text in sorted(literals):
        if re.search(r"(?i)(req|constr|dep)[^/]*(/.*)?\.(txt|in|pip)$", text):
            for path in tracer.matching(folder, f"*{text}"):
                tracer.file(path, f"{module} reads dependencies from it during set-up.")
        elif starts_programs and re.search(r"\.sh\b|^(make|npm|cargo|python\d?)\b", text):
            tracer.commands(text, module, folder)
        elif (starts_programs and text.endswith(".py")) or not (
            is_source(text) or _PROSE.search(text)
        ):
            tracer.file(join(folder, text), f"{module} names it, and may run or obey it.")


def _added_to_path(tracer: Tracer, folder: str, scripts: list[str]) -> list[str]:
    lines = re.findall(r"sys\.path.*", "\n".join(map(tracer.files.peek, scripts)))
    parts = (re.findall(r"""["']([\w./-]+)["']""", line) for line in lines)
    return [join(folder, "/".join(each)) for each in parts if each]


def note_shadows(tracer: Tracer, folder: str, modules: set[str]) -> None:
    """Note what an installer with this folder on its path would load in place of its own."""
    for name in tracer.files.names(folder):
        path, stem = join(folder, name), name.partition(".")[0]
        if name.endswith((".egg-info", ".dist-info")):
            tracer.note(f"{path}/entry_points.txt", "An installer loads the plugins it lists.")
        elif stem in modules:
            is_module = name.endswith((".py", ".pyc", ".so"))
            for file in [path] if is_module else tracer.matching(path, "__init__.*"):
                tracer.note(file, f"An installer would import it as `{stem}`.")
