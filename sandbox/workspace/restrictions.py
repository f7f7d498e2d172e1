"""What a checkout hides and protects beyond the policy's patterns. It is part of a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from sandbox.errors import Refused
from sandbox.policy.globs import Globs, fold
from sandbox.policy.paths import Paths
from sandbox.policy.rules import FOR_THIS_RUN, Rule
from sandbox.workspace.links import Alias, Links, Route
from sandbox.workspace.names import folders_of, shown

_SOURCE = "found in the checkout"


@dataclass(frozen=True)
class Restrictions:
    """Each path stands for all that is under it, and need not exist."""

    hidden: Mapping[str, str] = field(default_factory=dict)
    """Paths that were left out of the baseline, each with the reason."""
    protected: Mapping[str, str] = field(default_factory=dict)
    """Paths that the host runs or obeys, each with the reason."""
    absent: Sequence[str] = ()
    """Tracked, but not checked out: outside a sparse checkout, or an empty submodule."""
    routes: Mapping[str, Route] = field(default_factory=dict)
    """Of the checkout's links. Which of them are protected depends on who asks."""

    def to_json(self) -> dict[str, Any]:
        parts = {"hidden": self.hidden, "protected": self.protected, "routes": self.routes}
        return {key: part for key, part in (parts | {"absent": self.absent}).items() if part}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        routes = {
            link: Route(tuple(way[0]), way[1]) for link, way in data.get("routes", {}).items()
        }
        absent = tuple(data.get("absent", ()))
        return cls(data.get("hidden", {}), data.get("protected", {}), absent, routes)

    @cached_property
    def links(self) -> Links:
        return Links(self.routes)

    def hides(self, path: str) -> bool:
        return self._hidden.match(path) is not None

    def check_read(self, path: str) -> None:
        if rule := self._hidden.match(path):
            raise Refused(f"{shown(path)} is hidden. {rule.reason}", str(rule))

    def check_write(self, path: str, paths: Paths, tracked: bool) -> None:
        self.check_read(path)
        if self._absent.match(path) or path in self._around_absent:
            raise Refused(
                f"{path} is taken by what git tracks but has not checked out here, as in a sparse "
                "checkout or an empty submodule. Check that out first."
            )
        if rule := self._protecting(path, paths, tracked):
            raise Refused(f"{path} is protected. {rule.reason}", str(rule))

    def check_link(self, path: str, paths: Paths) -> None:
        """A link in a folder's place would decide what is at every path under it."""
        named = (rule.text for rule in [paths.protecting_under(path)] if rule)
        for below in (*named, *self._under(path, paths)):
            raise Refused(f"it is a link on the way to {shown(below)}, which is protected")

    def _under(self, folder: str, paths: Paths) -> Iterator[str]:
        start = fold(folder) + "/"
        used = [path for path in self.protected if fold(path).startswith(start)]
        used += self.links.leading_under(folder)
        return (path for path in used if self._protecting(path, paths, True))

    def _protecting(self, path: str, paths: Paths, tracked: bool) -> Rule | None:
        if paths.unprotect.match(path):
            return None
        if rule := self._protected.match(path):
            return rule
        for alias in self.links.aliases(path):
            rule = paths.protecting(alias.name)
            if not (rule or paths.unhide.match(path) or paths.not_secret.match(path)):
                rule = paths.hiding(alias.name, tracked)
            if rule and carries_over(rule, alias):
                reason = f"The link {shown(alias.name)} leads to it. {rule.reason}"
                return Rule(rule.text, rule.source, reason.rstrip())
        return None

    @cached_property
    def _hidden(self) -> Globs:
        return _globs(self.hidden, ignore_case=False)

    @cached_property
    def _protected(self) -> Globs:
        return _globs(self.protected, ignore_case=True)

    @cached_property
    def _absent(self) -> Globs:
        return _globs(dict.fromkeys(self.absent, ""), ignore_case=False)

    @cached_property
    def _around_absent(self) -> set[str]:
        return folders_of(self.absent)


def carries_over(rule: Rule, alias: Alias) -> bool:
    """Tests often link to the folder of sources, and guarding them must not take that in."""
    return alias.whole or rule.source != FOR_THIS_RUN


def _globs(reasons: Mapping[str, str], *, ignore_case: bool) -> Globs:
    rules = (Rule(path, _SOURCE, reason, "literal") for path, reason in reasons.items())
    return Globs(rules, ignore_case=ignore_case)
