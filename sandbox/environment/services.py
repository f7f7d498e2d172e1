"""A server that a project's tests need, as a task or a CI file describes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["postgres", "mysql", "redis"]  # `mysql` covers MariaDB, and `redis` Valkey

DEFAULT_PORTS: Mapping[Kind, int] = {"postgres": 5432, "mysql": 3306, "redis": 6379}
_NAMES: Mapping[Kind, str] = {
    "postgres": "postgres(ql)?|postgis|pgvector|timescaledb",
    "mysql": "(mysql|mariadb)(-server)?",
    "redis": "(redis|valkey)(-server|-stack|-stack-server)?",
}


@dataclass(frozen=True)
class Service:
    kind: Kind
    image: str  # as it was named, such as `postgres:16`
    port: int  # on the sandbox's loopback
    env: Mapping[str, str] = field(default_factory=dict)  # as the official image takes them
    host: str = "localhost"  # a further name for the loopback, by which the tests reach it


def kind_of(name: str) -> Kind | None:
    """The kind of server that an image, a package or a CI action is named for."""
    last = name.partition("@")[0].rpartition("/")[2].partition(":")[0].lower()
    return next((kind for kind, names in _NAMES.items() if re.fullmatch(names, last)), None)
