"""The source around a patch: the files that it changes, and those that they or the tests import."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice

from harness.task.testfiles import is_test_file
from harness.verify.review.edits import Edit
from harness.verify.review.inputs import Change, Evidence
from harness.verify.review.parsing.source import Source
from harness.verify.syntax import dialect, parses_quickly

_INDEXES = ("__init__", "index", "mod")  # these go by their folder's name
_IMPORT = re.compile(rb"(?m)^.{0,200}\b(?:import|from|require|use|mod)\b.{0,200}|^\t\S*\"$")
_LARGEST = 200_000
_MOST = 30  # untouched files that are read


class Project:
    """Untouched files are read only when a name is sought, and parsed only if they hold it."""

    def __init__(self, changes: Sequence[Change], edits: Sequence[Edit], evidence: Evidence):
        self._changes, self._edits, self._evidence = changes, edits, evidence
        self._parsed: dict[str, Source | None] = {}
        self._callers: dict[frozenset[str], set[str]] = {}

    def defining(self, names: Collection[str]) -> Iterator[Source]:
        """The baseline's files that may define one of the names, the patched ones first."""
        if names:
            yield from (edit.before for edit in self._edits)
            yield from self._matching(rf"(?m)^[\w \t.*]{{0,40}}?\b{_any_of(names)}\b ?[:=(\[{{]")

    def gains(self, name: str) -> bool:
        """Whether the patch defines a name in a file that did not."""
        sides = ((edit.before.definitions, edit.after.definitions) for edit in self._edits)
        return any(name in after and name not in before for before, after in sides)

    def users(self, name: str) -> set[str]:
        """The functions that used a name before the patch."""
        sources = [
            *(edit.before for edit in self._edits),
            *self._matching(rf"\b{_any_of([name])}\b"),
        ]
        return {user for source in sources for user in source.users.get(name, ())}

    def callers(self, names: Collection[str]) -> set[str]:
        """The functions that call one of the names, once the patch is in."""
        if (key := frozenset(names)) and key not in self._callers:
            untouched = self._matching(rf"\b{_any_of(names)}\(")
            sources = [*(edit.after for edit in self._edits), *untouched]
            users = (source.users.get(name, ()) for source in sources for name in names)
            self._callers[key] = set[str]().union(*users)
        return self._callers.get(key, set())

    def imports(self, besides: re.Pattern[str]) -> Iterator[bytes]:
        """The lines that import something, once the patch is in, in all files but some."""
        patched = {c.path: c.after or b"" for c in self._changes if dialect(c.path)}
        for path, content in (patched | self._untouched).items():
            if not besides.search(path):
                yield from _IMPORT.findall(content)

    def _matching(self, pattern: str) -> Iterator[Source]:
        for path, content in self._untouched.items():
            if (language := dialect(path)) and re.search(pattern.encode(), content):
                if path not in self._parsed:
                    is_readable = parses_quickly(path, content)
                    self._parsed[path] = Source(path, language, content) if is_readable else None
                if source := self._parsed[path]:
                    yield source

    @cached_property
    def _untouched(self) -> dict[str, bytes]:
        contents = {path: self._evidence.read(path) for path in islice(self._nearby(), _MOST)}
        # In Go, a package's source can reach what its tests declare.
        contents |= {
            path: text for path, text in self._evidence.tests.items() if path[-3:] == ".go"
        }
        return {path: text for path, text in contents.items() if text and len(text) < _LARGEST}

    def _nearby(self) -> Iterator[str]:
        """The modules that the tests or the patched files import, and then those beside them."""
        known = {**self._evidence.tests, **{c.path: c.after or b"" for c in self._changes}}
        imports = b" ".join(line for text in known.values() for line in _IMPORT.findall(text))
        imported = set(re.findall(r"[\w-]+", imports.decode(errors="replace")))
        folders = set(map(posixpath.dirname, known))
        ranked = []
        for path in self._evidence.paths():
            folder, _, name = path.rpartition("/")
            stem, package = name.partition(".")[0], posixpath.basename(folder)
            module = package if stem in _INDEXES or name.endswith(".go") else stem
            signs = (module in imported or name == "lib.rs", folder in folders, package in imported)
            if any(signs[:2]) and path not in known and dialect(path) and not is_test_file(path):
                ranked.append((signs, path))
        return (path for _, path in sorted(ranked, reverse=True))


def _any_of(names: Collection[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(names)[:200]))})"
