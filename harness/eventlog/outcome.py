"""How a job can end, and the exit code that says so."""

from collections.abc import Mapping
from enum import StrEnum, auto

from sandbox.errors import Conflict, InputError, JevboxError, Refused

NO_RUN: Mapping[str, object] = {"run_id": None, "applied": False, "changed_files": ()}
"""What `--json` always holds, for a job that ended before it had a run."""


class Outcome(StrEnum):
    VERIFIED = auto()
    UNVERIFIED = auto()
    NOTHING_TO_FIX = auto()
    NEEDS_REVIEW = auto()  # the tests pass, but a person must look
    FAILED = auto()
    INVALID = auto()  # a bad task, policy or flag
    ERROR = auto()
    WAITING = auto()
    CONFLICT = auto()
    CANCELLED = auto()

    @classmethod
    def of(cls, error: JevboxError) -> "Outcome":
        kinds = {InputError: cls.INVALID, Conflict: cls.CONFLICT, Refused: cls.FAILED}
        return next((kinds[kind] for kind in kinds if isinstance(error, kind)), cls.ERROR)

    @property
    def finishes(self) -> bool:
        """Whether the run has done its work, so that there is nothing to resume."""
        return not self.exit_code or self is Outcome.NEEDS_REVIEW

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self, 0)


_EXIT_CODES = {
    Outcome.FAILED: 1,
    Outcome.INVALID: 2,
    Outcome.ERROR: 3,
    Outcome.NEEDS_REVIEW: 4,
    Outcome.WAITING: 4,
    Outcome.CONFLICT: 4,
    Outcome.CANCELLED: 130,
}
