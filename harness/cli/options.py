"""Options that several commands take."""

import functools
import math
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import click

Command = Callable[..., Any]


class _Positive(click.FloatRange):
    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number: float = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a number.")


POSITIVE = _Positive(0, min_open=True)


def _remember_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    ctx.meta["json"] = wanted  # so that an error is printed as JSON too
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print JSON on stdout."
)
run_argument = click.argument("name", metavar="RUN")
model_option = click.option("--model", metavar="NAME", help="A litellm name. Default: JEV_MODEL.")
backend_option = click.option("--backend", type=click.Choice(["docker", "bwrap"]))
image_option = click.option("--image", help="Any image with bash and python3.")
publish_option = click.option(
    "--publish",
    multiple=True,
    type=click.IntRange(1024, 60999),
    callback=lambda _, __, ports: tuple(dict.fromkeys(ports)),
    metavar="PORT",
    help="Offer this port of the sandbox on 127.0.0.1.",
)

_BUDGET = {
    "turns": click.option("--max-turns", "turns", type=click.IntRange(1), metavar="N"),
    "tokens": click.option("--max-tokens", "tokens", type=click.IntRange(1), metavar="N"),
    "cost": click.option("--max-cost", "cost", type=POSITIVE, metavar="DOLLARS"),
    "seconds": click.option("--max-seconds", "seconds", type=POSITIVE, metavar="N"),
}
_SANDBOX = {
    "workspace": click.option("--workspace", metavar="FOLDER", help="The checkout to work on."),
    "policy": click.option("--policy", help="A policy file or a preset."),
    "image": image_option,
    "env": click.option(
        "--env",
        multiple=True,
        metavar="NAME[=VALUE]",
        help="A variable. Default value: the host's.",
    ),
    "toolchains": click.option(
        "--toolchain", "toolchains", multiple=True, metavar="NAME=VERSION", help="As python=3.13."
    ),
    "packages": click.option(
        "--package", "packages", multiple=True, metavar="NAME", help="A Debian package to add."
    ),
    "extra_setup": click.option(
        "--extra-setup", multiple=True, metavar="COMMAND", help="Runs after the usual set-up."
    ),
    "services": click.option(
        "--service", "services", multiple=True, metavar="IMAGE", help="Such as postgres:16."
    ),
    "backend": backend_option,
    "apply": click.option(
        "--apply/--no-apply", default=None, help="By default, only a verified patch is applied."
    ),
    "plugins": click.option("--plugin", "plugins", multiple=True, help="A file or an entry point."),
    "tests": click.option(
        "--tests",
        type=click.Choice(["fixed", "editable"]),
        help="Whether a patch may be judged by its own edits to existing tests.",
    ),
    "holdout": click.option(
        "--holdout", multiple=True, metavar="PATH", help="Tests that only verification sees."
    ),
    "since": click.option("--since", metavar="REF", help="Failures that REF had too may stay."),
    "only": click.option("--only", multiple=True, metavar="TEST", help="A failure to fix."),
    "label": click.option("--label", help="Groups runs in `jevbox stats`."),
}
_MODEL = {
    "model": model_option,
    "agent": click.option(
        "--agent", metavar="NAME", help="Such as claude or codex, in the built-in loop's place."
    ),
    "context": click.option(
        "--context",
        type=click.Choice(["auto", "compact"]),
        help="compact shows the model only the last turns.",
    ),
    "attempts": click.option(
        "--attempts", type=click.IntRange(1, 100), metavar="N", help="Tries from the baseline."
    ),
}


def shell_command(words: Sequence[str]) -> str:
    """A single word is read by bash; several are a program and its arguments."""
    return words[0] if len(words) == 1 else shlex.join(words)


def budget_options(command: Command) -> Command:
    """Gives the command a `budget`."""

    def make(**limits: Any) -> object:
        from harness.task.definition import Budget

        return Budget(**limits)

    return _gathered(command, "budget", _BUDGET, make)


def sandbox_flags(command: Command) -> Command:
    """Gives the command its `flags`, for a run that has no model of its own."""
    return _gathered(command, "flags", _SANDBOX, _flags)


def task_flags(command: Command) -> Command:
    """Gives the command its `flags`."""
    return budget_options(_gathered(command, "flags", _SANDBOX | _MODEL, _flags, "budget"))


def _flags(**values: Any) -> object:
    from harness.task.loading import Flags

    return Flags(**values)


def _gathered(
    command: Command, name: str, options: dict[str, Command], make: Command, *also: str
) -> Command:
    """Add the options, and pass their values to the command as one argument."""

    @functools.wraps(command)
    def gather(**values: Any) -> Any:
        gathered = make(**{key: values.pop(key) for key in (*options, *also)})
        return command(**values, **{name: gathered})

    decorated: Command = gather
    for option in reversed(options.values()):
        decorated = option(decorated)
    return decorated
