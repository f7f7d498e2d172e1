"""The record of one tracing pass: the files found so far, and the places already visited."""

import fnmatch
import json
from collections.abc import Collection
from typing import NamedTuple, Protocol

from sandbox.environment import extensions
from sandbox.environment.manifests import Manifests
from sandbox.environment.tracing.names import is_prose, join, select
from sandbox.environment.trees import ListedTree


class Input(NamedTuple):
    reason: str
    content: str  # equal for two versions of the file that set-up cannot tell apart


class Follower(Protocol):
    """Takes what one tool's module has found but another's must read, such as a script."""

    def commands(self, text: str, source: str, folder: str) -> None: ...

    def file(self, path: str, reason: str) -> None: ...

    def tools(self, programs: set[str], words: set[str], folder: str) -> None: ...


class TraceState:
    """The inputs of one tree. A name that cannot be worked out counts for each of `suspects`."""

    def __init__(self, tree: ListedTree, suspects: Collection[str], follow: Follower) -> None:
        self.inputs: dict[str, Input] = {}  # by the names that set-up uses for them
        self.data: dict[str, str] = {}  # files that only end up in the build, as a version does
        self.tree, self.files, self.suspects = tree, Manifests(tree), suspects
        self.follow = follow
        self.programs: set[str] = set()  # the known tools that set-up starts
        self._done: set[tuple[str, ...]] = set()

    def suspect(self, folder: str, pattern: str, reason: str) -> None:
        for path in select(self.suspects, join("." if pattern[0] == "*" else folder, pattern)):
            if not extensions.is_source(path) and not is_prose(path):
                self.note(path, reason)

    def matching(self, folder: str, pattern: str) -> list[str]:
        path = join(folder, pattern)
        if "*" not in pattern:
            return [path]
        return fnmatch.filter(self.tree.near(path), path) if pattern.strip("*./") else []

    def note(self, path: str, reason: str, part: object = None) -> None:
        """Record a file. If `part` is given, set-up depends on no more of it than that."""
        if not (digest := self.tree.digest(path)):
            return
        content = digest if part is None else json.dumps(part, default=str) if part else ""
        earlier = self.inputs.get(path, Input(reason, ""))
        if content not in earlier.content:
            self.inputs[path] = Input(earlier.reason, earlier.content + content)

    def note_data(self, path: str, part: object = None) -> None:
        """Record a file that set-up reads, but neither executes nor obeys."""
        if digest := self.tree.digest(path):
            self.data[path] = digest if part is None else json.dumps(part)

    def first(self, *visit: str) -> bool:
        is_new = visit not in self._done
        self._done.add(visit)
        return is_new
