"""The task's test command. Importing this loads no runner, so a run can start without them."""

from collections.abc import Iterable

from sandbox.errors import InputError


class NoSuchTests(InputError):
    """The task names tests that the project does not have, or that its command does not run."""


def joined(tests: str, checks: Iterable[str]) -> str:
    """A runner that has reported failures exits with 0, so each part runs."""
    parts = [tests, *checks]
    if len(parts) == 1:
        return tests
    return " && ".join(f"({part}\n)" if set(part) & set(";&|#\n") else part for part in parts)
