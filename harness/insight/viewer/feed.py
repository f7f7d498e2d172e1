"""The viewer's data: a run's events since a given one, or all of a run for a report."""

import re
import time
from functools import lru_cache
from typing import Any

from harness.eventlog import events as ev
from harness.eventlog.record import Record
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore, RunRow
from harness.flow.state import FlowState
from harness.insight import replay
from harness.insight.event_text import describe, labelled, tone
from harness.insight.explanation import explain
from harness.insight.formatting import worker
from harness.insight.replay import AnyState
from harness.insight.rivals import rivals
from harness.insight.stats import GAPS
from harness.insight.viewer.layout import diagram
from harness.machine.agent import AGENT
from sandbox.workspace import Snapshot, Store

Json = dict[str, Any]

_LINE = 400  # characters of a row; opening it shows the rest
_HEADING = re.compile(r"(?m)^(diff --git .*\n)")
_HUNK = re.compile(r"(?m)^(@@ .*\n)")


class Feed:
    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._files = Store(store.home)
        # A page asks twice a second for what follows the same event, and the past never changes.
        self._state_at = lru_cache(64)(self._state_after)
        self._calls_at = lru_cache(16)(self._calls_until)
        self._agents: dict[str, str | None] = {}  # by run

    def runs(self, limit: int) -> list[Json]:
        return [
            {"run_id": run.id, "title": run.title, "state": run.phase, "created": run.created}
            | {"kind": run.kind, "agent": self._agent(run)}
            | _standing(replay.row_standing(self._store, run))
            for run in self._store.runs(limit)
        ]

    def news(self, run: RunRow, after: int = 0) -> Json:
        live = self._store.is_live(run.id)  # first, so that a dead run's log is whole
        state = self._state_at(run.id, after) if after else None
        events = []
        for record, reached in replay.replayed(self._store, run, state):
            events.append(_event(record, state, reached))
            state = reached
        state = state or self._state_after(run.id, 1)  # which says that the run is gone
        news = {"run": self._head(run, state, live), "events": events, "now": time.time()}
        if not after:
            news["rivals"] = len(rivals(self._store, run)) - 1
            news["diagram"] = diagram(state.flow.machine if isinstance(state, FlowState) else AGENT)
        return news

    def comparison(self, runs: list[RunRow]) -> Json:
        """These runs side by side. One alone is shown with its rivals."""
        runs = rivals(self._store, runs[0]) if len(runs) == 1 else runs
        return {"runs": [self._column(run) for run in runs], "now": time.time()}

    def texts(self, run: RunRow, seq: int) -> Json:
        """The messages and tools of the prompt that this event sent, by id."""
        record = next(self._store.records(run, seq - 1, [ev.Asked.kind]), None)
        if not (record and record.seq == seq and isinstance(asked := record.event, ev.Asked)):
            return {}
        return self._texts(run, [*asked.messages, asked.tools])

    def patch(self, run: RunRow, seq: int) -> str:
        state = AGENT_RUN.replay(self._store, run, seq)
        return self._patch(state.baseline, state.snapshot)

    def report(self, run: RunRow) -> Json:
        """A whole run. Each message and hunk is held once, however many events have it."""
        news = self.news(run)
        asked = [item["data"] for item in news["events"] if isinstance(item["data"], ev.Asked)]
        ids = [name for one in asked for name in (*one.messages, one.tools)]
        return news | {"rivals": 0, "texts": self._texts(run, ids)} | self._patches(news["events"])

    def _agent(self, run: RunRow) -> str | None:
        if run.id not in self._agents:
            task = replay.task_of(self._store, run)
            self._agents[run.id] = task.agent.name if task and task.agent else None
        return self._agents[run.id]

    def _head(self, run: RunRow, state: AnyState, live: bool) -> Json:
        hooked = isinstance(state, RunState) and state.task.agent
        calls = self._calls_at(run.id, state.seq) if hooked else ()
        return _head(run, state, live) | vars(explain(state, live, calls))

    def _column(self, run: RunRow) -> Json:
        live = self._store.is_live(run.id)
        state = AGENT_RUN.replay(self._store, run)
        tests = state.checked.report.summary if state.checked else None
        return self._head(run, state, live) | {"tests": tests, "snapshot": state.snapshot}

    def _calls_until(self, run_id: str, upto: int) -> list[ev.Hooked]:
        return replay.hooked_calls(self._store, self._state_at(run_id, upto))

    def _patches(self, events: list[Json]) -> Json:
        """Each event's patch, as numbered pieces. Only the files that it changed are compared."""
        pieces: dict[str, int] = {}
        patches = {}
        sections: dict[str, list[int]] = {}  # by their `diff --git` line
        base, earlier = None, Snapshot()
        for event in (event for event in events if event.get("patch")):
            baseline, name = event["files"]
            snapshot = self._files.snapshot(name)
            if baseline != base or earlier.keys() - snapshot.keys():  # some sections must go
                sections, earlier = {}, Snapshot()
            changed = Snapshot(dict(snapshot.items() - earlier.items()))
            _, *parts = _HEADING.split(self._patch(baseline, changed))
            sections |= {heading: [] for heading in parts[::2]}  # a change of type has two
            for heading, body in zip(parts[::2], parts[1::2], strict=True):
                own = filter(None, [heading, *_HUNK.split(body)])
                sections[heading] += [pieces.setdefault(piece, len(pieces)) for piece in own]
            patches[event["seq"]] = [n for heading in sorted(sections) for n in sections[heading]]
            base, earlier = baseline, snapshot
        return {"patches": patches, "pieces": list(pieces)}

    def _state_after(self, run_id: str, upto: int) -> AnyState:
        return replay.state_of(self._store, self._store.find(run_id), upto)

    def _texts(self, run: RunRow, ids: list[str | None]) -> Json:
        names = list(dict.fromkeys(filter(None, ids)))
        return dict(zip(names, self._store.texts(run.id, names), strict=True))

    def _patch(self, baseline: str | None, snapshot: Snapshot | str) -> str:
        patch = self._files.patch(baseline, snapshot) if baseline and snapshot else b""
        return patch.decode(errors="replace")


