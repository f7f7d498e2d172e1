"""Suggesting the narrowest additions to a policy that would have allowed refused actions."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

from sandbox.policy.globs import WILDCARD
from sandbox.policy.paths import relative
from sandbox.policy.verdict import Decision, Finding, Verdict
from sandbox.shell.calls import read_call

_PRIVATE = (".localhost", ".local", ".internal")


@dataclass
class Suggestion:
    additions: dict[str, Any] = field(default_factory=dict)  # in the shape of a policy file
    left: list[str] = field(default_factory=list)  # why no addition helps with the rest


def suggest(verdicts: Iterable[Verdict], unlisted: Iterable[str] = ()) -> Suggestion:
    """What an author's own rule forbids is left alone: that refusal was meant.

    `unlisted` are addresses, as host:port, that were refused because `network.allow` lacks them.
    """
    wanted: dict[str, set[str]] = {}
    left = []
    for address in unlisted:
        if entry := _public_entry(address):
            wanted.setdefault("network.allow", set()).add(entry)
        else:
            left.append(f"{address} is not a public host. List it only if you meant it to be open.")
    for verdict in verdicts:
        if verdict.decision is not Decision.DENY:
            continue
        denials = [finding for finding in verdict.findings if finding.decision is Decision.DENY]
        additions = [addition for finding in denials if (addition := _addition(finding))]
        if not denials or len(additions) < len(denials):
            stuck = next((finding for finding in denials if not _addition(finding)), verdict)
            left.append(f"{stuck.reason} Rule: {stuck.rule}" if stuck.rule else stuck.reason)
            continue
        for key, text in additions:
            wanted.setdefault(key, set()).add(text)
    suggestion = Suggestion(left=list(dict.fromkeys(left)))
    for key, texts in sorted(wanted.items()):
        group, _, name = key.rpartition(".")
        place = suggestion.additions.setdefault(group, {}) if group else suggestion.additions
        place[name] = sorted(texts)
    return suggestion


def _public_entry(address: str) -> str | None:
    """The model chose the address, so none on this machine or its network is offered."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]").removesuffix(".")
    try:
        number = ip_address(host)
    except ValueError:
        named = re.fullmatch(r"(?:[\w-]+\.)+[a-z][a-z0-9-]*", host)
        return f"{host}:{port}" if named and not host.endswith(_PRIVATE) else None
    if not number.is_global or getattr(number, "ipv4_mapped", None):
        return None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _addition(finding: Finding) -> tuple[str, str] | None:
    if finding.kind == "command" and not finding.rule:
        prefix = _prefix(finding.subject)
        return ("shell.allowed_prefixes", prefix) if prefix else None
    if finding.kind == "variable":
        return "shell.variables", finding.subject[0]
    if finding.kind in ("read", "write") and not finding.rule:
        path = relative(finding.subject[0])
        # The model chose the name, so it must not be able to make it a wide pattern.
        if path and not WILDCARD.search(path) and not re.search(r"[{\\]|^[!~]", path):
            return finding.kind, path
    return None


def _prefix(argv: tuple[str, ...]) -> str:
    """The program and what picks its job: a subcommand, a module, a script or a target."""
    call = read_call(argv)
    entry = call.entry
    if "*" in argv[0] or not argv[0]:
        return ""
    if call.name == "python" and call.has("-m -c"):
        words = [argv[0], *(["-m", *call.values("-m")] if call.has("-m") else ["-c"])]
    elif entry.runs == "shell" and call.has("-c"):
        words = [argv[0], "-c"]
    elif (entry.subcommands or entry.arbitrary) and not entry.writes:
        harmless = entry.harmless.split()
        skip = entry.subcommands and all(name in harmless for name, _ in call.leading)
        words = [argv[0], *argv[call.start if skip else 1 : call.start + 1]]
        if words[-1] in ("run", "exec") and not call.program.runs:
            words += argv[call.start + 1 : call.start + 2]
    else:
        words = [argv[0]]
    wild = next((n for n, word in enumerate(words) if "*" in word or "$..." in word), len(words))
    return shlex.join(words[:wild])
