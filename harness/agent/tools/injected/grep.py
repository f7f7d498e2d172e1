"""Runs GNU grep over files as `read_file` shows them, and prints a JSON row for each finding.

The rows are ["hit", file, line, text, offset of the text, offset of the match, length of the
line], ["binary", file], ["unreadable", file] and ["more", count]. A file is its place in the list.
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import subprocess
import sys
import threading
from bisect import bisect_left
from contextlib import suppress

from .encoding import detect

LONG = 500  # characters in a line that is shown whole
_AROUND = 4000  # of a longer line, on each side of its first match: enough to recognise a secret
_ROOM = 700_000  # characters of hits. The rest are only counted
_LONG_ROOM = 1_200_000  # the same, for the parts of long lines
_NAMES_AT_ONCE = 200
_PIPE, _SET_PIPE_SIZE = 1 << 20, 1031  # grep is slow on small reads
_UNICODE = "(*UCP)"  # or an older grep takes only ASCII letters for word characters
_PLAIN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Search:
    def __init__(self, pattern: str, paths: list[str]) -> None:
        self._pattern, self._paths = pattern, paths
        self._files: list[int] = []  # in the order in which grep got them
        self._starts: list[int] = []  # how many lines came before each
        self._lines = 0
        self._binary: dict[str, int] = {}
        self._unreadable: list[int] = []
        self._grep = subprocess.Popen(
            ["grep", "--line-buffered", "-anP", "-e", _UNICODE + pattern],
            _PIPE,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def run(self) -> int:
        feeding = threading.Thread(target=self._feed)
        feeding.start()
        self._report_hits()
        feeding.join()
        self._report_binaries()
        for file in self._unreadable:
            _say("unreadable", file)
        return 0 if self._grep.wait() in (0, 1) else 2

    def _feed(self) -> None:
        """Minified files go last, since a pattern may be too much for grep on a huge line."""
        pipe = self._grep.stdin
        if pipe is None:
            return
        with suppress(OSError):
            fcntl.fcntl(pipe, _SET_PIPE_SIZE, _PIPE)
        with suppress(BrokenPipeError), pipe:
            minified = []
            for file in range(len(self._paths)):
                text = self._text(file)
                lines = text.count(b"\n")
                if len(text) > lines * LONG:
                    minified.append(file)
                elif text:
                    self._note(file, lines)
                    pipe.write(text)
            for file in minified:
                text = self._text(file)
                self._note(file, text.count(b"\n"))
                pipe.write(text)

    def _note(self, file: int, lines: int) -> None:
        self._files.append(file)
        self._starts.append(self._lines)
        self._lines += lines

    def _text(self, file: int) -> bytes:
        try:
            with open(os.open(self._paths[file], _PLAIN_FILE), "rb", buffering=0) as opened:
                data = opened.read() or b""
        except (OSError, MemoryError) as error:
            if getattr(error, "errno", None) != errno.ELOOP:  # a link has no lines of its own
                self._unreadable.append(file)
            return b""
        if not data.isascii() or b"\0" in data or b"\r" in data:
            encoding = detect(data)
            if encoding is None:
                self._binary[self._paths[file]] = file
                return b""
            data = encoding.shown(data).encode()
        return data + b"\n" if data and not data.endswith(b"\n") else data

    def _report_hits(self) -> None:
        room, long_room, more = _ROOM, _LONG_ROOM, 0
        long: list[tuple[int, int, bytes]] = []
        for row in self._grep.stdout or ():
            if room < 0:
                more += 1
                continue
            number, _, line = row[:-1].partition(b":")
            place = bisect_left(self._starts, int(number)) - 1
            file, at = self._files[place], int(number) - self._starts[place]
            text = line.decode(errors="replace")
            if len(text) <= LONG:
                room -= len(text) + len(self._paths[file]) + 10
                _say("hit", file, at, text, 0, 0, len(text))
            elif long_room > 0:
                long_room -= min(len(text), 2 * _AROUND)
                long.append((file, at, line))
            else:
                more += 1
        offsets = self._first_matches([line for *_, line in long]) if long else []
        for (file, at, line), offset in zip(long, offsets):
            text, match = line.decode(errors="replace"), len(line[:offset].decode(errors="replace"))
            start = max(0, match - _AROUND)
            _say("hit", file, at, text[start : match + _AROUND], start, match, len(text))
        if more:
            _say("more", more)

    def _first_matches(self, lines: list[bytes]) -> list[int]:
        """In bytes. Each match is made to take the rest of its line, so that a line has one."""
        argv = ["grep", "-anoP", "-e", f"{_UNICODE}(?:{self._pattern}).*"]
        found = subprocess.run(argv, input=b"\n".join(lines), capture_output=True).stdout
        rows = (row.partition(b":") for row in found.split(b"\n")[:-1])
        rests = {int(number): len(rest) for number, _, rest in rows}
        return [len(line) - rests.get(n, len(line)) for n, line in enumerate(lines, 1)]

    def _report_binaries(self) -> None:
        names = list(self._binary)
        for start in range(0, len(names), _NAMES_AT_ONCE):
            argv = ["grep", "-lZP", "-e", self._pattern, "--"]
            argv += ["./" + name for name in names[start : start + _NAMES_AT_ONCE]]
            found = subprocess.run(argv, capture_output=True, env={**os.environ, "LC_ALL": "C"})
            for name in found.stdout.split(b"\0")[:-1]:
                _say("binary", self._binary[os.fsdecode(name[2:])])


def _say(*row: object) -> None:
    print(json.dumps(row), flush=True)  # the search may be killed at its deadline


def main() -> None:
    os.environ["LC_ALL"] = "C.UTF-8"
    sys.exit(Search(*json.load(sys.stdin)).run())
