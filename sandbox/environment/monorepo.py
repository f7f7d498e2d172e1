"""The siblings that a project in a sub-folder of a git repository depends on.

Set-up installs them from the repository, so that no index can give a package of the same name.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.requirements import normal
from sandbox.errors import InputError

PLACE = "/opt/repository"  # in the image
_OUTSIDE = re.compile(r"""(?:path\s*=\s*["']|^(?:-e\s*)?|(?:ROOT|uri)\}/)(\.\.[\w./-]*)""", re.M)
_MOST = 200


class Monorepo(NamedTuple):
    root: Path
    folder: str  # the workspace, from the root
    siblings: tuple[str, ...]
    shared: tuple[str, ...]  # the manifest and lock file of the uv workspace that it is a member of


def find(workspace: Path, detecting: bool = True) -> Monorepo | None:
    """Refuses an npm workspace's member, if it is `detecting` the set-up: it gets no siblings."""
    workspace = workspace.resolve()
    root = next((at for at in (workspace, *workspace.parents) if (at / ".git").exists()), workspace)
    if root == workspace:
        return None
    files, folder = Manifests(root), workspace.relative_to(root).as_posix()
    above = [str(parent) for parent in Path(folder).parents]
    if detecting:
        _refuse_npm_member(files, folder, above)
    members, shared = _uv_workspace(files, folder, above)
    folders = [folder]
    for at in folders:  # it grows
        names = ("pyproject.toml", *(name for name in files.names(at) if "requirements" in name))
        text = "\n".join(files.peek(f"{at}/{name}") for name in names)
        paths = [posixpath.normpath(f"{at}/{path}") for path in _OUTSIDE.findall(text)]
        named = set(map(normal, re.findall(r"""["']([\w.-]+)""", text)))
        for path in (*paths, *(members[name] for name in sorted(named & members.keys()))):
            is_new = path not in (*folders, *above) and not path.startswith(f"{folder}/")
            if is_new and len(folders) < _MOST and _is_project(files, path):
                folders.append(path)
    return Monorepo(root, folder, tuple(folders[1:]), shared) if folders[1:] or shared else None


def _is_project(files: Manifests, folder: str) -> bool:
    return any(files.is_file(f"{folder}/{name}") for name in ("pyproject.toml", "setup.py"))


def _uv_workspace(
    files: Manifests, folder: str, above: list[str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Its members' folders by name, and its own files."""
    for top in above:
        settings = table(files.toml(f"{top}/pyproject.toml"), "tool", "uv", "workspace")
        members = set(_matching(files, top, settings.get("members")))
        if folder in (members := members - set(_matching(files, top, settings.get("exclude")))):
            names = {at: table(files.toml(f"{at}/pyproject.toml"), "project") for at in members}
            shared = (posixpath.normpath(f"{top}/{name}") for name in ("pyproject.toml", "uv.lock"))
            by_name = {normal(str(project.get("name"))): at for at, project in names.items()}
            return by_name, tuple(filter(files.is_file, shared))
    return {}, ()


def _refuse_npm_member(files: Manifests, folder: str, above: list[str]) -> None:
    package = table(files.json(f"{folder}/package.json"))
    needed = {name for key in package if "ependencies" in key for name in table(package, key)}
    for top in above if needed else ():
        listed = table(files.json(f"{top}/package.json")).get("workspaces")
        listed = listed or table(files.yaml(f"{top}/pnpm-workspace.yaml"))
        for at in _matching(files, top, table(listed).get("packages", listed)):
            if (name := str(table(files.json(f"{at}/package.json")).get("name"))) in needed:
                raise InputError(
                    f"This package depends on {name}, which lies outside it, in {at}. A registry "
                    "could give another package of that name. Take the folder that holds both as "
                    "the workspace, or give your own `setup:`."
                )


def _matching(files: Manifests, top: str, patterns: object) -> Iterator[str]:
    """The folders that globs such as `packages/*` name."""
    for pattern in strings(patterns)[:_MOST]:
        found = [top]
        for part in posixpath.normpath(pattern).split("/"):
            children = ((at, name) for at in found for name in files.tree.children(at)[0])
            found = [f"{at}/{name}" for at, name in children if fnmatch(name, part)]
        yield from map(posixpath.normpath, found)
