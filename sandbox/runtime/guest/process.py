"""Starting a command, and ending everything that it started."""

from __future__ import annotations

import os

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SIGKILL, _SIGCONT, _SIGSTOP = 9, 18, 19
_FILTERS = ["awk", "cat", "cut", "gawk", "grep", "head", "jq", "mawk", "nl", "sed", "sort", "tail"]
_FILTERS += ["tee", "tr", "uniq"]

# Reads a command from descriptor 3 into the variable where `bash -c` keeps its own, and runs it.
# It is all one line, so that the command's lines count from 1.
_WAIT = (
    "read -r -N 999999999 -u 3 BASH_EXECUTION_STRING; exec 3<&-; SECONDS=0; "
    'eval -- "$BASH_EXECUTION_STRING"'
)


class Process:
    """A started program, and our ends of its pipes. `feed` is -1 if it gets no input."""

    ends_input = True  # once all of it is fed

    def __init__(self, path: str, argv: list[str], env: dict[str, str], fed_on: int | None) -> None:
        self.stdout, stdout = os.pipe()
        self.stderr, stderr = os.pipe()
        self.feed = -1
        theirs = {1: stdout, 2: stderr}
        if fed_on is not None:
            theirs[fed_on], self.feed = os.pipe()
        if fed_on != 0:
            theirs[0] = os.open(os.devnull, os.O_RDONLY)
        try:
            self.pid = _spawn(path, argv, env, theirs)
        except BaseException:
            self.close()
            raise
        finally:
            for descriptor in theirs.values():
                os.close(descriptor)

    def resize(self, rows: int, columns: int) -> None:
        """Pipes have no size."""

    def hang_up(self, stream: bytes) -> None:
        """Close our end of a stream, so that its writers get SIGPIPE. It then reads as ended."""
        void = os.open(os.devnull, os.O_RDONLY)
        os.dup2(void, self.stdout if stream == wire.STDOUT else self.stderr, inheritable=False)
        os.close(void)

    def end_feed(self) -> None:
        if self.feed >= 0:
            os.close(self.feed)
            self.feed = -1

    def close(self) -> None:
        self.end_feed()
        os.close(self.stdout)
        os.close(self.stderr)


def waiting_bash(bash: str, env: dict[str, str]) -> Process | None:
    """A bash that has started and runs what it is fed. None if there cannot be one."""
    # These make a starting bash read files, or change how it waits.
    if any(name.startswith(("BASH_ENV", "SHELLOPTS", "BASHOPTS", "TMOUT", "LD_")) for name in env):
        return None
    try:
        os.chdir(wire.WORKSPACE)  # a mount point, so it stays right whatever the host replaces
        return Process(bash, [bash, "--norc", "-c", _WAIT, "bash"], env, fed_on=3)
    except OSError:
        return None


def which(program: str, env: dict[str, str]) -> str | None:
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        path = os.path.join(folder, program)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    return None


def exit_code(pid: int) -> int | None:
    """Reaps whatever has ended, orphans included. Gives the exit code if `pid` was among them."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == pid:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if not ended:
            return None


def any_left() -> bool:
    """Whether any process still runs. Every orphan becomes our child."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def signal_each(pids: list[int], signal: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, signal)
        except OSError:
            continue


def kill_all() -> None:
    """From PID 1 this reaches every other process at once, however it has detached itself."""
    try:
        os.kill(-1, _SIGKILL)
    except ProcessLookupError:
        pass


def kill_all_but_filters() -> None:
    """A `tail` or `grep` that reads a pipe then comes to its end, and prints what it has held."""
    try:
        os.kill(-1, _SIGSTOP)  # so that nothing forks meanwhile
        for pid in os.listdir("/proc"):
            if pid.isdigit() and pid != "1" and not _is_filter(pid):
                os.kill(int(pid), _SIGKILL)
        os.kill(-1, _SIGCONT)
    except OSError:
        kill_all()


def _is_filter(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/comm", "rb") as name:
            is_named = os.fsdecode(name.read().strip()) in _FILTERS
        return is_named and os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:")
    except OSError:
        return False


def end_all() -> None:
    kill_all()
    try:
        while True:
            os.waitpid(-1, 0)
    except ChildProcessError:
        pass


def _spawn(path: str, argv: list[str], env: dict[str, str], descriptors: dict[int, int]) -> int:
    if hasattr(os, "posix_spawn"):
        actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()]
        try:
            return os.posix_spawn(path, argv, env, file_actions=actions, setsid=True)
        except NotImplementedError:  # an old C library has no `setsid`
            pass
    return fork(path, argv, env, descriptors, lambda: None)


def fork(
    path: str,
    argv: list[str],
    env: dict[str, str],
    descriptors: dict[int, int],
    prepare: Callable[[], object],
) -> int:
    """Starts a program in a new session. `prepare` is called there, once it has its descriptors."""
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            for theirs, ours in descriptors.items():
                os.dup2(ours, theirs)
            prepare()
            os.execve(path, argv, env)
        except OSError as error:
            os.write(2, complaint(argv[0], error))
            os._exit(failure_code(error))
        finally:
            os._exit(126)
    return pid


def complaint(subject: str, error: OSError) -> bytes:
    return os.fsencode(f"{subject}: {error.strerror}\n")


def failure_code(error: OSError) -> int:
    """What a shell exits with when it cannot start a program."""
    return 127 if isinstance(error, FileNotFoundError) else 126
