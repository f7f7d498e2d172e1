"""The compact prompt: a fresh projection of state on every turn, with the last few turns."""

from collections.abc import Sequence

from harness.agent.context import Context
from harness.agent.prompt import parts, summary, turns
from harness.agent.prompt.parts import Prompt
from harness.agent.token_budget import TokenBudget
from harness.eventlog.patches import snapshot_of
from harness.eventlog.reducer import KEPT_TURNS
from harness.eventlog.state import RunState
from harness.eventlog.turns import Turn
from harness.model import Message


def prompt(
    state: RunState, context: Context, budget: TokenBudget, with_files: bool = True
) -> Prompt:
    """What is stable comes first, so that providers' caches hit."""
    system, tools = parts.preamble(state, context, budget)
    shown = _fitting(state.recent, budget.recent * 2 // 3)
    left = budget.recent - sum(map(turns.size, shown))
    if left < 0:  # the latest turn is too large by itself
        history = turns.retell(shown[-1], budget.recent)
    else:
        history = [m for turn in shown for m in turns.replay(turn, state.task.model_name)]

    files, seen = parts.listings(state, context, shown, min(budget.file, left) if with_files else 0)
    seen = parts.seen_in(state, shown[-1], cut=left < 0) | seen if shown else seen
    ending = summary.paragraphs(
        *files,
        parts.pointers(state, seen),
        summary.standing(state, list(snapshot_of(state, context.files)), budget.summary),
        "" if tools else summary.cue(state),
    )
    messages: list[Message] = [
        {"role": "system", "content": system},
        {"role": "user", "content": summary.brief(state, shown, budget.summary)},
    ]
    turns.append(messages, *history, {"role": "user", "content": ending})
    stable = len(messages) - 1 if ending else len(messages)
    forgotten = len(state.recent) - len(shown)
    return Prompt(list(map(parts.sendable, messages)), tools, seen, forgotten, stable)


def _fitting(recent: Sequence[Turn], limit: int) -> Sequence[Turn]:
    """Each drop costs the cache all the turns that stay, so many go at once."""
    sizes = [turns.size(turn) for turn in recent]
    if sum(sizes) <= limit:
        return recent
    if sum(sizes[-KEPT_TURNS:]) <= limit:
        return recent[-KEPT_TURNS:]
    start = next((n for n in range(len(sizes)) if sum(sizes[n:]) <= limit * 2 // 3), -1)
    return recent[start:]
