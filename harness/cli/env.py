"""`jevbox env`: what detection makes of a project, as keys of a task file. Nothing is built."""

from collections.abc import Iterator
from typing import Any

import click

from harness.cli.options import json_option
from harness.cli.output import emit, one_line, plain_json, say
from harness.fix.jobs import verify_task
from harness.task.additions import checkout_of
from harness.task.loading import Flags
from sandbox.environment import monorepo
from sandbox.environment.found import Found, source_of
from sandbox.environment.plan import Dockerfile, make_plan


@click.command()
@click.option("--workspace", metavar="FOLDER", help="The checkout to look at.")
@json_option
def env(workspace: str | None, as_json: bool) -> None:
    """Show how the project would be set up and tested, with the line that each part comes from.

    The output can be pasted into a task file, and edited there.
    """
    checkout = checkout_of(verify_task(None, Flags(workspace=workspace)))
    plan = make_plan(checkout, None, None, monorepo=monorepo.find(checkout.root))
    keys: dict[str, Any] = {
        "image": isinstance(plan.base, Dockerfile) and Found(f"./{plan.base.path}", plan.base.path),
        "toolchains": plan.toolchains,
        "packages": plan.packages,
        "setup": plan.commands,
        "env": plan.env,
        "services": [{**vars(each), "env": dict(each.env)} for each in plan.services],
        "verify": plan.test_command,
        "checks": plan.checks,
    }
    for service in keys["services"]:
        del service["kind"]
    keys = {key: value for key, value in keys.items() if value}
    if as_json:
        emit(keys | {"sources": dict(_sources(keys, ""))})
    else:
        say("\n".join(_yaml(keys, "")))


def _sources(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each value's source, by a path such as `setup.0`."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _sources(item, f"{path}.{key}".lstrip("."))
    elif source := source_of(value):
        yield path, source


def _yaml(value: Any, indent: str) -> Iterator[str]:
    """JSON's strings are YAML's too, and leave no doubt about where a comment begins."""
    is_mapping = isinstance(value, dict)
    for key, item in value.items() if is_mapping else enumerate(value):
        start = f"{indent}{_key(str(key))}:" if is_mapping else f"{indent}-"
        if item and isinstance(item, dict | list | tuple):
            yield start
            yield from _yaml(item, f"{indent}  ")
        else:
            comment = f"  # {one_line(source)}" if (source := source_of(item)) else ""
            yield f"{start} {plain_json(item)}{comment}"


def _key(name: str) -> str:
    return name if name.isidentifier() else plain_json(name)
