"""`Policy`: checks commands, paths and tools against a loaded set of rules."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.policy.paths import Paths, relative
from sandbox.policy.rules import FOR_THIS_RUN, Rule, Rules
from sandbox.policy.verdict import Decision, Finding, Verdict

if TYPE_CHECKING:
    from sandbox.document import Document
    from sandbox.policy.commands import Commands

_SETS_THE_RULES = "It sets the rules of this run."


class Policy:
    """What a run may read, change and execute. Immutable, and safe to share between threads."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.limits, self.network, self.env = rules.limits, rules.network, rules.env

    @staticmethod
    def load(
        file_or_preset: str | os.PathLike[str],
        workspace: str | os.PathLike[str] | None = None,
        *,
        folder: Path = Path(),
        confine: Sequence[Path] | None = None,
    ) -> "Policy":
        from sandbox.policy.loading import find

        document = find(file_or_preset, folder, confine)
        beside = Path(document.name).parent
        root = Path(workspace) if workspace else None
        return Policy.from_document(document, (), folder=beside, workspace=root, confine=confine)

    @staticmethod
    @cache
    def default() -> "Policy":
        """The `container-only` preset, made here so that it costs no YAML reader."""
        source = "preset container-only"
        everything = (Rule("**"),)
        lists = {"shell.allowed_prefixes": (Rule("*", source),)}
        return Policy(Rules({"read": everything, "write": everything, **lists}))

    @staticmethod
    def from_document(
        doc: "Document",
        at: Sequence[str | int] = ("permissions",),
        *,
        folder: Path,
        workspace: Path | None,
        confine: Sequence[Path] | None = None,
    ) -> "Policy":
        """`extends` files are relative to `folder`, and must lie under `confine` if it is given."""
        from sandbox.policy.loading import layers, resolve

        policy = Policy(resolve(layers(doc, tuple(at), folder, confine), workspace))
        return policy.protecting_itself(workspace.resolve()) if workspace else policy

    @staticmethod
    def from_json(text: str) -> "Policy":
        return Policy(Rules.from_json(text))

    def to_json(self) -> str:
        return self.rules.to_json()

    def protecting(self, globs: Iterable[str], reason: str, literal: bool = False) -> "Policy":
        return self._adding("protect", globs, reason, "literal" if literal else "plain")

    def protecting_itself(self, workspace: Path, *also: Path) -> "Policy":
        """With the files that set a run's rules protected, where they lie in its workspace."""
        inside = [path for path in (*self.sources, *also) if workspace in path.parents]
        names = [path.relative_to(workspace).as_posix() for path in inside]
        return self.protecting(names, _SETS_THE_RULES, literal=True) if names else self

    def hiding(self, globs: Iterable[str], reason: str) -> "Policy":
        return self._adding("hide", globs, reason, "plain")

    def allowing(self, programs: Iterable[str]) -> "Policy":
        return self._adding("shell.allowed_prefixes", programs, "", "plain")

    def with_scratch(self, paths: Iterable[str]) -> "Policy":
        return self._adding("scratch", paths, "", "plain")

    def _adding(self, key: str, paths: Iterable[str], reason: str, syntax: str) -> "Policy":
        texts = sorted({posixpath.normpath(path) for path in paths})
        added = tuple(Rule(text, FOR_THIS_RUN, reason, syntax) for text in texts)
        lists = self.rules.lists | {key: tuple(dict.fromkeys(self.rules[key] + added))}
        return Policy(replace(self.rules, lists=lists))

    def check_command(self, text: str, *, step: str | None = None, cwd: str = ".") -> Verdict:
        return self._commands.check(text, step, cwd)

    def check_read(self, path: str, *, tracked: bool = False) -> Verdict:
        return Verdict.of(self.paths.judge_read(path, tracked))

    def check_write(self, path: str, *, tracked: bool = False) -> Verdict:
        if relative(path) == "":
            return Verdict(Decision.DENY, "The workspace root is a folder; name a file in it.")
        return Verdict.of(self.paths.judge_write(path, tracked))

    def check_tool(self, name: str, *, step: str | None = None) -> Verdict:
        for decision, key, what in (
            (Decision.DENY, "tools.denied", "is denied"),
            (Decision.ASK, "tools.ask", "needs a person's approval"),
        ):
            for rule in self.rules[key]:
                if rule.applies(step) and fnmatchcase(name, rule.text):
                    reason = f"The tool {name} {what}."
                    return Verdict.of(Finding(decision, "tool", (name,), reason, str(rule)))
        return Verdict(Decision.ALLOW, f"No rule limits the tool {name}.")

    def cacheable(self, text: str) -> bool:
        """Whether `text` gives the same output for as long as no file changes."""
        return bool(self.rules["shell.cacheable"]) and self._commands.cacheable(text)

    # These three take normalised, relative paths, and are called for every file of a workspace.

    def readable(self, path: str, tracked: bool = False) -> bool:
        return self.paths.readable(path, tracked)

    def writable(self, path: str, tracked: bool = False) -> bool:
        """Whether a change to `path` may last. Scratch paths are a question of their own."""
        paths = self.paths
        unprotected = paths.write.match(path) is not None and paths.protecting(path) is None
        return unprotected and paths.readable(path, tracked)

    def is_scratch(self, path: str) -> bool:
        return self.paths.scratch.match(path) is not None and not self.paths.protect.match(path)

    @property
    def has_write_paths(self) -> bool:
        return bool(self.rules["write"])

    @property
    def sources(self) -> tuple[Path, ...]:
        """The files that it was read from, presets aside."""
        return tuple(map(Path, self.rules.sources))

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.rules)

    @cached_property
    def _commands(self) -> "Commands":
        from sandbox.policy.commands import Commands

        return Commands(self.rules, self.paths)
