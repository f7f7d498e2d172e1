"""`jevbox claude`, `codex`, `shell` and `agent`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from harness.cli import approval
from harness.cli.foreground import conclude, follow
from harness.cli.options import Command, budget_options, json_option, publish_option, sandbox_flags
from harness.cli.output import note
from harness.drivers.agent.session import with_credentials
from harness.eventlog import open_store
from harness.profiles import Profile, launch
from harness.runs import follow_up
from harness.runs.run import ActiveRun
from harness.task.additions import detected
from harness.task.definition import Budget, Task
from harness.task.loading import Flags, load_task


class _PassingOn(click.Command):
    """What follows `--` is the agent's, and no part of the prompt."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["passed_on"] = tuple(args[cut + 1 :])
        options = {name for param in self.params for name in param.opts}
        return super().parse_args(ctx, [_shielded(word, options) for word in args[:cut]])


def _shielded(word: str, options: set[str]) -> str:
    """Keep a prompt that starts with a dash, as a list does, from being read as an option."""
    is_prose = word.startswith("-") and len(word.split()) > 1
    return f" {word}" if is_prose and word.partition("=")[0] not in options else word


_OPTIONS = (
    click.option("--verify", metavar="COMMAND", help="Default: the project's own tests."),
    click.option("--continue", "earlier", metavar="RUN", help="Take over its talk and its patch."),
    publish_option,
    click.option("--setup", multiple=True, metavar="COMMAND", help="Installs the dependencies."),
    sandbox_flags,
    json_option,
)
_FOR_AGENTS = (
    click.argument("words", metavar="[PROMPT] [-- AGENT'S ARGUMENTS]", nargs=-1),
    click.option("--model", metavar="NAME", help="As the agent names it."),
    click.option("-i", "--interactive", is_flag=True, help="Open its interface on the prompt."),
    budget_options,
    *_OPTIONS,
)


def _with(options: tuple[Command, ...]) -> Command:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.command(cls=_PassingOn)
@_with(_FOR_AGENTS)
def claude(**options: Any) -> None:
    """Run Claude Code in a sandbox, then verify and apply its patch. The key stays outside.

    With a PROMPT it works unattended. Without one, its own interface opens.
    """
    _carry_out("claude", **options)


@click.command(cls=_PassingOn)
@_with(_FOR_AGENTS)
def codex(**options: Any) -> None:
    """Run Codex in a sandbox, then verify and apply its patch. The key stays outside.

    With a PROMPT it works unattended. Without one, its own interface opens.
    """
    _carry_out("codex", **options)


@click.command(cls=_PassingOn)
@click.argument("name")
@_with(_FOR_AGENTS)
def agent(name: str, **options: Any) -> None:
    """As `jevbox claude`, for the profile NAME: aider, mini-swe-agent, or a file of your own."""
    _carry_out(name, **options)


@click.command(cls=_PassingOn)
@_with(_OPTIONS)
def shell(**options: Any) -> None:
    """Open a shell in a sandbox. When you leave it, your edits are verified and applied."""
    _carry_out("shell", **options)


def _carry_out(
    name: str,
    *,
    flags: Flags,
    verify: str | None,
    earlier: str | None,
    publish: tuple[int, ...],
    setup: tuple[str, ...],
    as_json: bool,
    words: tuple[str, ...] = (),
    model: str | None = None,
    interactive: bool = False,
    budget: Budget | None = None,
) -> None:
    prompt = " ".join(words).strip()
    if words and not prompt:
        raise click.UsageError("The prompt is empty.")
    interactive = interactive or not prompt
    if interactive and not approval.has_person():
        instead = "use `jevbox exec`" if name == "shell" else "give a prompt, and no --interactive"
        raise click.UsageError(f"This needs a terminal. Without one, {instead}.")
    args = click.get_current_context().meta["passed_on"]
    spec = {"goal": prompt or "-", "agent": {"name": name, "args": args, "model": model}}
    store = open_store()
    if earlier == "last":
        here = load_task(spec, Flags(workspace=flags.workspace)).workspace
        earlier = follow_up.last_in(store, Path(here))
    before = follow_up.earlier_run(store, earlier) if earlier else None
    if before:
        flags = replace(flags, workspace=flags.workspace or before.task.workspace)
    flags = replace(flags, budget=budget or Budget(), interactive=interactive)
    task = _tested(spec | {"setup": setup or None}, flags, verify)
    if before:
        usual = load_task(spec, Flags(workspace=flags.workspace))
        task = follow_up.inheriting(task, usual, before.task)
    profile = Profile.model_validate(task.agent and task.agent.profile)
    with_credentials(profile)
    # Only for its refusals, which should come before a run is made and the agent installed.
    launch.command(
        profile, prompt=prompt, interactive=interactive, continuing=False, model=model, args=args
    )
    if not task.verify:
        note("jevbox: found no tests, so the patch will be kept, not applied. --verify names some.")
    task = replace(task, task_id=profile.name, goal=prompt, publish=publish)
    with ActiveRun.create(task, store) as run:
        if before and not follow_up.carry_over(run.log, before):
            note(f"jevbox: what you undid or left out of run {before.run_id} stays with that run.")
        result = follow(run)
    conclude(result, as_json)


def _tested(spec: dict[str, Any], flags: Flags, verify: str | None) -> Task:
    """The task, with the project's own tests unless others are named."""
    # Detection needs the workspace, which only loading settles; `holdout` needs some `verify`.
    task = load_task(spec | {"verify": "true" if verify is None else verify}, flags)
    if verify is not None:
        return task
    if project := detected(task):
        return replace(task, verify=str(project.test_command), tolerant=True)
    return load_task(spec, flags)
