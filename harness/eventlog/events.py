"""What can happen in an agent run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum, auto
from typing import Any, Literal

from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event
from harness.eventlog.report import Finding, Report, Standing
from harness.task.definition import Budget, Task

RUN_AGENT = "run_agent"  # the action that is one round of an agent in the sandbox
Purpose = Literal["baseline", "tool", "verification", "recheck"]


class Status(StrEnum):
    OK = auto()
    SKIPPED = auto()
    FAILED = auto()
    TIMED_OUT = auto()
    REFUSED = auto()
    CONFLICT = auto()
    WAITING = auto()  # told to an outside agent, never logged: the action is still due


@dataclass(frozen=True)
class Action:
    id: str
    tool: str
    args: Mapping[str, Any]
    call_id: str | None = None  # the provider's id, for a native tool call
    automatic: bool = False  # the harness's own idea

    @property
    def title(self) -> str:
        """The tool and its main argument."""
        subjects = (
            "command",
            "path",
            "pattern",
            "address",
            "decision",
            "summary",
            "reason",
            "prompt",
        )
        subject = next((self.args[name] for name in subjects if self.args.get(name)), "")
        where = " (in the background)" if self.args.get("background") else ""
        return f"{self.tool} {subject}".strip() + where


@dataclass(frozen=True)
class View:
    """What the model knows of a file. A write expects this hash."""

    sha256: str
    whole: bool


@dataclass(frozen=True)
class Stretch:
    """A series of prompts in which each extends the one before."""

    key: str  # a hash of all that must stay the same for that, such as the model and its tools
    opening: str  # the projection of state that it began with
    carried: int  # how many turns from before it are quoted after the opening
    tokens: int  # its first prompt's size, by estimate
    density: float = 1  # the server's count over the estimate, in the stretch before


@dataclass(frozen=True)
class Created(Event, kind="created"):
    task: Task


@dataclass(frozen=True)
class Staged(Event, kind="staged"):
    """A new sandbox holds these files. An empty snapshot is named by the empty string."""

    baseline: str
    snapshot: str
    taken: tuple[str, ...] = ()  # changes in the checkout that a resume took in


@dataclass(frozen=True)
class Changed(Event, kind="changed"):
    snapshot: str


@dataclass(frozen=True)
class Interrupted(Changed, kind="interrupted"):
    """The action that is due was stopped part-way, and had left the files at this snapshot."""


@dataclass(frozen=True)
class LeftOut(Event, kind="left_out"):
    """All that the run's actions made or changed that the patch leaves out."""

    paths: tuple[str, ...]  # a folder ends in a slash

    @classmethod
    def of(cls, paths: Iterable[str]) -> "LeftOut":
        """Only the first 200, so that a record stays small."""
        return cls(tuple(sorted(paths)[:200]))


@dataclass(frozen=True)
class Background(Event, kind="background"):
    """All the background commands that now run, by id."""

    commands: Mapping[int, str]


@dataclass(frozen=True)
class Tested(Event, kind="tested"):
    purpose: Purpose
    snapshot: str
    report: Report
    passed: bool
    reasons: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    edited_tests: tuple[str, ...] = ()
    old: tuple[str, ...] = ()
    entangled: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    baseline: str = ""  # the tree that a verdict was reached on
    commits: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def standing(self) -> Standing:
        return Standing(**{each.name: getattr(self, each.name) for each in fields(Standing)})


@dataclass(frozen=True)
class Briefed(Event, kind="briefed"):
    """The head start: what fails, and the files that it points to."""

    text: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Asked(Event, kind="asked"):
    messages: tuple[str, ...]  # ids in `EventReader.texts`, where each message is kept once
    tools: str | None  # likewise
    seen: Mapping[str, View]
    forgotten: int  # old turns that no longer fit
    ending: str | None = None  # what follows the last results. None for a compact prompt
    begins: Stretch | None = None


@dataclass(frozen=True)
class Replied(Event, kind="replied"):
    text: str
    calls: tuple[tuple[str, str, str], ...]  # id, tool, arguments
    message: Mapping[str, Any]  # verbatim, to replay
    cut_off: bool
    prompt_tokens: int
    completion_tokens: int
    estimated: bool
    cost: float | None  # None if the price is unknown
    seconds: float
    tools_dropped: bool = False
    advisory: bool = False  # asked for by an outside agent; not acted on
    refusal: str | None = None  # why the provider would not answer
    cached_tokens: int = 0  # of the prompt's

    @property
    def prose(self) -> str:
        """What the model said before any code, less thinking that the server left in the text."""
        from harness.model import errors, thoughts  # not for commands that only list runs

        try:
            return thoughts.without_thoughts(self.text).partition("```")[0].strip()
        except errors.Malformed:  # the thinking never ended
            return ""


