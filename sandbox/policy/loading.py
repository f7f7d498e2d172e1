"""Loading a policy file, and those that it extends, into one set of rules."""

import os
import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sandbox.bundle import bundled
from sandbox.document import Document, Location
from sandbox.errors import InputError
from sandbox.policy.matching import check_rule
from sandbox.policy.paths import under
from sandbox.policy.rules import Endpoint, Limits, Network, Rule, Rules
from sandbox.policy.spec import PolicySpec, RuleSpec
from sandbox.shell.braces import expand_braces
from sandbox.wording import advice

MAX_FILES = 64

PATH_KEYS = (
    *("read", "write", "hide", "protect"),
    *("unhide", "unprotect", "scratch", "include_ignored"),
)
COMMAND_KEYS = ("allowed_prefixes", "ask", "denied", "cacheable")
NAME_KEYS = (("shell", "variables"), ("tools", "denied"), ("tools", "ask"))


@dataclass(frozen=True)
class Layer:
    """One file's part of a policy."""

    document: Document
    at: Location
    spec: PolicySpec

    def where(self, *loc: str | int) -> str:
        return self.document.where(*self.at, *loc)

    def entries(self, *key: str) -> Iterator[tuple[Any, str]]:
        """Each entry of the list under `key`, and where it was written."""
        entries: Any = self.spec
        for name in key:
            entries = getattr(entries, name, ())
        for index, entry in enumerate(entries):
            loc = (*self.at, *key, index)
            self.document.check_single(*loc)
            if isinstance(entry, RuleSpec):
                self.document.check_single(*loc, "prefix")
                for step in range(len(entry.steps)):
                    self.document.check_single(*loc, "steps", step)
            yield entry, self.where(*key, index)


def presets() -> list[str]:
    return sorted(path.stem for path in bundled("policies").glob("*.yaml"))


def find(name: str | os.PathLike[str], folder: Path, confine: Sequence[Path] | None) -> Document:
    """A preset's name always means the preset, so a file in a workspace cannot stand in for it."""
    if isinstance(name, str) and name in presets():
        document = Document.load(bundled("policies") / f"{name}.yaml")
        document.name, document.path = f"preset {name}", None
        return document
    if "\0" in str(name):
        raise InputError("A policy's name cannot hold a NUL character.")
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's own raises on an unknown user)
    real = Path(os.path.realpath(path))
    if confine is not None and not any(real.is_relative_to(root.resolve()) for root in confine):
        raise InputError(f"The policy {name} lies outside the folders that may be used.")
    if not os.path.exists(path):  # noqa: PTH110 (Path's own raises on a name that is too long)
        hint = advice(str(name), presets())
        raise InputError(f"There is no policy file or preset named {name}{hint}")
    document = Document.load(path)
    if document.blank:  # a file that was cut short must not come to mean "anything goes"
        raise InputError(f"{path} is empty. To allow any command, write `extends: container-only`.")
    return document


def layers(
    document: Document, at: Location, folder: Path, confine: Sequence[Path] | None = None
) -> list[Layer]:
    """The document's policy and all that it extends, each once, the most basic first."""
    found: list[Layer] = []
    seen: set[Path | str] = set()

    def visit(document: Document, at: Location, folder: Path, trail: set[Path | str]) -> None:
        seen.add(_identity(document))
        trail = trail | {_identity(document)}
        spec = document.validate(PolicySpec, at)
        for index, name in enumerate(spec.extends):
            loc = (*at, "extends", index)
            try:
                base = find(name, folder, confine)
            except InputError as error:
                raise document.error(loc, str(error)) from error
            if _identity(base) in trail:
                raise document.error(loc, f"extending {name} goes round in a circle.")
            if len(seen) >= MAX_FILES:
                raise document.error(loc, f"a policy may be made of at most {MAX_FILES} files.")
            if _identity(base) not in seen:
                visit(base, (), Path(base.name).parent, trail)
        found.append(Layer(document, at, spec))

    visit(document, at, folder, set())
    return found


def _identity(document: Document) -> Path | str:
    return document.path or document.name


