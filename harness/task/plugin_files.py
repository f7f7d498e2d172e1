"""The files that a plugin would run on the host, found without running it."""

import ast
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from sandbox import python_source

ENTRY_POINTS = "jevbox.plugins"


def script_of(name: str) -> Path:
    return Path(name, "plugin.py") if Path(name).is_dir() else Path(name)


def plugin_files(name: str, workspace: Path) -> set[Path]:
    """The plugin's own file, and the workspace's modules that it imports at any depth."""
    from importlib.metadata import entry_points

    modules = [entry.module for entry in entry_points(group=ENTRY_POINTS, name=name)]
    # A plugin may add to `sys.path` as it loads, so the usual places are searched too.
    places = [script_of(name).parent, workspace, workspace / "src", *map(Path, sys.path)]
    places += filter(None, map(_home, modules))
    places = [place for place in map(Path.resolve, places) if place.is_relative_to(workspace)]
    places = [place for place in places if "site-packages" not in place.parts]
    pending = [*_sources(modules[0], places)] if modules else [script_of(name)]
    found = {Path(name), *pending}
    while pending:
        new = set(_imported(pending.pop(), places)) - found
        found |= new
        pending += new
    return found | {file.resolve() for file in found if file.is_absolute()}


def _imported(file: Path, places: Sequence[Path]) -> Iterator[Path]:
    try:
        tree = python_source.parse(file.read_bytes())
    except OSError:
        return
    for node in ast.walk(tree) if tree else ():  # if it is malformed, loading will say so
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _sources(alias.name, places)
        elif isinstance(node, ast.ImportFrom):
            within = file.parents[node.level - 1 : node.level] if node.level else places
            for alias in node.names:
                yield from _sources(".".join(filter(None, [node.module, alias.name])), within)


def _sources(module: str, places: Sequence[Path]) -> Iterator[Path]:
    """The files of a module and of the packages around it."""
    for place in places:
        folder = place
        for part in module.split("."):
            yield from filter(Path.is_file, [folder / f"{part}.py", folder / part / "__init__.py"])
            folder /= part


def _home(module: str) -> Path | None:
    """The folder from which an installed module's top package is imported."""
    spec = find_spec(module.partition(".")[0])
    if not (spec and spec.origin):
        return None
    return Path(spec.origin).parents[bool(spec.submodule_search_locations)]
