"""Services, as compose files and CI files describe them."""

import re
from collections.abc import Sequence
from typing import Any

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.found import Found
from sandbox.environment.manifests import Manifests, listed, table
from sandbox.environment.services import DEFAULT_PORTS, Service, kind_of

_FILES = [
    f"{stem}{part}.{ending}"
    for part in (".test", "-test", ".ci", "")
    for stem in ("compose", "docker-compose")
    for ending in ("yaml", "yml")
]
_VARIABLE = re.compile(r"\$\{\w+(?::?-([^}]*))?[^}]*\}|\$\w+")


def compose_services(files: Manifests, named: Sequence[str] = ()) -> list[Service]:
    """Those of the first compose file. `.env` is never read, so only defaults are known."""
    name = next(filter(files.is_file, [*named, *_FILES]), "")
    described = table(files.yaml(name), "services").items()
    return [each for host, entry in described for each in service(host, _defaulted(entry))]


def service(host: str, entry: Any) -> list[Service]:
    """One service, or none if it is of a kind that jevbox does not start."""
    image = table(entry).get("image", entry)
    if not isinstance(image, Found) or not (kind := kind_of(image)):
        return []
    if UNKNOWN in image:
        image = Found(image.partition(":")[0], image.source)
    port = DEFAULT_PORTS[kind]
    for published in listed(table(entry).get("ports")):
        found = re.search(rf"\b(\d{{4,5}}):{DEFAULT_PORTS[kind]}\b", str(published))
        if found and 1024 <= int(found[1]) <= 65535:
            port = int(found[1])
    env = table(entry).get("env") or table(entry).get("environment")
    pairs = table(env) or dict(str(each).partition("=")[::2] for each in listed(env))
    known = {name: str(value) for name, value in pairs.items() if UNKNOWN not in str(value)}
    return [Service(kind, image, port, known, host)]


def service_named(name: Found) -> list[Service]:
    """The service that a Debian package or a systemd unit stands for."""
    image = re.sub(r"-server$|(?<=postgres)ql$", "", name)
    return service("localhost", Found(image, name.source))


def _defaulted(value: Any) -> Any:
    if isinstance(value, Found):
        return Found(_VARIABLE.sub(lambda found: found[1] or UNKNOWN, value), value.source)
    if isinstance(value, dict):
        return {key: _defaulted(item) for key, item in value.items()}
    return [*map(_defaulted, value)]
