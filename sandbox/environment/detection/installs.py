"""Reading what a CI job's install commands ask for. The commands themselves are never run."""

import posixpath
import re
from collections.abc import Sequence

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.detection.words import options, values
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, table
from sandbox.environment.project import Needs
from sandbox.environment.requirements import normal

_INDEXES = ("-i", "--index-url", "--extra-index-url", "--index", "--default-index", "-f")
_INDEXES_OFF = ("--find-links", "--no-index")
_FILES = {"-r": "-r", "--requirement": "-r", "--requirements": "-r"}
_FILES |= {"-c": "-c", "--constraint": "-c", "--constraints": "-c"}
_EXTRAS = ("--extra", "--extras", "-E")
_GROUPS = ("--group", "--only-group", "-G", "-dG", "--only")
VALUED = (
    *(*_INDEXES, *_FILES, *_EXTRAS, *_GROUPS, "--find-links", "--python", "-p", "--with"),
    *("--with-requirements", "--with-editable", "--without", "--no-group", "--no-extra", "--from"),
    *("--no-binary", "--only-binary", "--upgrade-strategy", "--resolution", "--prerelease", "-P"),
    *("--cache-dir", "--progress-bar", "--timeout", "--trusted-host", "--config-settings", "-C"),
    *("--package", "--directory", "--project", "--env-file", "--deps", "--upgrade-package", "-L"),
    "-t",
)
# The word after any other long option may be its value, so it is not taken for a package.
_FLAG = re.compile(
    r"--(upgrade|user|pre|system|editable|quiet|verbose|reinstall|ignore-installed|prefer-binary"
    r"|(no|force|disable|break|require|all)-[\w-]+)"
)
_URL = re.compile(r"([\w.-]+(\[.*\])? *@ *)?(git\+)?https://[^\s@/]+/\S+")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*|\./?)\s*+(?:\[(.*?)\])?\s*+([<>=!~;].*)?")
# These start the tests or publish their results. jevbox does both itself.
NOT_FOR_TESTS = re.compile(
    r"(pip|uv|pipx|pipenv|poetry(-\S+)?|pdm|hatch|flit|tox(-\S+)?|nox|virtualenv|twine|codecov"
    r"|coveralls|pre[-_]commit|prek|pytest-github-actions-annotate-failures)(?![\w.-])",
    re.IGNORECASE,
)


def read_project_install(words: Sequence[str], source: str, needs: Needs, tool: str) -> None:
    """For a command that installs the project from its manifest, as `uv sync` does."""
    found, _ = options(words, VALUED)
    names = {name for name, _ in found}
    extras = values(found, *_EXTRAS) + ["*"] * ("--all-extras" in names)
    groups = values(found, *_GROUPS, "--with" if tool == "poetry" else "")
    groups += ["*"] * ("--all-groups" in names)
    groups += ["dev"] * (tool == "uv" and not names & {"--no-dev", "--no-default-groups"})
    needs.extras += [Found(name, source) for name in extras if UNKNOWN not in name]
    needs.groups += [Found(name, source) for name in groups if UNKNOWN not in name]


def indexes(words: Sequence[str]) -> list[str]:
    found, _ = options(words, VALUED)
    return [value for name, value in found if name in (*_INDEXES, *_INDEXES_OFF)]


def read_pip_install(
    words: Sequence[str], source: str, needs: Needs, files: Manifests, folder: str, indexed: bool
) -> None:
    """Takes the project's extras, requirements files, and packages: by name, folder or URL.

    If the job has an index of its own (`indexed`), names are left out: the host's index could hold
    a stranger's package of the same name. So are those that the project gives a source.
    """
    read_project_install(words, source, needs, "pip")
    unknown = [word for word in words if re.fullmatch(r"--[\w-]+", word)]
    found, others = options(words, {*VALUED, *(w for w in unknown if not _FLAG.fullmatch(w))})
    arguments = []
    for name, value in found:
        path = posixpath.normpath(posixpath.join(folder, value.strip()))
        if name in _FILES and files.is_file(path) and path != "pyproject.toml":
            arguments += [_FILES[name], path]
    links = [v for v in values(found, "-f", "--find-links") if folder == "." and files.names(v)]
    if any(name == "--no-index" for name, _ in found):  # its files name nothing from an index
        arguments = [*arguments, "--no-index"] if arguments and links else []
    arguments += [f"--find-links={each}" for each in links] * bool(arguments)
    pyproject = files.toml("pyproject.toml")
    own = normal(str(table(pyproject, "project").get("name")))
    sourced = set(map(normal, table(pyproject, "tool", "uv", "sources")))
    for word in others:
        if UNKNOWN in word:
            continue
        place, bracket, extras = word.partition("[")
        path = posixpath.normpath(posixpath.join(folder, place))
        match = _REQUIREMENT.fullmatch(word)
        if path == "." or (match and normal(match[1]) == own):
            needs.extras += [
                Found(name, source) for name in re.findall(r"[\w.-]+", extras.partition("]")[0])
            ]
        elif any(files.is_file(f"{path}/{name}") for name in ("pyproject.toml", "setup.py")):
            arguments += ["-e", f"./{path}{bracket}{extras}"]
        elif _URL.fullmatch(word):
            arguments.append(word)
        elif match and not (indexed or normal(match[1]) in sourced or _is_file(match[1])):
            arguments += [] if NOT_FOR_TESTS.match(word) else [word]
    if set(arguments) - {"setuptools", "wheel"}:
        needs.installs.append(tuple(Found(word, source) for word in arguments))


def _is_file(name: str) -> bool:
    return name.endswith((".", "/", ".whl", ".gz", ".zip"))
