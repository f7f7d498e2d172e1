"""The guest's loop: take one request, do it, kill whatever is left, answer."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import marshal
import os
import select
import stat
import sys
import time

from . import process, wire
from .confine import LimitCounters, OomScore, confine
from .host import Host
from .process import Process

_HELLO_SECONDS = 120
_FLUSH_SECONDS = 0.3  # for a pipeline's filters, after a timeout
_MOST_UNREAD_KEYS = 16 << 20


class Output:
    """One of a command's streams. The first `cap` bytes go to the host, then only the last ones."""

    def __init__(self, host: Host, kind: bytes, skipped: bytes, cap: int) -> None:
        self._host, self._kind, self._skipped = host, kind, skipped
        self._room, self._keep = cap, cap // 2
        self._tail = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        head = data[: self._room]
        if head:
            self._host.send(self._kind, head)
            self._room -= len(head)
        self._tail += data[len(head) :]
        excess = len(self._tail) - self._keep
        if excess > 0:
            del self._tail[:excess]
            self._dropped += excess

    def finish(self) -> None:
        if self._dropped:
            self._host.send(self._skipped, b"%d" % self._dropped)
        if self._tail:
            self._host.send(self._kind, self._tail)


class Guest:
    def __init__(self, host: Host, bash: str, env: dict[str, str], expendable: OomScore) -> None:
        self._host, self._bash, self._env, self._expendable = host, bash, env, expendable
        self._limits = LimitCounters()
        self._waiting: Process | None = None
        self._deadline = float("inf")
        self._endings: list[bytes] = []
        self._stopped: list[int] = []
        self._signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        # A signal keeps the deadline even while we are blocked writing to a slow host.
        _signal.signal(_signal.SIGALRM, self._check_deadline)

    def serve(self) -> None:
        while True:
            self._host.flush()
            if self._waiting is None:
                with self._expendable:
                    self._waiting = process.waiting_bash(self._bash, self._env)
            kind, body = self._host.receive()
            if kind == wire.RUN:
                self._run(*marshal.loads(body))
            elif kind in (wire.READ, wire.WRITE):
                try:
                    (self._read if kind == wire.READ else self._write)(*marshal.loads(body))
                    self._host.send(wire.DONE)
                except OSError as error:
                    self._host.send(wire.FAILED, os.fsencode(error.strerror or str(error)))
            elif kind == wire.STOP:
                self._host.send(wire.STOPPED)
            elif kind == wire.QUIT:
                process.end_all()
                self._host.send(wire.DONE)
                self._host.flush()
                os._exit(0)

    def _run(
        self,
        command: str | list[str],
        cwd: str,
        env: dict[str, str],
        timeout: float,
        cap: int | None,
        warm: bool,
        size: tuple[int, int] | None,
    ) -> None:
        feed = self._host.receive()[1]
        child, self._waiting = self._waiting, None
        if child and warm and os.waitpid(child.pid, os.WNOHANG)[0] == 0:
            feed = bytearray(os.fsencode(str(command)))
        else:
            if child:
                process.end_all()
                child.close()
            child = self._start(command, cwd, {**self._env, **env}, bool(feed), size)
            if child is None:
                return
        self._endings, self._stopped = [], []
        self._deadline = time.monotonic() + timeout
        _signal.setitimer(_signal.ITIMER_REAL, timeout, 0.1)
        code = self._watch(child, feed, cap)
        child.close()
        words = self._endings + self._limits.hit(failed=code != 0)
        self._host.send(wire.EXITED, b" ".join([b"%d" % code, *words]))

    def _start(
        self,
        command: str | list[str],
        cwd: str,
        env: dict[str, str],
        fed: bool,
        size: tuple[int, int] | None,
    ) -> Process | None:
        """Starts a command, or tells the host why not, as a shell would."""
        argv = ["bash", "-c", "--", command] if isinstance(command, str) else command
        subject = cwd
        try:
            os.chdir(os.path.join(wire.WORKSPACE, cwd))
            subject = argv[0]
            path = self._bash if isinstance(command, str) else process.which(subject, env)
            if path is None:
                raise FileNotFoundError(0, "command not found")
            env = {**env, "PWD": os.getcwd()}
            with self._expendable:
                if size:
                    from .terminal import Terminal

                    return Terminal(path, argv, env, size)
                return Process(path, argv, env, 0 if fed else None)
        except OSError as error:
            self._host.send(wire.STDERR, process.complaint(subject, error))
            self._host.send(wire.EXITED, b"%d" % process.failure_code(error))
            return None

    def _watch(self, child: Process, feed: bytearray, cap: int | None) -> int:
        """Feeds and drains a command until it ends. With no `cap`, all output is sent at once."""
        room = sys.maxsize if cap is None else cap
        outputs = {
            child.stdout: Output(self._host, wire.STDOUT, wire.SKIPPED_STDOUT, room),
            child.stderr: Output(self._host, wire.STDERR, wire.SKIPPED_STDERR, room),
        }
        outputs.pop(-1, None)  # a terminal has one stream
        if child.feed >= 0:
            os.set_blocking(child.feed, False)
        sources = [0, self._signals, *outputs]
        code = None
        while code is None or (self._endings == [wire.TIMED_OUT] and process.any_left()):
            # Keys wait out a pause, since continuing a process would undo a Ctrl-Z.
            if child.feed >= 0 and not self._stopped:
                _feed(child, feed)
            hungry = [child.feed] if feed and child.feed >= 0 and not self._stopped else []
            for source in [0] if self._host.unread else select.select(sources, hungry, [])[0]:
                if source == 0:
                    self._obey(child, feed, *self._host.receive())
                elif source == self._signals:
                    os.read(source, wire.CHUNK)
                    code = process.exit_code(child.pid) if code is None else code
                elif _pass_on(source, outputs[source]) == 0:
                    sources.remove(source)
            if cap is None:
                self._host.flush()
        self._deadline = float("inf")
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        if not self._endings and process.any_left():
            self._endings = [wire.LEFT_RUNNING]
        process.end_all()
        for source, output in outputs.items():
            if source in sources:
                os.set_blocking(source, False)
                while _pass_on(source, output):
                    pass
            output.finish()
        return code

    def _obey(self, child: Process, feed: bytearray, kind: bytes, body: bytearray) -> None:
        """Acts on a frame that comes while a command runs."""
        if kind == wire.KEYS:
            feed += body[: max(0, _MOST_UNREAD_KEYS - len(feed))]
        elif kind == wire.RESIZE:
            child.resize(*marshal.loads(body))
        elif kind == wire.STOP:
            from .pause import stop_all

            self._stopped = stop_all()
            self._host.send(wire.STOPPED)
            self._host.flush()
        elif kind == wire.CONTINUE:
            process.signal_each(self._stopped[::-1], _signal.SIGCONT)  # children first
            self._stopped = []
        elif kind == wire.HANG_UP:
            child.hang_up(bytes(body))
        else:
            self._end(wire.INTERRUPTED)

    def _check_deadline(self, *_: object) -> None:
        late = time.monotonic() - self._deadline  # a command can send the signal too
        if late >= _FLUSH_SECONDS:
            self._end(wire.TIMED_OUT)
        elif late >= 0 and not self._endings:
            self._endings = [wire.TIMED_OUT]
            process.kill_all_but_filters()

    def _end(self, why: bytes) -> None:
        self._endings = self._endings or [why]
        process.kill_all()

    def _read(self, path: str, limit: int) -> None:
        descriptor = os.open(_unlinked(path), os.O_RDONLY | os.O_NONBLOCK)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError("not a plain file")
            while limit > 0:
                data = os.read(descriptor, min(limit, wire.CHUNK))
                if not data:
                    break
                self._host.send(wire.STDOUT, data)
                limit -= len(data)
        finally:
            os.close(descriptor)

    def _write(self, path: str) -> None:
        data = self._host.receive()[1]
        os.makedirs(_unlinked(os.path.dirname(path)), exist_ok=True)
        if os.path.lexists(path):
            os.unlink(path)
        with open(path, "xb") as file:
            file.write(data)


