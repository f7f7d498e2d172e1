"""The growing prompt: a series of stretches, in each of which a request extends the last exactly.

Caches then hit, and providers accept the model's earlier thinking, which is bound to all that came
before it. A stretch opens with a projection of state and the last turns of the one before.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from harness.agent.context import Context
from harness.agent.prompt import parts, summary, turns
from harness.agent.prompt.parts import Prompt
from harness.agent.token_budget import CHARACTERS, TokenBudget
from harness.eventlog.events import Stretch, View
from harness.eventlog.patches import snapshot_of
from harness.eventlog.record import encode
from harness.eventlog.state import RunState
from harness.eventlog.turns import Turn
from harness.model import Message

CARRIED_TURNS = 20
_CARRIED = "Your last turns follow, as a record. Files may have changed since a result showed them."


def prompt(state: RunState, context: Context, budget: TokenBudget, limit: int) -> Prompt:
    """`limit` is the size in tokens at which a stretch ends."""
    system, tools = parts.preamble(state, context, budget)
    same = [state.task.model_name, budget, system, [t.name for t in tools], state.briefing]
    key = hashlib.sha256(encode(same).encode()).hexdigest()[:16]

    stretch, shown = state.stretch, state.recent
    seen: dict[str, View] = {}
    if not (stretch and stretch.key == key and _has_room(stretch, shown, limit)):
        density = _density(stretch, state.recent) if stretch else 1
        shown = _carried(state.recent, int(budget.recent / density))
        opening, seen = _opening(state, context, budget, shown)
        size = len(system) + len(encode(tools)) + len(opening) + _quoted_size(shown)
        stretch = Stretch(key, opening, len(shown), size // CHARACTERS, density)
    carried, own = shown[: stretch.carried], shown[stretch.carried :]
    room = int(budget.recent / stretch.density)
    if shown:
        cut = not own and _quoted_size(shown[-1:]) > room
        seen = parts.seen_in(state, shown[-1], cut) | seen

    record = turns.quoted(carried, room)
    first = summary.paragraphs(stretch.opening, record and _CARRIED, record)
    messages: list[Message] = [{"role": "system", "content": system}, _user(first)]
    for turn in own:
        turns.append(messages, _user(turn.ending), *turns.replay(turn, state.task.model_name))
    ending = summary.status(state, list(snapshot_of(state, context.files)), budget.summary)
    if not tools:
        ending = summary.paragraphs(ending, summary.cue(state))
    elif ending == next((turn.ending for turn in reversed(own) if turn.ending), ""):
        ending = ""  # it is no news
    turns.append(messages, _user(ending))

    forgotten = len(state.recent) - len(shown)
    made = Prompt(
        list(map(parts.sendable, messages)), tools, seen, forgotten, len(messages), ending
    )
    return made if stretch is state.stretch else replace(made, begins=stretch)


def _has_room(stretch: Stretch, recent: Sequence[Turn], limit: int) -> bool:
    """One that opens nearly full may still grow by half the limit, or each turn would end one."""
    own = recent[stretch.carried :]
    if not own:
        return True
    density = _density(stretch, recent)
    tokens = _estimate(stretch, own) * density
    if reply := own[-1].reply:  # its count takes in hidden thinking
        tokens = max(tokens, reply.prompt_tokens + reply.completion_tokens)
    return tokens <= limit // 2 + min(max(stretch.tokens * density, limit // 2), limit)


def _estimate(stretch: Stretch, own: Sequence[Turn]) -> int:
    return stretch.tokens + sum(turns.size(turn) + len(turn.ending) for turn in own) // CHARACTERS


def _density(stretch: Stretch, recent: Sequence[Turn]) -> float:
    """How many more tokens the server counted in the last prompt than were estimated."""
    own = recent[stretch.carried :]
    if not (own and (reply := own[-1].reply)):
        return stretch.density
    return min(max(reply.prompt_tokens / _estimate(stretch, own[:-1]), 1), CHARACTERS)


def _carried(recent: tuple[Turn, ...], limit: int) -> tuple[Turn, ...]:
    """The last turns that fit in `limit` bytes, and at least one."""
    last = recent[-CARRIED_TURNS:]
    return last[next((n for n in range(len(last)) if _quoted_size(last[n:]) <= limit), -1) :]


def _quoted_size(carried: Sequence[Turn]) -> int:
    return sum(turns.size(turn, thinking=False) for turn in carried)


def _opening(
    state: RunState, context: Context, budget: TokenBudget, carried: Sequence[Turn]
) -> tuple[str, dict[str, View]]:
    space = min(budget.output, budget.recent - _quoted_size(carried))
    files, seen = parts.listings(state, context, carried, space)
    opening = summary.paragraphs(
        summary.brief(state, carried, budget.summary),
        summary.settled(state, budget.summary),
        *files,
        parts.pointers(state, seen),
    )
    # The next prompt is made from the logged text, which has no secret in it.
    return context.log.redactor.scrub(opening), seen


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
