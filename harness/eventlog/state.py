"""The state of an agent run. Its size is bound by the model's window, however long the run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.eventlog import events as ev
from harness.eventlog.outcome import Outcome
from harness.eventlog.report import Finding
from harness.eventlog.turns import Memory, Turn
from harness.machine.agent import RESTING, Phase
from harness.task.definition import Budget, Step, Task

_SHOWN_USAGE = ("turns", "prompt_tokens", "completion_tokens", "cost", "seconds", "tokens")


@dataclass(frozen=True)
class Usage:
    turns: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = 0  # None once a price was unknown
    seconds: float = 0  # spent working, not waiting
    known_cost: float = 0  # of the replies that had a price

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True)
class Partial:
    """The edits of an action that was stopped and is still due.

    They are the run's patch while it rests. While it works, the files are as they were before the
    action, so that doing it again has its effect once.
    """

    baseline: str
    before: str
    after: str
    seq: int  # the event that logged them


@dataclass(frozen=True)
class RunState:
    run_id: str
    trace_id: str
    task: Task
    created: float

    # Where it is.
    seq: int = 0
    at: float = 0
    phase: str = Phase.IDLE
    since: float = 0
    deadline: float | None = None
    outcome: Outcome | None = None
    reason: str = ""
    stopped_by_batch: bool = False
    usage: Usage = Usage()

    # The files.
    baseline: str | None = None
    snapshot: str = ""
    reconcile: bool = False  # the next start takes in the checkout's changes
    conflicts: tuple[str, ...] = ()
    applied: bool = False
    partial: Partial | None = None
    set_aside: tuple[int, ...] = ()  # events that hold partial edits which a later try replaced
    left_out: tuple[str, ...] = ()  # made or changed by actions, but not in the patch
    blocked: tuple[str, ...] = ()  # addresses to which a connection was refused
    flagged: tuple[Finding, ...] = ()  # why the run stopped for review, if no test run says

    # The tests.
    before: ev.Tested | None = None
    tested: ev.Tested | None = None
    verification: ev.Tested | None = None
    briefing: str = ""

    # The work.
    done: tuple[ev.StepDone, ...] = ()
    decisions: tuple[ev.Decided, ...] = ()
    summary: str = ""
    recent: tuple[Turn, ...] = ()
    memory: Memory = field(default_factory=Memory)  # of the turns before those
    stretch: ev.Stretch | None = None
    ending: str = ""  # of the latest prompt
    offered: Mapping[str, ev.View] = field(default_factory=dict)  # seen, once a reply has come
    green: str = ""  # the snapshot on which a fix first passed, until that is verified
    explaining: bool = False  # the tests pass, and the model is being asked what it did
    calls: Mapping[str, int] = field(default_factory=dict)  # by tool
    seen: Mapping[str, ev.View] = field(default_factory=dict)
    focus: tuple[str, ...] = ()  # the files being worked on, latest last
    cached: tuple[str, ...] = ()  # cacheable commands that have succeeded on this snapshot
    background: Mapping[int, str] = field(default_factory=dict)  # as far as the model knows

    # What is due.
    unparsed: ev.Replied | None = None
    pending: tuple[ev.Action, ...] = ()
    approval: ev.ApprovalAsked | None = None
    approved: str | None = None
    printed: str = ""
    gave_up: str | None = None
    input_gone: bool = False  # a rollback came after the command's standard input was deleted

    # The model.
    protocol: str | None = None
    window: int | None = None

    # Signs of trouble.
    failures: int = 0
    malformed: int = 0
    fingerprints: tuple[str, ...] = ()
    repeats: int = 0  # actions in a row that gave nothing new
    former: str | None = None  # the snapshot before this one
    flips: int = 0  # changes in a row that went back to `former`
    warned: int | None = None  # `circling` when the model was warned
    attempt: int = 1
    attempt_began: int = 0  # in turns
    lessons: tuple[str, ...] = ()

    @property
    def resting(self) -> bool:
        return self.phase in RESTING

    @property
    def can_resume(self) -> bool:
        """False for a run in format 1 that was stopped before it had logged its one action."""
        task, begun = self.task, self.pending or self.calls or self.snapshot
        return bool(not task.one_action or task.command or task.input_size or begun)

    @property
    def needs_input(self) -> bool:
        """For the `command` driver: whether its command is still to be run."""
        return not self.latest_results and bool(self.pending or not self.snapshot)

    @property
    def latest_results(self) -> tuple[ev.Acted, ...]:
        return self.recent[-1].results if self.recent else ()

    @property
    def step(self) -> Step | None:
        """The first step that is not done and whose dependencies are."""
        done = {record.step for record in self.done}
        ready = (s for s in self.task.plan if s.id not in done and done.issuperset(s.depends_on))
        return next(ready, None)

    @property
    def step_id(self) -> str | None:
        return step.id if (step := self.step) else None

    @property
    def tests_first(self) -> bool:
        """Whether a start must test the baseline. An agent in the sandbox seldom waits for that."""
        task = self.task
        needed = task.fixing or task.holdout or not task.agent
        return bool(task.verify and not self.before and needed)

    @property
    def checked(self) -> ev.Tested | None:
        """The tests on the files as they now are; from a fresh sandbox, if it got that far."""
        runs = (self.verification, self.tested)
        return next((run for run in runs if run and run.snapshot == self.snapshot), None)

    @property
    def has_passed(self) -> bool:
        """Whether the files as they now are passed in a fresh sandbox."""
        return bool(self.checked and self.checked is self.verification and self.checked.passed)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Why the files as they now are need a person, though they passed verification."""
        checked = self.checked
        return self.flagged or (checked.findings if checked and checked.passed else ())

    @property
    def has_left_green(self) -> bool:
        """Whether the files have changed since a fix passed, which can still be gone back to."""
        return self.green not in ("", self.snapshot)

    @property
    def still_red(self) -> tuple[str, ...]:
        """The old failures that the patch was not asked to fix, and did not."""
        old, latest = set(self.before.old if self.before else ()), self.checked or self.before
        return tuple(test for test in latest.report.failing if test in old) if latest else ()

    @property
    def attempt_turns(self) -> int:
        """The turns that count against the budget, which each attempt has in full."""
        return self.usage.turns - self.attempt_began

    @property
    def circling(self) -> int:
        # Going back and forth once is ordinary work: `git stash`, test, `git stash pop`.
        return max(self.repeats, self.flips - 2)

    def spent(self, budget: Budget) -> dict[str, float]:
        """How much is used of each of these limits that the run has reached, by name."""
        meters = {
            "turns": self.attempt_turns,
            "tokens": self.usage.tokens,
            "cost": self.usage.cost or self.usage.known_cost,
            "seconds": self.usage.seconds,
        }
        limits = vars(budget)
        return {name: used for name, used in meters.items() if used >= (limits[name] or math.inf)}

    def overview(self) -> dict[str, Any]:
        """What `state.json`, `status --json` and the HTTP service show."""
        done = {record.step for record in self.done}
        statuses = {self.step_id: "current"} | dict.fromkeys(done, "done")
        return {
            "run_id": self.run_id,
            "trace_id": self.trace_id,
            "task_id": self.task.task_id,
            "goal": self.task.goal,
            "workspace": self.task.workspace,
            "model": self.task.model_name,
            "agent": self.task.agent.name if self.task.agent else None,
            "state": self.phase,
            "since": self.since,
            "deadline": self.deadline,
            "seq": self.seq,
            "outcome": self.outcome,
            "reason": self.reason,
            "summary": self.summary,
            "applied": self.applied,
            "attempt": self.attempt,
            "step": self.step_id,
            "plan": [
                {"id": step.id, "name": step.name, "status": statuses.get(step.id, "pending")}
                for step in self.task.plan
            ],
            "action": self.pending[0].title if self.pending else None,
            "needs_approval": self.approval is not None,
            "passed_on_baseline": self.before.passed if self.before else None,
            "flaky": list(self.before.flaky) if self.before else [],
            "edited_tests": list(self.verification.edited_tests) if self.verification else [],
            "old_failures": list(self.still_red),
            "findings": [vars(finding) for finding in self.findings],
            "conflicts": list(self.conflicts),
            "left_out": list(self.left_out),
            "refused_connections": list(self.blocked),
            "usage": {name: getattr(self.usage, name) for name in _SHOWN_USAGE},
            "budget": vars(self.task.budget),
        }
