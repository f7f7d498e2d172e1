"""Surveying a checkout for the paths to protect: hooks, settings, links and git folders."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from sandbox.policy.paths import Paths
from sandbox.workspace import hooks
from sandbox.workspace.links import Route, route, route_of_link
from sandbox.workspace.listing import Checkout, enclosing, git_folder_of
from sandbox.workspace.names import is_git, join, parent
from sandbox.workspace.restrictions import Restrictions

# Ignored folders can be vast, so they are only glanced at: this many levels and entries.
_GLANCE_DEPTH, _GLANCE_FOLDER, _GLANCE_TOTAL = 4, 300, 5000


class Survey(NamedTuple):
    restrictions: Restrictions
    """With nothing hidden yet."""
    git_folders: list[str]
    secrets: list[str]
    """Files that the policy hides, but for those of version control, which copy plain sources."""


def survey(checkout: Checkout, paths: Paths) -> Survey:
    root = checkout.root
    routes: dict[str, Route] = {}
    git_folders, secrets, tops = [], [], [*enclosing(root)]
    for path, entry in (*_walk(checkout), *_above(root, paths)):
        listed, folder = path in checkout.files, parent(path)
        if is_git(entry.name):
            tops += [root / folder] if folder in checkout.folders else []
            continue
        if entry.name == "HEAD" and is_git_folder(folder, lambda p: os.path.lexists(root / p)):
            git_folders.append(folder)
        if entry.is_symlink():
            if listed or folder in checkout.folders or _matters(path, paths):
                routes[path] = route_of_link(path, root)
        elif not (listed or paths.version_control.match(path)) and paths.hiding(path, False):
            secrets.append(path)
    git_folders = [each for each in git_folders if each in checkout.folders]

    repositories = {top: git_folder_of(top) for top in tops}
    repositories |= {each.top: each.git_folder for each in checkout.repositories}
    repositories |= {root / each: root / each for each in git_folders if each}
    uses = {top: [*hooks.used_by(top, git_folder)] for top, git_folder in repositories.items()}
    for top in {root, *repositories}:
        uses.setdefault(top, []).extend(hooks.used_by_other_tools(top))
    protected: dict[str, str] = {}
    for top, used in uses.items():
        for file, reason in dict.fromkeys(used):
            hops, end = route(file, root)
            if end and reason == hooks.HOOK and root / end == top:
                end = None  # hooks lie among the project's files, and are protected one by one
            for path in filter(None, (*hops, end)):
                protected.setdefault(path, reason)
    found = Restrictions(
        protected={p: why for p, why in sorted(protected.items()) if parent(p) not in protected},
        absent=checkout.absent,
        routes={link: way for link, way in sorted(routes.items()) if any(way)},
    )
    return Survey(found, git_folders, sorted(secrets))


def is_git_folder(folder: str, exists: Callable[[str], object]) -> bool:
    """Whether git would take it for a repository, or would once an empty folder is made in it."""

    def count(*names: str) -> int:
        return sum(bool(exists(join(folder, name))) for name in names)

    return bool(count("HEAD") and (count("commondir") or count("objects", "refs", "config") > 1))


def _matters(path: str, paths: Paths) -> bool:
    name = path.rpartition("../")[2]
    return bool(paths.protecting(name) or paths.hiding(name, False))


def _walk(checkout: Checkout) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Links, unlisted files, and whatever may mark a repository."""
    pending, budget = [("", 0)], _GLANCE_TOTAL
    for folder, depth in pending:
        if depth and budget <= 0:
            continue
        entries = _entries(f"{checkout.root}/{folder}")
        if depth:
            budget -= min(len(entries), _GLANCE_FOLDER)
            if len(entries) > _GLANCE_FOLDER or any(e.name == "pyvenv.cfg" for e in entries):
                continue
        for entry in entries:
            path = join(folder, entry.name)
            if path in checkout.files and entry.is_file(follow_symlinks=False):
                if entry.name == "HEAD":
                    yield path, entry
            elif is_git(entry.name) or not entry.is_dir(follow_symlinks=False):
                yield path, entry
            elif path in checkout.folders:
                pending.append((path, 0))
            elif depth < _GLANCE_DEPTH and entry.name != "__pycache__" and path != checkout.home:
                pending.append((path, depth + 1))


def _above(root: Path, paths: Paths) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Links that the repository around the workspace has under protected or hidden names."""
    top = next(enclosing(root), root)
    pending = [
        ("../" * n, each) for n, each in enumerate(root.parents, 1) if each.is_relative_to(top)
    ]
    for name, folder in pending:
        for entry in _entries(folder):
            path = name + entry.name
            if entry.is_symlink():
                yield path, entry
            elif is_git(entry.name):
                continue
            elif entry.is_dir() and _matters(path, paths) and len(pending) < _GLANCE_FOLDER:
                pending.append((f"{path}/", Path(entry.path)))


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=attrgetter("name"))
    return []
