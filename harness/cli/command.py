"""`jevbox exec`."""

import os
import stat
import sys
from dataclasses import replace
from typing import TextIO

import click

from harness.agent.bench import Tap
from harness.agent.run import Run
from harness.agent.task import Flags, load_task
from harness.cli.following import conclude, follow, summary
from harness.cli.options import POSITIVE, json_option, sandbox_flags, shell_command
from harness.cli.output import may_go_unread, note, plain
from harness.insight.lines import left_out
from harness.state.outcome import Outcome
from sandbox import CommandResult
from sandbox.box.gate import Options

TIMED_OUT = 124  # as timeout(1) has it
_JSON_OUTPUT = 1 << 20


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
@sandbox_flags
@click.option("--verify", metavar="COMMAND", help="Must pass on the edits, in a fresh sandbox.")
@click.option("--setup", multiple=True, metavar="COMMAND", help="Installs what the command needs.")
@click.option("--timeout", type=POSITIVE, default=3600, show_default=True, metavar="SECONDS")
@click.option("--stdin", is_flag=True, help="Read standard input, and give it to the command.")
@json_option
def exec_(
    words: tuple[str, ...],
    flags: Flags,
    verify: str | None,
    setup: tuple[str, ...],
    timeout: float,
    stdin: bool,
    as_json: bool,
) -> None:
    """Run one command in a sandbox, and exit as it does. Its edits come out as a patch.

    A single word is read by bash; several are a program and its arguments.
    """
    command = shell_command(words)
    if not command.strip():
        raise click.UsageError("The command is empty.")
    spec = {"task_id": "exec", "goal": "Run one command.", "timeouts": {"acting": timeout}}
    task = load_task(
        spec | {"verify": verify, "setup": setup or None}, replace(flags, outside=True)
    )
    results: list[CommandResult] = []
    streams = () if as_json else (_Stream(sys.stdout), _Stream(sys.stderr))
    options: Options = {"stdin": sys.stdin.buffer.read() if stdin else b""}
    if streams:
        options["on_output"], options["on_stderr"] = streams
    else:
        options["max_output"] = _JSON_OUTPUT

    with Run.create(replace(task, one_action=True)) as run:
        run.bench.tap = Tap(options, results.append)
        result = follow(run, lambda: run.execute("run_command", {"command": command}), quiet=True)
        for stream in streams:
            stream.flush()

    ran = results[-1] if results else None
    if as_json:
        keys = ("exit_code", "stdout", "stderr", "timed_out", "truncated", "limit", "reverted")
        conclude(result, True, {key: getattr(ran, key, None) for key in keys})
    for remark in _remarks(ran):
        note(f"jevbox: {remark}")
    # A command that fails speaks for itself, and its exit code is passed on.
    commands_code = _exit_code(ran) if ran and result.outcome == Outcome.FAILED else 0
    runs_code = result.outcome.exit_code if result.outcome else 0
    if result.changed_files or verify or (runs_code and not commands_code):
        note(summary(result))
    elif result.state.left_out and run.bench.policy.has_write_paths:
        note(f"jevbox: {left_out(result.state.left_out)}")
    sys.exit(commands_code or runs_code)


def _exit_code(ran: CommandResult) -> int:
    return TIMED_OUT if ran.timed_out else ran.exit_code


def _remarks(ran: CommandResult | None) -> list[str]:
    if ran is None:
        return []
    remarks = [f"reverted {undone.path}: {undone.reason}" for undone in ran.reverted[:20]]
    return [*remarks, *filter(None, [ran.limit, "timed out" if ran.timed_out else None])]


class _Stream:
    """Passes output on as it comes: as text to a terminal or a CI log, else byte for byte."""

    def __init__(self, target: TextIO) -> None:
        self._target, self._held = target, b""
        in_ci = {"GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD"} & os.environ.keys()
        self._as_text = target.isatty() or (
            bool(in_ci) and not stat.S_ISREG(os.fstat(target.fileno()).st_mode)
        )

    def __call__(self, chunk: bytes) -> None:
        self._held += chunk
        # Whole lines are judged, so that nothing slips through by being split.
        end = self._held.rfind(b"\n") + 1
        self.flush(end if self._as_text and len(self._held) < 1 << 16 else None)

    def flush(self, end: int | None = None) -> None:
        data, self._held = self._held[:end], b"" if end is None else self._held[end:]
        with may_go_unread(self._target):
            self._target.buffer.write(
                plain(data.decode(errors="replace")).encode() if self._as_text else data
            )
            self._target.flush()
