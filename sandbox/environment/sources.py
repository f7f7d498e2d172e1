"""Where a Python project says that its packages come from, in Poetry's, uv's or PDM's terms.

pip reads none of this, and would install any package of the same name from the host's index. So
each package with a source of its own gets a constraint that allows only that source.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any, NamedTuple

from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.poetry import direct_url, poetry_marker
from sandbox.environment.requirements import Declarations, Needs
from sandbox.errors import InputError

_CONSTRAINTS, _VARIABLES = "/tmp/sources.txt", "/tmp/sources.sh"
APPLY = f"[ ! -f {_VARIABLES} ] || . {_VARIABLES}; "  # goes before each command that starts pip
_REQUIREMENT = re.compile(r"(\w[\w.-]*)\s*(?:\[.*?\])?\s*\(?([<>=!~][^;)]*)?")
_MOST_PROJECTS = 1000  # a link can make the chain of them endless
_OWN_SETUP = "give a `setup:` that installs with the project's own tool"


class _Index(NamedTuple):
    name: str
    url: str  # empty for the host's
    searched: bool = True  # also for packages that do not name it
    is_default: bool = False  # it takes the place of the host's


class _Source(NamedTuple):
    """Where one package comes from. With no index and no URL, set-up cannot get it."""

    package: str
    index_url: str = ""
    url: str = ""
    marker: str = ""


class Sources:
    """The source of each package. Raises InputError if pip cannot be held to those sources."""

    def __init__(self, declared: Declarations, needs: Needs) -> None:
        self._files, self._extras = declared.files, needs.extras
        found = filter(None, map(_REQUIREMENT.match, needs.requirements))
        self._needed = {_normal(each[1]): each[2] or "" for each in found}
        own = _normal(str(table(declared.pyproject, "project").get("name")))
        self._needed.pop(own, None)  # one extra may include another
        members = dict(_members(self._files, declared.pyproject))
        projects = dict(_local_projects(self._files, [".", *members.values()]))
        indexes = [*_uv_indexes(self._files.toml("uv.toml")), *_indexes(declared.pyproject)]
        named_by_any = [*indexes, *(each for at in projects.values() for each in _indexes(at))]
        self._urls = {index.name.lower(): index.url for index in reversed(named_by_any)}
        self._sources = [_Source(name, url=_local(at)) for name, at in members.items()]
        for folder, project in projects.items():
            known = {own, *(source.package for source in self._sources)}
            named = (*self._of_uv(project, folder), *self._of_poetry(project, folder))
            self._sources += [source for source in named if source.package not in known]

        default = [] if any(index.is_default for index in indexes) else [""]
        searched = list({*default, *(index.url for index in indexes if index.searched)})
        self._default = searched[0] if len(searched) == 1 else ""
        self._versions: dict[tuple[str, str], str] = {}  # by package and index
        if indexes:
            self._follow_lock([index.url for index in indexes], required=len(searched) > 1)
        for source in self._sources:
            if source.package in self._needed and not (source.index_url or source.url):
                raise InputError(
                    f"Set-up cannot get {source.package}: its source in pyproject.toml is outside "
                    "the workspace, or is not defined. Take the folder that holds both as the "
                    f"workspace, or {_OWN_SETUP}."
                )

    def commands(self) -> Iterator[str]:
        """The last writes the variables that `APPLY` sets."""
        if not (self._default or self._sources):
            return
        for number, (package, index, url, marker) in enumerate(self._sources):
            condition = f" ; {marker}" if marker else ""
            line = f"{package} @ {url}" if url else f"{package}<0"  # which no release satisfies
            constrain = f"printf '%s\\n' {shlex.quote(line + condition)} >>{_CONSTRAINTS}"
            if not index:
                yield constrain
                continue
            locked = self._versions.get((package, index.rstrip("/")))
            wanted = package + (locked or self._needed.get(package, ""))
            folder = f"/tmp/sources/{number}"
            yield (
                f"{_only(index)} python3 -I -m pip download --no-deps -d {folder} "
                f"{shlex.quote(wanted + condition)} || "
                f"{'exit' if package in self._needed else constrain}; shopt -s nullglob; "
                f"for file in {folder}/*; do "
                f"printf '%s @ file://%s\\n' {shlex.quote(package)} $file; done >>{_CONSTRAINTS}"
            )
        only_default = _only(self._default) if self._default else ""
        exports = f"export PIP_CONSTRAINT={_CONSTRAINTS} {only_default}"
        yield f"touch {_CONSTRAINTS}; printf '%s\\n' {shlex.quote(exports)} >{_VARIABLES}"

    def _of_uv(self, project: dict[str, Any], folder: str) -> Iterator[_Source]:
        for name, details in _choices(table(project, "tool", "uv", "sources")):
            if "extra" in details and details["extra"] not in self._extras:
                continue
            yield from self._source(name, details, "index", str(details.get("marker", "")), folder)

    def _of_poetry(self, project: dict[str, Any], folder: str) -> Iterator[_Source]:
        tables = _poetry_tables(project)
        for dependencies in tables:
            # Otherwise a URL or path reaches pip as part of the requirement.
            only_adds = dependencies is tables[0] and "dependencies" in table(project, "project")
            for name, details in _choices(dependencies):
                if "source" in details or (only_adds and details.keys() & {"git", "url", "path"}):
                    yield from self._source(name, details, "source", poetry_marker(details), folder)

    def _source(
        self, name: str, details: dict[str, Any], index_key: str, marker: str, folder: str
    ) -> Iterator[_Source]:
        index, url = str(details.get(index_key, "")).lower(), direct_url(details)
        if index == "pypi" and not self._urls.get(index):
            return
        if "path" in details:
            path = posixpath.normpath(posixpath.join(folder, str(details["path"])))
            inside = not path.startswith(("/", ".."))
            exists = inside and (self._files.has(path) or self._is_project(path))
            url = _local(path) if exists else ""
        yield _Source(_normal(name), self._urls.get(index, "") if index else "", url, marker)

    def _is_project(self, folder: str) -> bool:
        return any(self._files.has(f"{folder}/{name}") for name in ("pyproject.toml", "setup.py"))

    def _follow_lock(self, indexes: list[str], required: bool) -> None:
        """pip cannot prefer one index to another, but a lock file says which has each package."""
        known, locked = {source.package for source in self._sources}, set()
        own = {url.rstrip("/") for url in indexes if url and url != self._default}
        for package, version, index in _locked(self._files):
            locked.add(package)
            self._versions[package, index] = f"=={version}"
            if index in own and package not in known:
                known.add(package)
                self._sources.append(_Source(package, index))
        unplaced = sorted(self._needed.keys() - known - locked)
        if required and (unplaced or not locked):
            raise InputError(
                "The project searches more than one package index, and no uv.lock or poetry.lock "
                f"says which one has {', '.join(unplaced[:5]) or 'each package'}. pip could "
                "install another of the same name. Update the lock file, make the private index "
                f"`explicit` and name it as its packages' source, or {_OWN_SETUP}."
            )


def _indexes(project: dict[str, Any]) -> Iterator[_Index]:
    tool = table(project, "tool")
    yield from _uv_indexes(table(tool, "uv"))
    for entry in _tables(table(tool, "poetry").get("source")):
        priority = entry.get("priority", "secondary" if entry.get("secondary") else "primary")
        yield _index(entry, priority != "explicit", priority in ("primary", "default"))
    for entry in _tables(table(tool, "pdm").get("source")):
        yield _index(entry, True, entry.get("name") == "pypi")


def _uv_indexes(settings: dict[str, Any]) -> Iterator[_Index]:
    for entry in _tables(settings.get("index")):
        yield _index(entry, not entry.get("explicit"), bool(entry.get("default")))
    for url in strings(settings.get("index-url")):
        yield _Index(url, url, is_default=True)
    for url in (*strings(settings.get("extra-index-url")), *strings(settings.get("find-links"))):
        yield _Index(url, url)


def _index(entry: dict[str, Any], searched: bool, is_default: bool) -> _Index:
    return _Index(str(entry.get("name")), str(entry.get("url", "")), searched, is_default)


def _local_projects(files: Manifests, folders: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """These folders' pyproject.toml, and those of the folders that they depend on."""
    for folder in folders:  # it grows
        yield folder, (project := files.toml(f"{folder}/pyproject.toml"))
        for dependencies in (table(project, "tool", "uv", "sources"), *_poetry_tables(project)):
            for _, details in _choices(dependencies):
                path = posixpath.normpath(posixpath.join(folder, str(details.get("path", "."))))
                if path not in folders and len(folders) < _MOST_PROJECTS:
                    folders.append(path)


