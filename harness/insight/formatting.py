"""Durations, prices and other short pieces of text that the terminal and the viewer share."""

from collections.abc import Sequence

from harness.eventlog.events import Action
from harness.eventlog.state import RunState
from harness.task.definition import BUILT_IN, Task
from sandbox.wording import some


def agent_name(task: Task) -> str | None:
    """Who does the work. None for a command, a patch, or an agent outside that gives no name."""
    if task.agent:
        return task.agent.name
    return BUILT_IN if task.driver == "model" else None


def worker(task: Task) -> str:
    """The agent, with the model that was chosen for it."""
    model = task.agent.model if task.agent else task.driver == "model" and task.model_name
    name = agent_name(task) or task.driver
    return f"{name} ({model})" if model else name


def left_out(paths: Sequence[str]) -> str:
    if not paths:
        return "the patch leaves nothing out"
    return f"not in the patch (ignored, scratch or empty): {some(paths)}"


def spending(state: RunState) -> str:
    used, turns = state.usage, state.task.budget.turns
    count = f"{state.attempt_turns}/{turns}" if turns else used.turns
    return f"turn {count}, {used.tokens:,} tokens, {cost(used.cost)}"


def headline(action: Action) -> str:
    first, *rest = action.title.splitlines() or [""]
    return first[:80] + ("…" if rest or first[80:] else "")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(0, seconds) * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.{int(seconds < 9.95)}f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172800 else f"{seconds / 86400:.1f} d"


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.{4 if 0 < amount < 0.1 else 2}f}"


def cost(amount: float | None) -> str:
    """A price within a sentence, where no column heading says what is unknown."""
    return "cost unknown" if amount is None else dollars(amount)
