"""What a run of the tests showed, and what was concluded. Plain data, kept in the event log."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

# "unrun": collected, but the runner stopped before it had a result.
TestStatus = Literal["passed", "failed", "error", "skipped", "xfail", "unrun"]
FAILING: frozenset[TestStatus] = frozenset({"failed", "error"})
SKIPPING: frozenset[TestStatus] = frozenset({"skipped", "xfail"})
STILL_RED = "still-red"  # the rule of the finding that the tests are red, and no worse

# What the log keeps.
FINDINGS = 50
TRACED = 50  # failures with their trace
TRACE = 3000  # characters
OUTPUT = 8000


@dataclass(frozen=True)
class Place:
    path: str
    line: int = 1


@dataclass(frozen=True)
class Failure:
    id: str
    message: str
    trace: str = ""
    places: tuple[Place, ...] = ()  # in the workspace, nearest to the failure first
    collection: bool = False  # `id` is a file, folder or class whose tests could not be loaded

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(place.path for place in self.places))


@dataclass(frozen=True)
class Finding:
    """Something in a patch that a person should look at."""

    path: str
    line: int
    rule: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}"


@dataclass(frozen=True)
class Report:
    command: str
    exit_code: int
    timed_out: bool = False
    method: Literal["junit", "exit code"] = "exit code"
    tests: Mapping[str, TestStatus] = field(default_factory=dict)
    failures: tuple[Failure, ...] = ()
    output: str = ""
    problem: str | None = None  # why the results cannot be believed
    broken: str | None = None  # why the environment, not the code, looks to be at fault
    runner: str = "other"  # the names of those that reported, with spaces between
    checks: tuple[str, ...] = ()  # linters that ran; each complaint is among the failing tests
    script_failed: bool = False  # the command failed, and not because a test did
    dodged: tuple[str, ...] = ()  # tests skipped from inside source code that the patch changed
    places: tuple[Place, ...] = ()  # what the output points to, when there are no failures to ask
    interrupted: bool = False
    seconds: float = 0.0
    slowest: float = 0.0  # the longest that a passing test took
    stale: Finding | None = None  # a changed source file whose old build was tested

    def is_complaint(self, test: str) -> bool:
        """Whether the id is that of a complaint by one of the linters that ran."""
        return test.partition("::")[0] in self.checks

    def finding(self, test: str, rule: str, reason: str) -> Finding:
        """A finding about a test, at the line of its own file where it failed."""
        file = test.partition("::")[0]
        places = (place for f in self.failures if f.id == test for place in f.places)
        line = next((place.line for place in places if place.path == file), 1)
        return Finding(file, line, rule, reason)

    def without(self, tests: Collection[str]) -> "Report":
        """For showing: the failures of these tests are left out, and the counts stay."""
        return replace(self, failures=tuple(f for f in self.failures if f.id not in tests))

    @property
    def itemised(self) -> bool:
        """Whether there is a result for each test, and not only an exit code."""
        return self.method == "junit"

    @property
    def failing(self) -> tuple[str, ...]:
        return tuple(test for test, outcome in self.tests.items() if outcome in FAILING)

    @property
    def green(self) -> bool:
        return not (self.exit_code or self.timed_out or self.problem or self.broken or self.failing)

    @property
    def files(self) -> tuple[str, ...]:
        """The workspace files that the failures point to, the most telling first."""
        places = [place for failure in self.failures for place in failure.places]
        return tuple(dict.fromkeys(place.path for place in (*places, *self.places)))

    @property
    def summary(self) -> str:
        """One line, such as "2 failed, 40 passed"."""
        counts = sorted(Counter(self.tests.values()).items())
        parts = [f"{count} {outcome}" for outcome, count in counts]
        if self.timed_out:
            parts.append("timed out")
        elif not parts or (self.exit_code and not self.failing):
            parts.append(f"exit code {self.exit_code}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Standing:
    """How the tests stand on the baseline."""

    report: Report
    passed: bool  # there is nothing to fix
    flaky: tuple[str, ...] = ()
    old: tuple[str, ...] = ()  # failures that are not the patch's to fix
    entangled: tuple[str, ...] = ()  # tests that fail only when the others run too
    commits: tuple[str, ...] = ()  # a line for each since the last good one, the newest first
    checks: tuple[str, ...] = ()  # the task's checks that count
    unchecked: tuple[str, ...] = ()  # a line for each of the others, with the reason

    @property
    def excused(self) -> frozenset[str]:
        return frozenset((*self.flaky, *self.old))
