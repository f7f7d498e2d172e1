"""`Sandbox`, through which every command and file operation passes."""

import copy
import os
import posixpath
import shlex
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

from sandbox.box import files
from sandbox.box.background import WAIT
from sandbox.box.launch import PendingStage, RunningStage, Settings
from sandbox.environment import Additions, Environment
from sandbox.errors import SandboxLost
from sandbox.policy import Policy
from sandbox.policy.paths import WORKSPACE, relative
from sandbox.runtime import Attachments, CommandResult, Connection, Reverted
from sandbox.runtime.background import BackgroundStatus
from sandbox.workspace import Baseline, File, Snapshot, Store
from sandbox.workspace.inner_history import Commit
from sandbox.workspace.names import shown
from sandbox.workspace.stage import Audit

Command = str | Sequence[str]
"""Text for bash, or a program and its arguments."""


class Options(TypedDict, total=False):
    timeout: float
    stdin: bytes
    cwd: str
    env: Mapping[str, str] | None
    max_output: int
    on_output: Callable[[bytes], None] | None
    on_stderr: Callable[[bytes], None] | None
    terminal: tuple[int, int] | None


class _Busy(Exception):
    """Another call has the sandbox."""


class Sandbox:
    """A private copy of a workspace, and a container to change it in. Starts on first use.

    Given a `test_command`, the default image gains the known toolchains that it starts.
    Calls from several threads run one at a time, except for `interrupt`, `close`, `checkpoint`,
    `send_keys` and `resize`.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        policy: Policy | None = None,
        *,
        image: str | None = None,
        setup: Sequence[str] | None = None,
        additions: Additions = Additions(),
        test_command: str | None = None,
        history: bool = True,
        backend: str = "docker",
        run_id: str | None = None,
        home: str | os.PathLike[str] | None = None,
        baseline: Baseline | str | None = None,
        snapshot: Snapshot | str | None = None,
        environment: Environment | None = None,
        progress: Callable[[str], None] | None = None,
        on_connection: Callable[[Connection], None] | None = None,
        attachments: Attachments | None = None,
    ) -> None:
        self.workspace = Path(workspace).resolve()
        self.policy = (policy or Policy.default()).protecting_itself(self.workspace)
        self.store = Store(home)
        self.run_id = run_id or uuid.uuid4().hex[:12]
        self._settings = Settings(
            workspace=self.workspace,
            policy=self.policy,
            store=self.store,
            run_id=self.run_id,
            backend=backend,
            image=image,
            setup=None if setup is None else tuple(setup),
            test_command=test_command,
            progress=progress or (lambda _: None),
            on_connection=on_connection,
            additions=additions,
            history=history,
            attachments=attachments or Attachments(),
        )
        self._baseline = self.store.baseline(baseline) if baseline else None
        self._environment = environment
        self._reset(self.store.snapshot(snapshot or Snapshot()))

    def _reset(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._launched: RunningStage | None = None
        self._spare: list[PendingStage] = []  # at most one, for the next `fresh` or start
        self._lock = threading.Lock()
        self._checkpointing = threading.RLock()
        self._running: RunningStage | None = None  # while a command runs there
        self._closed = threading.Event()
        self._lost = False
        self.starting = False  # a call is filling a stage and starting its container

    def __enter__(self) -> "Sandbox":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> "Sandbox":
        with self._turn():
            return self

    def restart(self) -> None:
        """Start a new stage and container on the current snapshot. Scratch files are lost."""
        with self._alone():
            self._discard()
            self._launch()

    def interrupt(self) -> None:
        """Kill the running command, whose result will say `interrupted`."""
        if launched := self._launched:
            launched.background.interrupted.set()
            launched.channel.interrupt()

    def send_keys(self, data: bytes) -> None:
        """Type into the running command's terminal. If there is none, the keys are dropped."""
        if launched := self._launched:
            launched.channel.send_keys(data)

    def resize(self, rows: int, columns: int) -> None:
        """Change the size of the running command's terminal, if there is one."""
        if launched := self._launched:
            launched.channel.resize(rows, columns)

    def checkpoint(self) -> Audit:
        """Audit now, and update `snapshot`. A running command is stopped meanwhile."""
        while True:
            with self._checkpointing:
                if launched := self._running:
                    if launched.stage.is_unchanged():
                        return Audit()
                    with launched.channel.paused():
                        audit = launched.stage.checkpoint()
                        self._snapshot = launched.stage.snapshot
                    return audit
            # Whoever has the sandbox may be about to start a command that runs for hours.
            with suppress(_Busy), self._turn(patience=0.002) as launched:
                return launched.stage.audit()

    def close(self) -> None:
        """Remove the container and stage. `patch`, `apply` and `fresh` still work afterwards."""
        self._closed.set()
        if launched := self._launched:
            launched.channel.close()
        if self._lock.acquire(blocking=False):  # else whoever holds it comes back here
            try:
                self._discard()
                if pending := self._take_spare():
                    pending.close()
            finally:
                self._lock.release()

    @property
    def alive(self) -> bool:
        launched = self._launched
        return launched is not None and not self._closed.is_set() and launched.channel.alive

    @property
    def baseline(self) -> Baseline:
        return self._baseline or self.start().baseline

    @property
    def environment(self) -> Environment:
        return self._environment or self.start().environment

    @property
    def snapshot(self) -> Snapshot:
        """The changes so far. It is in the store already, with all its contents."""
        return self._snapshot

    @property
    def left_out(self) -> tuple[str, ...]:
        """What commands made or changed that is not in the snapshot. A folder ends in a slash."""
        launched = self._launched
        return launched.stage.leftovers.names if launched else ()

    @property
    def history(self) -> Sequence[Commit]:
        """The commits that its git has, the newest first. Empty if it has only `Baseline`."""
        launched = self._launched
        return launched.history if launched else ()

    def show_history(self, shown: bool) -> None:
        """Put git's branch on the history, or on the one commit that a fresh sandbox has."""
        if self.history:
            with self._turn() as launched:
                launched.show_history(shown)

    def run(
        self,
        command: Command,
        *,
        step: str | None = None,
        approved: bool = False,
        **options: Unpack[Options],
    ) -> CommandResult:
        """Run a command if the shell rules allow it. Raises Refused or NeedsApproval if not."""
        cwd = options.get("cwd", ".")
        inside = relative(cwd)
        cwd = cwd if inside is None else inside or "."
        self.policy.check_command(_text(command), step=step, cwd=cwd).enforce(approved)
        return self.run_trusted(command, **options)

    def run_trusted(self, command: Command, **options: Unpack[Options]) -> CommandResult:
        """Run one of the author's own commands: no shell rules, the same container and audit."""
        given: Options = {"timeout": 120, **options}
        given["cwd"] = posixpath.normpath(posixpath.join(WORKSPACE, options.get("cwd", ".")))
        with self._turn() as launched:
            stage, before = launched.stage, launched.stage.snapshot
            try:
                watchdog, self._running = stage.watchdog(), launched
                try:
                    result = launched.channel.run(command, watchdog=watchdog, **given)
                finally:
                    self._running = None
                    with self._checkpointing:  # one may be under way
                        pass
            except BaseException:
                if not launched.channel.alive:  # its command may run on: never look there again
                    self._discard()
                raise
            if self._closed.is_set():
                return result
            checkpointed = stage.snapshot is not before
            changed, reverted, limit = stage.audit()
            if checkpointed:
                changed = stage.snapshot.differences(before)
        if not (changed or reverted):
            return result
        undone = tuple(Reverted(*each) for each in reverted)
        return replace(result, changed=changed, reverted=undone, limit=result.limit or limit)

    def start_background(
        self,
        command: Command,
        *,
        step: str | None = None,
        approved: bool = False,
        wait: float = WAIT,
    ) -> BackgroundStatus:
        """Start a command that outlives later ones, if the shell rules allow it.

        It shares the loopback, and can only read the workspace. It replaces one of the same text.
        Returns once a new port listens, the command has ended, or `wait` seconds have passed.
        """
        self.policy.check_command(_text(command), step=step).enforce(approved)
        with self._turn() as launched:
            return launched.background.start(command, _text(command), wait)

    def check_background(self, id: int, *, stop: bool = False) -> BackgroundStatus:
        """A background command's new output, and how it ended if it has. `stop` kills it first."""
        with self._turn() as launched:
            return launched.background.check(id, stop)

    def ended_background(self) -> list[BackgroundStatus]:
        """The last status of each background command that has ended unnoticed."""
        with self._alone():
            return self._launched.background.ended() if self._launched else []

    @property
    def background(self) -> dict[int, str]:
        """The background commands by id, until a status has said that they ended."""
        launched = self._launched
        return launched.background.listed if launched else {}

    def read_file(self, path: str) -> File:
        with self._turn() as launched:
            return files.read(launched.stage, path)

    def write_file(self, path: str, data: bytes, *, expected: str | None) -> File:
        """Write if the file's sha256 is `expected`, where None means "must not exist"."""
        with self._turn() as launched:
            return files.write(launched.stage, path, data, expected)

    def delete_file(self, path: str, *, expected: str | None) -> None:
        with self._turn() as launched:
            files.delete(launched.stage, path, expected)

    def sha256(self, path: str) -> str | None:
        with self._turn() as launched:
            return files.sha256(launched.stage, path)

    def list_files(self) -> list[str]:
        """The baseline's files with the snapshot laid over them, less any not named in UTF-8."""
        changes = dict(self._snapshot)
        kept = [path for path in self.baseline.rows if path not in changes and shown(path) == path]
        return sorted([*kept, *(path for path, entry in changes.items() if entry)])

    def walk(self, path: str, enters: Callable[[str], bool]) -> list[str] | None:
        """The readable files and links at or under `path`, ignored ones too. None if it is absent.

        `enters` is asked about each folder below it.
        """
        with self._turn() as launched:
            return files.walk(launched.stage, path, enters)

    def read_temp(self, path: str, limit: int) -> bytes | None:
        """The start of a file that only the container has, such as a report in /tmp."""
        with self._turn() as launched:
            return launched.channel.read(path, limit)

    def write_temp(self, path: str, data: bytes) -> None:
        with self._turn() as launched:
            launched.channel.write(path, data)
            launched.stage.audit()  # a link in /tmp can lead into the workspace

    def rescan(self) -> Snapshot:
        """Audit every writable file, whether or not a change to it was noticed."""
        with self._turn() as launched:
            launched.stage.audit(full=True)
        return self._snapshot

    def restore(self, snapshot: Snapshot | str) -> None:
        """Go back to a snapshot. Scratch and ignored files stay; the inner git is reset."""
        target = self.store.snapshot(snapshot)
        with self._alone():
            self.store.save(target)
            launched = self._launched
            if launched and launched.stage.can_restore(target):
                try:
                    launched.stage.restore(target)
                except BaseException:  # half-way there is neither snapshot
                    self._discard()
                    raise
            elif launched:
                self._discard()
                self._lost = False
            self._snapshot = target

    def reset_services(self) -> None:
        """Empty the services. That restarts them, unless nothing has connected since they began."""
        with self._turn() as launched:
            launched.reset_services()

    def fresh(self, snapshot: Snapshot | str | None = None) -> "Sandbox":
        """Build an unstarted sandbox from this baseline plus the snapshot, and nothing else.

        It is for verification, so it gets neither the policy's network nor its host variables,
        nor the history, in which code under test could look up the right answer.
        """
        self._baseline, self._environment = self.baseline, self.environment
        other = copy.copy(self)
        other._settings = replace(self._settings, sealed=True, history=False)
        other._reset(self._snapshot if snapshot is None else self.store.snapshot(snapshot))
        if pending := self._take_spare():
            other._spare.append(pending)
        return other

    def expect_fresh(self) -> None:
        """Fill the stage for the next `fresh()` now, in the background. Nothing ever runs in it."""
        with self._turn():
            if not self._spare:
                self._spare.append(self._new_stage(Snapshot()))

    def _new_stage(self, snapshot: Snapshot) -> PendingStage:
        return PendingStage(
            self._settings, self._baseline, snapshot, self._environment, self._closed
        )

    def _take_spare(self) -> PendingStage | None:
        with suppress(IndexError):
            return self._spare.pop()
        return None

    def patch(self) -> bytes:
        return self.store.patch(self.baseline, self._settled())

    def apply(self) -> None:
        """Write the changes into the checkout. Raises Conflict if it has others to those files."""
        self.store.apply(self.baseline, self._settled(), self.workspace, self.policy)

    def _settled(self) -> Snapshot:
        return self.rescan() if self._launched and not self._closed.is_set() else self._snapshot

    @contextmanager
    def _alone(self, patience: float = -1) -> Iterator[None]:
        if not self._lock.acquire(timeout=patience):
            raise _Busy
        try:
            if self._closed.is_set():
                raise SandboxLost("The sandbox is closed.")
            yield
        finally:
            self.starting = False
            if self._launched:
                self._snapshot = self._launched.stage.snapshot
            self._lock.release()
            if self._closed.is_set():
                self.close()

    @contextmanager
    def _turn(self, patience: float = -1) -> Iterator[RunningStage]:
        with self._alone(patience):
            if self._lost:
                raise SandboxLost("The container is gone. Call restart() for a new one.")
            yield self._launched or self._launch()

    def _launch(self) -> RunningStage:
        self.starting = True
        pending = self._take_spare()
        if pending and not pending.stage.can_restore(self._snapshot):
            pending.close()
            pending = None
        pending = pending or self._new_stage(self._snapshot)
        launched = RunningStage(self._settings, pending, self._snapshot)
        self._baseline, self._environment = launched.stage.baseline, launched.environment
        self._launched, self._lost, self.starting = launched, False, False
        if self._closed.is_set():  # `close` came meanwhile, and found no container to stop
            raise SandboxLost("The sandbox is closed.")
        return launched

    def _discard(self) -> None:
        launched, self._launched = self._launched, None
        if launched:
            self._lost = True
            launched.close()


def _text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(map(str, command))
