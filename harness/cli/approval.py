"""Asking the person at the terminal about an action that needs their approval."""

import os
import select
import sys
from contextlib import suppress

import click

from harness.cli.output import note
from harness.eventlog.events import ApprovalAsked
from harness.eventlog.executor import Cancelled
from harness.runs.run import ActiveRun

_POLL = 0.2  # seconds between looks for a request to cancel


def has_person() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(run: ActiveRun, asked: ApprovalAsked) -> None:
    """Approve, reject or cancel the run. If the input ends first, the run is left waiting."""
    note(f"\n{asked.reason}\n  {asked.action.tool} {dict(asked.action.args)}")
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


def _is_allowed(run: ActiveRun) -> bool:
    while (word := _answer(run, "Allow it? [y/N]").lower()) not in ("y", "yes", "n", "no", ""):
        note("Answer y or n.")
    return word in ("y", "yes")


def _answer(run: ActiveRun, question: str) -> str:
    """One typed line. This process holds the run, so it must keep listening for a cancel."""
    click.echo(f"{question}: ", nl=False, err=True)
    while not select.select([sys.stdin], [], [], _POLL)[0]:
        run.poll()
    with suppress(OSError):  # the terminal has closed
        if typed := os.read(sys.stdin.fileno(), 4096):
            return typed.decode(errors="replace").strip()
    raise EOFError
