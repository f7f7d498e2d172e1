"""The set-up container: the project's untrusted build code, with a network and a throwaway copy."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import tarfile
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uv import find_uv_bin

from sandbox.environment import archives, downloads, extensions, generated, rebuilder
from sandbox.environment.credentials.host_settings import LENT, HostSettings, host_settings
from sandbox.environment.download_cache import DownloadCache
from sandbox.environment.found import source_of
from sandbox.environment.manifests import Manifests
from sandbox.environment.monorepo import PLACE, Monorepo
from sandbox.environment.plan import Plan
from sandbox.environment.toolchains import BUILD_TOOLS
from sandbox.environment.trees import WatchedTree
from sandbox.errors import EngineError, SandboxLost
from sandbox.runtime import engine, images

if TYPE_CHECKING:
    from docker import APIClient

MEMORY = 6 << 30
TAIL = 3000
AROUND = "repository"  # the folder beside the copy that holds a monorepo's other parts
ADVICE = (  # on what to do when a command fails
    "Fix the manifest, give your own `setup:` commands, or give an `--image` that has the "
    "dependencies."
)
_FOR_APT = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
_KILLED = 137
_POLL = 0.1  # seconds
_QUIET = 10  # seconds between lines of a long command's output
_OUTPUT_KEPT = 1 << 16
_ENV = {
    "HOME": "/tmp",
    "CI": "true",
    "DEBIAN_FRONTEND": "noninteractive",
    "DPKG_FORCE": "unsafe-io",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_INPUT": "1",
    "PIP_PROGRESS_BAR": "off",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PDM_CHECK_UPDATE": "false",
    "POETRY_KEYRING_ENABLED": "false",
    "UV_LINK_MODE": "copy",
    "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
}
_UV = f"{LENT}/bin/uv"  # the host's, for a set-up whose image has none
_CANNOT_COMPILE = re.compile(
    r"(gcc|g\+\+|cc)' failed: No such file|directory: '(gcc|g\+\+|cc)'|\.h: No such file"
    r"|pg_config executable not found|Can not find valid pkg-config|Unknown compiler"
)
# A copy of the project in site-packages would be tested in place of the staged code.
_MAKE_EDITABLE = r"""
command -v python3 >/dev/null || exit 0
python3 -I - <<'END'
import json, subprocess, sys, urllib.parse
try:
    from importlib.metadata import distributions
except ImportError:
    sys.exit()
for found in list(distributions()):
    origin = json.loads(found.read_text("direct_url.json") or "{}")
    path = urllib.parse.unquote(origin.get("url", ""))[len("file://"):]
    copied = "dir_info" in origin and not origin["dir_info"].get("editable")
    if copied and (path + "/").startswith("/workspace/"):
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "-e", path]
        subprocess.check_call(pip, cwd="/")  # where no module of the project's can stand in for pip
END
"""


@dataclass(frozen=True)
class Job:
    run_id: str
    progress: Callable[[str], None]
    timeout: float
    deadline: float  # on the monotonic clock
    cancelled: threading.Event
    advice: str = ADVICE
    download_cache: DownloadCache | None = None

    @property
    def must_stop(self) -> bool:
        return self.cancelled.is_set() or time.monotonic() >= self.deadline

    @contextmanager
    def stopped_by(self, stop: Callable[[], None]) -> Iterator[None]:
        """For a block that waits on the engine: if the job must stop, a thread calls `stop`."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(_POLL):
                if self.must_stop:
                    with suppress(EngineError, OSError):
                        stop()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()

    def why_stopped(self, doing: str, output: str) -> EngineError:
        if self.cancelled.is_set():
            return SandboxLost("The sandbox was closed during its set-up.")
        return EngineError(
            f"Set-up did not finish in {self.timeout:g} s. It was at: {doing[:300]}\n{output}\n"
            "Give a quicker `setup:`, or an `--image` that has the dependencies."
        )


def install(base: str, plan: Plan, copy: Path, output: Path, tag: str, job: Job) -> None:
    """Run the commands on `copy`, save the image as `tag`, and put what they made in `output`."""
    commands, original = plan.commands, generated.listing(copy)
    settings = _settings(commands, copy, original)
    with (
        engine.session("set the project up") as api,
        _downloader(api, base, plan, copy, settings, job) as downloader,
        _started(api, base, settings, copy.with_name("settings"), job) as shell,
    ):
        container = shell.container
        with _project_in_place(shell, copy, plan.monorepo):
            for command in commands:
                summary = textwrap.shorten(
                    settings.redact(_described(command)), 140, placeholder=" ..."
                )
                job.progress(f"Setting up: {summary}")
                if downloader:
                    downloads.provide(command, shell.run, downloader)
                shell.check(command)
        shell.check(_MAKE_EDITABLE, "making the project's own install editable")
        if extensions.built_by(commands, Manifests(copy)):
            _prepare_rebuilds(shell, copy, sorted(original))
        try:
            with archives.download(api, container, "/workspace") as archive:
                generated.unpack(archive, output, original)
        except (OSError, tarfile.TarError, ValueError) as error:
            raise EngineError(f"Cannot keep what set-up made in /workspace: {error}") from error
        # Kept in the image, so that another JEV_HOME can have them too.
        archives.upload(api, container, output, str(rebuilder.GENERATED))
        job.progress(". ".join(["Saving the environment", *settings.logins.withheld]))
        _commit(api, container, base, tag)


