"""Digests of the files that a set-up reads indirectly, for the key of the environment cache."""

import hashlib
import json
import posixpath
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sandbox.environment.plan import Plan
from sandbox.environment.trees import FolderTree, WatchedTree


def of_copy(plan: Plan, copy: Path, paths: Collection[str]) -> dict[str, str]:
    """A digest of what set-up can tell of each such file."""
    return _traced(plan, WatchedTree(copy, paths))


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
    found = _traced(plan, tree)
    with suppress(OSError):  # a note that is missing or cut short only costs time
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps([tree.seen, found]))
    return found


def _traced(plan: Plan, tree: WatchedTree) -> dict[str, str]:
    from sandbox.environment.tracing.tracer import trace_plan

    trace = trace_plan(plan, tree)
    for path in (path for path in tree.paths if path.endswith(plan.prebuilt)):
        trace.note_data(path)
        trace.files.names(posixpath.dirname(path) or ".")  # so that a new file is noticed
    contents = trace.data | {path: found.content for path, found in trace.inputs.items()}
    return {path: digest(contents[path]) for path in sorted(contents.keys() - set(plan.inputs))}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
