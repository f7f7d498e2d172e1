"""Looking up and pulling images, and the default one: built once on first use."""

import fcntl
import hashlib
import io
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sandbox.bundle import bundled
from sandbox.errors import EngineError, SandboxLost
from sandbox.locks import try_lock
from sandbox.runtime import engine
from sandbox.runtime.spec import Progress

# As build arguments, these reach every RUN step and stay out of the image's history.
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")

_SUITE = "bookworm"


def default_tag() -> str:
    """The default image's name, whether or not it has been built."""
    return f"jevbox:{_digest(_dockerfile())}"


def default_image(progress: Progress | None = None) -> str:
    """The default image's name. Builds it if it is missing, once across threads and processes."""
    tag = default_tag()
    if not exists(tag):
        say = progress or (lambda _: None)
        waiting = partial(say, "Waiting for another jevbox to build the image.")
        with build_lock("image", waiting, cancelled=threading.Event()):
            if not exists(tag):
                say("Building the default image. This happens once, and takes a minute or two.")
                _build(tag, _base(say), say)
    return tag


def exists(image: str) -> bool:
    return bool(inspect(image))


def image_id(image: str) -> str | None:
    return inspect(image).get("Id")


def inspect(image: str) -> dict[str, Any]:
    """The engine's record of an image; empty if there is none."""
    from docker import errors

    with engine.session(f"look up the image {image}") as api:
        try:
            return dict(api.inspect_image(image))  # type: ignore[no-untyped-call]
        except errors.NotFound:
            return {}


def pull(image: str, progress: Progress | None = None) -> None:
    if progress:
        progress(f"Pulling {image}")
    with engine.session(f"pull the image {image}, which is not on this machine") as api:
        for event in api.pull(image, stream=True, decode=True):
            if cause := failure(event):
                raise EngineError(f"Docker could not pull the image {image}: {cause}")


def host_proxies() -> dict[str, str]:
    names = (spelling for name in _PROXIES for spelling in (name, name.upper()))
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def failure(event: Mapping[str, Any]) -> str | None:
    """A pull or a build that fails still answers 200, and says why in one of its events."""
    return event["errorDetail"].get("message", "failed") if "errorDetail" in event else None


def _dockerfile() -> str:
    return (bundled("images") / "Dockerfile").read_text(encoding="utf-8")


def _argument(name: str) -> str:
    """The default value of one of the Dockerfile's ARGs."""
    return str(re.findall(rf'^ARG {name}="?([^"\n]+)', _dockerfile(), re.MULTILINE)[0])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@contextmanager
def build_lock(
    name: str, on_wait: Callable[[], None], cancelled: threading.Event
) -> Iterator[None]:
    """Held across threads and processes. Not under JEV_HOME, since many homes share one engine."""
    import tempfile

    path = Path(tempfile.gettempdir(), f"jevbox-{name}-{os.getuid()}.lock")
    try:
        lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise EngineError(f"Cannot lock {path}: {error.strerror}. Set TMPDIR.") from error
    with os.fdopen(lock, "rb"):
        if not try_lock(lock, fcntl.LOCK_EX):
            on_wait()
            while not try_lock(lock, fcntl.LOCK_EX):
                if cancelled.wait(0.05):
                    raise SandboxLost("The sandbox was closed during its set-up.")
        yield


def _base(say: Progress) -> str:
    from sandbox.runtime import debootstrap

    official, homemade = _argument("BASE"), _homemade_tag()
    for image in (homemade, official):
        if exists(image):
            return image
    try:
        pull(official, say)
    except EngineError as error:
        if not debootstrap.is_possible():
            raise EngineError(
                f"{error}\nWithout a registry, jevbox makes the default image with debootstrap, "
                "which needs root, and either that program or apt. Run `jevbox demo` once as root, "
                f"or bring {default_tag()} from another machine with `docker save` and "
                "`docker load`, or pass `--image` with any image that has bash and python3, "
                "or use `--backend bwrap`."
            ) from error
        say(f"{official} cannot be pulled, so it is being made from Debian's packages.")
        answer = debootstrap.make_image(homemade, _SUITE, _argument("PACKAGES").split(), say)
        if not exists(homemade):
            raise EngineError(f"Docker could not import the base image: {answer}") from None
        return homemade
    return official


def _homemade_tag() -> str:
    return f"jevbox-base:{_SUITE}-{_digest(_argument('PACKAGES'))}"


def _build(tag: str, base: str, say: Progress) -> None:
    proxies = host_proxies()
    # A proxy may be on the host's loopback, and this Dockerfile is our own.
    network = "host" if proxies.keys() - {"no_proxy", "NO_PROXY"} else None
    last: deque[str] = deque(maxlen=20)
    with engine.session("build the default image") as api:
        for event in api.build(
            fileobj=io.BytesIO(_dockerfile().encode()),
            tag=tag,
            buildargs={"BASE": base, **proxies},
            network_mode="none" if base == _homemade_tag() else network,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            if cause := failure(event):
                raise EngineError(f"The default image did not build: {cause}\n{''.join(last)}")
            last.append(line := event.get("stream", ""))
            if line.startswith("Step "):
                say(line.strip()[:70])
