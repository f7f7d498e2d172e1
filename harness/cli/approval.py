"""Asking the person at the terminal about an action that needs their approval."""

import os
import select
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from harness.cli.output import note, plain_json
from harness.eventlog.events import ApprovalAsked
from harness.eventlog.executor import Cancelled
from harness.eventlog.state import RunState
from harness.insight.advice import approving
from harness.machine.agent import Phase

if TYPE_CHECKING:
    from harness.runs.run import ActiveRun

_POLL = 0.2  # seconds between looks for a request to cancel


def has_person() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def awaited_live(state: RunState) -> ApprovalAsked | None:
    """The question on which an agent in the sandbox is waiting, while its run stays open."""
    return state.approval if state.task.agent and state.phase == Phase.ACTING else None


def question(asked: ApprovalAsked) -> list[str]:
    """The reason and the whole action, as lines in which every character can be seen."""
    lines = [f"jevbox needs your approval. {_visible(asked.reason)}"]
    for name, value in asked.action.args.items() or [("", "")]:
        text = value if isinstance(value, str) else plain_json(value)
        which = f" ({name})" if len(asked.action.args) > 1 else ""
        lines.append(f"  {_visible(asked.action.tool + which)}")
        lines += [f"  │ {_visible(each)}" for each in text.split("\n") if text]
    return lines


def from_elsewhere(state: RunState) -> str:
    return f"Answer with: {approving(state)}   (or: jevbox reject {state.run_id} --reason WHY)"


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\t", "    "))


def ask(run: "ActiveRun", asked: ApprovalAsked) -> None:
    """Approve, reject or cancel the run. If the input ends first, the run is left waiting."""
    note("\n".join(["", *question(asked)]))
    try:
        if _is_allowed(run):
            run.approve()
        else:
            run.reject(_answer(run, "Why not"))
    except Cancelled:
        note("")
        run.cancel()
    except EOFError:
        note("")


def _is_allowed(run: "ActiveRun") -> bool:
    while (word := _answer(run, "Allow it? [y/N]").lower()) not in ("y", "yes", "n", "no", ""):
        note("Answer y or n.")
    return word in ("y", "yes")


def _answer(run: "ActiveRun", question: str) -> str:
    """One typed line. This process holds the run, so it must keep listening for a cancel."""
    click.echo(f"{question}: ", nl=False, err=True)
    while not select.select([sys.stdin], [], [], _POLL)[0]:
        run.poll()
    with suppress(OSError):  # the terminal has closed
        if typed := os.read(sys.stdin.fileno(), 4096):
            return typed.decode(errors="replace").strip()
    raise EOFError
