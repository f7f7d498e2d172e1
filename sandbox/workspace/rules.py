"""Which changes may enter a snapshot. The audit, patches from outside and apply all ask here."""

import os
from collections.abc import Callable

from sandbox.errors import Refused
from sandbox.policy import Policy
from sandbox.workspace.baseline import Baseline
from sandbox.workspace.names import ancestors, is_inside, join, parent, shown
from sandbox.workspace.protected_paths import is_git_folder
from sandbox.workspace.snapshot import EXECUTABLE, LINK, PLAIN, Content

MAX_PATH = 1024
_GIT_PARTS = {"head", "objects", "refs", "commondir", "config", "config.worktree", "hooks"}


def check_name(path: str) -> None:
    if shown(path) != path:
        raise Refused("its name is not valid UTF-8")
    if not is_inside(path):
        raise Refused("it is inside a `.git` folder or outside the workspace")
    if len(path.encode()) > MAX_PATH or any(len(n) > 255 for n in path.encode().split(b"/")):
        raise Refused(f"its path is longer than {MAX_PATH} bytes, or a name in it than 255")


def check_path(path: str, baseline: Baseline, policy: Policy) -> None:
    """Raises Refused, with a reason that reads on from the path."""
    check_name(path)
    tracked = baseline.tracked(path)
    if not policy.writable(path, tracked):
        verdict = policy.check_write(path, tracked=tracked)
        raise Refused(verdict.reason, verdict.rule)
    baseline.restrictions.check_write(path, policy.paths, tracked)


def check_git_folder(path: str, exists: Callable[[str], object], policy: Policy) -> None:
    """Refuse a part of a folder that git would take for a repository, and whose settings it obeys.

    `exists` says whether a path would exist.
    """
    for step in (path, *ancestors(path)):
        folder, _, name = step.rpartition("/")
        is_part = name.lower() in _GIT_PARTS and not policy.paths.unprotect.match(path)
        if is_part and is_git_folder(folder, exists):
            raise Refused(
                f"it would make {shown(folder) or 'the workspace'} a git folder, whose settings "
                "git on the host would obey"
            )


def check_content(path: str, content: Content, baseline: Baseline, policy: Policy) -> None:
    if content.mode not in (PLAIN, EXECUTABLE, LINK):
        raise Refused("it is not a plain file or a link")
    if content.mode != LINK:
        return
    baseline.restrictions.check_link(path, policy.paths)
    target = os.fsdecode(content.data)
    names = [name for name in target.split("/") if name not in ("", ".")]
    climbs = names.count("..")
    # A `..` after a name may step out of another link, and so end up anywhere.
    if not target or target.startswith("/") or ".." in names[climbs:] or climbs > path.count("/"):
        raise Refused("it is a link that may lead out of the workspace")
    if (reached := os.path.normpath(join(parent(path), target))) == ".":
        return
    visible = reached in baseline.folders or policy.readable(reached, baseline.tracked(reached))
    if not (visible and is_inside(reached)) or baseline.restrictions.hides(reached):
        raise Refused("it is a link to a path that the policy hides")
    for step in (reached, *ancestors(reached)):
        if (entry := baseline.entry(step)) and entry.mode == LINK:
            raise Refused(f"it is a link through another link, {shown(step)}")
