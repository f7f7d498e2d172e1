"""Starting a sandbox: prepare its environment, fill a stage, and start a container on it."""

import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox import runtime
from sandbox.box.background import BackgroundCommands
from sandbox.environment import Additions, Environment, prepare
from sandbox.errors import InputError
from sandbox.policy import Network, Policy
from sandbox.policy.paths import WORKSPACE
from sandbox.runtime import Attachments, Channel, Connection, Mount, Spec
from sandbox.workspace import Baseline, Snapshot, Store
from sandbox.workspace.folder import storing
from sandbox.workspace.inner_history import Commit, history, objects
from sandbox.workspace.layout import BASELINE_OBJECTS, HISTORY_OBJECTS, fill
from sandbox.workspace.stage import Stage
from sandbox.workspace.visibility import visibility

if TYPE_CHECKING:
    from sandbox.services import Services


@dataclass(frozen=True)
class Settings:
    """The settings of a sandbox, which stay the same when it is restarted."""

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
    additions: Additions = Additions()
    history: bool = True
    attachments: Attachments = field(default_factory=Attachments)
    sealed: bool = False
    """No network, no attachments and no host variables, whatever the policy allows."""


class PendingStage:
    """A stage that fills in the background. If it is dropped unclosed, `collect` finds it dead."""

    def __init__(
        self,
        settings: Settings,
        baseline: Baseline | None,
        snapshot: Snapshot,
        environment: Environment | None,
        closed: threading.Event,
    ) -> None:
        store, owner = settings.store, runtime.stage_owner()
        self.backend, self.closed = runtime.backend(settings.backend), closed
        if baseline is None and not settings.workspace.is_dir():
            raise InputError(f"The workspace {settings.workspace} is not a folder.")
        self.lease = store.blob_store.lease()
        beside = ThreadPoolExecutor(1, "jevbox-stage")
        try:
            store.save(snapshot)
            if baseline:
                store.has_baseline(baseline.id)
            captured = beside.submit(
                lambda: baseline or store.capture(settings.workspace, settings.policy)
            )
            # What can take minutes stays on this thread, where Ctrl-C reaches it.
            self.environment = environment or _prepare(settings, captured.result, closed)
            self.stage = Stage(
                self.lease.folder,
                store,
                captured.result(),
                snapshot,
                settings.policy,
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


class RunningStage:
    """A filled stage with a container on it. Owns the pending stage, even on failure."""

    def __init__(self, settings: Settings, pending: PendingStage, snapshot: Snapshot) -> None:
        self.stage, self.environment = pending.stage, pending.environment
        with ExitStack() as undo, ThreadPoolExecutor(1, "jevbox-history") as beside:
            undo.callback(pending.close)
            commits = beside.submit(self._history, settings)
            spec = self._spec(settings, pending.lease.folder / "runtime")
            spec.attachments.check_sources()
            self.stage.count_growth_of([m.source for m in spec.attachments.mounts if m.writable])
            services = _services(settings, pending) if self.environment.services else None
            self.channel: Channel = pending.backend.start(spec)
            undo.callback(self.channel.close)
            self.reset_services: Callable[[], None] = lambda: None
            if services:
                undo.callback(services.close)
                self.reset_services = partial(services.reset, spec, self.channel)
                self.reset_services()
            self.background = BackgroundCommands(spec, self.channel)
            undo.callback(self.background.close)
            pending.filled.result()
            if self.stage.snapshot is not snapshot:
                settings.store.save(snapshot)
                self.stage.restore(snapshot)
            self.history = commits.result()
            self.show_history(True)
            self.close = undo.pop_all().close

    def show_history(self, shown: bool) -> None:
        if self.history:
            self.stage.move_head(self.history[0].id if shown else self.stage.baseline.commit)

    def _history(self, settings: Settings) -> list[Commit]:
        with storing(settings.store.home):
            return history(self.stage.baseline, settings.policy) if settings.history else []

    def _spec(self, settings: Settings, folder: Path) -> Spec:
        tree, writable = Path(self.stage.tree.root), self.stage.writable
        mounts = [Mount(tree, WORKSPACE, writable == [""])]
        mounts += [Mount(tree / p, f"{WORKSPACE}/{p}", True) for p in (*writable, ".git") if p]
        mounts.append(
            Mount(self.stage.baseline.folder / "objects", f"{WORKSPACE}/{BASELINE_OBJECTS}")
        )
        if settings.history and self.stage.baseline.source:
            with storing(settings.store.home):
                mounts.append(Mount(objects(self.stage.baseline), f"{WORKSPACE}/{HISTORY_OBJECTS}"))
        passed = () if settings.sealed else settings.policy.env
        env = {**self.environment.env, **{n: os.environ[n] for n in passed if n in os.environ}}
        network = Network() if settings.sealed else settings.policy.network
        attached = Attachments() if settings.sealed else settings.attachments
        if network.endpoints:
            from sandbox.gateway import policy_endpoints

            endpoints, urls = policy_endpoints(network, os.environ, settings.on_connection)
            attached = replace(attached, endpoints={**endpoints, **attached.endpoints})
            env |= urls
        return Spec(
            run_id=settings.run_id,
            image=self.environment.image or settings.image,
            mounts=mounts,
            limits=settings.policy.limits,
            env=env,
            network=network,
            folder=folder,
            hidden=(settings.workspace, settings.store.home),
            hosts=tuple(service.host for service in self.environment.services),
            attachments=attached,
            tunnel=_tunnel,
            on_connection=settings.on_connection,
            progress=settings.progress,
            meanwhile=lambda: settings.policy.check_command("true"),  # the first check is slow
        )


def _tunnel(host: str, port: int) -> socket.socket | None:
    from sandbox.box.tunnel import tunnel  # only a sandbox that connects pays for the import

    return tunnel(host, port)


def _services(settings: Settings, pending: PendingStage) -> "Services":
    """Check the environment's services, and get their images. Most starts import none of this."""
    from sandbox.environment.building import Builder
    from sandbox.services import Services

    builder = Builder(
        settings.workspace,
        settings.store.home,
        settings.run_id,
        settings.progress,
        timeout=1800,
        cancelled=pending.closed,
    )
    return Services(pending.environment.services, settings.backend, builder)


def _prepare(
    settings: Settings, baseline: Callable[[], Baseline], closed: threading.Event
) -> Environment:
    return prepare(
        settings.workspace,
        fill=lambda folder: fill(baseline(), folder),
        image=settings.image,
        setup=settings.setup,
        test_command=settings.test_command,
        backend=settings.backend,
        home=settings.store.home,
        run_id=settings.run_id,
        progress=settings.progress,
        cancelled=closed,
        readable=visibility(settings.workspace, settings.policy, settings.store.home),
        additions=settings.additions,
        capture=lambda folder: settings.store.capture(folder, settings.policy),
        hidden=[
            *(f"hide {rule.text}" for rule in settings.policy.rules["hide"]),
            *(f"read {rule.text}" for rule in settings.policy.rules["read"] if rule.text != "**"),
        ],
    )
