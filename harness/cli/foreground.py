"""Running a run in the foreground of a command: signals, approvals and the final summary."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType
from typing import Any, NoReturn

import click

from harness.cli import approval, progress
from harness.cli.output import emit, may_go_unread, note, one_line, plain, say
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.state import RunState
from harness.insight import advice
from harness.insight.formatting import left_out, spending
from harness.runs.run import ActiveRun
from sandbox.wording import some

_SUMMARY_GRACE = 2  # seconds


@contextmanager
def cancelling(cancel: Callable[[], None]) -> Iterator[None]:
    """Call `cancel` on Ctrl-C, SIGTERM or a closed terminal, for a clean stop."""
    names = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    wanted = [s for s in names if s == signal.SIGINT or signal.getsignal(s) != signal.SIG_IGN]
    heard = False

    def hear(*_: object) -> None:
        nonlocal heard
        heard = True
        cancel()

    former = {name: signal.signal(name, hear) for name in wanted}
    try:
        yield
    finally:
        for name, handler in former.items():
            signal.signal(name, _after_summary(handler) if heard else handler)


def _after_summary(handler: Any) -> Callable[[int, FrameType | None], None]:
    """A handler that takes over shortly, so that a second Ctrl-C does not cut the summary off."""
    due = time.monotonic() + _SUMMARY_GRACE

    def wait(name: int, _: FrameType | None) -> None:
        if time.monotonic() >= due:
            signal.signal(name, handler)
            signal.raise_signal(name)

    return wait


def follow(run: ActiveRun, work: Callable[[], object] | None = None, quiet: bool = False) -> Result:
    """Do `work`, then continue until the run rests. On a terminal, approvals are asked for."""
    click.get_current_context().meta.update(run_id=run.id, result=lambda: run.result)
    person = approval.has_person()
    with cancelling(run.request_cancel):
        while True:
            with (
                progress.shown(run, quiet) as view,
                _attended(run, view) if person else nullcontext(),
            ):
                if work:
                    work()
                    work = None
                result = run.run()
            asked = result.state.approval
            if not (asked and result.outcome == Outcome.WAITING and person):
                return result
            approval.ask(run, asked)
            if run.state.resting:
                return run.result


def _attended(run: ActiveRun, view: progress.View) -> AbstractContextManager[object]:
    from harness.cli.terminal.person import Person

    return Person(run, view)


def conclude(
    result: Result,
    as_json: bool,
    extra: Mapping[str, object] | None = None,
    next_step: str | None = None,
) -> NoReturn:
    with may_go_unread(sys.stdout):
        if as_json:
            emit(result.as_json() | dict(extra or {}))
        state = result.state
        if state.task.agent and not (as_json or state.task.interactive) and state.summary:
            say(f"{state.summary.strip()}\n")
        (note if as_json else say)(summary(result, next_step))
    sys.exit(result.outcome.exit_code if result.outcome else 0)


def summary(result: Result, next_step: str | None = None) -> str:
    """How a run ended, in a few lines. `next_step` is for a caller that knows more than the log."""
    state = result.state
    lines = [f"{result.outcome or state.phase}: {state.reason or 'waiting for its agent'}"]
    if files := result.changed_files:
        lines.append(f"  {'applied' if result.applied else 'kept, not applied'}: {some(files)}")
    if state.left_out:
        lines.append(f"  {left_out(state.left_out)}")
    lines += [f"  {one_line(str(finding))}" for finding in state.findings]
    lines += [f"  {caveat}" for caveat in advice.caveats(state)]
    lines += [f"  {remark}" for remark in refused_connections(state)]
    spent = f"{spending(state)}, " if state.task.driver == "model" or state.usage.tokens else ""
    lines.append(f"  run {state.run_id}: {spent}{state.usage.seconds:.1f} s")
    if command := next_step or ((step := advice.next_step(state)) and step.text()):
        lines.append(f"  next: {command}")
    return plain("\n".join(lines))


def refused_connections(state: RunState) -> list[str]:
    if not state.blocked:
        return []
    return [
        f"refused connections: {some(state.blocked)}",
        f"to see what would allow them: jevbox policy suggest {state.run_id}",
    ]
