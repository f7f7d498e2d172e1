"""Where a checkout's links lead, and so which other names a path goes by."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from sandbox.policy.globs import fold
from sandbox.workspace.names import ancestors, is_inside, within

_MOST_HOPS = 40  # as in Linux


class Route(NamedTuple):
    """The part of a link's way that lies in the workspace."""

    hops: tuple[str, ...]
    """Links that it passes through."""
    end: str | None
    """It need not exist."""


class Alias(NamedTuple):
    name: str
    through: tuple[str, ...]
    """The links that make it a name of the path."""
    whole: bool
    """False if the path merely lies in a folder that a link leads to."""


def route(path: Path, workspace: Path) -> Route:
    """Follow an absolute path as the kernel would."""
    hops: list[Path] = []
    at, ahead = Path("/"), list(reversed(path.parts))
    while ahead and len(hops) < _MOST_HOPS:
        name = ahead.pop()
        step = at.parent if name == ".." else at / name
        try:
            ahead += reversed(step.readlink().parts)
            hops.append(step)
        except (OSError, ValueError):
            at = step
    inside = (_inside(hop, workspace) for hop in hops)
    return Route(tuple(filter(None, inside)), "" if at == workspace else _inside(at, workspace))


def route_of_link(link: str, workspace: Path) -> Route:
    """A link to a folder around itself stands for no file, so it has no end."""
    hops, end = route(Path(os.path.normpath(workspace / link)), workspace)
    around = end is not None and within(link, end)
    return Route(tuple(hop for hop in hops if hop != link), None if around else end)


def _inside(path: Path, workspace: Path) -> str | None:
    name = path.relative_to(workspace).as_posix() if path.is_relative_to(workspace) else ""
    return name if is_inside(name) else None


class Links:
    """A link in a folder above the workspace is named with a leading `../`."""

    def __init__(self, routes: Mapping[str, Route]) -> None:
        self.routes = routes
        self._leading_to: dict[str, list[str]] = {}
        for link, (hops, end) in routes.items():
            for place in filter(None, (*hops, end)):
                self._leading_to.setdefault(fold(place), []).append(link)

    def aliases(self, path: str) -> Iterator[Alias]:
        """Each link is followed once, so that loops end."""
        if not self.routes:
            return
        found, used = [Alias(path, (), True)], set()
        for name, through, whole in found:
            for place in (name, *ancestors(name)):
                for link in self._leading_to.get(fold(place), ()):
                    if link not in used:
                        used.add(link)
                        way = (*through, link, *self.routes[link].hops)
                        alias = link.rpartition("../")[2] if link.startswith("../") else link
                        found.append(
                            Alias(alias + name[len(place) :], way, whole and place == name)
                        )
                        yield found[-1]

    def leading_under(self, folder: str) -> Iterator[str]:
        """The paths under `folder` that links lead to."""
        ends = (end for _, end in self.routes.values() if end)
        return (end for end in ends if fold(end).startswith(fold(folder) + "/"))
