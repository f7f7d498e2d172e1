"""The tools with which the model reports and asks. It never sets a status itself."""

from pydantic import Field

from harness.agent.tools import background
from harness.agent.tools.commands import CAPTURED, report
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import Decided, Status, StepDone
from harness.task.definition import Step
from sandbox.document import Strict
from sandbox.errors import InputError


class Decision(Strict):
    decision: str = Field(max_length=1000)
    reason: str = Field("", max_length=2000)
    confidence: float | None = Field(None, ge=0, le=1)
    rejected: tuple[str, ...] = Field((), max_length=20, description="options not taken")


class Summary(Strict):
    summary: str = ""


class Reason(Strict):
    reason: str = ""


def record_decision(context: ToolContext, args: Decision) -> Output:
    event = Decided(
        args.decision, args.reason, args.confidence, args.rejected, context.state.step_id
    )
    return Output("Recorded.", events=(event,))


def complete_step(context: ToolContext, args: Summary) -> Output:
    if (step := context.state.step) is None:
        raise InputError("No step is open. Call finish when the goal is met.")
    return check_step(context, step, args.summary)


def check_step(context: ToolContext, step: Step, summary: str) -> Output:
    box, snapshot = context.box, context.box.snapshot
    stopped = ""
    if step.check:
        stopped = background.stop_all(box)  # or one could answer in place of the code
        box.reset_services()
        result = box.run_trusted(
            context.redactor.restore(step.check),
            timeout=context.state.task.suite_timeout,
            max_output=CAPTURED,
        )
        if box.snapshot != snapshot:
            box.restore(snapshot)
        if result.exit_code or result.timed_out:
            why = f"Step {step.id} ({step.name}) is not done: `{step.check}` failed."
            return Output(f"{why}\n{report(context, result)}{stopped}", Status.FAILED)
    known = {path: sha for done in context.state.done for path, sha in done.artifacts.items()}
    hashes = {path: entry.sha256 if entry else None for path, entry in snapshot.items()}
    artifacts = {path: sha for path, sha in hashes.items() if known.get(path, "") != sha}
    done = StepDone(step.id, summary, artifacts)
    return Output(f"Step {step.id} is done.{stopped}", events=(done,))


def give_up(_: ToolContext, args: Reason) -> Output:
    return Output(f"Gave up: {args.reason or 'no reason given'}")


def finish(_: ToolContext, __: Summary) -> Output:
    raise InputError("`finish` is carried out by the COMPLETING state.")
