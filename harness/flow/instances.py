"""Starting instances, and reaching them later from any process."""

import logging
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from harness.eventlog.log import Log
from harness.eventlog.record import encode
from harness.eventlog.store import Busy, EventStore, RunRow
from harness.eventlog.threads import in_background
from harness.flow import events as ev
from harness.flow import json_input
from harness.flow.definition import SENSOR, Flow
from harness.flow.interpreter import Interpreter
from harness.flow.mailbox import NOW, Alarms, Inbox
from harness.flow.resources import FlowResources, Supervisor
from harness.flow.state import FINISHED, FLOW_RUN, WAITING, FlowState
from sandbox.errors import InputError
from sandbox.secrets import Redactor

MAX_ID = 200
MAX_TEXT = 100_000
WAKERS = 16  # instances that one call of `fire_due` works on at once
RETRY_ALARM = 60  # seconds, after an instance could not be woken
_UNSUPERVISED = Supervisor()


def start(
    store: EventStore,
    flow: Flow,
    input: object,
    resources: FlowResources | None = None,
    supervisor: Supervisor = _UNSUPERVISED,
) -> dict[str, Any]:
    """Make an instance and take it as far as it goes. Input that does not fit makes none."""
    first = ev.FlowStarted(flow, json_input.checked(flow.input, input, "The input"))
    resources, run = resources or FlowResources(flow), RunRow.new(FLOW_RUN.kind, flow.name)
    return _work(Log(store, FLOW_RUN, run, first), supervisor, resources=resources).overview()


def send(
    store: EventStore,
    name: str,
    event: str | None,
    data: object = None,
    supervisor: Supervisor = _UNSUPERVISED,
    *,
    id: str | None = None,
    text: str | None = None,
) -> dict[str, Any]:
    """Deliver an event, or with no `event` a text for the sensor. A repeated `id` does nothing.

    If another process is working on the instance, the event is left for it.
    """
    run = store.find(name)
    received = _received(FLOW_RUN.replay(store, run).flow, event, data, id, text)
    earlier = _earlier(store, run, received.key) if id else None
    if earlier is None:
        Inbox(store, run.id).put(received)
    elif encode(earlier) != Redactor().scrub(encode(replace(received, sent=earlier.sent))):
        raise InputError(f"The id {received.id} was already used for another event.")
    state = wake(store, run, supervisor)
    shown = (state or FLOW_RUN.replay(store, run)).overview()
    return shown | {"event": _delivery(store, run, received, repeated=earlier is not None)}


def resume(store: EventStore, name: str, supervisor: Supervisor = _UNSUPERVISED) -> dict[str, Any]:
    """Continue an instance that was killed, cancelled or halted."""
    log = Log(store, FLOW_RUN, store.find(name))
    return _work(log, supervisor, cut_short=log.state.outcome not in (FINISHED, WAITING)).overview()


def cancel(store: EventStore, name: str) -> dict[str, Any]:
    """Stop an instance. Until it is resumed, events are kept and no deadline fires."""
    from harness.runs.control import ask_to_stop

    run = store.find(name)
    ask_to_stop(store, run.id)
    with closing(Log(store, FLOW_RUN, run)) as log:
        if log.state.outcome == FINISHED:
            raise InputError(f"Run {run.id} has already ended, in {log.state.phase}.")
        if not log.state.halted:
            log.record(ev.Halted("cancelled", "Cancelled."))
        return log.state.overview()


def fire_due(store: EventStore, supervisor: Supervisor = _UNSUPERVISED, patience: float = 5) -> int:
    """Wake each instance that is past its deadline, or whose process died. Returns how many.

    Work that outlasts `patience` continues in the background, and holds up no other deadline.
    """
    due = [alarm for alarm in Alarms(store).due() if not store.is_live(alarm[1])]
    shares = (due[n::WAKERS] for n in range(min(WAKERS, len(due))))
    waking = [in_background(partial(_wake_due, store, share, supervisor)) for share in shares]
    wait(waking, patience)
    return len({run_id for _, run_id in due})


