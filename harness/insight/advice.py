"""What a person should know of an agent run that has stopped, and which command to type next."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.insight.replay import question
from harness.machine.agent import Phase
from harness.task.definition import Agent
from sandbox.wording import some

_OWN_COMMANDS = ("claude", "codex", "shell")


@dataclass(frozen=True)
class NextStep:
    commands: tuple[str, ...]  # to be typed in this order
    remark: str = ""  # says when `other` is wanted
    other: str = ""
    follow_up: str = ""  # gives an agent more to do

    def text(self, quote: str = "", gap: str = "   ") -> str:
        first = ", then ".join(f"{quote}{command}{quote}" for command in self.commands)
        others = ((self.remark, self.other), ("to follow up", self.follow_up))
        asides = "; ".join(f"{when}: {quote}{other}{quote}" for when, other in others if other)
        return f"{first}{gap}({asides})" if asides else first


def next_step(state: RunState, live: bool = False) -> NextStep | None:
    """The commands that a person would most likely type now."""
    run = state.run_id
    if question(state, live):
        return NextStep((approving(state),), "or", f"jevbox reject {run} --reason WHY")
    step = _for_patch(state)
    if not (state.task.agent and _has_had_its_say(state)):
        return step
    follow_up = f"jevbox {_command_of(state.task.agent)} --continue {run}"
    return replace(step, follow_up=follow_up) if step else NextStep((follow_up,))


def _has_had_its_say(state: RunState) -> bool:
    """Whether an agent ended by itself, and was not cut off."""
    if state.outcome == Outcome.FAILED:
        return state.phase == Phase.FINISHED or not _ran_out(state)
    return bool(state.outcome and state.outcome.finishes)


def _ran_out(state: RunState) -> bool:
    return state.stopped_by_batch or bool(state.spent(state.task.budget))


def _exited_with_an_error(state: RunState) -> bool:
    """As after a wrong key or a provider's outage, when the same request is worth another try."""
    return any(result.exit_code and not result.ok for result in state.latest_results[-1:])


def _command_of(agent: Agent) -> str:
    source = agent.profile.get("source")
    if agent.name in _OWN_COMMANDS and not source:
        return agent.name
    return f"agent {shlex.quote(source or agent.name)}"


def _for_patch(state: RunState) -> NextStep | None:
    diff, apply, resume = (f"jevbox {verb} {state.run_id}" for verb in ("diff", "apply", "resume"))
    if state.applied:
        return NextStep((diff,), "to take it out", f"{apply} --undo")
    stranded = not state.can_resume or (state.input_gone and state.needs_input)
    if (state.outcome and state.outcome.finishes) or stranded:
        return NextStep((diff, apply)) if state.snapshot else None
    if state.outcome == Outcome.CONFLICT and state.task.one_action:
        return NextStep((diff,), "once the checkout no longer clashes", resume)
    cut_off = state.task.agent and (_ran_out(state) or _exited_with_an_error(state))
    can_go_on = state.task.driver == "model" or cut_off
    failed = state.outcome == Outcome.FAILED and not can_go_on
    if state.phase == Phase.FINISHED or state.outcome == Outcome.INVALID or failed:
        return NextStep((diff,)) if state.snapshot else None
    resume = " ".join([resume, *_larger_budgets(state)])
    if state.partial and state.snapshot and state.task.one_action:
        return NextStep((diff, apply), "or, to run the command again from its start", resume)
    return NextStep((resume,))


def approving(state: RunState) -> str:
    """An agent's question can time out and give way to another, so the command names it."""
    asked = state.approval if state.task.agent else None
    return f"jevbox approve {state.run_id}" + (f" --action {asked.action.id}" if asked else "")


def caveats(state: RunState, listed: int = 10) -> Iterator[str]:
    """What the outcome alone does not say about the patch and its tests."""
    if state.partial and state.resting:
        who = "agent" if state.task.agent else "command"
        yield f"the patch has what the stopped {who} had edited so far, not verified"
    # A model's run continues from the second try, but a command's edits are all that it is for.
    for seq in state.set_aside if state.task.one_action else ():
        yield f"the edits of an earlier try: jevbox diff {state.run_id} --at {seq}"
    if state.still_red:
        yield f"old failures, left as they are: {some(state.still_red, listed)}"
    if state.verification and state.verification.edited_tests:
        yield f"tests that were edited: {some(state.verification.edited_tests, listed)}"
    if state.outcome == Outcome.VERIFIED and state.before and state.before.passed:
        yield "`verify` passed before the patch too"


def _larger_budgets(state: RunState) -> list[str]:
    """A flag for each budget that is spent, without which a resume would stop at once."""
    limits = vars(state.task.budget)
    # Twice the limit, or more if the run went far past it.
    return [
        f"--max-{name} {2 * limits[name] * (used // limits[name]):.12g}"
        for name, used in state.spent(state.task.budget).items()
    ]
