"""Rivals: the runs in which a batch gave one task to several agents. Their keys say so."""

from harness.eventlog.store import EventStore, RunRow

MOST_RIVALS = 12
_MARK = "/rival:"


def rival_key(task_key: str, agent: str) -> str:
    return f"{task_key}{_MARK}{agent}"


def rivals(store: EventStore, run: RunRow) -> list[RunRow]:
    """This run, and each other agent's latest run of its task, in the order of their starts."""
    task_key, marked, _ = (run.key or "").partition(_MARK)
    if not marked:
        return [run]
    rows = (row for row in reversed(store.runs()) if (row.key or "").startswith(task_key + _MARK))
    latest = {row.key: row for row in rows} | {run.key: run}
    return list(latest.values())
