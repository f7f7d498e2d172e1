"""Commands that only read runs: `runs`, `status`, `log`, `diff`."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import click

from harness.cli.flow import fire_deadline
from harness.cli.options import json_option, run_argument
from harness.cli.output import emit, line, note, say
from harness.eventlog import open_store
from harness.eventlog.record import Event
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import EventStore
from harness.insight import replay
from harness.insight.advice import approving
from harness.insight.event_text import describe
from harness.insight.formatting import cost, duration, worker
from sandbox.errors import InputError


@click.command()
@click.option("--limit", "-n", type=click.IntRange(0, 10**9), default=20, help="0 lists them all.")
@json_option
def runs(limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    store = open_store()
    rows = store.runs(limit or -1)
    tasks = ((row.id, replay.task_of(store, row)) for row in rows)
    agents = {run_id: task.agent.name for run_id, task in tasks if task and task.agent}
    if as_json:
        listed = [
            {"run_id": r.id, "kind": r.kind, "task_id": r.title, "state": r.phase}
            | {"outcome": r.outcome, "created": r.created, "updated": r.updated}
            | {"agent": agents.get(r.id)}
            for r in rows
        ]
        return emit({"runs": listed})
    width = max((len(row.phase) for row in rows), default=0)
    for row in rows:
        how = replay.row_standing(store, row)
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.created))
        title = line(row.title, 60)
        if (agent := agents.get(row.id, row.title)) != row.title:
            title += f" ({line(agent, 40)})"
        say(f"{row.id}  {began}  {row.phase:<{width}}  {how:<14}  {title}")
    return None if rows else note("There are no runs yet. Try `jevbox demo`.")


@click.command()
@run_argument
@json_option
def status(name: str, as_json: bool) -> None:
    """Show where a run is. RUN is an id, the start of one, or `last`."""
    store = open_store()
    run = fire_deadline(store, name)
    shown = replay.overview(store, run)
    if as_json:
        return emit(shown)
    state = replay.state_of(store, run)
    rows = _status_rows(state, shown)
    if isinstance(state, RunState) and state.task.agent:
        rows |= _agent_rows(store, state, shown["live"])
    for title, text in rows.items():
        if text:
            say(f"{title:<10} {line(text, 400)}")
    for step in shown.get("plan", ()):
        say(f"  {step['status']:<8} {step['id']}. {line(step['name'])}")
    return None


def _status_rows(state: replay.AnyState, shown: Mapping[str, Any]) -> dict[str, str | None]:
    """The rows that `status` prints. What a kind of run lacks is left empty."""
    phase, reason = state.phase, shown.get("reason")
    if replay.awaits_its_agent(state):
        reason = "Waiting for its outside agent."
    elif not (state.outcome or shown["live"]):
        resume = "resume" if shown["kind"] == AGENT_RUN.kind else "flow resume"
        reason = f"No process is working on it. Continue with `jevbox {resume} {state.run_id}`."
    elif state.outcome in (None, "waiting"):
        limit = f" of {duration(state.deadline)}" if state.deadline else ""
        phase += f", for {duration(time.time() - state.since)}{limit}"
    used = None
    if usage := shown.get("usage"):
        turns = "1 turn" if usage["turns"] == 1 else f"{usage['turns']} turns"
        used = f"{turns}, {usage['tokens']:,} tokens, {cost(usage['cost'])}"
    return {
        "run": state.run_id,
        "goal": shown.get("goal"),
        "agent": None,
        "flow": shown.get("flow"),
        "workspace": shown.get("workspace"),
        "state": phase,
        "path": " -> ".join(shown.get("path", ())),
        "outcome": state.outcome,
        "reason": reason,
        "action": shown.get("action"),
        "asks": None,
        "blocked": ", ".join(shown.get("refused_connections", ())),
        "unusable": shown.get("why_unusable"),
        "accepts": ", ".join(shown.get("accepts", ())),
        "used": used,
        "applied" if shown.get("applied") else "changed": ", ".join(shown.get("changed_files", ())),
    }


def _agent_rows(store: EventStore, state: RunState, live: bool) -> dict[str, str | None]:
    """The agent's whole stay is one action, so its latest call says more."""
    calls = replay.hooked_calls(store, state) if state.pending else []
    rows = {"agent": worker(state.task), "action": describe(calls[-1]) if calls else None}
    if asked := replay.question(state, live):
        rows["asks"] = f"{asked.action.title} (`{approving(state)}`, or `reject`)"
    return rows


@click.command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Keep printing while the run works.")
@click.option("--step", metavar="ID", help="Only what happened during this plan step.")
@click.option("--kind", "kinds", multiple=True, help="Only events of this kind, such as acted.")
@json_option
def log(name: str, follow: bool, step: str | None, kinds: tuple[str, ...], as_json: bool) -> None:
    """Show a run's events. With --json, each is one line and nothing is left out."""
    store = open_store()
    run = store.find(name)
    if unknown := set(kinds) - Event.kinds.keys():
        known = ", ".join(sorted(Event.kinds))
        raise InputError(f"No event is of kind {min(unknown)}. Kinds: {known}.")
    if step:
        _check_step(replay.state_of(store, run).overview().get("plan", ()), step)
    state = None
    for record in replay.followed(store, run) if follow else store.records(run):
        during = getattr(state, "step_id", None)
        if step:
            state = replay.FOLDS[run.kind].advance(store, run, state, record)
        if (step and during != step) or (kinds and record.event.kind not in kinds):
            continue
        if as_json:
            emit(record.as_json())
        else:
            head = f"{record.seq:5} {record.at - run.created:8.2f}s {record.event.kind:<14}"
            say(f"{head} {line(describe(record.event), 200)}")


def _check_step(plan: Sequence[Mapping[str, str]], wanted: str) -> None:
    if not any(step["id"] == wanted for step in plan):
        known = ", ".join(f"{step['id']} ({line(step['name'], 40)})" for step in plan)
        raise InputError(f"The run has no step {wanted}. Its steps: {known or 'none'}.")


@click.command()
@run_argument
@click.option("--at", type=click.IntRange(1), metavar="EVENT", help="As it was after this event.")
@json_option
def diff(name: str, at: int | None, as_json: bool) -> None:
    """Show a run's patch. Piped or redirected, it is exactly what `git apply` takes."""
    from harness.eventlog.patches import Result, patch
    from harness.runs.control import check_event
    from sandbox.workspace import Store

    store, files = open_store(), Store()
    run = store.find(name)
    state = AGENT_RUN.replay(store, run)
    if at:
        check_event(state, at)
        state = AGENT_RUN.replay(store, run, at)
    data = patch(state, files)
    if as_json:
        emit(Result.of(state, files).as_json() | {"patch": data.decode(errors="replace")})
    elif sys.stdout.isatty():
        say(data.decode(errors="replace").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(data)
