"""Decides what happens in a run: the model proposes, the harness checks, records and verifies.

result = harness.run("task.yaml")
"""

# ruff: noqa: F403, F405 (type checkers read the names from `api.__all__`)

TYPE_CHECKING = False  # importing `typing` would delay the handler of Ctrl-C in `cli.main`

if TYPE_CHECKING:
    from harness.api import *

__all__ = [
    "AsyncRun",
    "Budget",
    "Hooks",
    "Outcome",
    "Record",
    "Result",
    "Run",
    "RunState",
    "events",
    "resume",
    "run",
    "start",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Imported on first use, since every command passes through this file.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from harness import api

        return getattr(api, name)