def resolve(parts: Sequence[Layer], workspace: Path | None) -> Rules:
    """Lists add up, so no denial is lost. Only `read`, `write` and single values are replaced."""
    lists: dict[str, tuple[Rule, ...]] = {"read": (Rule("**"),), "write": (Rule("**"),)}
    limits = Limits()
    for layer in parts:
        for key, rules in _lists(layer, workspace):
            lists[key] = rules if key in ("read", "write") else lists.get(key, ()) + rules
        if (shell := layer.spec.shell) and "run_time_paths" in shell.model_fields_set:
            rule = Rule("true", layer.where("shell", "run_time_paths"))
            lists["shell.run_time_paths"] = (rule,) if shell.run_time_paths else ()
        if layer.spec.limits:
            limits = replace(limits, **layer.spec.limits.model_dump(exclude_none=True))
    specs = [layer.spec for layer in parts]
    if not any(spec.shell for spec in specs):
        lists["shell.allowed_prefixes"] = (Rule("*"),)
    sources = [layer.document.path for layer in parts if layer.document.path]
    hosts = dict.fromkeys(host for spec in specs if spec.network for host in spec.network.allow)
    env = dict.fromkeys(name for spec in specs for name in spec.env)
    network = Network(tuple(hosts), _endpoints(parts, env))
    return Rules(lists, limits, network, tuple(env), tuple(map(str, sources)))


def _endpoints(parts: Sequence[Layer], passed_in: Collection[str]) -> tuple[Endpoint, ...]:
    found: dict[str, Endpoint] = {}
    for layer in parts:
        for index, spec in enumerate(layer.spec.network.endpoints if layer.spec.network else ()):
            source = layer.where("network", "endpoints", index)
            if spec.secret_env in passed_in:
                raise InputError(
                    f"{source}: `env` passes {spec.secret_env} into the sandbox. Take it out of "
                    "`env`, so that it stays on the host."
                )
            if other := found.get(spec.url_env):
                raise InputError(f"{source}: {spec.url_env} is already used at {other.source}.")
            found[spec.url_env] = Endpoint(**spec.model_dump(), source=source)
    return tuple(found.values())


def _lists(layer: Layer, workspace: Path | None) -> Iterator[tuple[str, tuple[Rule, ...]]]:
    for key in PATH_KEYS:
        if key in layer.spec.model_fields_set:
            rules = (
                Rule(glob, source)
                for text, source in layer.entries(key)
                for glob in _globs(text, source, workspace)
            )
            yield key, tuple(rules)
    for key in COMMAND_KEYS:
        forbids = key in ("ask", "denied")
        entries = layer.entries("shell", key)
        yield f"shell.{key}", tuple(_command_rule(*entry, forbids) for entry in entries)
    for group, key in NAME_KEYS:
        yield f"{group}.{key}", tuple(Rule(*entry) for entry in layer.entries(group, key))


def _command_rule(entry: RuleSpec | str, source: str, forbids: bool) -> Rule:
    if isinstance(entry, str):
        return check_rule(Rule(entry, source), forbids, (), ())
    syntax = "regex" if entry.regex else "plain"
    rule = Rule(entry.regex or entry.prefix or "", source, entry.reason, syntax, entry.steps)
    return check_rule(rule, forbids, entry.match, entry.not_match)


def _globs(text: str, source: str, workspace: Path | None) -> Iterator[str]:
    """A pattern as written, in the normal form that `Globs` takes."""
    if text.startswith("!"):
        raise InputError(f"{source}: `!` does not negate; use hide, protect, unhide or unprotect.")
    if "\\" in text:
        raise InputError(f"{source}: write `{text}` with / between folders, not \\.")
    if (choices := expand_braces(text)) is None:
        raise InputError(f"{source}: the braces in `{text}` cannot be expanded; list the paths.")
    for choice in choices:
        glob = posixpath.normpath(os.path.expanduser(choice))  # noqa: PTH111
        if glob.startswith("/") and workspace:
            for root in (posixpath.abspath(workspace), os.path.realpath(workspace)):
                if under(glob, root):
                    glob = posixpath.relpath(glob, root)
                    break
        if glob.startswith("/") or under(glob, ".."):
            named = f" {posixpath.abspath(workspace)}" if workspace else ""
            raise InputError(
                f"{source}: `{text}` is outside the workspace{named}. "
                "Write it relative to the workspace, as in src/**."
            )
        # `**.py` can only be meant as `**/*.py`.
        parts = [f"**/{p[1:]}" if p.startswith("**") and p != "**" else p for p in glob.split("/")]
        yield "**" if glob == "." else "/".join(parts)
