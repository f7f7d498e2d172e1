"""Finding the content of files under a clean filter, such as git-crypt's, in a patch.

Such a file is clear text in the checkout and something else in a commit.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from harness.eventlog.patches import snapshot_of
from harness.runs.run import ActiveRun
from harness.task.policy import policy_of
from sandbox.errors import JevboxError
from sandbox.workspace import Baseline, Snapshot, Store
from sandbox.workspace.attributes import filters

_HEAD = 4 << 20  # of each file, this much is searched
_SHORTEST = 6
_FEW = 20  # so few pieces are quicker to search for than a file is to cut up
_VALUES = re.compile(
    rb"""(?mx) "([^"\n]+)" | '([^'\n]+)' | [=:][ \t]*([^\s"'=:][^\s"']*)[ \t\r]*$
    | \b((?=\w{0,200}\d)(?=\w{0,200}[A-Za-z])\w+)"""
)
_WORD = re.compile(rb"[\w\x80-\xff]+")


class Filtered:
    """The files of a baseline and its patch that are under a filter."""

    def __init__(self, workspace: Path, store: Store, baseline: Baseline, patch: Snapshot) -> None:
        self.store, self.baseline, self.patch = store, baseline, patch
        paths = {*self.baseline.rows, *self.patch}
        # Git LFS hides nothing from a repository's readers, so its files count only once changed.
        found = filters(workspace, paths).items()
        self.files = frozenset(path for path, name in found if name != "lfs" or path in patch)
        # An applied patch has changed the checkout's attributes already, so both sides count.
        changed = sorted(filter(_is_attributes, self.patch))
        texts = self._versions(filter(_is_attributes, paths))
        in_doubt = changed and (self.files or any(b"filter" in text for text in texts))
        self.rules = changed if in_doubt else []
        """The attribute files that the patch changes, if they could bear on a filter."""

    @classmethod
    def of(cls, run: ActiveRun) -> "Filtered | None":
        """None if the run can read no filtered file, and its patch adds none."""
        state, store = run.state, run.sandboxes.files
        workspace = Path(state.task.workspace)
        try:
            baseline = state.baseline or store.capture(workspace, policy_of(state.task))
        except JevboxError:  # then nothing reaches a sandbox, and the run says why
            return None
        found = cls(workspace, store, store.baseline(baseline), snapshot_of(state, store))
        return found if found.files or found.rules else None

    def covers(self, path: str) -> bool:
        """Whether the patch's change to this path may show filtered content."""
        return bool(self.rules) or path in self.files or path in self.copies

    @cached_property
    def copies(self) -> list[str]:
        """The other files to which the patch adds a line or value that only filtered files held."""
        added = {}
        for path in self.patch.keys() - self.files if self.files else ():
            *old, new = self._versions([path])
            added[path] = (_pieces(new) | _pieces(os.fsencode(path))) - _pieces(b"".join(old))
        wanted, shared = set[bytes]().union(*added.values()), set[bytes]()
        for data in self._versions(self.files) if wanted else ():
            shared |= wanted & _pieces(data, words=False)
        shared = self._private(shared, _pieces)
        return sorted(path for path in added if not shared.isdisjoint(added[path]))

    def name(self, path: str) -> str:
        """A changed path, unless it was itself made up from filtered text."""
        return "a new file" if path in self._odd_names else path

    @cached_property
    def _odd_names(self) -> set[str]:
        new = set(self.copies) - self.baseline.rows.keys()
        return new - self.public(new)

    def public(self, texts: Iterable[str]) -> set[str]:
        """Those of the texts that are made only of words from paths and from unfiltered files."""
        words = {text: _words(text.encode(errors="replace")) for text in texts}
        private = self._private(set[bytes]().union(*words.values()), _words)
        return {text for text in words if words[text].isdisjoint(private)}

    def _private(self, pieces: set[bytes], cut: Callable[[bytes], set[bytes]]) -> set[bytes]:
        """Those of the pieces that no path and no unfiltered file of the baseline holds."""
        pieces = pieces - cut(os.fsencode("\n".join(self.baseline.rows)))
        for path in () if self.rules else self.baseline.rows.keys() - self.files:
            if not pieces:
                break
            data = self.baseline.read(path) or b""
            if len(pieces) > _FEW or any(piece in data for piece in pieces):
                pieces -= cut(data)
        return pieces

    def _versions(self, paths: Iterable[str]) -> Iterator[bytes]:
        """Each path's content in the baseline, and then in the patch if that changes it."""
        for path in paths:
            yield self.baseline.read(path) or b""
            if path in self.patch:
                yield self.store.read(self.baseline, self.patch, path) or b""


def _pieces(data: bytes, *, words: bool = True) -> set[bytes]:
    """A text's lines and values, and its `words`. A name alone is no secret, so it is no value."""
    data = data[:_HEAD]
    if b"\0" in data:
        return {data}
    values = {value for groups in _VALUES.findall(data) for value in groups}
    lines = {line.strip() for line in data.splitlines()}
    found = values | lines | ({*data.split(), *_words(data)} if words else set())
    return {piece for piece in found if len(piece) >= _SHORTEST} | ({data.strip()} - {b""})


def _words(data: bytes) -> set[bytes]:
    return set(_WORD.findall(data[:_HEAD]))


def _is_attributes(path: str) -> bool:
    return path.rpartition("/")[2].lower() == ".gitattributes"
