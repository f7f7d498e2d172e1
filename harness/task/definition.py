"""A task as its run stores it: file, flags and environment are resolved, so a resume needs none."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

DriverName = Literal["model", "outside", "command", "patch", "agent"]
BUILT_IN = "jevbox"  # the built-in loop's name, where an agent could be named


@dataclass(frozen=True)
class Step:
    id: str
    name: str
    depends_on: tuple[str, ...] = ()
    tool_hint: str | None = None
    tools: tuple[str, ...] | None = None  # None allows all
    check: str | None = None


@dataclass(frozen=True)
class Budget:
    """None is no limit. Turns count for each attempt, the rest for the whole run."""

    turns: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None

    def under(self, other: "Budget") -> "Budget":
        """This budget, with the limits that `other` sets in place of its own."""
        return replace(self, **{name: limit for name, limit in vars(other).items() if limit})


@dataclass(frozen=True)
class Agent:
    """A program, such as Claude Code, that does the work inside the sandbox."""

    profile: Mapping[str, Any]  # the fields of `Profile`
    args: tuple[str, ...] = ()
    model: str | None = None  # as the agent names it
    interactive: bool = False  # a person uses its own interface

    @property
    def name(self) -> str:
        return str(self.profile["name"])

    @property
    def files(self) -> tuple[Path, ...]:
        """Its profile's, unless that comes with jevbox."""
        return (Path(source),) if (source := self.profile.get("source")) else ()


@dataclass(frozen=True)
class Task:
    task_id: str
    goal: str
    workspace: str
    policy: str  # `Policy.to_json()`
    model: Mapping[str, Any] | None = None  # the fields of `ModelSettings`
    context: Literal["auto", "compact"] = "auto"
    driver: DriverName = "model"
    command: str | None = None  # what the `command` driver runs
    tty: bool = False  # that command has a person's terminal
    agent: Agent | None = None  # what the `agent` driver runs
    publish: tuple[int, ...] = ()  # the sandbox's ports that the host's loopback offers
    input_size: int = 0  # of that command's standard input, or of the `patch` driver's patch
    plan: tuple[Step, ...] = ()
    verify: str | None = None
    checks: tuple[str, ...] = ()  # linters that join `verify`, as `verify/checks.py` decides
    image: str | None = None
    setup: tuple[str, ...] | None = None
    toolchains: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    extra_setup: tuple[str, ...] = ()
    env: Mapping[str, str | None] = field(default_factory=dict)  # None is the host's, never stored
    services: tuple[Mapping[str, Any], ...] = ()  # the fields of `Service`
    backend: str = "docker"
    deadlines: Mapping[str, float] = field(default_factory=dict)  # by state, over the defaults
    suite_timeout: float = 900
    test_timeout: float | None = None
    budget: Budget = Budget()
    cost_chosen: bool = False  # the budget's cost is the user's own, so a price must be known
    attempts: int = 1
    fixing: bool = False  # `verify` is expected to fail, and is run after each turn that edits
    tolerant: bool = False  # tests that were red before, and are no worse, only need review
    guard_tests: bool = False  # the baseline's test files are protected
    editable_tests: bool = False  # the patch's own edits to existing tests may judge it
    holdout: tuple[str, ...] = ()  # globs for tests that only verification sees
    since: str | None = None  # a commit: failures that it had too may stay
    only: tuple[str, ...] = ()  # the failures to fix, if they were named
    apply: bool | None = None  # None applies a patch only if it is verified
    plugins: tuple[str, ...] = ()
    label: str | None = None

    @property
    def one_action(self) -> bool:
        """Whether the driver acts once, and so cannot answer a finding or a conflict."""
        return self.driver in ("command", "patch")

    @property
    def interactive(self) -> bool:
        return bool(self.agent and self.agent.interactive)

    @property
    def model_name(self) -> str | None:
        return self.model["name"] if self.model else None