def _unlinked(path: str) -> str:
    """A planted link could lead into our own /proc, which commands cannot open themselves."""
    if os.path.realpath(path) != os.path.abspath(path):
        raise OSError("the path goes through a link")
    return path


def _feed(child: Process, data: bytearray) -> None:
    try:
        if data:
            del data[: os.write(child.feed, data)]
    except BlockingIOError:
        return
    except OSError:
        data.clear()
    if child.ends_input and not data:
        child.end_feed()


def _pass_on(source: int, output: Output) -> int | None:
    """Returns how many bytes there were: 0 at the stream's end, and None if there are none yet."""
    try:
        data = os.read(source, wire.CHUNK)
    except BlockingIOError:
        return None
    except OSError:  # how a terminal ends
        return 0
    output.add(data)
    return len(data)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("The guest must be PID 1: anywhere else it would kill other people's processes.")
    os.closerange(3, 256)
    host = Host()
    # A host that was killed while the container started may never close our stdin.
    if not select.select([0], [], [], _HELLO_SECONDS)[0]:
        return
    settings = marshal.loads(host.receive()[1])
    bash = process.which("bash", dict(os.environ))
    if bash is None:
        host.send(wire.FAILED, b"it has no bash")
        host.flush()
        return
    env = {"SHELL": bash, **os.environ, **settings["env"], "PWD": wire.WORKSPACE}
    if settings["listen"] or settings["publish"]:
        from .ports import Ports

        ports = Ports()
        env.update(ports.offer(settings["listen"]))
    expendable = OomScore()
    confine(settings["user"], settings["rlimits"])
    if settings["publish"]:  # not before: only a lone thread can enter a user namespace
        ports.supply()
    if settings["read_only"]:
        from . import read_only

        read_only.enforce()
    guest = Guest(host, bash, env, expendable)
    host.send(wire.READY)
    guest.serve()
