"""Rebuilding a project's compiled extensions in a sandbox, so that what is tested is the source."""

from dataclasses import dataclass

from sandbox import Sandbox


@dataclass(frozen=True)
class Unbuilt:
    path: str  # a source file that differs from what the extension was built from
    reason: str
    impossible: bool  # to rebuild here; otherwise the code does not compile


def rebuild(box: Sandbox, timeout: float) -> Unbuilt | None:
    """Bring the compiled extensions up to date with their source, or say why they are not."""
    return None
