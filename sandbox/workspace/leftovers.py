"""Tracking the scratch, ignored and generated files that commands leave out of the patch."""

from collections.abc import Callable, Collection, Set
from posixpath import basename

from sandbox.workspace.baseline import Baseline
from sandbox.workspace.inventory import Inventory
from sandbox.workspace.names import ancestors, folders_of, join, parent, shown, within
from sandbox.workspace.snapshot import Snapshot

_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_VENV = ("pyvenv.cfg", "bin", "include", "lib", "lib64", "share")


class Leftovers:
    """A stage's files outside the patch. Set-up made `generated`; every stage has `mounts`."""

    def __init__(
        self, baseline: Baseline, inventory: Inventory, generated: Collection[str], mounts: Set[str]
    ) -> None:
        self._baseline, self._inventory, self._mounts = baseline, inventory, mounts
        self._generated = frozenset(generated)
        self._environments: dict[str, str] = {}  # each with the path that marks it as one
        self.paths: set[str] = set()
        self.names: tuple[str, ...] = ()
        """The outermost of `paths`, apart from caches. A folder ends in a slash."""

    def is_installed(self, path: str) -> bool:
        """Whether set-up generated `path`, or it is in an environment or cache of the run's."""
        if path in self._baseline.rows or not (self._generated or self._environments):
            return False
        around = (path, *ancestors(path))
        return any(each in self._generated or each in self._environments for each in around)

    def find_environments(self, changed: Set[str], snapshot: Snapshot) -> set[str]:
        """Take note of new environments. Returns what is left of any that has ceased to be one."""
        seen, freed = self._inventory.seen, set[str]()
        for place, marker in list(self._environments.items()):
            if marker not in seen:
                del self._environments[place]
                freed.update(path for path in seen if within(path, place))
        markers = sorted(p for p in changed if p.endswith((*_MARKERS, "node_modules")))
        lasting = self._lasting(snapshot) if markers else set()
        for marker in markers:
            if marker in seen and not (marker in self._baseline.rows or self.is_installed(marker)):
                self._environments |= dict.fromkeys(_marked_by(marker, lasting) - lasting, marker)
        return freed

    def update(
        self, changed: Set[str], snapshot: Snapshot, is_throwaway: Callable[[str], bool]
    ) -> None:
        self.paths -= changed
        for path in changed & self._inventory.seen.keys():
            if (self._inventory.is_folder(path) or is_throwaway(path)) and self._is_news(path):
                self.paths.add(path)
        lasting = self._lasting(snapshot) if self.paths else set()
        self.paths -= lasting
        outermost = (path for path in self.paths if parent(path) in lasting)
        self.names = tuple(
            shown(path) + "/" * self._inventory.is_folder(path)
            for path in sorted(outermost)
            if not (path.endswith("cache") and f"{path}/CACHEDIR.TAG" in self._inventory.seen)
        )

    def _is_news(self, path: str) -> bool:
        """An environment is kept as one path, so that its size costs later commands nothing."""
        return not (
            within(path, ".git")
            or path.endswith((".pyc", "__pycache__"))
            or (self.is_installed(path) and path not in self._environments)
        )

    def _lasting(self, snapshot: Snapshot) -> set[str]:
        return {*self._mounts, *self._baseline.folders, *folders_of(snapshot)}


def _marked_by(marker: str, lasting: Set[str]) -> set[str]:
    name, folder = basename(marker), parent(marker)
    if name == "node_modules":
        return {marker}
    if name == "pyvenv.cfg" and folder in lasting:  # `python -m venv .`
        return {join(folder, part) for part in _VENV}
    return {folder} if name in _MARKERS else set()
