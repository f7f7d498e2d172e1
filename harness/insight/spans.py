"""A log as spans, named by the OpenTelemetry GenAI conventions.

A span's id comes from the record that began it. So whichever process ends a span, after a kill or
days of waiting, it has the same id and the same parent.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from harness.eventlog import events as ev
from harness.eventlog.record import Moved, Record, encode
from harness.eventlog.store import EventStore, RunRow
from harness.flow import events as fl
from harness.flow.definition import SUCCEEDED, UNUSABLE
from harness.flow.state import FlowState
from harness.insight.replay import AnyState
from harness.task.definition import BUILT_IN

_AGENT = ""  # in place of a question's name

# litellm's prefixes, where the conventions have another name for the provider
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


@dataclass
class Span:
    id: int
    parent: int | None
    name: str
    start: float
    attributes: dict[str, Any] = field(default_factory=dict)  # a value of None is left out
    remote: bool = False
    end: float = 0
    error: str | None = None


class Spans:
    """Follows one log. Spans nest as: a stretch of work, a state, a model or tool call."""

    def __init__(self, store: EventStore, run: RunRow) -> None:
        self.content = False  # whether prompts, replies, arguments and outputs are included
        self._store, self._run = store, run
        self._root: int | None = None
        self._stretch: Span | None = None
        self._state: Span | None = None
        self._chats: dict[str, Span] = {}  # by question; an agent has one at a time
        self._acting: float | None = None

    def ended_by(self, record: Record, state: AnyState) -> list[Span]:
        ended = [self._call(record, state)]
        moved = record.event if isinstance(record.event, Moved) else None
        if self._state and (moved or state.outcome):
            self._state.attributes["jevbox.signal"] = moved and str(moved.signal)
            ended += [self._chats.pop(_AGENT, None), self._state]
            self._state = None
        if self._stretch and state.outcome:
            self._stretch.attributes["jevbox.outcome"] = outcome = str(state.outcome)
            self._stretch.error = outcome if outcome in ("failed", "error") else None
            ended += [*self._chats.values(), self._stretch]
            self._stretch, self._chats = None, {}
        if not (self._state or state.outcome) and (moved or isinstance(state, FlowState)):
            self._stretch = self._stretch or self._begin_stretch(record, state)
            self._state = self._begin(record, f"state {state.phase}", self._stretch.id)
            self._state.attributes["jevbox.state"] = str(state.phase)
        spans = [span for span in ended if span]
        for span in spans:
            span.end = record.at
        return spans

    def _call(self, record: Record, state: AnyState) -> Span | None:
        """The model or tool call that this record ends, if any."""
        match event := record.event:
            case ev.Asked():
                texts = self._store.texts(self._run.id, event.messages) if self.content else ()
                return self._ask(record, state, _AGENT, texts)
            case fl.Consulted():
                return self._ask(record, state, event.name, event.messages)
            case ev.Replied():
                finish = "length" if event.cut_off else "tool_call" if event.calls else "stop"
                return self._answer(_AGENT, event, event.message, finish)
            case ev.Metered():
                return self._metered(record, event)
            case ev.Hooked():
                return self._hooked(record, event)
            case fl.Judged():
                return self._answer(event.name, event, {"content": event.reply}, None)
            case ev.Intended() | fl.ActionBegan():
                self._acting = record.at
            case ev.Acted(action):
                span = self._tool(record, action.tool, None if event.ok else event.status)
                span.attributes |= _about(event)
                if self.content:
                    span.attributes["gen_ai.tool.call.arguments"] = encode(action.args)
                    span.attributes["gen_ai.tool.call.result"] = event.output
                return span
            case fl.ActionEnded(name, outcome, result):
                span = self._tool(record, name, None if outcome == SUCCEEDED else outcome)
                if self.content:
                    span.attributes["gen_ai.tool.call.result"] = encode(result)
                return span
            case fl.ActionRefused():
                return self._tool(record, event.name, "refused")
        return None

    def _begin_stretch(self, record: Record, state: AnyState) -> Span:
        """Begin the span from a start or resume to the next stop. Later ones go under the first."""
        if isinstance(state, FlowState):
            kind, name, facts = "workflow", state.flow.name, {}
        else:
            kind, name = "agent", state.task.agent.name if state.task.agent else BUILT_IN
            facts = _model(state) | {"jevbox.task": self._run.title}
            facts["jevbox.label"] = state.task.label
        span = self._begin(record, f"invoke_{kind} {name}", self._root)
        span.attributes |= {"gen_ai.operation.name": f"invoke_{kind}", f"gen_ai.{kind}.name": name}
        span.attributes |= facts
        self._root = self._root or span.id
        return span

    def _ask(
        self, record: Record, state: AnyState, question: str, prompt: Sequence[Mapping[str, Any]]
    ) -> Span | None:
        """Begin a model call's span. Return the span of an earlier try, if that got no reply."""
        model = _model(state)
        span = self._begin(record, f"chat {model.get('gen_ai.request.model', '')}".strip())
        span.attributes |= model | {"gen_ai.operation.name": "chat"}
        span.attributes["jevbox.question"] = question or None
        span.remote, span.error = True, "no_reply"
        if self.content:
            span.attributes["gen_ai.input.messages"] = encode(list(map(_message, prompt)))
        earlier, self._chats[question] = self._chats.get(question), span
        return earlier

    def _answer(
        self,
        question: str,
        event: ev.Replied | fl.Judged,
        message: Mapping[str, Any],
        finish: str | None,
    ) -> Span | None:
        if span := self._chats.pop(question, None):
            unusable = isinstance(event, fl.Judged) and event.outcome == UNUSABLE
            span.error = UNUSABLE if unusable else None
            span.attributes |= _usage(event)
            span.attributes["gen_ai.response.finish_reasons"] = finish and [finish]
            if self.content:
                answer = _message(message) | {"finish_reason": finish or span.error or "stop"}
                span.attributes["gen_ai.output.messages"] = encode([answer])
        return span

    def _metered(self, record: Record, event: ev.Metered) -> Span:
        """A call through the gateway. Only its end is logged, and none of its content."""
        span = self._begin(record, f"chat {event.model[:64]}")
        span.start, span.remote = record.at - event.seconds, True
        span.attributes |= _usage(event) | {"gen_ai.operation.name": "chat"}
        span.attributes |= _named_model({"name": event.model})
        return span

    def _hooked(self, record: Record, event: ev.Hooked) -> Span:
        """A verdict has no length: the agent carries the call out by itself, afterwards."""
        span = self._instant(record, event.action.tool, None if event.ok else event.status)
        span.attributes |= _about(event)
        if self.content:
            span.attributes["gen_ai.tool.call.arguments"] = encode(event.action.args)
        return span

    def _tool(self, record: Record, name: str, error: str | None) -> Span:
        span = self._instant(record, name, error)
        span.start, self._acting = self._acting or record.at, None
        return span

    def _instant(self, record: Record, name: str, error: str | None) -> Span:
        name = name[:64]  # a model may have made it up
        span = self._begin(record, f"execute_tool {name}")
        span.error = error and str(error)
        span.attributes |= {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
        }
        return span

    def _begin(self, record: Record, name: str, parent: int | None = None) -> Span:
        digest = hashlib.sha256(encode([record.trace_id, record.seq, name]).encode()).digest()
        parent = parent or (self._state.id if self._state else self._root)
        attributes = {"gen_ai.conversation.id": record.run_id, "jevbox.event": record.seq}
        return Span(int.from_bytes(digest[:8]), parent, name, record.at, attributes)