def _poetry_tables(project: dict[str, Any]) -> list[dict[str, Any]]:
    """The main one comes first."""
    poetry = table(project, "tool", "poetry")
    groups = [poetry, *table(poetry, "group").values()]
    return [*(table(group, "dependencies") for group in groups), table(poetry, "dev-dependencies")]


def _members(files: Manifests, pyproject: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The name and folder of each member of a uv workspace."""
    workspace = table(pyproject, "tool", "uv", "workspace")
    if not (patterns := [*map(posixpath.normpath, strings(workspace.get("members")))]):
        return
    for path in files.walk(depth=4):
        folder, name = posixpath.split(path)
        if name != "pyproject.toml" or not folder:
            continue
        alike = (each for each in patterns if "**" in each or each.count("/") == folder.count("/"))
        excluded = any(fnmatch(folder, each) for each in strings(workspace.get("exclude")))
        if any(fnmatch(folder, each) for each in alike) and not excluded:
            yield _normal(str(table(files.toml(path), "project").get("name"))), folder


def _locked(files: Manifests) -> Iterator[tuple[str, str, str]]:
    """Each locked package, its version and its index. A TOML parser would slow every start."""
    for name in ("uv.lock", "poetry.lock"):
        for entry in files.text(name).split("[[package]]\n"):
            if found := re.match(r'name = "(.+)"\n(?:version = "(.+)")?', entry):
                index = re.search(r'(?:source = \{ registry|type = "legacy"\nurl) = "(.+?)"', entry)
                yield _normal(found[1]), found[2] or "", index[1].rstrip("/") if index else ""


def _only(index: str) -> str:
    """Variables that leave pip no other place to look, unless the host forbids it all indexes."""
    return (
        f"PIP_INDEX_URL={shlex.quote(index)} PIP_EXTRA_INDEX_URL= "
        'PIP_FIND_LINKS="${PIP_NO_INDEX:+$PIP_FIND_LINKS}"'
    )


def _choices(dependencies: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, value in dependencies.items():
        yield from ((name, details) for details in _tables(value))


def _tables(value: object) -> list[dict[str, Any]]:
    return list(filter(None, map(table, value if isinstance(value, list) else [value])))


def _local(path: str) -> str:
    return f"file:///workspace/{path.replace(' ', '%20')}"


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
