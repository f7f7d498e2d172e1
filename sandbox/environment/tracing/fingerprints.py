"""Digests of the files that a set-up reads indirectly, for the key of the environment cache."""

import hashlib
import json
import posixpath
from contextlib import suppress
from pathlib import Path

from sandbox.environment.plan import Plan
from sandbox.environment.trees import FolderTree, WatchedTree


def of_tree(plan: Plan, tree: WatchedTree) -> dict[str, str]:
    """A digest of what set-up can tell of each such file."""
    from sandbox.environment.tracing.tracer import trace_plan

    trace = trace_plan(plan, tree)
    for path in (path for path in tree.paths if path.endswith(plan.prebuilt)):
        trace.note_data(path)
        trace.files.names(posixpath.dirname(path) or ".")  # so that a new file is noticed
    contents = trace.data | {path: found.content for path, found in trace.inputs.items()}
    return {path: digest(contents[path]) for path in sorted(contents.keys() - set(plan.inputs))}


def of_checkout(plan: Plan, checkout: Path, home: Path) -> dict[str, str]:
    """The same for a checkout. It is traced again only if something that was looked at changed."""
    files = FolderTree(checkout)
    name = digest([str(files.root), plan.base, plan.commands, plan.prebuilt])
    note = home / "environments" / f"trace-{name}"
    with suppress(OSError, ValueError):
        seen, found = json.loads(note.read_bytes())
        if all(files.state(path) == state for path, state in seen.items()):
            return dict(found)

    from sandbox.policy import Policy
    from sandbox.workspace.listing import list_checkout

    tree = WatchedTree(files.root, list_checkout(files.root, Policy.default(), home).files)
    found = of_tree(plan, tree)
    with suppress(OSError):  # a note that is missing or cut short only costs time
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps([tree.seen, found]))
    return found


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
