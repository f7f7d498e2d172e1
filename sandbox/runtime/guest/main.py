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
from .confine import LimitCounters, OomScore, confine, offer_port
from .process import Process

_HELLO_SECONDS = 120
_FLUSH_SECONDS = 0.3  # for a pipeline's filters, after a timeout
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


class Host:
    """Our end of the channel: stdin and stdout."""

    def __init__(self) -> None:
        self._unsent = bytearray()

    def receive(self) -> tuple[bytes, bytearray]:
        header = self._read(wire.HEADER)
        return bytes(header[:1]), self._read(int.from_bytes(header[1:], "big"))

    def _read(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            piece = os.read(0, min(count - len(data), 1 << 20))
            if not piece:
                os._exit(0)  # the host is gone, and our end is the end of every process here
            data += piece
        return data

    def send(self, kind: bytes, body: bytes | bytearray = b"") -> None:
        for start in range(0, len(body) or 1, wire.CHUNK):
            piece = body[start : start + wire.CHUNK]
            self._unsent += wire.header(kind, len(piece)) + piece
            if len(self._unsent) >= wire.CHUNK:
                self.flush()

    def flush(self) -> None:
        while self._unsent:
            del self._unsent[: os.write(1, self._unsent)]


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
    ) -> None:
        feed = self._host.receive()[1]
        child, self._waiting = self._waiting, None
        if child and warm and os.waitpid(child.pid, os.WNOHANG)[0] == 0:
            feed = bytearray(os.fsencode(str(command)))
        else:
            if child:
                process.end_all()
                child.close()
            child = self._start(command, cwd, {**self._env, **env}, fed=bool(feed))
            if child is None:
                return
        self._endings = []
        self._deadline = time.monotonic() + timeout
        _signal.setitimer(_signal.ITIMER_REAL, timeout, 0.1)
        code = self._watch(child, feed, cap)
        child.close()
        words = self._endings + self._limits.hit(failed=code != 0)
        self._host.send(wire.EXITED, b" ".join([b"%d" % code, *words]))

    def _start(
        self, command: str | list[str], cwd: str, env: dict[str, str], fed: bool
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
            with self._expendable:
                return Process(path, argv, {**env, "PWD": os.getcwd()}, 0 if fed else None)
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
        if child.feed >= 0:
            os.set_blocking(child.feed, False)
        sources = [0, self._signals, *outputs]
        code = None
        while code is None or (self._endings == [wire.TIMED_OUT] and process.any_left()):
            if child.feed >= 0:
                _feed(child, feed)
            for source in select.select(sources, [child.feed] if child.feed >= 0 else [], [])[0]:
                if source == 0:
                    kind, body = self._host.receive()
                    if kind == wire.HANG_UP:
                        unread = child.stdout if body == wire.STDOUT else child.stderr
                        process.hang_up(unread)
                    else:  # the only other frame that comes while a command runs
                        self._end(wire.INTERRUPTED)
                elif source == self._signals:
                    os.read(source, wire.CHUNK)
                    code = process.exit_code(child.pid) if code is None else code
                else:
                    data = os.read(source, wire.CHUNK)
                    outputs[source].add(data)
                    if not data:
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
                _drain(source, output)
            output.finish()
        return code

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
        del data[: os.write(child.feed, data)]
    except BlockingIOError:
        return
    except BrokenPipeError:
        data.clear()
    if not data:
        child.end_feed()


def _drain(source: int, output: Output) -> None:
    os.set_blocking(source, False)
    try:
        for data in iter(lambda: os.read(source, wire.CHUNK), b""):
            output.add(data)
    except BlockingIOError:
        return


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
    if settings["proxy"]:
        env.update(dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{offer_port()}"))
    expendable = OomScore()
    confine(settings["user"], settings["rlimits"])
    if settings["read_only"]:
        from . import read_only

        read_only.enforce()
    guest = Guest(host, bash, env, expendable)
    host.send(wire.READY)
    guest.serve()
