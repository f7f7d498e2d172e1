"""The result of a policy check: allow, ask or deny, with the reason and the deciding rule."""

from dataclasses import dataclass
from enum import IntEnum

from sandbox.errors import NeedsApproval, Refused


class Decision(IntEnum):
    """Ordered, so that combining decisions is `max`."""

    ALLOW = 0
    ASK = 1
    DENY = 2

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


@dataclass(frozen=True, slots=True)
class Finding:
    """The decision on one part of an action: a simple command, a variable or a path."""

    decision: Decision
    kind: str  # command, variable, read, write, tool, or unresolved for what cannot be judged
    subject: tuple[str, ...]
    reason: str
    rule: str | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    decision: Decision
    reason: str
    rule: str | None = None  # the deciding rule's text, with its file and line
    parsed: bool = True
    commands: tuple[tuple[str, ...], ...] = ()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, *findings: Finding, commands: tuple[tuple[str, ...], ...] = ()) -> "Verdict":
        """The strictest finding decides; of equals, the first that a rule stands behind."""
        if not findings:
            return cls(Decision.ALLOW, "It runs no program.", commands=commands)
        worst = max(findings, key=lambda finding: (finding.decision, finding.rule is not None))
        return cls(worst.decision, worst.reason, worst.rule, True, commands, findings)

    def enforce(self, approved: bool = False) -> None:
        if self.decision is Decision.DENY:
            raise Refused(self.reason, self.rule)
        if self.decision is Decision.ASK and not approved:
            raise NeedsApproval(self.reason, self.rule)