@contextmanager
def _project_in_place(shell: _Shell, copy: Path, monorepo: Monorepo | None) -> Iterator[None]:
    """Among its siblings, so that paths to them work. Afterwards it is in /workspace as usual."""
    if not monorepo:
        archives.upload(shell.api, shell.container, copy, "/workspace")
        yield
        return
    (around := copy.with_name(AROUND)).joinpath(monorepo.folder).mkdir(parents=True, exist_ok=True)
    shell.folder = f"{PLACE}/{monorepo.folder}"
    archives.upload(shell.api, shell.container, around, PLACE)
    archives.upload(shell.api, shell.container, copy, shell.folder)
    yield
    there, shell.folder = shlex.quote(shell.folder), "/workspace"
    shared = shlex.join(f"{PLACE}/{name}" for name in monorepo.shared)
    shell.check(
        f"cp -a {there}/. .; rm -rf {there} {shared}; ln -s /workspace {there}; "
        f"chmod -R a+rX {PLACE}",
        "moving the project from among its siblings",
    )


def _settings(commands: Sequence[str], copy: Path, files: set[str]) -> HostSettings:
    """A tool that only a script starts needs the host's indexes as much as any other."""
    from sandbox.environment.tracing.tracer import trace_plan

    trace = trace_plan(Plan(None, tuple(commands), (), {}), WatchedTree(copy, files))
    # cargo knows a registry by its URL, so the one in the lock file must not be disguised.
    return host_settings([*commands, *trace.programs], Manifests(copy).peek("Cargo.lock"))