def _standing(word: str) -> Json:
    return {"standing": word.replace("_", " "), "tone": tone(word)}


def _head(run: RunRow, state: AnyState, live: bool) -> Json:
    standing = _standing(replay.standing(state, live))
    head = state.overview() | standing
    working = live and not state.outcome
    head |= {"kind": run.kind, "title": run.title, "created": run.created, "at": state.at}
    head |= {"live": working, "can_cancel": state.outcome in (None, "waiting")}
    head |= {"deadline": state.deadline, "on_the_clock": live and replay.is_on_the_clock(state)}
    if isinstance(state, FlowState):
        return head | {"going": working or state.outcome == "waiting"}
    return head | {
        "going": working,
        "turns": state.attempt_turns,
        "worker": worker(state.task),
        "approval": replay.question(state, live),
        "printed": state.printed,
        "accepts": [],
    }


def _event(record: Record, before: AnyState | None, state: AnyState) -> Json:
    event, shown = record.event, labelled(record.event, state)
    item: Json = {"seq": record.seq, "at": record.at, "kind": event.kind, "data": event}
    item |= {"state": state.phase, "idle": state.outcome is not None}
    item["line"] = (shown.text if shown else describe(event))[:_LINE]
    if shown:
        item |= {"label": shown.label, "tone": shown.tone}
    if isinstance(event, GAPS):
        item["after_gap"] = True
    if isinstance(state, RunState) and isinstance(before, RunState):
        files = state.baseline, state.snapshot
        if files != (before.baseline, before.snapshot):
            item |= {"patch": record.seq if state.snapshot else 0, "files": files}
    return item