@dataclass(frozen=True)
class Adapted(Event, kind="adapted"):
    """Something was learnt about the model."""

    protocol: Literal["native", "text"] | None = None
    window: int | None = None


@dataclass(frozen=True)
class Proposed(Event, kind="proposed"):
    actions: tuple[Action, ...]


@dataclass(frozen=True)
class Malformed(Event, kind="malformed"):
    reason: str


@dataclass(frozen=True)
class Intended(Event, kind="intended"):
    action_id: str
    rule: str | None


@dataclass(frozen=True)
class Printed(Event, kind="printed"):
    """The end of a command's output or a model's reply so far, or what a set-up is at."""

    tail: str
    setup: bool = False


@dataclass(frozen=True)
class Acted(Event, kind="acted"):
    action: Action
    status: Status
    output: str
    fingerprint: str
    step: str | None = None
    rule: str | None = None
    seen: Mapping[str, View] = field(default_factory=dict)
    exit_code: int | None = None
    seconds: float = 0
    cacheable: bool = False
    problem: str = ""  # why it is not `ok`, in one line
    reverted: Mapping[str, str] = field(default_factory=dict)  # by path, why the audit undid it

    @property
    def key(self) -> str:
        return self.action.id

    @property
    def ok(self) -> bool:
        return self.status in (Status.OK, Status.SKIPPED)


@dataclass(frozen=True)
class Hooked(Acted, kind="hooked"):
    """The verdict on a call that an agent in the sandbox proposed, and carries out by itself.

    `ok` means allowed. `failed` names, in `reverted`, what the audit undid after a call.
    """

    @property
    def key(self) -> None:  # type: ignore[override]
        return None


@dataclass(frozen=True)
class Metered(Event, kind="metered"):
    """A model's reply that went through the gateway, to an agent in the sandbox."""

    model: str
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int  # of the prompt's
    cost: float | None  # None if the price is unknown
    estimated: bool
    seconds: float


@dataclass(frozen=True)
class Noted(Event, kind="noted"):
    """Something that the harness tells the model."""

    text: str
    loop: bool = False
    explain: bool = False  # it asks for the summary of a fix that passes


@dataclass(frozen=True)
class Decided(Event, kind="decided"):
    decision: str
    reason: str
    confidence: float | None
    rejected: tuple[str, ...]
    step: str | None


@dataclass(frozen=True)
class StepDone(Event, kind="step_done"):
    step: str
    summary: str
    artifacts: Mapping[str, str | None]  # path to sha256; None for a deleted file


@dataclass(frozen=True)
class Connected(Event, kind="connected"):
    address: str
    allowed: bool
    reason: str
    own: bool = False  # an agent's call home, and no part of its work
    endpoint: bool = False  # judged by an endpoint's rules, and not by `network.allow`


@dataclass(frozen=True)
class Faulted(Event, kind="faulted"):
    reason: str
    counts: bool = True  # towards the three in a row; a model call's own retries do not


@dataclass(frozen=True)
class ApprovalAsked(Event, kind="approval_asked"):
    action: Action
    reason: str
    rule: str | None


@dataclass(frozen=True)
class Approved(Event, kind="approved"):
    action_id: str


@dataclass(frozen=True)
class Retried(Event, kind="retried"):
    """A new attempt begins from the baseline."""

    lesson: str


@dataclass(frozen=True)
class Resumed(Event, kind="resumed"):
    deliberate: bool  # a person's `resume`, as opposed to an idle run waking up
    budget: Budget | None = None
    model: Mapping[str, Any] | None = None
    cost_chosen: bool = False


@dataclass(frozen=True)
class Applied(Event, kind="applied"):
    undone: bool = False


@dataclass(frozen=True)
class Stopped(Event, kind="stopped"):
    outcome: Outcome
    reason: str
    conflicts: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # for a patch that needs review, with no `verify` to say so
    by_batch: bool = False  # the batch's budget was spent, not the run's own
    mid_work: bool = False  # cancelled by the process that was working on it
