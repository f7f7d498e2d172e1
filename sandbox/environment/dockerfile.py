"""Building a project's own Dockerfile, from the throwaway copy of its readable files."""

import os
import re
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

from sandbox.environment.credentials.host_settings import proxy_settings
from sandbox.environment.installer import MEMORY, TAIL, Job
from sandbox.environment.manifests import Manifests, strings
from sandbox.environment.plan import Dockerfile
from sandbox.errors import EngineError, InputError
from sandbox.runtime import engine, images


def build(dockerfile: Dockerfile, copy: Path, tag: str, job: Job) -> None:
    if not Manifests(copy).is_file(dockerfile.path):
        raise InputError(f"{dockerfile.path} is hidden by the policy or ignored by git.")
    settings, output = proxy_settings(), ""
    try:
        with (
            engine.session(f"build {dockerfile.path}") as api,
            _context(copy, dockerfile) as tar,
            ExitStack() as network,
        ):
            engine.traits(api).require()
            if settings.needs_proxy:
                from sandbox.environment.credentials import access

                network.enter_context(access.for_build(api, settings))
            job.progress(". ".join([f"Building {dockerfile.path}", *settings.logins.withheld]))
            replies: list[Any] = []
            api.hooks["response"].append(lambda reply, **_: replies.append(reply))
            events = api.build(
                fileobj=tar,
                custom_context=True,
                dockerfile=dockerfile.path,
                target=dockerfile.target,
                tag=tag,
                buildargs=settings.env,
                use_config_proxy=False,  # it would lend their passwords
                network_mode=settings.network,
                container_limits={"memory": MEMORY, "memswap": MEMORY, "cpushares": 512},
                timeout=max(1, int(job.deadline - time.monotonic()) + 1),
                rm=True,
                forcerm=True,
                decode=True,
            )
            with _line(replies[-1]) as hang_up, job.stopped_by(hang_up):
                for event in events:
                    output = settings.redact(output + event.get("stream", ""))[-TAIL:]
                    if cause := images.failure(event):
                        output = "\n".join([output, *settings.logins.withheld])
                        raise EngineError(
                            f"{dockerfile.path} did not build: {settings.redact(cause)}\n"
                            f"{output}\nFix it, or give `setup:` or an `--image` in its place."
                        )
    except EngineError as error:
        if job.must_stop:
            raise job.why_stopped(f"building {dockerfile.path}", output) from error
        raise


@contextmanager
def _line(reply: Any) -> Iterator[Callable[[], None]]:
    """Gives a way to hang up from any thread, which is the only way to stop a build."""
    with closing(reply), socket.socket(fileno=os.dup(reply.raw.fileno())) as line:
        yield lambda: line.shutdown(socket.SHUT_RDWR)


@contextmanager
def _context(copy: Path, dockerfile: Dockerfile) -> Iterator[IO[bytes]]:
    """Given a folder, the SDK would read its .dockerignore even through a link that leads out."""
    from docker import utils

    lines = strings(Manifests(copy).peek(".dockerignore"))
    ignored = [line for line in lines if not line.startswith("#")]
    with tempfile.TemporaryFile(dir=copy.parent) as archive:
        try:
            utils.tar(copy, exclude=ignored, dockerfile=(dockerfile.path, None), fileobj=archive)
        except re.error as error:
            raise InputError(f".dockerignore has a malformed pattern: {error.msg}.") from error
        yield archive
