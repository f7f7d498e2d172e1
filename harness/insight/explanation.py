"""Why a run is where it is, and what would move it on. Worked out from its log alone."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.eventlog.events import Hooked, Status
from harness.eventlog.state import RunState
from harness.flow.definition import STAY, TIMEOUT
from harness.flow.state import FlowState
from harness.insight.advice import approving, caveats, next_step
from harness.insight.event_text import as_json
from harness.insight.formatting import duration, headline
from harness.insight.replay import AnyState, awaits_its_agent, is_call, question
from harness.machine.agent import AGENT, MAX_FAILURES, Phase, Signal
from sandbox.wording import some, trim

_WHEN: dict[str, str] = {
    Signal.START: "it is started",
    Signal.THINK: "nothing else is due",
    Signal.REPLIED: "a reply comes",
    Signal.PARSE: "an action is due",
    Signal.ALLOWED: "the action is allowed",
    Signal.REFUSED: "the action is refused or malformed",
    Signal.ACTED: "the action ends or times out",
    Signal.VERIFY: "the action is finish",
    Signal.PASSED: "the checks pass",
    Signal.REJECTED: "a check fails",
}
_LISTED = 5
_SUMMARY = 1500  # characters; an agent's is all that it printed


@dataclass(frozen=True)
class Explanation:
    why: tuple[str, ...]  # the first sentence stands alone
    moves: tuple[str, ...]  # commands are in backticks


def explain(state: AnyState, live: bool, calls: Sequence[Hooked] = ()) -> Explanation:
    """`calls` are those of an agent in the sandbox."""
    if isinstance(state, FlowState):
        return Explanation(tuple(_flow_cause(state, live)), tuple(_flow_moves(state, live)))
    why = (*_cause(state, live), *_calls(state, calls), *_evidence(state))
    return Explanation(why, tuple(_moves(state, live)))


def doing(state: AnyState) -> str:
    """What a working run is busy with."""
    if isinstance(state, FlowState):
        if work := state.began or state.node.work:
            return f"Asking the model: {work}" if state.node.ask else f"Carrying out {work}"
        if state.background:
            return f"Waiting for the model's verdict on {', '.join(state.background)}"
        return "Taking its next event"
    if state.phase == Phase.ACTING and (agent := state.task.agent):
        if asked := state.approval:
            return f"{agent.name} is waiting for an answer: {headline(asked.action)}"
        return f"{agent.name} is working"
    if state.phase == Phase.ACTING and state.pending:
        return f"Carrying out {headline(state.pending[0])}"
    driver = "the model" if state.task.driver == "model" else "its outside agent"
    return {
        "IDLE": "Not started yet",
        "STARTING": "Preparing the sandbox",
        "THINKING": f"Waiting for {driver}",
        "PARSING": "Judging the next action against the policy",
        "COMPLETING": "Checking the work",
    }.get(state.phase, "Choosing what is due")


def _cause(state: RunState, live: bool) -> Iterator[str]:
    if asked := question(state, live):
        yield f"It needs a person's approval: {headline(asked.action)}"
        yield f"{asked.reason} Rule: {asked.rule}" if asked.rule else asked.reason
    elif state.outcome:
        yield state.reason
    elif awaits_its_agent(state):
        yield "Waiting for its outside agent."
    elif live:
        yield f"{doing(state)}."
    else:
        yield f"No process is working on it: the last one ended in {state.phase}, with no result."
        if state.approval:
            yield f"Its question can no longer be answered: {headline(state.approval.action)}"


def _calls(state: RunState, calls: Sequence[Hooked]) -> Iterator[str]:
    judged = [call for call in calls if is_call(call)]
    if judged and not (state.outcome or state.approval):
        yield f"Its latest call: {headline(judged[-1].action)}"
    if refused := [call for call in judged if call.status == Status.REFUSED]:
        last = f"{headline(refused[-1].action)}: {refused[-1].problem}"
        yield f"Refused: {len(refused)} of its {len(judged)} calls, most lately {last}"
    if reverted := list(dict.fromkeys(path for call in calls for path in call.reverted)):
        yield f"Changes that the policy forbids were undone: {some(reverted, _LISTED)}."


def _evidence(state: RunState) -> Iterator[str]:
    if step := state.step:
        done = f"{len(state.done)} of {len(state.task.plan)} steps are done"
        yield f"It is on step {step.id}, {step.name}; {done}."
    yield from map(str, state.findings)
    if state.outcome and state.outcome.finishes:
        if said := trim(state.summary, _SUMMARY):
            yield f"The {'agent' if state.task.agent else 'model'}'s summary: {said}"
    elif not state.approval:
        yield from _troubles(state)
    if state.blocked:
        yield f"Refused connections: {some(state.blocked, _LISTED)}."
    yield from (f"{text[0].upper()}{text[1:]}." for text in caveats(state, _LISTED))
    if state.outcome and state.snapshot and not state.approval:
        yield f"Its patch is {'in the checkout' if state.applied else 'kept, and not applied'}."


def _troubles(state: RunState) -> Iterator[str]:
    results = [result for turn in state.recent for result in turn.results]
    if refused := [result for result in results if result.status == Status.REFUSED]:
        last = f"{headline(refused[-1].action)}: {refused[-1].problem}"
        yield f"Refused: {len(refused)} of its last {len(results)} actions, most lately {last}"
    if results and not results[-1].ok and results[-1].status != Status.REFUSED:
        last = f"{headline(results[-1].action)}, ended as {results[-1].status}"
        yield f"Its last action, {last}: {results[-1].problem}"
    tested = state.checked or (None if state.snapshot else state.before)
    if tested and not tested.passed:
        why = some(tested.report.failing, _LISTED) or " ".join(tested.reasons)
        yield f"The tests fail on its files ({tested.report.summary}). {why}".strip()
    if state.circling > 1:
        yield f"Its last {state.circling} actions gave nothing new, or undid one another."
    if state.malformed:
        yield f"Malformed replies in a row: {state.malformed}; {MAX_FAILURES} end the attempt."
    if state.failures:
        yield f"Faults in a row: {state.failures}; {MAX_FAILURES} end the run."


def _moves(state: RunState, live: bool) -> Iterator[str]:
    run = state.run_id
    agent = state.task.agent
    if question(state, live):
        yield f"`{approving(state)}` allows it, and the run continues."
        told = "the agent" if agent else "the model"
        yield f"`jevbox reject {run} --reason WHY` tells {told} no."
    elif agent and live and state.phase == Phase.ACTING:
        yield f"Its patch is checked when {agent.name} ends."
        yield f"`jevbox diff {run}` shows its edits so far, and `jevbox cancel {run}` stops it."
    elif not state.outcome and (live or awaits_its_agent(state)):
        own = (way for way in AGENT.leaving(state.phase) if way.source == state.phase)
        ways = [f"{way.target} when {_WHEN[way.signal]}" for way in own if way.signal in _WHEN]
        yield f"{'; '.join(ways)}."
        if deadline := state.deadline:
            yield f"The harness steps in after {duration(deadline)} in {state.phase}."
    elif step := next_step(state):
        yield step.text(quote="`", gap=" ")
    if state.blocked:
        yield f"`jevbox policy suggest {run}` says which hosts to add to the policy."


def _flow_cause(state: FlowState, live: bool) -> Iterator[str]:
    move, node = state.last_move, state.node
    cause = f"{move.source} got `{move.signal}`" if move else "the flow starts there"
    yield f"It is in {state.phase} because {cause}."
    yield f"Path: {' -> '.join(state.path)}"
    yield from (f"{name}: {as_json(result)}" for name, result in state.results.items())
    if state.unusable:
        yield f"The model was unusable for {state.why_unusable}"
    if state.halted:
        yield state.halted.reason
    elif node.work:
        yield f"Its work is `{node.work}`."
    elif node.final:
        yield f"{state.phase} is final."
    yield from (f"The model's verdict on `{name}` is still to come." for name in state.background)
    if state.unheeded:
        yield f"Events recorded but not taken: {state.unheeded}."
    if not (state.outcome or live):
        yield "No process is working on it."


def _flow_moves(state: FlowState, live: bool) -> Iterator[str]:
    if state.halted or not (state.outcome or live):
        yield f"`jevbox flow resume {state.run_id}` continues its work."
    for route in state.flow.leaving(state.phase):
        if route.target == STAY:
            continue
        effect = f"moves it to {route.target}" + (f" if {route.guard}" if route.guard else "")
        if route.signal in state.flow.events:
            data = " --data JSON" if state.flow.events[route.signal].needs_data else ""
            yield f"`jevbox flow send {state.run_id} {route.signal}{data}` {effect}."
        elif route.signal == TIMEOUT and state.due:
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(state.due))
            yield f"The deadline, {when}, {effect}."
