"""Reading what a Go test executable prints with `-test.v`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from .journal import WORKSPACE, relative

# What a test prints may lack its last newline, so neither needs to start a line.
_EVENT = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +(\S*)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \((\d{1,9}\.\d+)s\)$")
_OUTCOMES = {"PASS": "passed", "SKIP": "skipped", "FAIL": "failed"}
_STACKS = re.compile(r"^(?:goroutine \d+ .*:|SIGQUIT: quit)$", re.M)
_FRAME = re.compile(rf"^(.*)\n\t({WORKSPACE}/.+\.go:\d+)", re.M)
_LOGGED = re.compile(r"^ +([^\s:]+\.go:\d+): ", re.M)
_KEPT = 2000  # lines from each end of a test's output


class Result(NamedTuple):
    outcome: str
    seconds: float = 0.0


def root(name: str) -> str:
    """The function that a test or subtest is in."""
    return name.partition("/")[0]


class Transcript:
    def __init__(self, functions: Collection[str]) -> None:
        self.functions = functions
        self.results: dict[str, Result] = {}
        self.running: set[str] = set()  # functions, less those that wait for their turn
        self.current = ""  # whose output comes next; "" is the package's
        self.output: dict[str, list[str]] = defaultdict(list)
        self._open: Counter[str] = Counter()  # a test may run tests of its own, under its name

    def hear(self, line: str) -> bool:
        """Whether a test has started or ended."""
        line = re.sub("[\x0e\x0f\x16]", "", line)  # marks for test2json
        if (event := _EVENT.search(line)) and root(event[2]) in self.functions:
            self._keep(line[: event.start()])
            self._event(event[1], event[2])
            return event[1] == "RUN"
        if (result := _RESULT.search(line)) and self._open[result[2]] > 0:
            self._keep(line[: result.start()])
            self._result(result[2], Result(_OUTCOMES[result[1]], float(result[3])))
            return True
        if result and result[1] == "FAIL" and result[2] in self.results:
            self.results[result[2]] = Result("failed")  # whatever was printed before
        if line in ("PASS\n", "FAIL\n") and not self.running:
            self.current = ""
        if not event:
            self._keep(line)
        return False

    def _keep(self, text: str) -> None:
        lines = self.output[self.current]
        if text.strip():
            lines.append(text)
        if len(lines) > 3 * _KEPT:
            del lines[_KEPT:-_KEPT]

    def _event(self, kind: str, name: str) -> None:
        self.current = name
        self._open[name] += kind == "RUN"
        if kind == "PAUSE":
            self.running.discard(name)
        elif self._open[root(name)]:
            self.running.add(root(name))

    def _result(self, name: str, result: Result) -> None:
        self._open[name] -= 1
        if self._open[name]:
            return
        self.running.discard(name)
        if not self.has_failed(name):
            self.results[name] = result
        # A panic, and what an example got and wanted, come after the result.
        if result.outcome == "failed":
            self.current = name
        elif name == root(name):
            self.current = ""

    def fail(self, function: str, why: str) -> None:
        """For the test that was running when the process ended. The last words become its own."""
        last = self.output.pop(self.current, [])
        self.output[function] = [f"{why}\n", *self.output[function], *last]
        self.results[function] = Result("failed")

    def has_failed(self, name: str) -> bool:
        return name in self.results and self.results[name].outcome == "failed"

    def printed(self, name: str) -> str:
        return "".join(self.output.get(name, ()))


def readable(printed: str) -> str:
    """Of the goroutines' stacks, only the project's own frames."""
    words, *stacks = _STACKS.split(printed)
    busy = "".join(stack for stack in stacks if "testing.(*T).Parallel(" not in stack)
    frames = (f"{call}\n\t{place}\n" for call, place in _FRAME.findall(busy))
    return words + "".join(dict.fromkeys(frames))


def places(trace: str) -> list[str]:
    found = [place for _, place in _FRAME.findall(trace)] + _LOGGED.findall(trace)
    return [relative(place) for place in found]
