"""Figures over many runs. It reads only the kinds of event that it counts, and folds no state."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.eventlog import events as ev
from harness.eventlog.record import Event, Moved, Record, RolledBack
from harness.eventlog.store import EventStore, RunRow
from harness.flow import events as fl
from harness.flow.definition import SUCCEEDED
from harness.insight.formatting import agent_name
from harness.insight.replay import is_call

GAPS = (ev.Resumed, RolledBack, fl.Continued)  # no process was working just before one of these
BINS = 20

_COUNTED: tuple[type[Event], ...] = (
    *(Moved, ev.Created, ev.Replied, ev.Metered, ev.Acted, ev.Hooked, *GAPS),
    *(fl.FlowStarted, fl.Judged, fl.ActionEnded, fl.ActionRefused),
)


@dataclass
class Tally:
    """What one group of runs adds up to."""

    outcomes: Counter[str] = field(default_factory=Counter)
    states: Counter[str] = field(default_factory=Counter)
    turns: list[int] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)  # on calls whose result is not known
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = 0
    scores: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    thresholds: dict[str, set[float]] = field(default_factory=lambda: defaultdict(set))

    def add(self, run: RunRow, records: Sequence[Record]) -> None:
        self.outcomes[run.outcome or "unfinished"] += 1
        self.states[run.phase] += 1
        self.turns.append(0)
        phase, before, hooked = None, run.created, False
        for record in records:
            event = record.event
            if isinstance(event, Moved):
                phase = phase or event.source
            if phase and not isinstance(event, GAPS):
                self.seconds[phase] += max(0, record.at - before)
            before = record.at
            match event:
                case Moved():
                    phase = event.target
                case fl.FlowStarted():
                    phase = event.flow.initial
                case ev.Created():
                    hooked = event.task.agent is not None
                case ev.Replied() | ev.Metered() | fl.Judged(reply=str()):
                    self._add_reply(event)
                case ev.Hooked() if is_call(event):
                    self.verdicts[event.status] += 1
                case ev.Acted() if not (hooked or event.action.automatic):
                    self.statuses["ok" if event.ok else str(event.status)] += 1
                case fl.ActionEnded():
                    self.statuses["ok" if event.outcome == SUCCEEDED else event.outcome] += 1
                case fl.ActionRefused():
                    self.statuses["refused"] += 1

    def _add_reply(self, event: ev.Replied | ev.Metered | fl.Judged) -> None:
        self.turns[-1] += 1
        self.latencies.append(event.seconds)
        self.prompt_tokens += event.prompt_tokens
        self.completion_tokens += event.completion_tokens
        self.cost = None if self.cost is None or event.cost is None else self.cost + event.cost
        if isinstance(event, fl.Judged) and event.last:
            for name, score in event.scores.items():
                self.scores[f"{event.name}.{name}"].append(score)
                self.thresholds[f"{event.name}.{name}"].update(event.thresholds.get(name, ()))

    def figures(self) -> dict[str, Any]:
        judged = sum(self.outcomes[o] for o in ("verified", "needs_review", "failed", "error"))
        ended, every = self.statuses.total(), self.statuses + self.verdicts
        actions = every.total()
        return {
            "runs": self.outcomes.total(),
            "outcomes": dict(self.outcomes.most_common()),
            "states": dict(self.states.most_common()),
            "solve_rate": self.outcomes["verified"] / judged if judged else None,
            "turns": _spread(self.turns),
            "model_seconds": _spread(self.latencies),
            "actions": actions,
            "tool_success_rate": self.statuses["ok"] / ended if ended else None,
            "refusal_rate": every["refused"] / actions if actions else None,
            "seconds_by_state": dict(self.seconds),
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "cost": self.cost,
            "scores": {
                name: histogram(values, sorted(self.thresholds[name]))
                for name, values in self.scores.items()
            },
        }


def compare(store: EventStore, runs: Iterable[RunRow], by: str) -> list[dict[str, Any]]:
    """One set of figures for each model, agent, label or task. Each flow is kept apart."""
    kinds = [kind.kind for kind in _COUNTED]
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    for run in runs:
        if records := list(store.records(run, kinds=kinds)):  # none, if `gc` has just removed it
            tallies[run.kind, _group(records, by)].add(run, records)
    return [
        {"group": name, "kind": kind}
        | tally.figures()
        | ({} if kind == "agent" else {"solve_rate": None})
        for (kind, name), tally in sorted(tallies.items())
    ]


def histogram(values: Sequence[float], thresholds: Sequence[float]) -> dict[str, Any]:
    """Equal bins over 0 to 1, or as far as the values go. `near` is within one bin's width."""
    low, high = min(0, *values, *thresholds), max(1, *values, *thresholds)
    width = high / BINS - low / BINS  # in this order, no float can overflow

    def widths(start: float, end: float) -> float:
        return round(end / width - start / width, 9)  # or 0.15 would fall short of its bin

    def bin_of(value: float) -> int:
        return min(BINS - 1, math.floor(widths(low, value)))

    counts = Counter(map(bin_of, values))
    return {
        "count": len(values),
        "low": low,
        "width": width,
        "bins": [counts[index] for index in range(BINS)],
        "thresholds": [
            {"value": at, "bin": bin_of(at), "near": sum(abs(widths(at, v)) <= 1 for v in values)}
            for at in thresholds
        ],
    }


def _group(records: Sequence[Record], by: str) -> str:
    match records[0].event:
        case fl.FlowStarted(flow):
            return (
                f"{flow.name} ({flow.model['name']})" if by == "model" and flow.model else flow.name
            )
        case ev.Created(task) if by == "label":
            return task.label or "(no label)"
        case ev.Created(task) if by == "task":
            return task.task_id
        case ev.Created(task) if by == "agent":
            return agent_name(task) or "(outside agent)"
        case ev.Created(task) if task.agent:
            # Its helpers may use smaller models, so the one that wrote the most is named.
            written: Counter[str] = Counter()
            for reply in (r.event for r in records if isinstance(r.event, ev.Metered)):
                written[reply.model] += reply.completion_tokens
            model = max(written, key=written.__getitem__, default=None)
            return f"{model} in {task.agent.name}" if model else task.agent.name
        case ev.Created(task) if task.model and task.driver == "model":
            # A run that changed models is to the credit of neither.
            later = (r.event.model for r in records if isinstance(r.event, ev.Resumed))
            names = (model["name"] for model in (task.model, *later) if model)
            return ", then ".join(dict.fromkeys(names))
    return "(outside agent)"


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    """The mean and percentiles. These are by nearest rank, so each is a value that was seen."""
    if not (ordered := sorted(values)):
        return None
    p50, p95 = (ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.95))
    return {"mean": sum(ordered) / len(ordered), "p50": p50, "p95": p95}
