"""Running the wrapped tool: by `exec`, with its output captured, or with a time limit."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, NoReturn

_CHUNK = 1 << 16
_POLL = 0.1  # seconds
_LAST_WORDS = 1.0  # seconds in which to answer SIGQUIT


class Output(NamedTuple):
    code: int
    stdout: str
    stderr: str


class Ending(NamedTuple):
    code: int
    hung: float = 0.0  # the limit that ended it

    def __str__(self) -> str:
        if self.hung:
            return f"Timed out: still running after {self.hung:g} s"
        return f"The test process ended early, with exit code {self.code}."


def say(text: str, fd: int = 1) -> None:
    """The results must be recorded even if nobody reads the output, as after `| head`."""
    with suppress(BrokenPipeError), open(fd, "wb", closefd=False) as stream:
        stream.write(text.encode(errors="replace"))


def hand_over(argv: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        say(f"{argv[0]}: {error.strerror}\n", 2)
        sys.exit(127)


def capture(argv: list[str]) -> Output:
    done = subprocess.run(argv, capture_output=True)
    stdout, stderr = (data.decode(errors="replace") for data in (done.stdout, done.stderr))
    return Output(_as_in_a_shell(done.returncode), stdout, stderr)


def tee(argv: list[str]) -> Output:
    """Run with the output both shown and kept."""
    kept: dict[int, list[str]] = {1: [], 2: []}

    def keeping(fd: int) -> Callable[[str], None]:
        def hear(line: str) -> None:
            say(line, fd)
            kept[fd].append(line)

        return hear

    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        ears = {process.stdout.fileno(): keeping(1), process.stderr.fileno(): keeping(2)}
        _listen(process, ears, float("inf"))
    return Output(_as_in_a_shell(process.returncode), "".join(kept[1]), "".join(kept[2]))


def watch(
    argv: list[str],
    seconds: float,
    hear: Callable[[str], bool | None],
    others: Mapping[int, Callable[[str], bool | None]] | None = None,
) -> Ending:
    """Give `hear` each line of output, and `others` the lines of their descriptors.

    They answer True to a sign of progress. After `seconds` with none, the process is ended.
    """
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as process:
        assert process.stdout
        ears = {process.stdout.fileno(): hear, **(others or {})}
        if _listen(process, ears, seconds):
            return Ending(_as_in_a_shell(process.wait()))
        process.send_signal(signal.SIGQUIT)  # Go answers with its stacks
        _listen(process, ears, _LAST_WORDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return Ending(_as_in_a_shell(process.wait()), seconds)


def _listen(
    process: subprocess.Popen[bytes],
    ears: Mapping[int, Callable[[str], bool | None]],
    seconds: float,
) -> bool:
    """Whether the process ended in time. What it leaves running may keep its pipes open."""
    partial = dict.fromkeys(ears, b"")
    deadline = time.monotonic() + seconds
    ended = False
    while time.monotonic() < deadline:
        if not ended and process.poll() is not None:
            ended, deadline = True, time.monotonic() + _LAST_WORDS
        wait = 0 if ended else _POLL if len(partial) == len(ears) else _POLL / 100
        ready = select.select(list(partial), [], [], wait)[0]
        if ended and not ready:
            break
        for fd in ready:
            chunk = os.read(fd, _CHUNK)
            *lines, rest = (partial.pop(fd) + chunk).split(b"\n")
            if rest and (not chunk or len(rest) > 16 * _CHUNK):
                lines, rest = [*lines, rest], b""
            if chunk:
                partial[fd] = rest
            for line in lines:
                if ears[fd](line.decode(errors="replace") + "\n") and not ended:
                    deadline = time.monotonic() + seconds
    return ended


def _as_in_a_shell(code: int) -> int:
    return 128 - code if code < 0 else code