def _wake_due(store: EventStore, due: Sequence[tuple[float, str]], supervisor: Supervisor) -> None:
    alarms = Alarms(store)
    for when, run_id in due:
        try:
            stale = not store.folder(run_id).exists()  # `gc` removed it
            if not stale and (state := wake(store, store.find(run_id), supervisor)):
                stale = when not in (NOW, state.due)
            if stale:
                alarms.clear(run_id, when)
        except Exception as error:
            logging.getLogger(__name__).warning("Run %s could not continue: %s", run_id, error)
            with suppress(Exception):
                alarms.set(run_id, time.time() + RETRY_ALARM)
                alarms.clear(run_id, when)


def wake(store: EventStore, run: RunRow, supervisor: Supervisor) -> FlowState | None:
    """Work on an instance and return its state, or None if another process is working on it."""
    try:
        log = Log(store, FLOW_RUN, run)
    except Busy:
        return None
    return _work(log, supervisor, cut_short=log.state.outcome is None)


def _work(
    log: Log[FlowState],
    supervisor: Supervisor,
    cut_short: bool = False,
    resources: FlowResources | None = None,
) -> FlowState:
    """Take the instance as far as it goes, update its alarms, and close its log."""
    store, run, alarms = log.store, log.run, Alarms(log.store)
    with closing(log):
        before = log.state.due
        alarms.set(run.id, NOW)
        resources = resources or FlowResources(log.state.flow)
        if cut_short:
            log.record(ev.Continued())
        Interpreter(log, resources, supervisor).run()
        after = None if log.state.halted else log.state.due
        alarms.set(run.id, after)
        for stale in {NOW, before} - {after}:
            alarms.clear(run.id, stale)
    # A sender that found the lock held just now is relying on this look.
    return (wake(store, run, supervisor) if Inbox(store, run.id) else None) or log.state


def _received(
    flow: Flow, event: str | None, data: object, id: str | None, text: str | None
) -> ev.Received:
    if id is not None and not (0 < len(id) <= MAX_ID and id.isprintable()):
        raise InputError(f"An event's id must be 1 to {MAX_ID} printable characters.")
    if text is not None and len(text) > MAX_TEXT:
        raise InputError(f"The text is longer than the limit of {MAX_TEXT:,} characters.")
    names = f"Its events: {', '.join(flow.events) or 'none'}."
    if event is not None and event not in flow.events:
        raise InputError(f"The flow {flow.name} has no event {event!r:.100}. {names}")
    only_text = text and text.strip() and not data
    if event is None and not (only_text and SENSOR in flow.questions):
        can = ", or give only a text for its sensor" if SENSOR in flow.questions else ""
        raise InputError(f"Name an event of the flow {flow.name}{can}. {names}")
    schema = flow.events[event].schema if event else {"properties": {}}
    if event and flow.events[event].needs_data and data in (None, {}):
        fields = ", ".join(schema["properties"])
        raise InputError(f"The event {event} needs data, as a JSON object. Its fields: {fields}.")
    fitting = json_input.checked(schema, {} if data is None else data, "The event's data")
    text = text and text.encode(errors="replace").decode()
    return ev.Received(id or secrets.token_hex(8), event, fitting, text, time.time())


def _earlier(store: EventStore, run: RunRow, key: str) -> ev.Received | None:
    if queued := Inbox(store, run.id).find(key):
        return queued
    record = store.record_with_key(run, key)
    return record.event if record and isinstance(record.event, ev.Received) else None


def _delivery(store: EventStore, run: RunRow, event: ev.Received, repeated: bool) -> dict[str, Any]:
    fate = {"id": event.id, "repeated": repeated, "fate": "queued", "reason": ""}
    for record in store.records(run, kinds=[ev.Taken.kind, ev.Unheeded.kind]):
        if isinstance(record.event, ev.Taken | ev.Unheeded) and record.event.id == event.key:
            reason = record.event.reason if isinstance(record.event, ev.Unheeded) else ""
            return fate | {"fate": record.event.kind, "reason": reason}
    return fate
