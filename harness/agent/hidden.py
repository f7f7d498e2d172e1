"""The files that a run hid for what they are. No pattern in the policy would explain these."""

from contextlib import suppress
from itertools import islice

from harness.state.run import RunState
from sandbox.errors import StorageError
from sandbox.wording import some
from sandbox.workspace import Store
from sandbox.workspace.names import shown

_MOST_REASONS = 10


def hidden_files(state: RunState, files: Store) -> dict[str, str]:
    """Each path, with the reason."""
    with suppress(StorageError):  # the run itself reports a lost baseline
        if state.baseline:
            hidden = files.baseline(state.baseline).restrictions.hidden
            return {shown(path): reason for path, reason in hidden.items()}
    return {}


def notices(hidden: dict[str, str]) -> list[str]:
    """A line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in hidden.items():
        by_reason.setdefault(reason, []).append(path)
    return [
        f"hidden: {some(paths, 5)}. {reason} `unhide` in the policy lets it in."
        for reason, paths in islice(by_reason.items(), _MOST_REASONS)
    ]
