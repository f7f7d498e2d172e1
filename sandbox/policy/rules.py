"""A loaded policy's rules and limits, as plain values that know their file and line."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

FOR_THIS_RUN = "set for this run"  # the source of a rule that no file holds


@dataclass(frozen=True, slots=True)
class Limits:
    """Sizes are in bytes."""

    memory: int = 4 << 30
    cpus: float = 4.0
    processes: int = 1024
    disk: int = 4 << 30
    file_size: int = 1 << 30
    tmp: int = 1 << 30


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A server that the sandbox reaches through a gateway, which adds a secret of the host's."""

    url: str
    header: str
    scheme: str  # what comes before the secret in the header, if anything
    secret_env: str  # the host's variable that holds the secret
    url_env: str  # the sandbox's variable that holds the gateway's URL
    allow: tuple[str, ...]  # "METHOD /path"
    source: str = FOR_THIS_RUN


@dataclass(frozen=True, slots=True)
class Network:
    allow: tuple[str, ...] = ()  # "host:port"
    endpoints: tuple[Endpoint, ...] = ()


@dataclass(frozen=True, slots=True)
class Rule:
    """A glob, a command prefix, a regex or a tool's name."""

    text: str
    source: str = "default"
    reason: str = ""
    syntax: str = "plain"  # or "regex" for a command, or "literal" for a path
    steps: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.text} ({self.source})"

    def applies(self, step: str | None) -> bool:
        return not self.steps or step in self.steps


@dataclass(frozen=True, slots=True)
class Rules:
    lists: dict[str, tuple[Rule, ...]] = field(default_factory=dict)  # by key: "shell.denied"
    limits: Limits = Limits()
    network: Network = Network()
    env: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    def __getitem__(self, key: str) -> tuple[Rule, ...]:
        return self.lists.get(key, ())

    def to_json(self) -> str:
        data: dict[str, object] = {
            "lists": {
                key: [(r.text, r.source, r.reason, r.syntax, r.steps) for r in rules]
                for key, rules in self.lists.items()
            },
            "limits": asdict(self.limits),
            "network": self.network.allow,
            "env": self.env,
            "sources": self.sources,
        }
        if self.network.endpoints:
            data["endpoints"] = [asdict(endpoint) for endpoint in self.network.endpoints]
        return json.dumps(data, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        data: dict[str, Any] = json.loads(text)
        lists = {
            key: tuple(
                Rule(pattern, source, reason, syntax, tuple(steps))
                for pattern, source, reason, syntax, steps in rows
            )
            for key, rows in data["lists"].items()
        }
        endpoints = (
            Endpoint(**{**row, "allow": tuple(row["allow"])}) for row in data.get("endpoints", ())
        )
        network = Network(tuple(data["network"]), tuple(endpoints))
        limits = Limits(**data["limits"])
        return cls(lists, limits, network, tuple(data["env"]), tuple(data["sources"]))
