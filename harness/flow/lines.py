"""An instance and its events in words."""

import json
import time

from harness.eventlog.record import Event
from harness.flow import events as ev
from harness.flow.definition import STAY, TIMEOUT
from harness.flow.state import FlowState


def describe(event: Event) -> str | None:
    """None for an event that is not a flow's own."""
    match event:
        case ev.FlowStarted():
            return f"{event.flow.name} in {event.flow.initial}: {_json(event.input)}"
        case ev.Received():
            parts = (event.name or "text", event.data and _json(event.data), event.text)
            return f"{' '.join(str(part) for part in parts if part)} (id {event.id})"
        case ev.Taken():
            return event.signal
        case ev.Sensed():
            return f"the text means {event.signal}"
        case ev.Unheeded():
            return f"{event.signal}: {event.reason}"
        case ev.Consulted():
            return f"{event.name}, as {event.role}"
        case ev.Judged():
            detail = event.problem or (_json(event.answer) if event.answer else "")
            return f"{event.name} {event.outcome}: {detail}".removesuffix(": ")
        case ev.GuardFailed():
            return f"`{event.condition}` did not pass: {event.problem}"
        case ev.ActionBegan():
            return f"{event.name} {_json(event.values)}"
        case ev.ActionEnded():
            return f"{event.name} {event.outcome}: {_json(event.result)}"
        case ev.ActionRefused():
            return event.reason
        case ev.Halted():
            return f"{event.outcome}: {event.reason}"
        case ev.Continued():
            return "going on"
    return None


def explain(state: FlowState) -> list[str]:
    """Why the instance is where it is, and what would move it on."""
    move, node = state.last_move, state.node
    cause = f"{move.source} got `{move.signal}`" if move else "the flow starts there"
    lines = [f"It is in {state.phase} because {cause}.", f"Path: {' -> '.join(state.path)}"]
    lines += [f"{name}: {_json(result)}" for name, result in state.results.items()]
    if state.unusable:
        lines.append(f"The model was unusable for {state.why_unusable}")
    if state.halted:
        lines.append(f"{state.halted.reason} Go on with `jevbox flow resume {state.run_id}`.")
    elif node.works:
        lines.append(f"Its work is `{node.ask or node.do or node.choose}`.")
    elif node.final:
        lines.append(f"{state.phase} is final.")
    lines += [f"The model's verdict on `{name}` is still to come." for name in state.background]
    for route in state.flow.leaving(state.phase):
        if route.target == STAY:
            continue
        effect = f"moves it to {route.target}" + (f" if {route.guard}" if route.guard else "")
        if route.signal in state.flow.events:
            data = " --data JSON" if state.flow.events[route.signal].needs_data else ""
            lines.append(f"`jevbox flow send {state.run_id} {route.signal}{data}` {effect}.")
        elif route.signal == TIMEOUT and state.due:
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(state.due))
            lines.append(f"The deadline, {when}, {effect}.")
    if state.unheeded:
        lines.append(f"Events recorded but not taken: {state.unheeded}.")
    return lines


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
