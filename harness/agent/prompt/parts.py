"""What compact and growing prompts have in common."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from harness.agent.context import Context
from harness.agent.prompt import summary
from harness.agent.token_budget import TokenBudget
from harness.agent.tools import text
from harness.agent.tools.files import is_faithful
from harness.eventlog.events import Stretch, View
from harness.eventlog.patches import snapshot_of
from harness.eventlog.record import encode
from harness.eventlog.state import RunState
from harness.eventlog.turns import Turn
from harness.model import Message, ToolSpec
from harness.model.protocol import instructions
from harness.model.reply import estimate_tokens

_LARGEST_FILE = 300_000  # in bytes; no prompt could show a larger one


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]  # empty in the text protocol
    seen: Mapping[str, View]  # the files that this prompt shows
    forgotten: int  # old turns that no longer fit
    stable: int  # the next prompt begins with this many of the messages, unless it drops turns
    ending: str | None = None  # these two are as in `Asked`
    begins: Stretch | None = None

    @property
    def tokens(self) -> int:
        return estimate_tokens(encode([self.messages, self.tools]))


def protocol_of(state: RunState) -> str:
    return state.protocol or (state.task.model or {}).get("protocol") or "auto"


def preamble(state: RunState, context: Context, budget: TokenBudget) -> tuple[str, list[ToolSpec]]:
    """The system message, and the tools to send beside it."""
    specs = [t.spec for t in context.tools.values() if state.task.plan or t.name != "complete_step"]
    rules = summary.rules(context.sandboxes.policy, budget.summary)
    if protocol_of(state) != "text":
        return f"{rules}\n\nAct by calling tools. Call finish when you are done.", specs
    if not state.background:  # a small model tries whatever it is offered
        specs = [spec for spec in specs if spec.name != "check_background"]
    return f"{rules}\n\n{instructions(specs)}", []


def known_files(state: RunState, context: Context) -> dict[str, str]:
    """The files that the latest reply's code may be for."""
    focus = _focus(state, context).items()
    return {p: content for p, (content, view) in focus if view.whole and state.seen.get(p) == view}


def seen_in(state: RunState, turn: Turn, cut: bool) -> dict[str, View]:
    """The files that a turn's results show. If it is `cut` to fit, none is newly seen whole."""
    seen = {path: view for result in turn.results for path, view in result.seen.items()}
    if not cut:
        return seen
    return {p: replace(view, whole=False) for p, view in seen.items() if state.seen.get(p) != view}


def listings(
    state: RunState, context: Context, shown: Sequence[Turn], space: int
) -> tuple[list[str], dict[str, View]]:
    """The files being worked on that fit in `space` characters, unless a shown turn has them."""
    parts, seen = [], {}
    focus = _focus(state, context) if space > 0 else {}
    for path, (content, view) in reversed(focus.items()):
        if len(content) <= space and not _is_shown(path, view, shown):
            space -= len(content)
            parts.append(_listing(path, context.log.redactor.scrub(content)))
            seen[path] = view
    return parts, seen


def pointers(state: RunState, seen: Mapping[str, View]) -> str:
    unshown = [path for path in state.focus if path not in state.seen and path not in seen]
    return f"The failures point to: {', '.join(reversed(unshown))}" if unshown else ""


def sendable(message: Message) -> Message:
    """Spell out half a surrogate pair, which a refused action may hold and UTF-8 cannot."""
    content = message.get("content")
    if not isinstance(content, str) or content.isascii():
        return message
    return {**message, "content": content.encode(errors="backslashreplace").decode()}


def _focus(state: RunState, context: Context) -> dict[str, tuple[str, View]]:
    """The text of each file being worked on, and the view that showing all of it would give."""
    found, snapshot = {}, snapshot_of(state, context.files)
    for path in state.focus:
        data = context.files.read(state.baseline or "", snapshot, path)
        if data is not None and len(data) <= _LARGEST_FILE and not text.is_binary(data):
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
