"""Which of the workspace's files a tool's `path` and `glob` name."""

import posixpath
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import takewhile

from harness.agent.tools.globs import Glob
from sandbox import Sandbox
from sandbox.errors import FileError
from sandbox.policy.paths import relative
from sandbox.workspace.names import folders_of

_SPECIAL = re.compile(r"[*?\[{(|,!\\]")
_INSTALLED = ("node_modules", ".venv")
_INTERNAL = (".git", "__pycache__")


@dataclass(frozen=True)
class Selection:
    folder: str  # that holds them all
    paths: Sequence[str]
    ignored: Set[str]  # those of them that are in neither the baseline nor the patch
    skipped: Sequence[str]  # folders of installed packages
    notes: Sequence[str]


def select(box: Sandbox, path: str, glob: str) -> Selection:
    """Files that `read_file` can open. Installed packages count if they are named or tracked."""
    if (place := relative(path)) is None:
        raise FileError(f"{path[:200]} is outside the workspace.")
    listed = set(box.list_files())
    project = folders_of(listed)
    named = set(re.split("[/{},]", f"{path}/{glob}"))
    skipped: list[str] = []

    def enters(folder: str) -> bool:
        name = posixpath.basename(folder)
        if name not in (*_INSTALLED, *_INTERNAL) or name in named or folder in project:
            return True
        if name in _INSTALLED:
            skipped.append(folder)
        return False

    folder, globs = place, []
    if (paths := box.walk(place, enters)) is None:
        if not _SPECIAL.search(place):
            raise FileError(_absent(place, listed | project))
        folder = "/".join(takewhile(lambda part: not _SPECIAL.search(part), place.split("/")))
        paths = box.walk(folder, enters) or []
        globs.append(Glob(path, "", folders=True))
    if glob.strip() not in ("", "*"):
        globs.append(Glob(glob, folder))
    chosen = [each for each in paths if all(glob.matches(each) for glob in globs)]
    notes = []
    if not chosen:
        chosen = [each for each in paths if all(g.matches(each, deeper=True) for g in globs)]
        notes = ["[nothing matches from the top, but these match further down]"] * bool(chosen)
    return Selection(folder, chosen, set(chosen) - listed, sorted(skipped), notes)


def _absent(place: str, known: Set[str]) -> str:
    name = posixpath.basename(place)
    near = sorted(path for path in known if posixpath.basename(path) == name)
    advice = f" There is {', '.join(near[:3])}." if near else ""
    return f"There is no file or folder {place}.{advice}"