def _prepare_rebuilds(shell: _Shell, copy: Path, files: list[str]) -> None:
    """If this fails, the image's record says why. The project can still be tested as it is."""
    shell.job.progress("Setting up: an offline build of the extensions")
    (folder := copy.with_name("rebuilder")).mkdir()
    shutil.copy(rebuilder.__file__, folder)
    arguments = {"files": files, **extensions.build_settings(Manifests(copy))}
    (folder / "arguments.json").write_text(json.dumps(arguments))
    archives.upload(shell.api, shell.container, folder, str(rebuilder.HOME))
    seconds = max(1, int(shell.job.deadline - time.monotonic()) // 2)
    shell.check(
        f"cd {rebuilder.HOME}; timeout {seconds} python3 -I rebuilder.py prepare "
        "<arguments.json || true; touch record.json; chmod -R a+rX .",
        "preparing an offline build of the extensions",
    )


@contextmanager
def _downloader(
    api: APIClient, base: str, plan: Plan, copy: Path, lent: HostSettings, job: Job
) -> Iterator[downloads.Run | None]:
    """Add the download cache to the `lent` mounts, and yield a shell that can write to it."""
    if not (job.download_cache and downloads.can_cache(plan, copy)):
        yield None
        return
    settings = host_settings(["uv"])
    with job.download_cache.held(settings.addresses) as folder, ExitStack() as stack:
        lent.mounts[downloads.CACHE] = folder

        @cache
        def shell() -> _Shell:
            written = copy.with_name("download-settings")
            return stack.enter_context(_started(api, base, settings, written, job, folder))

        yield lambda command: shell().run(command)


@contextmanager
def _started(
    api: APIClient,
    base: str,
    settings: HostSettings,
    written: Path,
    job: Job,
    fills: Path | None = None,
) -> Iterator[_Shell]:
    """A shell in a new container, with the host's settings. Their files go in `written`."""
    settings.mounts[_UV] = Path(find_uv_bin())
    settings.write_files(written)
    with _container(api, base, settings, job, fills) as container, ExitStack() as network:
        problems: list[str] = []
        if settings.needs_proxy:
            from sandbox.environment.credentials import access

            problems = network.enter_context(
                access.for_container(api, container, settings, written)
            ).problems
        yield _Shell(api, container, settings, job, problems)


@contextmanager
def _container(
    api: APIClient, base: str, settings: HostSettings, job: Job, fills: Path | None
) -> Iterator[str]:
    """One that `fills` a download cache acts as the host's user, and cannot change its image."""
    from docker import types

    (traits := engine.traits(api)).require()
    lent = [
        types.Mount(to, str(path), "bind", read_only=True) for to, path in settings.mounts.items()
    ]
    # Volumes are not saved with the image, and go with the container.
    volumes = [types.Mount(target, None) for target in ("/workspace", "/tmp", LENT)]
    if fills:
        lent.append(types.Mount(downloads.CACHE, str(fills), "bind"))
    host = api.create_host_config(
        auto_remove=True,
        mounts=[*volumes, *lent],
        network_mode=settings.network,
        cap_drop=["ALL"],
        cap_add=[] if fills else _FOR_APT,
        read_only=bool(fills),
        userns_mode="host" if fills else None,
        security_opt=["no-new-privileges"],
        mem_limit=MEMORY,
        memswap_limit=MEMORY,
        pids_limit=2048,
        cpu_shares=512,
        ulimits=[types.Ulimit(name="fsize", soft=generated.MAX_BYTES, hard=generated.MAX_BYTES)],
        log_config=types.LogConfig(type="none"),
    )
    # PID 1 only reads our end of its input, so the container goes if this process is killed.
    container: str = api.create_container(
        base,
        entrypoint=["cat"],
        command=["-"],
        stdin_open=True,
        user=f"{os.getuid()}:{os.getgid()}" if fills and not traits.rootless else "0:0",
        labels=engine.labels(job.run_id),
        host_config=host,
        use_config_proxy=False,
    )["Id"]
    try:
        lifeline: Any = api.attach_socket(container, params={"stdin": 1, "stream": 1})
        with closing(lifeline._response), closing(getattr(lifeline, "_sock", lifeline)):
            api.start(container)
            yield container
    finally:
        engine.discard(container)


@dataclass
class _Shell:
    api: APIClient
    container: str
    settings: HostSettings
    job: Job
    proxy_problems: list[str]
    folder: str = "/workspace"

    def check(self, command: str, doing: str | None = None) -> None:
        code, output = self.run(command)
        if code and _CANNOT_COMPILE.search(" ".join(output.split())):
            self.job.progress("Setting up: again, with a compiler and common headers")
            if not self.run(BUILD_TOOLS)[0]:
                code, output = self.run(command)
        doing = self.settings.redact(doing or _described(command))
        output = output[-TAIL:].strip()
        if self.job.must_stop:
            raise self.job.why_stopped(doing, output)
        if code:
            said = (f"jevbox proxy: {problem}" for problem in self.proxy_problems)
            output = "\n".join([output, *said, *self.settings.logins.withheld])
            raise EngineError(
                f"Set-up failed with exit code {code}: {doing[:300]}\n{output}\n"
                f"{self.job.advice} If the package index was out of reach, check the host's proxy "
                "and index settings, or try JEV_SETUP_NETWORK=host."
            )

    def run(self, command: str) -> tuple[int, str]:
        """The exit code and the end of the output. If the job must stop, it is killed."""
        if self.job.must_stop:
            return _KILLED, ""
        execution = self.api.exec_create(
            self.container,
            ["bash", "-ec", f"PATH=$PATH:{LENT}/bin; {command}"],
            environment=_ENV | self.settings.env,
            workdir=self.folder,
        )["Id"]
        tail = b""
        shown = time.monotonic()
        with (
            closing(self.api.exec_start(execution, stream=True)) as stream,
            self.job.stopped_by(lambda: engine.discard(self.container)),
        ):
            for chunk in stream:
                tail = (tail + chunk)[-_OUTPUT_KEPT:]
                if time.monotonic() > shown + _QUIET and (line := self._last_line(tail)):
                    self.job.progress(f"Setting up: ... {line}")
                    shown = time.monotonic()
        code = None if self.job.must_stop else self.api.exec_inspect(execution)["ExitCode"]
        output = self.settings.redact(tail.decode("utf-8", "replace"))
        return _KILLED if code is None else code, output

    def _last_line(self, tail: bytes) -> str:
        """The last one that is whole, so that a secret in it is whole too."""
        text = self.settings.redact(tail.rpartition(b"\n")[0].decode("utf-8", "replace"))
        return text.strip().rpartition("\n")[2][:100]


def _described(command: str) -> str:
    """A command, with the line that it comes from. One of our own starts with a comment instead."""
    if command.startswith("# "):
        return command[2:].partition("\n")[0]
    return f"{command} (from {source})" if (source := source_of(command)) else command


def _commit(api: APIClient, container: str, base: str, tag: str) -> None:
    """The image keeps its base's settings. A run's labels would pass to whatever ran on it."""
    config = images.inspect(base).get("Config") or {}
    settings = {
        "Entrypoint": config.get("Entrypoint") or [],
        "Cmd": config.get("Cmd") or ["bash"],
        "User": config.get("User") or "0",
        "Labels": dict.fromkeys(engine.labels(""), ""),
    }
    repository, _, version = tag.partition(":")
    api.timeout = 1800  # the engine answers only when it has saved every file
    api.commit(container, repository, version, pause=False, conf=settings)
