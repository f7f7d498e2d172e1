"""The inputs of review: the changed files, and what is known of the failing tests."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from harness.eventlog.report import Report


@dataclass(frozen=True)
class Change:
    path: str
    before: bytes | None
    after: bytes | None


@dataclass(frozen=True)
class Evidence:
    """What is known of the tests, beside the patch."""

    tests: Mapping[str, bytes]  # the files of the tests which failed, as they judge the patch
    report: Report | None = None  # the baseline's
    read: Callable[[str], bytes | None] = lambda _: None  # any file, as the baseline has it
    paths: Callable[[], Iterable[str]] = tuple  # of all the baseline's files
