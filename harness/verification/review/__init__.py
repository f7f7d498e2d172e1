"""Reading a patch for signs that it fits the tests and not the problem. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harness.verification.report import Finding, Report


@dataclass(frozen=True)
class Change:
    path: str
    before: bytes | None
    after: bytes | None


@dataclass(frozen=True)
class Evidence:
    """What is known of the tests, beside the patch."""

    tests: Mapping[
        str, bytes
    ]  # the files that hold the tests which failed, as they judge the patch
    report: Report | None = None  # the baseline's
    read: Callable[[str], bytes | None] = lambda _: None  # any file, as the baseline has it


def review(changes: Sequence[Change], evidence: Evidence) -> list[Finding]:
    return []
