"""Choosing a service's image: the named one if it may be used and can be had, else Debian's."""

import hashlib
import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from sandbox.environment.building import Builder
from sandbox.environment.services import Kind, Service
from sandbox.errors import EngineError
from sandbox.runtime import images
from sandbox.services.servers import SERVERS

RETRY_AFTER = 24 * 3600  # seconds between tries to pull one image

_NAME = re.compile(
    r"(?:docker\.io/)?(?:library/)?(?P<repository>[a-z/]+)"
    r"(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?",
    re.ASCII,
)


def choose(service: Service, builder: Builder) -> str:
    chosen, key = _chosen(builder.run_id), (service.kind, service.image)
    if key not in chosen:
        if reason := _why_not(service, builder):
            server = SERVERS[service.kind]
            builder.progress(f"Using Debian's {server.name} for {service.image}, which {reason}.")
            advice = (
                f"Debian's {server.name} stands in for the service {service.image}. To do without "
                f"it, `docker pull` an image of `{server.repositories[0]}` and name that in the "
                "task's `services:`."
            )
            install = f"# Debian's {server.name}\n{server.install}"
            chosen[key] = replace(builder, advice=advice).layer([install])
        else:
            chosen[key] = service.image
    return chosen[key]


def is_allowed(service: Service) -> bool:
    """Only known public images. A database's superuser can read every file in its image.

    Any other name could be a private image, on this engine or behind the host's logins, or could
    send the engine to a server of the repository's choice.
    """
    name = _NAME.fullmatch(service.image)
    return name is not None and name["repository"] in SERVERS[service.kind].repositories


@lru_cache(256)
def _chosen(run_id: str) -> dict[tuple[Kind, str], str]:
    """A run keeps its choices, so that a baseline and its patch meet the same server."""
    return {}


def _why_not(service: Service, builder: Builder) -> str | None:
    """Why the named image cannot be used. Pulls it if it is missing."""
    if not is_allowed(service):
        return "is not a public image that jevbox knows"
    if images.exists(service.image):
        return None
    failed = builder.home / "failed-pulls" / hashlib.sha256(service.image.encode()).hexdigest()
    with suppress(OSError):
        if time.time() - failed.stat().st_mtime < RETRY_AFTER:
            return "could not be pulled earlier"
    try:
        images.pull(service.image, builder.progress)
    except EngineError:
        with suppress(OSError):
            failed.parent.mkdir(parents=True, exist_ok=True)
            failed.touch()
        return "could not be pulled"
    return None
