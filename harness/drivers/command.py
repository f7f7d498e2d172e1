"""The driver of `jevbox exec`: run the task's one command, and finish if it succeeds."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import starmap

from harness.agent.context import Context, Driver, Terminal
from harness.agent.move import Move, propose, stop
from harness.drivers.inputs import forget_input, read_input
from harness.eventlog.events import Changed
from harness.eventlog.executor import Call, Cancelled
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import name
from harness.eventlog.threads import in_background
from sandbox import CommandResult
from sandbox.errors import InputError
from sandbox.runtime import Reverted

Sink = Callable[[threading.Event, bytes], None]
"""Takes output as it comes. Once the event is set, it must not wait for its reader."""

_SNAPSHOT_EVERY = 1  # seconds, on a terminal
_KEPT_OUTPUT = 1 << 20  # bytes
_UNKNOWN_INPUT = (
    "An earlier jevbox did not log whether the command had standard input, and it was run again "
    "with none. Its patch is kept, and is not verified."
)


class CommandDriver(Driver):
    def __init__(self, *sinks: Sink) -> None:
        """`sinks` are for standard output and error. Without them, both are kept in `result`."""
        self._sinks = sinks
        self.result: CommandResult | None = None  # if the command ended in this process

    def check(self, context: Context) -> None:
        if context.state.needs_input:
            read_input(context.log)  # a rollback cannot bring it back
            self._terminal_for(context)

    def next_move(self, context: Context) -> Move:
        state = context.state
        if not (state.latest_results or state.snapshot):
            return propose(state, "run_command", command=state.task.command or "")
        forget_input(context.log)
        # There is no result if a rollback took back the action, but not its edits.
        if not (failed := [result for result in state.latest_results[-1:] if not result.ok]):
            if state.task.command is None and self.result and state.snapshot:
                return stop(Outcome.NEEDS_REVIEW, _UNKNOWN_INPUT)
            return propose(state, "finish", automatic=True)
        if failed[0].action.tool == "run_command" and failed[0].exit_code is not None:
            return stop(Outcome.FAILED, f"The command failed: {failed[0].problem}.")
        return stop(Outcome.FAILED, failed[0].output)

    def run_command(
        self, context: Context, call: Call, run: Callable[..., CommandResult]
    ) -> CommandResult:
        run = partial(run, stdin=read_input(context.log))
        if terminal := self._terminal_for(context):
            with terminal.attached(context.box) as options:
                self.result = _with_snapshots(context, call, partial(run, **options))
        elif self._sinks:
            output, errors = (partial(sink, call.abandoned) for sink in self._sinks)
            self.result = run(on_output=output, on_stderr=errors)
        else:
            self.result = run(max_output=_KEPT_OUTPUT)
        return self.result

    def _terminal_for(self, context: Context) -> Terminal | None:
        if not context.state.task.tty:
            return None
        if not self.terminal:
            raise InputError(f"Run {context.state.run_id} is interactive, so it needs a terminal.")
        return self.terminal


def _with_snapshots(
    context: Context, call: Call, run: Callable[[], CommandResult]
) -> CommandResult:
    """A person may work for hours in one command, and a SIGKILL must not cost them that."""
    box, running = context.box, in_background(run)
    undone: dict[str, str] = {}
    while not wait([running], _SNAPSHOT_EVERY).done:
        with suppress(Cancelled):  # the command is being stopped, and must give the terminal back
            undone.update(box.checkpoint().reverted)
            if name(box.snapshot) != context.state.snapshot:
                call.record(Changed(name(box.snapshot)))
    result = running.result()
    return replace(result, reverted=(*starmap(Reverted, undone.items()), *result.reverted))
