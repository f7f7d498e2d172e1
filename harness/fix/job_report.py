"""What CI is told about a job, gathered once for every format."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.eventlog.events import Acted, Hooked, Metered, Status, Tested
from harness.eventlog.outcome import NO_RUN, Outcome
from harness.eventlog.patches import Result, hidden_files
from harness.eventlog.report import Report
from harness.eventlog.state import RunState
from harness.runs.run import ActiveRun


@dataclass(frozen=True)
class JobReport:
    """`outcome` is the job's. It differs from the run's if a verified patch was not published."""

    outcome: Outcome
    reason: str
    result: Result | None = None  # None if the job ended before it had a run
    patch: bytes = b""
    refusals: tuple[str, ...] = ()
    published: Mapping[str, str] = field(default_factory=dict)
    # Not None once the content of filtered files is left out: then, the files that `patch` lacks.
    withheld: tuple[str, ...] | None = None
    hidden: Mapping[str, str] = field(default_factory=dict)
    models: tuple[str, ...] = ()  # those that an agent in the sandbox used

    @classmethod
    def of(cls, run: ActiveRun) -> "JobReport":
        refusals = tuple(dict.fromkeys(_refusals(run)))
        outcome = run.state.outcome or Outcome.ERROR
        hidden = hidden_files(run.state, run.sandboxes.files)
        job = cls(outcome, run.state.reason, run.result, run.patch(), refusals, hidden=hidden)
        return replace(job, models=tuple(dict.fromkeys(_models(run))))

    @property
    def state(self) -> RunState | None:
        return self.result.state if self.result else None

    @property
    def before(self) -> Tested | None:
        return self.state.before if self.state else None

    @property
    def after(self) -> Tested | None:
        """The tests on this very patch, from the fresh sandbox if it got that far."""
        return self.state.checked if self.state and self.state.snapshot else None

    @property
    def fixed(self) -> tuple[str, ...]:
        return self.after.fixed if self.after and self.after.passed else ()

    def as_json(self) -> dict[str, Any]:
        latest = self.after or self.before
        return {
            **(self.result.as_json() if self.result else NO_RUN),
            "outcome": self.outcome,
            "reason": self.reason,
            "command": self.state.task.verify if self.state else None,
            "checks": list(self.before.checks) if self.before else [],
            "unchecked": list(self.before.unchecked) if self.before else [],
            "method": latest.report.method if latest else None,
            "before": _counts(self.before.report) if self.before else None,
            "after": _counts(self.after.report) if self.after else None,
            "fixed": list(self.fixed),
            "refusals": list(self.refusals),
            "models": list(self.models),
            "hidden": dict(self.hidden),
            "withheld": None if self.withheld is None else list(self.withheld),
            **{key: self.published.get(key) for key in ("branch", "commit", "pull_request")},
        }


def _counts(report: Report) -> dict[str, Any]:
    counts = dict(Counter(report.tests.values()))
    return {"exit_code": report.exit_code, "counts": counts, "failing": list(report.failing)}


def _models(run: ActiveRun) -> Iterator[str]:
    records = run.log.store.records(run.log.run, kinds=[Metered.kind])
    return (record.event.model for record in records if isinstance(record.event, Metered))


def _refusals(run: ActiveRun) -> Iterator[str]:
    for record in run.log.store.records(run.log.run, kinds=[Acted.kind, Hooked.kind]):
        if not isinstance(acted := record.event, Acted):
            continue
        title = acted.action.title.partition("\n")[0][:100]
        if acted.status is Status.REFUSED:
            yield f"{title}: {acted.problem[:300]}"
        by = "" if isinstance(acted, Hooked) else f"{title}: "  # an audit names no call
        yield from (f"{by}reverted {path}: {why}"[:400] for path, why in acted.reverted.items())
