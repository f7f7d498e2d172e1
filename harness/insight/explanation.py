"""Why a run is where it is, and what would move it on. Worked out from its state alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.eventlog.events import Status
from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.flow import lines as flow_lines
from harness.flow.state import FlowState
from harness.insight.event_text import doing
from harness.insight.formatting import duration, headline, next_command, stopped_edits
from harness.insight.replay import AnyState, awaits_its_agent
from harness.machine.agent import AGENT, MAX_FAILURES, Signal
from sandbox.wording import some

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
_COMMAND = re.compile(r"jevbox( [\w.-]+)+")
_LISTED = 5


@dataclass(frozen=True)
class Explanation:
    why: tuple[str, ...]  # the first sentence stands alone
    moves: tuple[str, ...]  # commands are in backticks


def explain(state: AnyState, live: bool) -> Explanation:
    if isinstance(state, FlowState):
        return _explain_flow(state, live)
    return Explanation((*_cause(state, live), *_evidence(state)), tuple(_moves(state, live)))


def _explain_flow(state: FlowState, live: bool) -> Explanation:
    lines = flow_lines.explain(state)
    moves = [line for line in lines if line.startswith(("`jevbox ", "The deadline, "))]
    why = [line for line in lines if line not in moves]
    if not (state.outcome or live):
        why.append("No process is working on it.")
        moves.insert(0, f"`jevbox flow resume {state.run_id}` goes on with its work.")
    return Explanation(tuple(why), tuple(moves))


def _cause(state: RunState, live: bool) -> Iterator[str]:
    if asked := state.approval:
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


def _evidence(state: RunState) -> Iterator[str]:
    if step := state.step:
        done = f"{len(state.done)} of {len(state.task.plan)} steps are done"
        yield f"It is on step {step.id}, {step.name}; {done}."
    yield from map(str, state.findings)
    if state.outcome and state.outcome.finishes:
        if state.summary:
            yield f"The model's summary: {state.summary}"
    elif not state.approval:
        yield from _troubles(state)
    if state.still_red:
        yield f"Old failures, left as they are: {some(state.still_red, _LISTED)}."
    if state.verification and state.verification.edited_tests:
        yield f"The patch edits tests: {some(state.verification.edited_tests, _LISTED)}."
    if state.outcome == Outcome.VERIFIED and state.before and state.before.passed:
        yield "The same check passed before the patch too."
    if state.outcome and state.snapshot and not state.approval:
        yield f"Its patch is {'in the checkout' if state.applied else 'kept, and not applied'}."
    yield from (f"{remark[0].upper()}{remark[1:]}." for remark in stopped_edits(state))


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
    if state.approval:
        yield f"`jevbox approve {run}` runs it, and the run goes on."
        yield f"`jevbox reject {run} --reason WHY` tells the model no."
    elif not state.outcome and (live or awaits_its_agent(state)):
        own = (way for way in AGENT.leaving(state.phase) if way.source == state.phase)
        ways = [f"{way.target} when {_WHEN[way.signal]}" for way in own if way.signal in _WHEN]
        yield f"{'; '.join(ways)}."
        if deadline := state.deadline:
            yield f"The harness steps in after {duration(deadline)} in {state.phase}."
    elif command := next_command(state):
        yield _COMMAND.sub(r"`\g<0>`", " ".join(command.split()))
