"""The prompt for one turn. What is stable comes first, so that providers' caches hit."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from harness.agent.context import Context
from harness.agent.prompt import summary, turns
from harness.agent.token_budget import TokenBudget
from harness.agent.tools import text
from harness.agent.tools.files import is_faithful
from harness.eventlog.events import View
from harness.eventlog.patches import snapshot_of
from harness.eventlog.record import encode
from harness.eventlog.reducer import KEPT_TURNS
from harness.eventlog.state import RunState, Turn
from harness.model import Message, ToolSpec
from harness.model.protocol import instructions
from harness.model.reply import estimate_tokens
from sandbox.workspace import Snapshot

_LARGEST_FILE = 2 * TokenBudget.within(None).file  # in bytes; no prompt could show a larger one
_CONTINUE: Message = {"role": "user", "content": "Continue."}


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]  # empty in the text protocol
    seen: Mapping[str, View]  # the files that this prompt shows
    forgotten: int  # old turns that no longer fit
    stable: int  # the next prompt begins with this many of the messages, unless it drops turns

    @property
    def tokens(self) -> int:
        return estimate_tokens(encode([self.messages, self.tools]))


def protocol_of(state: RunState) -> str:
    return state.protocol or (state.task.model or {}).get("protocol") or "auto"


def project(
    state: RunState, context: Context, budget: TokenBudget, with_files: bool = True
) -> Prompt:
    specs = [t.spec for t in context.tools.values() if state.task.plan or t.name != "complete_step"]
    as_text = protocol_of(state) == "text"
    if as_text and not state.background:  # a small model tries whatever it is offered
        specs = [spec for spec in specs if spec.name != "check_background"]
    how = instructions(specs) if as_text else "Act by calling tools. Call finish when you are done."

    shown = _fitting(state.recent, budget.recent * 2 // 3)
    history, seen = _history(state, shown, budget)

    snapshot = snapshot_of(state, context.files)
    focus = _focus(state, context, snapshot) if with_files else {}
    parts, cue = [], summary.cue(state)
    space = min(budget.file, budget.recent - sum(map(turns.size, shown)))
    for path, (content, view) in reversed(focus.items()):
        if len(content) <= space and not _is_shown(path, view, shown):
            space -= len(content)
            parts.append(_listing(path, context.log.redactor.scrub(content)))
            seen[path] = view
    if unshown := [path for path in state.focus if path not in state.seen and path not in seen]:
        parts.append(f"The failures point to: {', '.join(reversed(unshown))}")
    parts += [summary.standing(state, list(snapshot), budget.summary), cue if as_text else ""]
    ending = "\n\n".join(filter(None, parts))

    messages: list[Message] = [
        {
            "role": "system",
            "content": f"{summary.rules(context.sandboxes.policy, budget.summary)}\n\n{how}",
        },
        {"role": "user", "content": summary.brief(state, shown, budget.summary)},
    ]
    for message in (*history, {"role": "user", "content": ending}):
        _append(messages, message)
    stable = len(messages) - 1 if ending else len(messages)
    messages = [_sendable(message) for message in messages]
    return Prompt(messages, () if as_text else specs, seen, len(state.recent) - len(shown), stable)


def known_files(state: RunState, context: Context) -> dict[str, str]:
    """The files that the latest reply's code may be for."""
    focus = _focus(state, context, snapshot_of(state, context.files)).items()
    return {p: content for p, (content, view) in focus if view.whole and state.seen.get(p) == view}


def _fitting(recent: Sequence[Turn], limit: int) -> Sequence[Turn]:
    """Each drop costs the cache all the turns that stay, so many go at once."""
    sizes = [turns.size(turn) for turn in recent]
    if sum(sizes) <= limit:
        return recent
    if sum(sizes[-KEPT_TURNS:]) <= limit:
        return recent[-KEPT_TURNS:]
    start = next((n for n in range(len(sizes)) if sum(sizes[n:]) <= limit * 2 // 3), -1)
    return recent[start:]


def _history(
    state: RunState, shown: Sequence[Turn], budget: TokenBudget
) -> tuple[list[Message], dict[str, View]]:
    """The turns as messages, and the files that the latest of them shows."""
    results = shown[-1].results if shown else ()
    seen = {path: view for result in results for path, view in result.seen.items()}
    if sum(map(turns.size, shown)) <= budget.recent:
        model = state.task.model_name
        return [message for turn in shown for message in turns.replay(turn, model)], seen
    # The latest turn is too large by itself, so no file in it counts as seen whole.
    cut = {p: replace(view, whole=False) for p, view in seen.items() if state.seen.get(p) != view}
    return turns.retell(shown[-1], budget.recent), cut


def _focus(state: RunState, context: Context, snapshot: Snapshot) -> dict[str, tuple[str, View]]:
    """The text of each file being worked on, and the view that showing all of it would give."""
    found = {}
    for path in state.focus:
        data = context.files.read(state.baseline or "", snapshot, path)
        if data is not None and len(data) <= _LARGEST_FILE and b"\0" not in data:
            content = text.readable(data)
            whole = is_faithful(content, context.log.redactor)
            found[path] = content, View(hashlib.sha256(data).hexdigest(), whole)
    return found


def _is_shown(path: str, view: View, shown: Sequence[Turn]) -> bool:
    """Whether a result that is still in the prompt holds the file as it is now."""
    results = (result for turn in shown for result in turn.results)
    return any(r.seen.get(path) == view and r.action.tool != "edit_file" for r in results)


def _listing(path: str, content: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    return f"{path} now holds:\n{fence}\n{content.removesuffix(chr(10))}\n{fence}"


def _sendable(message: Message) -> Message:
    """Spell out half a surrogate pair, which a refused action may hold and UTF-8 cannot."""
    content = message.get("content")
    if not isinstance(content, str) or content.isascii():
        return message
    return {**message, "content": content.encode(errors="backslashreplace").decode()}


def _append(messages: list[Message], message: Message) -> None:
    """Text from the harness joins the message before it: many templates want turns to alternate."""
    last = messages[-1]
    if message["role"] != "user":
        messages.append(message)
    elif last["role"] == "assistant":
        messages.append(message if message["content"] else _CONTINUE)
    elif message["content"]:
        messages[-1] = {**last, "content": f"{last['content']}\n\n{message['content']}"}
