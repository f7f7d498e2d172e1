"""The `jevbox` command. A command's module is imported only when that command is used."""

import logging
from contextlib import suppress
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

import click

from harness.cli.output import emit, line, note
from harness.eventlog.outcome import NO_RUN, Outcome
from sandbox.errors import JevboxError
from sandbox.home import home_path

# name: (module:function, what `--help` says)
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Do a job": {
        "demo": ("demo:demo", "Watch a whole run on a bundled buggy project; needs no key"),
        "claude": ("agent:claude", "Run Claude Code in a sandbox, and verify its patch"),
        "codex": ("agent:codex", "Run Codex in a sandbox, and verify its patch"),
        "agent": ("agent:agent", "Run aider, mini-swe-agent or an agent of your own in that way"),
        "shell": ("agent:shell", "Open a shell in a sandbox, and verify your edits"),
        "run": ("run:run", "Carry out a task file"),
        "fix": ("ci:fix", "Turn failing tests into a verified patch"),
        "verify": ("ci:verify", "Check a patch from anyone against the policy and the tests"),
        "batch": ("batch:batch", "Carry out many tasks at once"),
        "flow": ("flow:flow", "Check, draw and run workflows"),
        "exec": ("exec:exec_", "Run one command in a sandbox"),
    },
    "Look at runs": {
        "runs": ("show_runs:runs", "List runs"),
        "status": ("show_runs:status", "Show where a run is"),
        "log": ("show_runs:log", "Show a run's events"),
        "diff": ("show_runs:diff", "Show a run's patch"),
        "watch": ("insight:watch", "Follow a run live"),
        "explain": ("insight:explain", "Say why a run is where it is, and what would move it on"),
        "stats": ("insight:stats", "Compare runs by model or label"),
        "view": ("serving:view", "Open runs in a browser"),
        "report": ("insight:report", "Write a run as one HTML file"),
    },
    "Control runs": {
        "apply": ("apply:apply", "Put a run's patch, or part of it, into the checkout; or undo"),
        "resume": ("run_control:resume", "Continue a run that stopped"),
        "rollback": ("run_control:rollback", "Return a run to an earlier event"),
        "approve": ("run_control:approve", "Allow the action that a run is waiting on"),
        "reject": ("run_control:reject", "Refuse the action that a run is waiting on"),
        "cancel": ("run_control:cancel", "Stop a run cleanly"),
    },
    "Serve other agents": {
        "serve": ("serving:serve", "Offer runs over HTTP"),
        "mcp": ("serving:mcp", "Offer a run's tools over MCP"),
    },
    "Set up": {
        "env": ("env:env", "Show how a project would be set up and tested, and why"),
        "policy": ("policy:policy", "Check, test, lint and write policies"),
        "plugins": ("plugins:plugins", "Say whether each plugin loads, and if not, why"),
        "doctor": ("doctor:doctor", "Check the engine, the image and the model"),
        "gc": ("run_control:gc", "Remove old runs, stages and stray containers"),
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for section in COMMANDS.values():
            if cmd_name in section:
                module, function = section[cmd_name][0].split(":")
                command: click.Command = getattr(import_module(f"harness.cli.{module}"), function)
                _add_debug(command)
                return command
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name, about) for name, (_, about) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # click may give up on the arguments before it has come to this one.
        ctx.meta["json"] = "--json" in takewhile(lambda word: word != "--", ctx.args)
        try:
            _settle_applies()
            return super().invoke(ctx)
        except click.UsageError as error:
            _emit_failure(ctx, Outcome.INVALID, error.format_message())
            raise
        except JevboxError as error:
            _fail(ctx, Outcome.of(error), str(error))
        except UnicodeEncodeError as error:  # a library was handed an argument that is not text
            _fail(ctx, Outcome.INVALID, f"{line(error.object)} is not valid {error.encoding} text.")
        except KeyboardInterrupt:
            _fail(ctx, Outcome.CANCELLED, "Interrupted.")


def _fail(ctx: click.Context, outcome: Outcome, reason: str) -> NoReturn:
    if ctx.meta.get("debug"):
        logging.getLogger(__name__).exception("Traceback")
    note(f"jevbox: {reason}")
    _emit_failure(ctx, outcome, reason)
    ctx.exit(outcome.exit_code)


def _emit_failure(ctx: click.Context, outcome: Outcome, reason: str) -> None:
    if ctx.meta["json"]:
        known = {**NO_RUN, "run_id": ctx.meta.get("run_id")}
        if result := ctx.meta.get("result"):
            with suppress(JevboxError):  # the store may be what failed
                known = result().as_json()
        emit(known | {"outcome": outcome, "reason": reason})


def _settle_applies() -> None:
    """An apply that was killed half-way is undone by whichever command comes next."""
    if any(home_path().glob("journals/*.json")):
        from sandbox.workspace import Store

        for checkout in Store().recover():
            note(f"jevbox: settled an apply to {checkout} that had been killed half-way.")


def _debug(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta["debug"] = True
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
        for package in ("harness", "sandbox"):
            logging.getLogger(package).setLevel(logging.DEBUG)


_DEBUG = click.Option(
    ["--debug"], is_flag=True, expose_value=False, callback=_debug, help="Show logs and tracebacks."
)


def _add_debug(command: click.Command) -> None:
    if _DEBUG not in command.params:
        command.params.append(_DEBUG)
    for child in getattr(command, "commands", {}).values():
        _add_debug(child)


@click.group(
    cls=_Commands, params=[_DEBUG], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="jevbox")
def jevbox() -> None:
    """Let an untrusted model or agent change a repository safely."""
