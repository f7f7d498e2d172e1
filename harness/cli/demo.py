"""`jevbox demo`."""

import shutil
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path

import click

from harness.cli.foreground import conclude, follow
from harness.cli.options import backend_option, json_option, model_option
from harness.cli.output import note, say
from harness.demo import lay_out, script
from harness.model import ModelSettings
from harness.model.scripted import ScriptedServer
from harness.runs.run import ActiveRun
from harness.task.loading import Flags, load_task
from sandbox.errors import EngineError
from sandbox.runtime.engine import client


@click.command()
@model_option
@backend_option
@json_option
def demo(model: str | None, backend: str | None, as_json: bool) -> None:
    """A whole run on a copy of a bundled buggy project, with your model or a scripted one."""
    backend = backend or _available_backend()
    folder = Path(tempfile.mkdtemp(prefix="jevbox-demo-"))
    task = load_task(lay_out(folder), Flags(model=model, backend=backend))
    note(f"The buggy project is in {folder}")
    with ExitStack() as stack:
        if not task.model:
            note("No model is set, so a scripted model plays the part. All the rest is real.")
            server = stack.enter_context(ScriptedServer(script()))
            task = replace(task, model=asdict(ModelSettings("scripted", server.base_url)))
        run = stack.enter_context(ActiveRun.create(task))
        result = follow(run)
        (note if as_json else say)("\n" + run.patch().decode(errors="replace"))
    conclude(result, as_json)


def _available_backend() -> str:
    try:
        with closing(client()):
            return "docker"
    except EngineError as error:
        if not shutil.which("bwrap"):
            raise
        note(f"{error}\nThe demo falls back to bubblewrap, whose limits are weaker.")
        return "bwrap"
