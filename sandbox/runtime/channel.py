"""The host's connection to a guest: run a command, interrupt it, move a file, close."""

from __future__ import annotations

import marshal
import re
import select
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.errors import FileError, InputError, SandboxLost
from sandbox.runtime import container_defaults
from sandbox.runtime.guest import wire
from sandbox.runtime.limits import limit_hit
from sandbox.runtime.pausing import Pauses
from sandbox.runtime.result import Clip, CommandResult
from sandbox.runtime.spec import Spec
from sandbox.runtime.stream import TICK, FrameStream, Started, check_deadline, garbled

if TYPE_CHECKING:
    from sandbox.runtime.ports import Ports

MAX_OUTPUT = 1 << 20
GRACE = 20.0  # how long past a deadline the guest may stay mute
_TIMEOUT = 90.0  # for starting, and for moving a file
_LONGEST_ARGUMENT = 128 << 10
_TERM = "xterm-256color"

# A waiting bash runs its command through `eval`. Text that could tell gets a `bash -c` of its own.
_NEEDS_OWN_BASH = re.compile(r"eval|trap|BASH_|xtrace|verbose|\bset\b[^\n;]{0,40}-\w{0,9}[xv]|\$_")

Listener = Callable[[bytes], None]


class Channel(AbstractContextManager["Channel"]):
    """Requests to one guest, one at a time.

    `interrupt`, `paused`, `send_keys`, `resize` and `close` may come from any thread.
    """

    def __init__(self, guest: Started, spec: Spec, *, cgroups: bool, container: str = "") -> None:
        self.container = container  # the engine's id for it, under Docker
        self._guest, self._spec, self._cgroups = guest, spec, cgroups
        self._stream = FrameStream(guest)
        self._pauses = Pauses(self._stream)
        self._ports: Ports | None = None
        self._turn = threading.Lock()
        self._ending = threading.RLock()
        self._turn_holder: int | None = None
        self._running = self._on_terminal = self._closing = self._ended = False
        self._give_up_at = 0.0

    def handshake(
        self, folder: Path, rlimits: Mapping[str, int], become: tuple[int, int] | None = None
    ) -> None:
        """Set the guest up. `folder` holds its files; one that starts as root turns to `become`."""
        spec = self._spec
        env = {**container_defaults.ENV, **spec.env}
        with self._request():
            _check_arguments([], env)
            attached = spec.attachments
            if spec.network.allow or attached.ask_host or attached.endpoints or attached.publish:
                from sandbox.runtime.ports import Ports

                self._ports = Ports(spec, folder)
                env |= self._ports.env(env)
            settings = {
                "env": env,
                "listen": self._ports.wanted if self._ports else [],
                "publish": bool(attached.publish),
                "user": become,
                "read_only": spec.beside is not None,
                "rlimits": {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": spec.limits.file_size, **rlimits},
            }
            spec.meanwhile()
            kind, body = self._ask((wire.HELLO, marshal.dumps(settings, 4)))
            if kind != wire.READY:
                raise SandboxLost(body.decode(errors="replace"))
            if self._ports:
                self._ports.start()

    @property
    def alive(self) -> bool:
        if not self._ended and self._turn.acquire(blocking=False):
            try:
                # An idle guest says nothing, so anything to read is its end.
                with suppress(ValueError):  # closed meanwhile
                    poll = select.poll()
                    poll.register(self._guest.socket, select.POLLIN)
                    if poll.poll(0):
                        self._end(self._guest.kill)
            finally:
                self._turn.release()
        return not self._ended

    def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        cwd: str = wire.WORKSPACE,
        env: Mapping[str, str] | None = None,
        max_output: int = MAX_OUTPUT,
        on_output: Listener | None = None,
        on_stderr: Listener | None = None,
        watchdog: Callable[[], str | None] | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> CommandResult:
        """Runs bash text, or an argv. When this returns, all that it started is dead.

        `max_output` caps each stream in the result. `on_output` gets all of both as they come,
        or only stdout if there is an `on_stderr`. `watchdog` is polled while the command runs:
        a string kills the command and becomes the result's `limit`. A listener that raises
        `BrokenPipeError` closes its stream, as a reader that leaves a pipeline does.
        With a `terminal` of (rows, columns) it runs on a pty, into which `stdin` is typed.
        """
        text = command if isinstance(command, str) else None
        argv = [str(word) for word in command] if text is None else [text]
        env, cwd = dict(env or {}), str(cwd)
        _check_arguments([*argv, cwd], env)
        self._check_size(len(stdin) + sum(map(len, argv)))
        if not (text is not None or (argv and argv[0])) or not timeout >= 0 or max_output < 0:
            raise InputError("A command needs a program, and a timeout and cap of zero or more.")
        if terminal is not None:
            terminal, on_stderr, env = _size(*terminal), None, {"TERM": _TERM, **env}
        timeout = min(max(float(timeout), 0.001), 1e8)
        warm = text is not None and not (stdin or env) and cwd in (wire.WORKSPACE, ".")
        warm = warm and (len(argv[0]) > _LONGEST_ARGUMENT or not _NEEDS_OWN_BASH.search(argv[0]))
        cap = None if on_output or on_stderr else max_output
        request = (argv if text is None else str(text), cwd, env, timeout, cap, warm, terminal)

        clips = {wire.STDOUT: Clip(max_output), wire.STDERR: Clip(max_output)}
        listeners = {wire.STDOUT: on_output, wire.STDERR: on_stderr or on_output}
        with self._request():
            started = time.monotonic()
            with self._pauses.lock, self._stream.sending:
                frames = (wire.RUN, marshal.dumps(request, 4)), (wire.INPUT, stdin)
                self._stream.send(*frames, deadline=started + _TIMEOUT)
                self._give_up_at = time.monotonic() + timeout + GRACE
                self._running = self._pauses.running = True
                self._on_terminal = terminal is not None
            (code, *words), alarm = self._follow(clips, listeners, watchdog)
            if not re.fullmatch(rb"\d{1,3}", code):
                raise garbled()
        stdout, stderr = (bytes(clip) for clip in clips.values())
        if warm and int(code) == 2:  # a syntax error, worded as `bash -c` words it
            stderr = stderr.replace(b"bash: eval: line ", b"bash: -c: line ")
        limits = self._spec.limits
        return CommandResult(
            exit_code=int(code),
            stdout=stdout.decode(errors="replace"),
            stderr=stderr.decode(errors="replace"),
            raw_stdout=stdout,
            raw_stderr=stderr,
            timed_out=wire.TIMED_OUT in words,
            interrupted=wire.INTERRUPTED in words and alarm is None,
            truncated=any(clip.omitted for clip in clips.values()),
            seconds=time.monotonic() - started,
            limit=alarm or limit_hit(limits, words, int(code), stderr, cgroups=self._cgroups),
            left_running=wire.LEFT_RUNNING in words,
        )

    def _follow(
        self,
        clips: Mapping[bytes, Clip],
        listeners: dict[bytes, Listener | None],
        watchdog: Callable[[], str | None] | None,
    ) -> tuple[list[bytes], str | None]:
        """Takes a command's output until it exits. Gives the guest's report and any alarm."""
        skips = {wire.SKIPPED_STDOUT: clips[wire.STDOUT], wire.SKIPPED_STDERR: clips[wire.STDERR]}
        alarm = None
        next_look = time.monotonic() + TICK
        while True:
            if self._closing:  # `close` came just before this command began
                self.interrupt()
            kind, body = self._pauses.receive(self._give_up_at) or (None, b"")
            if kind == wire.EXITED:
                return body.split(b" "), alarm
            if kind is not None and kind in clips:
                clips[kind].add(body)
                if listener := listeners[kind]:
                    try:
                        listener(body)
                    except BrokenPipeError:
                        listeners[kind] = None
                        self._stream.send((wire.HANG_UP, kind), deadline=self._give_up_at)
            elif kind is not None:
                if kind not in skips or not re.fullmatch(rb"\d{1,18}", body):
                    raise garbled()
                skips[kind].omitted += int(body)
            check_deadline(self._give_up_at + GRACE)  # talking for ever is no better than silence
            if watchdog and alarm is None and time.monotonic() >= next_look:
                if alarm := watchdog() or None:
                    self.interrupt()
                next_look = time.monotonic() + TICK

    def read(self, path: str, limit: int) -> bytes | None:
        """At most the first `limit` bytes of a plain file. None for a link, FIFO or nothing."""
        _check_arguments([path], {})
        data = bytearray()
        with self._request():
            deadline = time.monotonic() + _TIMEOUT
            kind, body = self._ask((wire.READ, marshal.dumps((path, limit), 4)))
            while kind == wire.STDOUT and body and len(data) + len(body) <= limit:
                data += body
                kind, body = self._answer(deadline)
            if kind not in (wire.DONE, wire.FAILED):
                raise garbled()
        return bytes(data) if kind == wire.DONE else None

    def write(self, path: str, data: bytes) -> None:
        """Puts a file in the sandbox, in place of whatever has that name, and makes its folders."""
        _check_arguments([path], {})
        self._check_size(len(data))
        with self._request():
            kind, body = self._ask((wire.WRITE, marshal.dumps((path,), 4)), (wire.INPUT, data))
            if kind not in (wire.DONE, wire.FAILED):
                raise garbled()
        if kind == wire.FAILED:
            raise FileError(f"Cannot write {path} in the sandbox: {body.decode(errors='replace')}.")

    def interrupt(self) -> None:
        """Kills the running command, if there is one."""
        with self._stream.sending, suppress(SandboxLost):  # `run` will find that out for itself
            if self._running:
                self._running = False
                self._give_up_at = min(self._give_up_at, time.monotonic() + GRACE)
                self._stream.send((wire.INTERRUPT, b""), deadline=self._give_up_at)

    def paused(self) -> AbstractContextManager[None]:
        """Within this block the running command's processes are stopped, and no command starts."""
        return self._pauses.paused()

    def send_keys(self, data: bytes) -> None:
        """Types into the running command's terminal. Without one, the keys are dropped."""
        for start in range(0, len(data), wire.CHUNK):
            self._tell_terminal(wire.KEYS, data[start : start + wire.CHUNK])

    def resize(self, rows: int, columns: int) -> None:
        self._tell_terminal(wire.RESIZE, marshal.dumps(_size(rows, columns), 4))

    def _tell_terminal(self, kind: bytes, body: bytes) -> None:
        with self._stream.sending, suppress(SandboxLost):  # `run` will find that out for itself
            if self._running and self._on_terminal:
                self._stream.send((kind, body), deadline=self._give_up_at)

    def close(self) -> None:
        """Returns once no process runs in the sandbox. The engine's tidying is not waited for."""
        self._closing = True
        self.interrupt()
        finish = self._guest.kill
        # From a callback or a signal handler, the request under way cannot be waited for.
        if self._turn_holder == threading.get_ident() or not self._turn.acquire(timeout=GRACE):
            self._end(finish)
            return
        try:
            with suppress(SandboxLost):
                if not self._ended and self._ask((wire.QUIT, b""), seconds=GRACE)[0] == wire.DONE:
                    finish = self._guest.release
        finally:
            try:
                self._end(finish)
            finally:
                self._turn.release()

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _request(self) -> Iterator[None]:
        with self._turn:
            if self._ended or self._closing:
                raise SandboxLost("The sandbox is closed.")
            self._turn_holder = threading.get_ident()
            try:
                yield
            except BaseException:  # Ctrl-C too: the stream is out of step, and a command may run
                self._end(self._guest.kill)
                raise
            finally:
                self._running, self._turn_holder = False, None
                self._pauses.finish()

    def _ask(self, *frames: tuple[bytes, bytes], seconds: float = _TIMEOUT) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + seconds
        self._stream.send(*frames, deadline=deadline)
        return self._answer(deadline)

    def _answer(self, deadline: float) -> tuple[bytes, bytes]:
        while not (frame := self._stream.receive(deadline)):
            pass
        return frame

    def _end(self, finish: Callable[[], None]) -> None:
        with self._ending:
            if not self._ended:
                self._ended = True
                if self._ports:
                    self._ports.close()
                finish()

    def _check_size(self, size: int) -> None:
        most = min(self._spec.limits.memory // 4, 1 << 30)  # the guest holds it in memory
        if size > most:
            raise InputError(
                f"{size} bytes is too much to pass into the sandbox. The most is {most}: "
                "a quarter of its memory limit, up to 1 GiB."
            )


def _size(rows: int, columns: int) -> tuple[int, int]:
    if not all(type(each) is int and 0 <= each < 1 << 16 for each in (rows, columns)):
        raise InputError(f"A terminal cannot have {rows!r} rows and {columns!r} columns.")
    return rows, columns


def _check_arguments(words: Sequence[str], env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not (isinstance(name, str) and isinstance(value, str) and name and "=" not in name):
            raise InputError(f"{name!r} cannot be an environment variable with that value.")
    for word in (*words, *env, *env.values()):
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", word):
            raise InputError("A command, path or variable holds a NUL or a broken character.")
