"""`jevbox exec`."""

import sys
from dataclasses import replace

import click

from harness.cli.approval import has_person
from harness.cli.foreground import conclude, follow, refused_connections, summary
from harness.cli.options import POSITIVE, json_option, publish_option, sandbox_flags, shell_command
from harness.cli.output import note, one_line
from harness.cli.relay import Relay
from harness.drivers.command import CommandDriver
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import hidden_files
from harness.insight.formatting import left_out
from harness.runs.run import ActiveRun
from harness.task.loading import Flags, load_task
from sandbox import CommandResult
from sandbox.errors import JevboxError

TIMED_OUT = 124  # as timeout(1) has it
_HOUR, _WEEK = 3600, 7 * 24 * 3600


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND", nargs=-1)
@sandbox_flags
@click.option("--verify", metavar="COMMAND", help="Must pass on the edits, in a fresh sandbox.")
@click.option("--setup", multiple=True, metavar="COMMAND", help="Installs what the command needs.")
@click.option("--timeout", type=POSITIVE, metavar="SECONDS", help="Default: 3600; with -t, a week.")
@click.option(
    "-i", "--stdin", "--interactive", is_flag=True, help="Give standard input to the command."
)
@click.option("-t", "--tty", is_flag=True, help="Give it this terminal. With no COMMAND, run bash.")
@publish_option
@json_option
def exec_(
    words: tuple[str, ...],
    flags: Flags,
    verify: str | None,
    setup: tuple[str, ...],
    timeout: float | None,
    stdin: bool,
    tty: bool,
    publish: tuple[int, ...],
    as_json: bool,
) -> None:
    """Run one command in a sandbox, and exit as it does. Its edits come out as a patch.

    A single word is read by bash; several are a program and its arguments.

    With -it, pressing Ctrl-] three times within a second stops the run and keeps its edits.
    """
    if not (words or tty):
        raise click.UsageError("Give a command, or -it for a shell.")
    command = shell_command(words or ["bash"])
    if not command.strip():
        raise click.UsageError("The command is empty.")
    if tty and not (has_person() and (as_json or sys.stdout.isatty())):
        raise click.UsageError("-t needs a terminal for its input and output. Leave it out here.")
    spec: dict[str, object] = {
        "task_id": "exec",
        "goal": "Run one command.",
        "timeouts": {"acting": timeout or (_WEEK if tty else _HOUR)},
    }
    spec |= {"verify": verify, "setup": setup or None}
    task = load_task(spec, replace(flags, driver="command"))
    task = replace(task, command=command, tty=tty, publish=publish)
    relays = [] if as_json or tty else [Relay(sys.stdout), Relay(sys.stderr)]
    driver, piped = CommandDriver(*relays), sys.stdin.buffer.read() if stdin and not tty else b""
    with ActiveRun.create(task, input=piped, driver=driver) as run:
        result = follow(run, quiet=True)
        for relay in relays:
            relay.finish()

    ran = driver.result
    if as_json:
        keys = ("exit_code", "stdout", "stderr", "timed_out", "truncated", "limit", "reverted")
        hidden = {"hidden": hidden_files(result.state, run.sandboxes.files)}
        conclude(result, True, {key: getattr(ran, key, None) for key in keys} | hidden)
    for remark in _remarks(ran):
        note(f"jevbox: {one_line(remark)}")
    # A command that fails speaks for itself, and its exit code is passed on.
    commands_code = _exit_code(ran) if ran and result.outcome == Outcome.FAILED else 0
    runs_code = result.outcome.exit_code if result.outcome else 0
    if result.changed_files or verify or (runs_code and not commands_code):
        note(summary(result))
    else:
        if result.state.left_out and run.sandboxes.policy.has_write_paths:
            note(f"jevbox: {left_out(result.state.left_out)}")
        for remark in refused_connections(result.state):
            note(f"jevbox: {remark}")
    if failure := next((relay.failure for relay in relays if relay.failure), None):
        raise JevboxError(f"Cannot write the command's output: {failure.strerror}.")
    sys.exit(commands_code or runs_code)


def _exit_code(ran: CommandResult) -> int:
    return TIMED_OUT if ran.timed_out else ran.exit_code


def _remarks(ran: CommandResult | None) -> list[str]:
    if ran is None:
        return []
    remarks = [f"reverted {undone.path}: {undone.reason}" for undone in ran.reverted[:20]]
    return [*remarks, *filter(None, [ran.limit, "timed out" if ran.timed_out else None])]
