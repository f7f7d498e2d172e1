"""`jevbox flow`: check, draw and run workflows, and send events to their instances."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import click

from harness.cli.options import (
    backend_option,
    image_option,
    json_option,
    model_option,
    run_argument,
)
from harness.cli.output import emit, line, note, say
from harness.eventlog import open_store
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Moved, Record
from harness.eventlog.store import EventStore, RunRow
from harness.flow.state import FINISHED, FLOW_RUN, WAITING, FlowState
from harness.insight import tracing
from harness.insight.event_text import progress
from sandbox.errors import InputError, JevboxError

if TYPE_CHECKING:
    from harness.flow.json_input import Entry
    from harness.flow.resources import Supervisor

Overview = dict[str, Any]

_SEVERITY = (130, 2, 3, 4, 0)  # of many instances' exit codes, the first of these is given


@click.group()
def flow() -> None:
    """Check, draw and run workflows: a model judges, and a state machine decides."""


@flow.command()
@click.argument("file", metavar="FLOW")
@json_option
def check(file: str, as_json: bool) -> None:
    """Find unreachable states, dead ends, missing deadlines and routes, and unknown names."""
    from harness.flow.loading import read_flow

    draft = read_flow(file)
    if as_json:
        emit({"flow": draft.flow.name, "ok": not draft.problems, "problems": draft.problems})
    else:
        size = f"{len(draft.flow.states)} states, {len(draft.flow.routes)} routes"
        say("\n".join(draft.problems) or f"{draft.flow.name}: {size}, no problems.")
    sys.exit(2 if draft.problems else 0)


@flow.command()
@click.argument("file", metavar="[FLOW]", default="agent")
def graph(file: str) -> None:
    """Draw a flow as Mermaid. With no FLOW, or `agent`, draw the built-in agent machine."""
    from harness.machine.agent import AGENT
    from harness.machine.diagram import mermaid

    if file == "agent":
        return say(mermaid(AGENT))
    from harness.flow.loading import read_flow

    return say(mermaid(read_flow(file).flow.machine))


@flow.command()
def schema() -> None:
    """Print the JSON Schema of a flow file, for editors."""
    from harness.flow.spec import FlowSpec

    emit(FlowSpec.model_json_schema())


@flow.command()
@click.argument("file", metavar="FLOW")
@click.option("--input", "source", type=click.File("rb"), help="JSON or JSON lines; - is stdin.")
@click.option("--jobs", "-j", type=click.IntRange(1, 256), default=16, help="Instances at once.")
@click.option("--workspace", metavar="FOLDER", help="The checkout that actions work on.")
@click.option("--policy", help="A policy file or a preset, for actions.")
@image_option
@backend_option
@model_option
@json_option
def run(file: str, source: BinaryIO | None, jobs: int, as_json: bool, **flags: Any) -> None:
    """Start an instance for each input, and take it as far as it goes."""
    from harness.flow import json_input
    from harness.flow.instances import start
    from harness.flow.loading import load_flow
    from harness.flow.resources import FlowResources
    from harness.task.loading import Flags

    loaded = load_flow(file, Flags(**flags))
    content = source.read(json_input.MAX_FILE + 1) if source else b"{}"
    entries = json_input.entries(content, str(getattr(source, "name", "stdin")))
    if loaded.questions and not loaded.model:
        note("No model is set, so every question takes its `unusable` route.")
    alone, resources = entries[0].number is None, FlowResources(loaded)
    with _supervised(verbose=alone) as supervisor:
        begin = partial(start, open_store(), loaded, resources=resources, supervisor=supervisor)
        if alone:
            _conclude(begin(entries[0].value()), as_json)
        _run_many(entries, begin, supervisor, jobs, as_json)


@flow.command()
@run_argument
@click.argument("event", required=False)
@click.option("--data", "written", metavar="JSON", help="The event's fields.")
@click.option("--id", "event_id", help="An event with an id that was seen before does nothing.")
@click.option("--text", help="Free text. With no EVENT, the sensor says which event it is.")
@json_option
def send(
    name: str,
    event: str | None,
    written: str | None,
    event_id: str | None,
    text: str | None,
    as_json: bool,
) -> None:
    """Send an event to an instance, and take it as far as it then goes."""
    from harness.flow import instances, json_input

    fields = None if written is None else json_input.parse(written.encode(errors="surrogateescape"))
    with _supervised(verbose=True) as supervisor:
        shown = instances.send(
            open_store(), name, event, fields, supervisor, id=event_id, text=text
        )
    if shown["event"]["repeated"]:
        note("That id was seen before, so the event was not delivered again.")
    elif shown["event"]["fate"] == "queued":
        note("The event is queued. The instance takes it when it next rests.")
    _conclude(shown, as_json)


@flow.command()
@run_argument
@json_option
def resume(name: str, as_json: bool) -> None:
    """Continue an instance that was killed or cancelled, or whose deadline has passed."""
    from harness.flow import instances

    with _supervised(verbose=True) as supervisor:
        _conclude(instances.resume(open_store(), name, supervisor), as_json)


def fire_deadline(store: EventStore, name: str) -> RunRow:
    """Find a run. If it is an instance that waits past its deadline, fire that first."""
    run = store.find(name)
    if run.kind == FLOW_RUN.kind and run.outcome == WAITING:  # a killed one would redo its work
        due = FLOW_RUN.replay(store, run).due
        if due and due <= time.time() and not store.is_live(run.id):
            from harness.flow import instances
            from harness.flow.resources import Supervisor

            instances.wake(store, run, Supervisor(tracing.attach))
    return store.find(run.id)


@contextmanager
def _supervised(verbose: bool) -> Iterator["Supervisor"]:
    """A supervisor that traces every run, may show each instance, and obeys Ctrl-C."""
    from harness.cli.foreground import cancelling
    from harness.flow.resources import Supervisor

    def observe(log: Log[Any]) -> None:
        tracing.attach(log)
        if verbose and log.run.kind == FLOW_RUN.kind:
            click.get_current_context().meta["run_id"] = log.run.id
            log.listeners.append(_show)

    supervisor = Supervisor(observe)
    with cancelling(supervisor.stop):
        yield supervisor


def _show(record: Record, state: FlowState) -> None:
    # The first column already shows each move.
    if not isinstance(record.event, Moved) and (text := progress(record.event, state)):
        note(f"{state.phase:<14} {record.event.kind:<14} {line(text, 160)}")


def _run_many(
    entries: list["Entry"],
    begin: Callable[[object], Overview],
    supervisor: "Supervisor",
    jobs: int,
    as_json: bool,
) -> NoReturn:
    from concurrent.futures import ThreadPoolExecutor

    def one(entry: "Entry") -> Overview:
        failed: Overview = {"line": entry.number, "run_id": None, "state": None, "path": []}
        if supervisor.stopping:
            return failed | {"outcome": "cancelled", "reason": "It was not started."}
        try:
            return {"line": entry.number} | begin(entry.value())
        except JevboxError as error:
            outcome = Outcome.INVALID if isinstance(error, InputError) else Outcome.ERROR
            return failed | {"outcome": outcome, "reason": str(error)}

    tally: Counter[str] = Counter()
    codes, unjudged, why = set(), 0, ""
    with ThreadPoolExecutor(jobs) as pool:
        try:
            for shown in pool.map(one, entries):
                tally[shown["state"] or shown["outcome"]] += 1
                codes.add(_exit_code(shown))
                if shown.get("unusable"):
                    unjudged, why = unjudged + 1, line(shown["why_unusable"], 400)
                if as_json:
                    emit(shown)
                else:
                    say(_row(shown))
        finally:
            supervisor.stop()  # if stdout was closed, the rest must not run unseen
    note(", ".join(f"{count} {state}" for state, count in tally.most_common()))
    if unjudged:
        note(f"The model was unusable for {unjudged} of them, last for {why}")
    sys.exit(min(codes, key=_SEVERITY.index))


def _row(shown: Overview) -> str:
    how = line(shown["reason"], 400) or " -> ".join(shown["path"])
    remark = "  (model unusable)" if shown.get("unusable") else ""
    return f"{shown['line']:>5}  {shown['run_id'] or shown['outcome']:<12}  {how}{remark}"


def _conclude(shown: Overview, as_json: bool) -> NoReturn:
    lines = [f"{shown['outcome'] or 'working'}: {shown['state']}. {shown['reason']}".strip()]
    lines.append(f"  run {shown['run_id']}: {' -> '.join(shown['path'])}")
    if shown["unusable"]:
        lines.append(f"  the model was unusable for {line(shown['why_unusable'], 400)}")
    if shown["reason"]:
        lines.append(f"  next: jevbox flow resume {shown['run_id']}")
    elif shown["outcome"] == WAITING and shown["accepts"]:
        sends = (f"jevbox flow send {shown['run_id']} {event}" for event in shown["accepts"])
        lines.append("  next: " + "\n    or: ".join(sends))
    if as_json:
        emit(shown)
    (note if as_json else say)("\n".join(lines))
    sys.exit(_exit_code(shown))


def _exit_code(shown: Overview) -> int:
    outcome = shown["outcome"] or Outcome.WAITING  # another process is still working on it
    return 0 if outcome == FINISHED else Outcome(outcome).exit_code
