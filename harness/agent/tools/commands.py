"""The tools that run something in the container."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from pydantic import Field

from harness.agent.tools import background, paging, text
from harness.agent.tools.files import is_faithful
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import LeftOut, Status, View
from harness.eventlog.progress import Tail
from harness.verify.execution.rebuild_extensions import Unbuilt, rebuild
from harness.verify.feedback import told
from sandbox import CommandResult
from sandbox.box.background import WAIT
from sandbox.document import Strict
from sandbox.errors import FileError, InputError, Refused
from sandbox.wording import some

_REVERTED = 10  # files that are named
CAPTURED = 8 << 20  # bytes of each stream. Most of a progress bar's are never shown
_BUFFERED = "If output is missing, the program may have buffered it: try `stdbuf -oL`"


class Command(Strict):
    command: str = Field(min_length=1)
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="seconds")
    background: bool | None = Field(None, description="keep it running, as for a server")


class Nothing(Strict):
    pass


def run_command(context: ToolContext, args: Command) -> Output:
    state, box = context.state, context.box
    approved = state.approved == state.pending[0].id
    if args.background:
        wait = min(args.timeout or WAIT, state.deadline or 0)
        started = box.start_background(
            args.command, step=state.step_id, approved=approved, wait=wait
        )
        return background.started(context, started)
    if args.command in state.cached:
        return Output("Skipped: it already succeeded on these same files.", Status.SKIPPED)
    before, unbuilt = box.snapshot, rebuild(box, (state.deadline or 0) / 2)
    run = partial(
        box.run,
        args.command,
        step=state.step_id,
        approved=approved,
        timeout=state.deadline or 0,
        max_output=CAPTURED,
        on_output=Tail(context.call),
    )
    known = set(box.left_out)  # what the tests left, too, which is no news to anyone
    result = context.run_command(run)
    status = _status(result)
    made = [path for path in box.left_out if path not in known]
    left_out = LeftOut.of({*made, *set(state.left_out).intersection(box.left_out)})
    shown = report(context, result, made) + _remark(context, unbuilt)
    if result.timed_out and not state.task.one_action:
        shown += f"\n[{_BUFFERED}]"
    if result.left_running and not state.task.one_action:
        shown += f"\n{background.how_to_keep(state)}"
    return Output(
        shown,
        status,
        events=(left_out,) if left_out.paths != state.left_out else (),
        seen=_catted(context, args.command, result, shown),
        exit_code=result.exit_code,
        problem="; ".join(problems(result)),
        reverted={undone.path: undone.reason for undone in result.reverted[:_REVERTED]},
        cacheable=status is Status.OK
        and box.snapshot == before
        and not box.background
        and box.policy.cacheable(args.command),
    )


def run_tests(context: ToolContext, _: Nothing) -> Output:
    if not context.tester.command:
        raise InputError("The task has no `verify`, and the project's test command is not known.")
    tested = context.tester.in_progress(context.call)
    status = Status.OK if tested.passed else Status.FAILED
    shown = told(tested, context.state.before, context.budget.output)
    if context.box.background:
        shown += "\n[background commands ran beside these tests. Verification will have none]"
    return Output(shown, status, events=(tested,), exit_code=tested.report.exit_code)


def report(context: ToolContext, result: CommandResult, left_out: Sequence[str] = ()) -> str:
    """A command's output, then whatever else the model needs to know about it."""
    lines = [paging.printed(context, [result.stdout, result.stderr])]
    if left_out:
        lines.append(f"[not in the patch, as ignored, scratch or empty: {some(left_out)}]")
    lines += [f"[{problem}]" for problem in problems(result)]
    return "\n".join(filter(None, lines)) or "[no output]"


def problems(result: CommandResult) -> Iterator[str]:
    if result.timed_out:
        yield f"timed out, and was killed after {result.seconds:.0f} s"
    elif result.interrupted:
        yield "interrupted, and was killed"
    elif result.exit_code:
        yield f"exit code {result.exit_code}"
    if result.limit:
        yield result.limit
    yield from (f"reverted {each.path}: {each.reason}" for each in result.reverted[:_REVERTED])
    if len(result.reverted) > _REVERTED:
        yield f"and {len(result.reverted) - _REVERTED} more were reverted"


def _remark(context: ToolContext, unbuilt: Unbuilt | None) -> str:
    if not unbuilt:
        return ""
    return f"\n[not rebuilt: {paging.cut(context, unbuilt.reason, context.budget.output // 4)}]"


def _status(result: CommandResult) -> Status:
    if result.timed_out:
        return Status.TIMED_OUT
    return Status.FAILED if result.exit_code or result.reverted else Status.OK


def _catted(
    context: ToolContext, command: str, result: CommandResult, shown: str
) -> dict[str, View]:
    """The files that a `cat` printed in full. The model has seen those as well as by read_file."""
    if "cat" not in command or len(result.stdout + result.stderr) > context.budget.output:
        return {}
    seen = {}
    for program, *operands in context.box.policy.check_command(command).commands:
        for path in operands if program == "cat" else ():
            with suppress(FileError, Refused):
                file = context.box.read_file(path)
                if file.data in result.raw_stdout:
                    content = text.readable(file.data)
                    whole = content.rstrip("\n") in shown and is_faithful(content, context.redactor)
                    seen[file.path] = View(file.sha256, whole)
    return seen
