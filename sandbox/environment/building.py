"""Finding a plan's image in the cache, or building it from a throwaway copy of the project."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sandbox.environment import archives, dockerfile, generated, installer, rebuilder
from sandbox.environment.cache import Entry
from sandbox.environment.download_cache import DownloadCache
from sandbox.environment.extensions import Extensions
from sandbox.environment.plan import Dockerfile, Plan
from sandbox.environment.project import Environment
from sandbox.environment.tracing import fingerprints
from sandbox.environment.trees import FolderTree, WatchedTree
from sandbox.errors import StorageError
from sandbox.runtime import images
from sandbox.workspace import Baseline
from sandbox.workspace.layout import fill

RECIPE = 3  # raise it when the same commands would give another image


@dataclass(frozen=True)
class Builder:
    workspace: Path
    home: Path
    run_id: str
    progress: Callable[[str], None]
    timeout: float
    cancelled: threading.Event
    hidden: tuple[str, ...] = ()  # an image built without these rules may hold what they hide
    capture: Callable[[Path], Baseline] | None = None
    advice: str = installer.ADVICE

    def cached(self, plan: Plan) -> Environment | None:
        traced = fingerprints.of_checkout(plan, self.workspace, self.home)
        return _cached(self._entry(plan, self.workspace, traced), plan)

    @contextmanager
    def empty_copy(self) -> Iterator[Path]:
        parent = self.home / "environments"
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="copy-", dir=parent) as scratch:
                (copy := Path(scratch, "workspace")).mkdir()
                yield copy
        except OSError as error:
            raise StorageError(f"Cannot set the project up in {self.home}: {error}") from error

    def build(self, plan: Plan, copy: Path) -> Environment:
        traced = fingerprints.of_tree(plan, WatchedTree(copy, generated.listing(copy)))
        if plan.monorepo:
            (around := copy.with_name(installer.AROUND)).mkdir()
            for folder, baseline in self._siblings(plan).items():
                fill(baseline, around / folder)
            for name in plan.monorepo.shared:
                (around / name).parent.mkdir(parents=True, exist_ok=True)
                (around / name).write_bytes(FolderTree(plan.monorepo.root).read(name))
        return self._build_once(self._entry(plan, copy, traced), plan, copy)

    def layer(self, commands: Sequence[str]) -> str:
        """The default image plus commands of our own, which see no project. All may share it."""
        if not commands:
            return images.default_image(self.progress)
        plan = Plan(None, (commands[-1],), (), {}, layers=tuple(commands[:-1]))
        entry = Entry(self.home, fingerprints.digest([RECIPE, self._base_id(plan), commands]))
        if not _cached(entry, plan):
            with self.empty_copy() as nothing:
                self._build_once(entry, plan, nothing)
        return entry.tag

    def _build_once(self, entry: Entry, plan: Plan, copy: Path) -> Environment:
        base = plan.base or ("" if images.exists(entry.tag) else self.layer(plan.layers))
        waiting = partial(self.progress, "Waiting for another run to set up the same environment.")
        with images.build_lock(f"env-{entry.key}", waiting, self.cancelled):
            deadline = time.monotonic() + self.timeout
            # The cache is filled from the base image, and a project may have a say in any other.
            cache = None if plan.base else DownloadCache(self.home, self.workspace)
            job = installer.Job(
                self.run_id,
                self.progress,
                self.timeout,
                deadline,
                self.cancelled,
                self.advice,
                cache,
            )
            return _cached(entry, plan) or _build(entry, plan._replace(base=base), copy, job)

    def _entry(self, plan: Plan, folder: Path, traced: dict[str, str]) -> Entry:
        files = FolderTree(folder)
        digests = {name: files.digest(name) for name in plan.inputs}
        # With no manifest to tell projects apart, the same commands say nothing of the same result.
        owner = "" if digests else str(self.workspace.resolve())
        digests |= traced
        parts = [RECIPE, self._base_id(plan) or repr(plan.base), plan.commands, digests, owner]
        if plan.compiled:
            parts.append(rebuilder.RECIPE)
        if plan.monorepo:
            shared = map(FolderTree(plan.monorepo.root).digest, plan.monorepo.shared)
            siblings = {name: each.files_id for name, each in self._siblings(plan).items()}
            parts += [plan.monorepo.folder, siblings, *shared]
        parts += [*plan.layers, *self.hidden]
        return Entry(self.home, fingerprints.digest(parts))

    def _siblings(self, plan: Plan) -> dict[str, Baseline]:
        if not (plan.monorepo and self.capture):
            return {}
        return {name: self.capture(plan.monorepo.root / name) for name in plan.monorepo.siblings}

    def _base_id(self, plan: Plan) -> str | None:
        """Pulls or builds the base if it is missing."""
        if isinstance(plan.base, Dockerfile):
            return None
        if plan.base is None:
            return images.image_id(images.default_image(self.progress))
        if not images.exists(plan.base):
            images.pull(plan.base, self.progress)
        return images.image_id(plan.base)


def _cached(entry: Entry, plan: Plan) -> Environment | None:
    paths = entry.paths(images.image_id(entry.tag)) if entry.folder.exists() else None
    return None if paths is None else _environment(entry, plan, paths)


def _environment(entry: Entry, plan: Plan, paths: tuple[str, ...]) -> Environment:
    built = Extensions.parse(entry.extensions.read_bytes()) if plan.compiled else None
    folder = entry.generated if paths else None
    return Environment(
        entry.tag, plan.env, folder, paths, built, prebuilt=plan.prebuilt, services=plan.services
    )


def _build(entry: Entry, plan: Plan, copy: Path, job: installer.Job) -> Environment:
    output, original = copy.with_name("generated"), generated.listing(copy)
    if images.image_id(entry.tag):
        if plan.commands:  # another JEV_HOME built the image, which holds the generated files
            with archives.from_image(entry.tag, str(rebuilder.GENERATED), job.run_id) as archive:
                generated.unpack(archive, output)
    elif isinstance(plan.base, Dockerfile):
        built = f"{entry.tag}-base" if plan.commands else entry.tag
        dockerfile.build(plan.base, copy, built, job)
        if plan.commands:
            installer.install(built, plan, copy, output, entry.tag, job)
    else:
        installer.install(str(plan.base), plan, copy, output, entry.tag, job)
    output.mkdir(exist_ok=True)
    paths = generated.outermost(generated.listing(output), original)
    record = archives.read(entry.tag, rebuilder.RECORD, job.run_id) if plan.compiled else b""
    entry.save(output, paths, images.image_id(entry.tag), record)
    return _environment(entry, plan, paths)
