"""`jevbox doctor`: its checks, in the order in which one thing needs another."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import click

from harness.cli.options import backend_option, image_option, json_option, model_option
from harness.cli.output import emit, note, say
from harness.eventlog import open_store
from harness.model import Model, ModelSettings
from sandbox import Sandbox
from sandbox.errors import EngineError, JevboxError
from sandbox.runtime import engine, images


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


@click.command()
@backend_option
@image_option
@model_option
@click.option("--build", is_flag=True, help="Build or pull the image if it is missing.")
@json_option
def doctor(
    backend: str | None, image: str | None, model: str | None, build: bool, as_json: bool
) -> None:
    """Check everything that a run needs, and say how to fix what is wrong."""
    checks = []
    for check in _examine(backend or "docker", image, model, note if build else None):
        checks.append(check)
        (note if as_json else say)(f"{check.status:<8} {check.name:<8} {check.detail}")
    healthy = all(check.status != "failed" for check in checks)
    if as_json:
        emit({"ok": healthy, "checks": checks})
    sys.exit(0 if healthy else 3)


def _examine(
    backend: str, image: str | None, model: str | None, build: Callable[[str], None] | None
) -> Iterator[Check]:
    """Run each check. With `build`, a missing image is built or pulled, reporting to `build`."""
    chain: dict[str, Callable[[], str]] = {"store": _store}
    if backend == "docker":
        chain |= {"engine": _engine, "image": lambda: _image(image, build)}
    chain["sandbox"] = lambda: _sandbox(backend, image)
    failed = None
    for name, check in chain.items():
        found = Check(name, "skipped", f"needs the {failed}") if failed else _try(name, check)
        failed = failed or (name if found.status == "failed" else None)
        yield found
    if model or os.environ.get("JEV_MODEL", "").strip():
        yield _try("model", lambda: _model(model))
    else:
        yield Check("model", "skipped", "none is set; set JEV_MODEL, or pass --model")


def _try(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except JevboxError as error:
        return Check(name, "failed", str(error))


def _store() -> str:
    with closing(open_store()) as store:
        return str(store.home)


def _engine() -> str:
    with engine.session("tell its version") as api:
        return f"Docker {api.version()['Version']} at {engine.endpoint()[0]}"


def _image(image: str | None, build: Callable[[str], None] | None) -> str:
    tag = image or images.default_tag()
    if not images.exists(tag):
        if not build:
            raise EngineError(
                f"There is no image {tag} here. The first run fetches or builds it, "
                "and so does `jevbox doctor --build`."
            )
        if image:
            images.pull(image, build)
        else:
            images.default_image(build)
    return tag


def _sandbox(backend: str, image: str | None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe").write_text("seen")
        with Sandbox(folder, image=image, backend=backend) as box:
            if box.run("cat probe").stdout != "seen":
                raise EngineError("A command in the sandbox cannot read the stage.")
    return f"a command ran under {backend}, and saw the stage"


def _model(name: str | None) -> str:
    settings = ModelSettings.resolve(name, retries=2)
    model = Model(settings)
    hello = [{"role": "user", "content": "Say OK."}]
    # A reasoning model fails if it has no room to think, and a local one may have to be loaded.
    reply = model.complete(hello, max_tokens=1024, timeout=60, limit=180)
    window = f"{tokens:,} tokens" if (tokens := model.window()) else "unknown"
    retires = f"; its retirement date is {day}" if (day := model.retirement()) else ""
    return f"{settings.name} answered in {reply.seconds:.1f} s; its window is {window}{retires}"
