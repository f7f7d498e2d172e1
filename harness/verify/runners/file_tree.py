"""The workspace's files in one run of the tests, and finding them in a traceback."""

import difflib
import re
import sys
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from harness.eventlog.report import Place

_PLACE = re.compile(r'File "([^"\n]+)", line (\d{1,9})|(?<![\w./@+-])([\w./@+-]+):(\d{1,9})')


class Tree:
    """The workspace's paths, as tracebacks and import errors refer to them."""

    def __init__(
        self,
        paths: Iterable[str],
        changed: Collection[str] = (),
        original: Callable[[str], bytes | None] = lambda _: None,
        original_paths: Collection[str] = (),
    ) -> None:
        self.paths = frozenset(paths)
        self.changed = changed  # by the patch: added, edited or deleted
        self.original = original  # reads a file as the baseline has it
        self.original_paths = original_paths

    def places(self, text: str) -> tuple[Place, ...]:
        found = (
            Place(path, int(match[2] or match[4]))
            for match in _PLACE.finditer(text)
            if (path := self._resolve(match[1] or match[3]))
        )
        return tuple(dict.fromkeys(found))[:20]

    def _resolve(self, name: str) -> str | None:
        name = name.rpartition("/workspace/")[2].removeprefix("./")
        if name in self.paths:
            return name
        # The runner may have been started in a subfolder.
        alike = self._by_name.get(name.rpartition("/")[2], [])
        matches = [path for path in alike if path.endswith(f"/{name}")]
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            index.setdefault(path.rpartition("/")[2], []).append(path)
        return index

    def could_mean(self, module: str) -> bool:
        """Whether a missing module is the project's own or a misspelling: a bug, either way."""
        sources = (path.removesuffix(".py") for path in self.paths if path.endswith(".py"))
        own = {part for path in sources for part in path.split("/")}
        known = [*(name for name in own if not name.startswith("test")), *sys.stdlib_module_names]
        return module in own or bool(difflib.get_close_matches(module, known, 1, 0.9))
