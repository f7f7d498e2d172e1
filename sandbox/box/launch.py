"""From a recipe to a filled stage with a container on it."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sandbox import runtime
from sandbox.environment import Environment, prepare
from sandbox.errors import InputError
from sandbox.policy import Network, Policy
from sandbox.policy.paths import WORKSPACE
from sandbox.runtime import Channel, Connection, Mount, Spec
from sandbox.workspace import Baseline, Snapshot, Store
from sandbox.workspace.layout import BORROWED, fill
from sandbox.workspace.stage import Stage


@dataclass(frozen=True)
class Recipe:
    """What stays the same when a sandbox is started again."""

    workspace: Path
    policy: Policy
    store: Store
    run_id: str
    backend: str
    image: str | None
    setup: tuple[str, ...] | None
    test_command: str | None
    progress: Callable[[str], None]
    on_connection: Callable[[Connection], None] | None
    sealed: bool = False
    """No network and no host variables, whatever the policy allows."""


class Site:
    """A stage that fills in the background. If it is dropped unclosed, `collect` finds it dead."""

    def __init__(
        self,
        recipe: Recipe,
        baseline: Baseline | None,
        snapshot: Snapshot,
        environment: Environment | None,
        closed: threading.Event,
    ) -> None:
        store, owner = recipe.store, runtime.stage_owner()
        self.backend = runtime.backend(recipe.backend)
        if baseline is None and not recipe.workspace.is_dir():
            raise InputError(f"The workspace {recipe.workspace} is not a folder.")
        self.lease = store.blob_store.lease()
        beside = ThreadPoolExecutor(1, "jevbox-stage")
        try:
            store.save(snapshot)
            if baseline:
                store.has_baseline(baseline.id)
            captured = beside.submit(
                lambda: baseline or store.capture(recipe.workspace, recipe.policy)
            )
            # What can take minutes stays on this thread, where Ctrl-C reaches it.
            self.environment = environment or _prepare(recipe, captured.result, closed)
            self.stage = Stage(
                self.lease.folder,
                store,
                captured.result(),
                snapshot,
                recipe.policy,
                None if owner[0] == os.geteuid() else owner,
            )
            self.filled = beside.submit(
                self.stage.populate, self.environment.generated, self.environment.generated_paths
            )
        except BaseException:
            beside.shutdown()
            self.lease.release()
            raise
        beside.shutdown(wait=False)

    def close(self) -> None:
        wait([self.filled])
        files = self.stage.close()
        self.lease.release(files)


class Launched:
    """A filled stage with a container on it. Takes the site over, and closes it on failure too."""

    def __init__(self, recipe: Recipe, site: Site, snapshot: Snapshot) -> None:
        self.stage, self.environment = site.stage, site.environment
        with ExitStack() as undo:
            undo.callback(site.close)
            spec = self._spec(recipe, site.lease.folder / "runtime")
            self.channel: Channel = site.backend.start(spec)
            undo.callback(self.channel.close)
            site.filled.result()
            if self.stage.snapshot is not snapshot:
                recipe.store.save(snapshot)
                self.stage.restore(snapshot)
            self.close = undo.pop_all().close

    def _spec(self, recipe: Recipe, folder: Path) -> Spec:
        tree, writable = Path(self.stage.tree.root), self.stage.writable
        mounts = [Mount(tree, WORKSPACE, writable == [""])]
        mounts += [Mount(tree / p, f"{WORKSPACE}/{p}", True) for p in (*writable, ".git") if p]
        mounts.append(Mount(self.stage.baseline.folder / "objects", f"{WORKSPACE}/{BORROWED}"))
        passed = () if recipe.sealed else recipe.policy.env
        return Spec(
            run_id=recipe.run_id,
            image=self.environment.image or recipe.image,
            mounts=mounts,
            limits=recipe.policy.limits,
            env={**self.environment.env, **{n: os.environ[n] for n in passed if n in os.environ}},
            network=Network() if recipe.sealed else recipe.policy.network,
            folder=folder,
            hidden=(recipe.workspace, recipe.store.home),
            on_connection=recipe.on_connection,
            progress=recipe.progress,
            meanwhile=lambda: recipe.policy.check_command("true"),  # the first check is slow
        )


def _prepare(
    recipe: Recipe, baseline: Callable[[], Baseline], closed: threading.Event
) -> Environment:
    return prepare(
        recipe.workspace,
        fill=lambda folder: fill(baseline(), folder),
        image=recipe.image,
        setup=recipe.setup,
        test_command=recipe.test_command,
        backend=recipe.backend,
        home=recipe.store.home,
        run_id=recipe.run_id,
        progress=recipe.progress,
        unwanted=closed,
        hidden=[
            *(f"hide {rule.text}" for rule in recipe.policy.rules["hide"]),
            *(f"read {rule.text}" for rule in recipe.policy.rules["read"] if rule.text != "**"),
        ],
    )
