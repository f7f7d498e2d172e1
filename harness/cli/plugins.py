"""`jevbox plugins`."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib.metadata import entry_points

import click

from harness.agent.tools import all_tools
from harness.cli.options import json_option
from harness.cli.output import emit, note, say
from harness.plugins import Hooks, load_plugin
from harness.task.loading import load_task, plugin_name
from harness.task.plugin_files import ENTRY_POINTS
from sandbox.errors import InputError


@dataclass(frozen=True)
class _Row:
    name: str
    reason: str | None  # why it is not active
    adds: dict[str, list[str]] = field(default_factory=dict)  # names, by kind of hook


@click.command()
@click.argument("names", metavar="[PLUGIN]...", nargs=-1)
@click.option("--plugin", "more", multiple=True, help="A file or an entry point, as for `run`.")
@click.option("--task", metavar="FILE", help="Also the plugins that this task names.")
@json_option
def plugins(names: tuple[str, ...], more: tuple[str, ...], task: str | None, as_json: bool) -> None:
    """Load each named plugin, and say what it adds or exactly why it is not active.

    Installed plugins that are not named are listed, and none of their code is run.
    """
    named = [*load_task(task).plugins] if task else []
    named = list(dict.fromkeys([*named, *map(plugin_name, (*names, *more))]))
    with redirect_stdout(sys.stderr):
        tried = [_try(name) for name in named]
    unnamed = sorted(entry_points(group=ENTRY_POINTS).names - set(named))
    rows = tried + [_Row(name, "it is installed, and loads only when named") for name in unnamed]
    if as_json:
        emit({"plugins": [vars(row) | {"active": row.reason is None} for row in rows]})
    elif rows:
        for row in rows:
            say(f"{row.name}: {f'not active: {row.reason}' if row.reason else 'active'}")
            for kind, added in row.adds.items():
                say(f"  {kind}: {', '.join(added)}")
    else:
        note("No plugin is named or installed. Try `jevbox plugins path/to/plugin.py`.")
    sys.exit(2 if any(row.reason for row in tried) else 0)


def _try(name: str) -> _Row:
    hooks = Hooks()
    if problem := load_plugin(name, hooks):
        return _Row(name, problem)
    try:
        all_tools(hooks.tools)
    except InputError as error:
        return _Row(name, str(error))
    adds = {
        kind: [getattr(each, "__name__", str(each)) for each in added]
        for kind, added in vars(hooks).items()
        if added
    }
    return _Row(name, None, adds)
