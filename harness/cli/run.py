"""`jevbox run`."""

import click

from harness.cli.foreground import conclude, follow
from harness.cli.options import json_option, task_flags
from harness.runs.run import ActiveRun
from harness.task.loading import Flags, load_task


@click.command()
@click.argument("task")
@task_flags
@json_option
def run(task: str, flags: Flags, as_json: bool) -> None:
    """Carry out the task in the file TASK. A verified patch is applied to the checkout."""
    with ActiveRun.create(load_task(task, flags)) as started:
        result = follow(started)
    conclude(result, as_json)
