"""The tools that run something in the container."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from harness.agent.tools import text
from harness.agent.tools.files import is_faithful
from harness.agent.tools.tool import Output, Use
from harness.eventlog.events import LeftOut, Status, View
from harness.verify import tester
from harness.verify.briefing import told
from harness.verify.rebuilding import Unbuilt, rebuild
from sandbox import CommandResult
from sandbox.box.sandbox import Options
from sandbox.document import Strict
from sandbox.errors import FileError, InputError, Refused
from sandbox.policy.paths import relative
from sandbox.wording import some, trim

_UNSEARCHED = (".git", "node_modules", ".venv", "__pycache__")


class Command(Strict):
    command: str = Field(min_length=1)
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="seconds")


class Search(Strict):
    pattern: str = Field(min_length=1, max_length=10_000)
    path: str = "."


class Nothing(Strict):
    pass


def run_command(use: Use, args: Command) -> Output:
    state, box, tap = use.state, use.box, use.bench.tap
    if args.command in state.cached:
        return Output("Skipped: it already succeeded on these same files.", Status.SKIPPED)
    before, unbuilt = box.snapshot, rebuild(box, (state.deadline or 0) / 2)
    options: Options = {
        "timeout": state.deadline or 0,
        "max_output": use.room.output,
        "on_output": tester.Tail(use.call),
    }
    options.update(tap.options if tap else {})
    approved = state.approved == state.pending[0].id
    known = set(box.left_out)  # what the tests left, too, which is no news to anyone
    result = box.run(args.command, step=state.step_id, approved=approved, **options)
    if tap:
        tap.on_result(result)
    status = _status(result)
    made = [path for path in box.left_out if path not in known]
    left_out = LeftOut.of({*made, *set(state.left_out).intersection(box.left_out)})
    return Output(
        report(result, use.room.output, made) + _remark(unbuilt, use.room.output),
        status,
        events=(left_out,) if left_out.paths != state.left_out else (),
        seen=_catted(use, args.command, result),
        exit_code=result.exit_code,
        cacheable=status is Status.OK
        and box.snapshot == before
        and box.policy.cacheable(args.command),
    )


def search(use: Use, args: Search) -> Output:
    if (path := relative(args.path)) is None:
        raise FileError(f"{args.path} is outside the workspace.")
    skipped = [f"--exclude-dir={name}" for name in _UNSEARCHED]
    argv = ["grep", "-rnHIP", *skipped, "-e", args.pattern, "--", *filter(None, [path])]
    result = use.box.run_trusted(argv, timeout=use.state.deadline or 0, max_output=use.room.output)
    if result.exit_code in (0, 1) and not result.timed_out:
        return Output(result.stdout or "No matches.")
    return Output(report(result, use.room.output), _status(result))


def run_tests(use: Use, _: Nothing) -> Output:
    if not use.bench.test_command:
        raise InputError("The task has no `verify`, and the project's test command is not known.")
    tested = tester.in_progress(use.bench, use.call)
    status = Status.OK if tested.passed else Status.FAILED
    shown = told(tested, use.state.before, use.room.output)
    return Output(shown, status, events=(tested,), exit_code=tested.report.exit_code)


def report(result: CommandResult, limit: int, left_out: Sequence[str] = ()) -> str:
    """A command's output, then whatever else the model needs to know about it."""
    streams = (stream.removesuffix("\n") for stream in (result.stdout, result.stderr) if stream)
    lines = [trim("\n".join(streams), limit + 100)]
    if left_out:
        lines.append(f"[not in the patch, as ignored, scratch or empty: {some(left_out)}]")
    if result.timed_out:
        lines.append(f"[timed out, and was killed after {result.seconds:.0f} s]")
    elif result.interrupted:
        lines.append("[interrupted, and was killed]")
    elif result.exit_code:
        lines.append(f"[exit code {result.exit_code}]")
    if result.limit:
        lines.append(f"[{result.limit}]")
    lines += [f"[reverted {undone.path}: {undone.reason}]" for undone in result.reverted[:10]]
    if len(result.reverted) > 10:
        lines.append(f"[and {len(result.reverted) - 10} more were reverted]")
    return "\n".join(filter(None, lines)) or "[no output]"


def _remark(unbuilt: Unbuilt | None, limit: int) -> str:
    return f"\n[not rebuilt: {trim(unbuilt.reason, limit // 4)}]" if unbuilt else ""


def _status(result: CommandResult) -> Status:
    if result.timed_out:
        return Status.TIMED_OUT
    return Status.FAILED if result.exit_code or result.reverted else Status.OK


def _catted(use: Use, command: str, result: CommandResult) -> dict[str, View]:
    """The files that a `cat` printed in full. The model has seen those as well as by read_file."""
    if (
        "cat" not in command
        or result.truncated
        or len(result.stdout + result.stderr) > use.room.output
    ):
        return {}
    seen = {}
    for program, *operands in use.box.policy.check_command(command).commands:
        for path in operands if program == "cat" else ():
            with suppress(FileError, Refused):
                file = use.box.read_file(path)
                if file.data in result.raw_stdout:
                    whole = is_faithful(text.readable(file.data), use.bench.log.redactor)
                    seen[file.path] = View(file.sha256, whole)
    return seen
