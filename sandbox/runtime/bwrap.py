"""The bubblewrap backend: the same guest and mounts, on the host's toolchain, with no daemon."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandbox.errors import EngineError, SandboxLost
from sandbox.runtime import container_defaults
from sandbox.runtime.channel import GRACE, Channel
from sandbox.runtime.guest import wire
from sandbox.runtime.spec import Spec, stage_owner

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The parts of /etc that toolchains need, and that hold no secret.
_ETC = (
    "alternatives",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "protocols",
    "services",
    "ssl/certs",
    "pki/ca-trust",
    "pki/tls/certs",
    "ca-certificates",
)
# Not the whole prefix: a venv's pip.conf can hold a password, and a prefix may be a home folder.
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")


def start(spec: Spec) -> Channel:
    program = shutil.which("bwrap")
    if program is None:
        raise EngineError("`bwrap` is not installed. Install the `bubblewrap` package.")
    folder = container_defaults.write_files(spec, *stage_owner())
    channel = Channel(_Child(program, _arguments(spec, folder)), spec, cgroups=False)
    rlimits = {"RLIMIT_DATA": spec.limits.memory, "RLIMIT_NPROC": spec.limits.processes + 1}
    try:
        channel.handshake(folder, rlimits, become=stage_owner() if os.getuid() == 0 else None)
    except SandboxLost as error:
        raise EngineError(
            f"bubblewrap could not start a sandbox: {error}. It needs bubblewrap 0.7 or newer, "
            "bash, and a kernel that lets this user make namespaces."
        ) from error
    return channel


def _arguments(spec: Spec, folder: Path) -> list[str]:
    arguments = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--as-pid-1"]
    arguments += ["--unshare-cgroup-try", "--cap-drop", "ALL"]
    arguments += ["--hostname", container_defaults.HOSTNAME]
    if os.getuid() == 0:
        # A user namespace would only rename root. So the guest really becomes another user.
        arguments += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    else:
        arguments += ["--unshare-user"]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    for target in ("/tmp", wire.HOME, "/dev/shm"):
        arguments += ["--perms", "1777", "--size", str(spec.limits.tmp), "--tmpfs", target]
    for target in spec.folders_in_memory():
        arguments += ["--perms", "1777", "--dir", target]
    arguments += _toolchain(spec)
    for mount in (*container_defaults.mounts(folder), *spec.ordered_mounts()):
        arguments += _bind(mount.source.absolute(), mount.target, writable=mount.writable)
    arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]
    return [*arguments, "--", sys.executable, *container_defaults.GUEST_ARGUMENTS]


def _bind(source: Path, target: str | Path, *, writable: bool = False) -> list[str]:
    # Left to itself, bubblewrap would make the folders on the way private to root.
    parent = ["--perms", "755", "--dir", str(Path(target).parent)]
    return [*parent, "--bind" if writable else "--ro-bind", str(source), str(target)]


def _toolchain(spec: Spec) -> list[str]:
    """Shows the system and our own Python read-only, less the hidden folders inside them."""
    arguments: list[str] = []
    shown: list[Path] = []
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            shown.append(path)
    shown += [path for name in _ETC if (path := Path("/etc", name)).exists()]
    shown += _python_folders()
    hidden = {path.resolve() for path in (*spec.hidden, spec.folder, Path.home())}
    covered = [
        path / secret.relative_to(path.resolve())
        for path in shown
        for secret in hidden
        if secret.is_dir() and secret.is_relative_to(path.resolve())
    ]
    # The deepest has the last word: a venv shows through the hidden checkout that holds it.
    visible: list[Path] = []
    for path in sorted({*shown, *covered}, key=lambda path: (len(path.parts), path)):
        if path in covered:
            arguments += ["--tmpfs", str(path)]
        elif covered or not any(path.is_relative_to(outer) for outer in visible):
            arguments += _bind(path, path)
            visible.append(path)
    for path in dict.fromkeys(covered):
        arguments += ["--remount-ro", str(path)]
    for link in _python_links():
        if not any(link.parent.resolve().is_relative_to(path.resolve()) for path in visible):
            arguments += ["--symlink", str(link.resolve()), str(link)]
    return arguments


def _python_folders() -> list[Path]:
    named = [Path(sys.prefix), Path(sys.base_prefix)]
    prefixes = {*named, *(prefix.resolve() for prefix in named)} - {Path("/"), Path("/usr")}
    return [
        path for prefix in prefixes for part in _PYTHON_PARTS if (path := prefix / part).exists()
    ]


def _python_links() -> Iterator[Path]:
    """Each link on the way from `sys.executable` to the real program."""
    path = Path(sys.executable)
    while path.is_symlink():
        yield path
        path = Path(os.path.normpath(path.parent / path.readlink()))


class _Child:
    """A running bubblewrap. It exits once the guest, and so every process inside, is gone."""

    def __init__(self, program: str, arguments: list[str]) -> None:
        self.socket, theirs = socket.socketpair()
        self._stderr, self._info = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [program, "--info-fd", str(self._info.fileno()), *arguments],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._stderr,
                pass_fds=[self._info.fileno()],
                env={"PATH": f"{Path(sys.executable).parent}:{_PATH}"},
                start_new_session=True,  # no terminal to type into, and no Ctrl-C from it
            )

    def unwrap(self, received: bytes) -> bytes:
        return received

    def stderr_tail(self) -> str:
        if self._stderr.closed:
            return ""
        return os.pread(self._stderr.fileno(), 1 << 16, 0)[-1000:].decode(errors="replace")

    def kill(self) -> None:
        if self._process.poll() is None:
            with suppress(ValueError, ProcessLookupError):  # not started yet, or just ended
                guest = json.loads(os.pread(self._info.fileno(), 4096, 0))["child-pid"]
                os.kill(guest, signal.SIGKILL)
        self.release()

    def release(self) -> None:
        self.socket.close()
        try:
            self._process.wait(GRACE)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._stderr.close()
        self._info.close()
