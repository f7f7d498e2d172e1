"""Commands that change runs: `resume`, `rollback`, `approve`, `reject`, `cancel`, `gc`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from harness.cli.options import budget_options, json_option, model_option, run_argument
from harness.cli.output import emit, may_go_unread, say
from harness.eventlog import open_store, patches
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import Answer
from harness.insight import tracing
from harness.insight.advice import next_step
from harness.runs import control
from harness.task.definition import Budget
from sandbox.errors import InputError
from sandbox.wording import some
from sandbox.workspace import Store

if TYPE_CHECKING:
    from harness.runs.run import ActiveRun


@click.command()
@run_argument
@click.option("--to", type=int, required=True, metavar="EVENT", help="A number from `jevbox log`.")
@json_option
def rollback(name: str, to: int, as_json: bool) -> None:
    """Return a run's files and state to an earlier event. The log keeps all that happened."""
    with opened(name) as log:
        control.roll_back(log, to)
    report(log, as_json, f"Rolled back to event {to}.{_whats_next(log)}")


@click.command()
@run_argument
@json_option
def cancel(name: str, as_json: bool) -> None:
    """Stop a run cleanly. It keeps its patch, and can be resumed."""
    store = open_store()
    run = store.find(name)
    if run.kind == "flow":
        from harness.flow import instances

        shown = instances.cancel(store, run.id)
        return emit(shown) if as_json else say(f"Stopped. Continue with: jevbox resume {run.id}")
    heard = control.ask_to_stop(store, run.id)
    with opened(run.id) as log:
        if not heard:
            control.cancel(log)
    outcome, stopped = log.state.outcome, f"Stopped.{_whats_next(log)}"
    return report(
        log, as_json, stopped if outcome == "cancelled" else f"It ended first: {outcome}."
    )


@click.command()
@run_argument
@budget_options
@model_option
@json_option
def resume(name: str, budget: Budget, model: str | None, as_json: bool) -> None:
    """Continue a run that was killed, cancelled or stopped, and raise its budget if you like."""
    if open_store().find(name).kind == "flow":
        from harness.cli import flow

        if model is not None or budget != Budget():
            raise click.UsageError(
                "This run is an instance of a flow, which keeps the model and the limits that it "
                "started with. Resume it without --model and --max-*, or start a new one."
            )
        click.get_current_context().invoke(flow.resume, name=name, as_json=as_json)
    else:
        _continue(name, lambda run: run.resume(budget, model), as_json)


@click.command()
@run_argument
@click.option("--action", metavar="ID", help="Only if this is the action that is waiting.")
@json_option
def approve(name: str, action: str | None, as_json: bool) -> None:
    """Allow the action that a run is waiting on, and continue the run."""
    if not _answered_live(name, True, "", as_json, action):
        _continue(name, lambda run: run.approve(), as_json)


@click.command()
@run_argument
@click.argument("words", metavar="[REASON]", nargs=-1)
@click.option("--reason", default="", help="What the model is told.")
@json_option
def reject(name: str, words: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Refuse the action that a run is waiting on, and continue the run."""
    reason = reason or " ".join(words)
    if not _answered_live(name, False, reason, as_json):
        _continue(name, lambda run: run.reject(reason), as_json)


@click.command()
@click.option(
    "--older-than", type=click.FloatRange(0), default=14, metavar="DAYS", show_default=True
)
@click.option(
    "--unapplied", is_flag=True, help="Also remove runs with a patch or work still to do."
)
@json_option
def gc(older_than: float, unapplied: bool, as_json: bool) -> None:
    """Remove old runs, what only they needed, dead stages and stray containers."""
    from harness.runs.gc import collect

    removed = collect(open_store(), older_than * 86400, unapplied)
    if as_json:
        return emit({"removed": removed})
    return say(f"Removed: {', '.join(f'{count} {what}' for what, count in removed.items())}.")


@contextmanager
def opened(name: str) -> Iterator[Log[RunState]]:
    """Open a run's log, for a change that needs no sandbox."""
    with closing(control.open_log(open_store(), name)) as log:
        click.get_current_context().meta.update(run_id=log.run.id, result=lambda: result_of(log))
        tracing.attach(log)
        yield log


def result_of(log: Log[RunState]) -> patches.Result:
    return patches.Result.of(log.state, Store())


def report(log: Log[RunState], as_json: bool, text: str) -> None:
    with may_go_unread(sys.stdout):
        if as_json:
            emit(result_of(log).as_json())
        else:
            say(text)


def _whats_next(log: Log[RunState]) -> str:
    changed, step = result_of(log).changed_files, next_step(log.state)
    kept = f" Kept, not applied: {some(changed)}." if changed and not log.state.applied else ""
    return f"{kept} Continue with: {step.text()}" if step else kept


def _answered_live(
    name: str, approved: bool, reason: str, as_json: bool, meant: str | None = None
) -> bool:
    """Answer an agent that waits in its sandbox. False if the run has none."""
    store = open_store()
    run = store.find(name)
    state = AGENT_RUN.replay(store, run)
    if state.approval and meant not in (None, state.approval.action.id):
        raise InputError(
            f"Run {run.id} is waiting on another action: {state.approval.action.title}"
        )
    if not (state.task.agent and (asked := state.approval)):
        return False
    control.answer_live(store, run.id, Answer(asked.action.id, approved, reason))
    if as_json:
        emit(patches.Result.of(AGENT_RUN.replay(store, run), Store()).as_json())
    else:
        say(f"{'Allowed' if approved else 'Refused'}: {asked.action.title}")
    return True


def _continue(name: str, first: Callable[["ActiveRun"], None], as_json: bool) -> None:
    from harness.cli.foreground import conclude, follow
    from harness.runs.run import ActiveRun

    with ActiveRun.open(name) as run:
        result = follow(run, lambda: first(run))
    conclude(result, as_json)