def _about(event: ev.Acted) -> dict[str, Any]:
    return {
        "gen_ai.tool.call.id": event.action.call_id or event.action.id,
        "jevbox.rule": event.rule,
        "process.exit.code": event.exit_code,
    }


def _usage(event: ev.Replied | ev.Metered | fl.Judged) -> dict[str, Any]:
    cached = 0 if isinstance(event, fl.Judged) else event.cached_tokens
    return {
        "gen_ai.usage.input_tokens": event.prompt_tokens,
        "gen_ai.usage.output_tokens": event.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": cached or None,
        "jevbox.cost": event.cost,
    }


def _model(state: AnyState) -> dict[str, Any]:
    if isinstance(state, FlowState):
        settings = state.flow.model
    else:
        settings = None if state.task.agent else state.task.model
    return _named_model(settings) if settings else {}


def _named_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    prefix, slash, rest = settings["name"].partition("/")
    url = urlsplit(settings.get("base_url") or "")
    bare = "anthropic" if prefix.startswith("claude") and not url.hostname else "openai"
    options = ("temperature", "top_p", "seed", "max_tokens")
    return {f"gen_ai.request.{name}": settings.get(name) for name in options} | {
        "gen_ai.provider.name": _PROVIDERS.get(prefix, prefix) if slash else bare,
        "gen_ai.request.model": rest or prefix,
        "server.address": url.hostname,
        "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
    }


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a message from OpenAI's format to that of the conventions."""
    role, content = message.get("role", "assistant"), message.get("content")
    parts: list[dict[str, Any]] = []
    if role == "tool":
        call_id = message.get("tool_call_id")
        parts.append({"type": "tool_call_response", "id": call_id, "response": content})
    elif content:
        text = content if isinstance(content, str) else json.dumps(content)
        parts.append({"type": "text", "content": text})
    for call in message.get("tool_calls") or ():
        parts.append({"type": "tool_call", "id": call.get("id")} | call.get("function", {}))
    return {"role": role, "parts": parts}
