"""The `Runner` protocol that each test runner implements, and the data it is given. No I/O.

A test command may be `make test`, or a script that starts three tools. So no runner is chosen by
reading it: all of them inject their hooks, and those whose tool was started leave a report.
"""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Protocol

from harness.eventlog.report import Report, TestStatus
from harness.verify.runners.file_tree import Tree


@dataclass(frozen=True)
class Selection:
    """Only these tests, for a repeat or a probe.

    A runner runs more than was selected where it cannot be exact, and ignores an option that its
    tool has no way to honour. One that has none of the tests runs nothing, and succeeds.
    """

    tests: tuple[str, ...]  # ids from an earlier report; one that did not load stands for its tests
    backwards: bool = False  # in another order
    twice: bool = False  # in one process; the worse result counts
    disguised: bool = False  # with the test's identity hidden from the code under test


@dataclass(frozen=True)
class RunPlan:
    """How to run the tests once. The hooks get a container folder whose name no patch can know."""

    command: str
    tree: Tree
    seconds: float  # for one test
    selection: Selection | None = None
    fatal: Mapping[str, str] = field(default_factory=dict)  # tests to fail unrun, with the message
    name: str = field(default_factory=lambda: f"jev_{secrets.token_hex(8)}")
    canary: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def folder(self) -> str:
        return f"/tmp/{self.name}"

    @property
    def reports(self) -> str:
        """The folder in which a runner's files are named `<its name>.<anything>`."""
        return f"{self.folder}/reports"


@dataclass(frozen=True)
class Hooks:
    """What a runner needs in the container."""

    files: Mapping[str, str] = field(default_factory=dict)  # by path in the hooks' folder
    shims: Mapping[str, str] = field(default_factory=dict)  # scripts in front of programs on PATH
    env: Mapping[str, str] = field(default_factory=dict)  # values as bash reads them
    edit: Callable[[str], str] = str  # the command as it is to be run


@dataclass(frozen=True)
class Case:
    id: str  # `path::name` where the path is known, from the workspace's root
    outcome: TestStatus
    message: str = ""
    trace: str = ""
    kind: str = ""  # "collection" for a file or package whose tests could not be loaded
    places: str = ""  # "path:line" a line, nearest to the failure or the skip first
    seconds: float = 0.0


@dataclass(frozen=True)
class Results:
    """What one runner reported, over all the times that the command started its tool."""

    cases: Sequence[Case] = ()  # of several with one id, the worst counts
    collected: Sequence[str] = ()  # each needs a case, or the report is short
    checks: Sequence[str] = ()  # linters that ran; their cases are `<check>::<path>::<complaint>`
    withheld: int = 0  # the exit code that failing tests gave, if the hook made it 0
    problem: str | None = None  # why the results cannot be believed
    broken: str | None = None  # why the environment, not the code, looks to be at fault
    victim: str | None = None  # the test that was running when the tool died


class Runner(Protocol):
    """One test tool. Its hooks have two jobs besides the report.

    They turn off for whatever the tests themselves start, by `injected.shim.deactivate`. And once
    they have reported failures they exit with 0, so that the rest of the command runs too.
    """

    name: str
    pattern: re.Pattern[str] | None = None

    def recognises(self, command: str) -> bool:
        """Whether the command plainly runs this tool, so that success needs a report."""
        return bool(self.pattern and self.pattern.search(command))

    def instrument(self, plan: RunPlan) -> Hooks:
        return Hooks()

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results | None:
        """Read this runner's untrusted files, by name. None if they hold no run of its tool."""


def cut_short(tool: str) -> str:
    return f"The test report is cut short: {tool} ended before it had finished."


def injected(name: str) -> str:
    """The text of a file in `injected/`."""
    return (files("harness.verify.injected") / name).read_text("utf-8")


@cache
def injected_folder(name: str, *endings: str) -> Mapping[str, str]:
    """The text of each such file in a folder of `injected/`, by its name."""
    folder = files("harness.verify.injected") / name
    return {f.name: f.read_text("utf-8") for f in folder.iterdir() if f.name.endswith(endings)}
