"""jevbox's exceptions. Each message says what happened, where, and what to do."""

from collections.abc import Iterable


class JevboxError(Exception):
    """A failure whose message is written for the person, or the model, that caused it."""


class InputError(JevboxError):
    """A task, policy, flag or argument is wrong."""


class EngineError(JevboxError):
    """The container engine or the image cannot be used."""


class SandboxLost(EngineError):
    """The container went away, or its guest stopped making sense."""


class StorageError(JevboxError):
    """JEV_HOME is full, damaged or written by a newer jevbox."""


class Refused(JevboxError):
    """The policy does not allow it. `rule` names what decided, with its file and line."""

    def __init__(self, reason: str, rule: str | None = None) -> None:
        super().__init__(reason)
        self.rule = rule


class NeedsApproval(Refused):
    """The policy allows it only once a person has approved."""


class Conflict(JevboxError):
    """A compare-and-swap found other content than it expected, and wrote nothing."""

    def __init__(self, message: str, paths: Iterable[str] = ()) -> None:
        super().__init__(message)  # pickle passes only this, and sets `paths` afterwards
        self.paths = tuple(paths)


class FileError(JevboxError):
    """A path is missing, too large, or not a plain file."""
