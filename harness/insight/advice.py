"""What a person should know of an agent run that has stopped, and which command to type next."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.machine.agent import Phase
from sandbox.wording import some


@dataclass(frozen=True)
class NextStep:
    commands: tuple[str, ...]  # to be typed in this order
    remark: str = ""  # says when `other` is wanted
    other: str = ""

    def text(self, quote: str = "", gap: str = "   ") -> str:
        first = ", then ".join(f"{quote}{command}{quote}" for command in self.commands)
        return f"{first}{gap}({self.remark}: {quote}{self.other}{quote})" if self.other else first


def next_step(state: RunState) -> NextStep | None:
    """The commands that a person would most likely type now."""
    run = state.run_id
    diff, apply, resume = (f"jevbox {verb} {run}" for verb in ("diff", "apply", "resume"))
    if state.approval:
        return NextStep((f"jevbox approve {run}",), "or", f"jevbox reject {run} --reason WHY")
    if state.applied:
        return NextStep((diff,), "to take it out", f"{apply} --undo")
    stranded = not state.can_resume or (state.input_gone and state.needs_input)
    if (state.outcome and state.outcome.finishes) or stranded:
        return NextStep((diff, apply)) if state.snapshot else None
    if state.outcome == Outcome.CONFLICT and state.task.one_action:
        return NextStep((diff,), "once the checkout no longer clashes", resume)
    failed = state.task.driver != "model" and state.outcome == Outcome.FAILED
    if state.phase == Phase.FINISHED or state.outcome == Outcome.INVALID or failed:
        return NextStep((diff,)) if state.snapshot else None
    resume = " ".join([resume, *_larger_budgets(state)])
    if state.partial and state.snapshot and state.task.one_action:
        return NextStep((diff, apply), "or, to run the command again from its start", resume)
    return NextStep((resume,))


def caveats(state: RunState, listed: int = 10) -> Iterator[str]:
    """What the outcome alone does not say about the patch and its tests."""
    if state.partial and state.resting:
        yield "the patch has what the stopped command had edited so far, not verified"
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
