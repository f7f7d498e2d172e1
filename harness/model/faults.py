"""Turn failed calls into errors that name the cause and the fix, and hold no key."""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from harness.model.errors import (
    ContextOverflow,
    ModelError,
    Quirk,
    QuirkFound,
    Rejected,
    StreamError,
    ThinkingRejected,
    ToolsUnsupported,
    Transient,
    Unreachable,
    causes,
)
from harness.model.route import Route
from harness.model.settings import ModelSettings

_OVERFLOW = re.compile(
    r"context[ _]?(length|size|window|limit)|(prompt|input) is too long|maximum model length"
    r"|exceeds the maximum number of tokens|maximum prompt length",
    re.I,
)
_WINDOW = re.compile(
    r"(?:n_ctx\W{1,4}|context (?:length|size|window|limit)(?: is| of)?(?: only)? \(?"
    r"|maximum (?:model|prompt) length (?:is|of) |tokens > |tokens allowed \(|limit of )"
    r"(\d[\d,]{2,10})",
    re.I,
)
_NO_TOOLS = re.compile(
    r"(not support|unsupported|unknown|unrecognized|no endpoints found).{0,60}\b(tools|tool use"
    r"|tool.call|function.call)|\b(tools?|tool.choice|function.calling)\b.{0,60}"
    r"(not supported|unsupported|not enabled|requires --)",
    re.I,
)
_BAD_SIGNATURE = re.compile(
    r"invalid .?signature.? in .?thinking.? block|invalid_encrypted_content"
    r"|item with id .{0,3}rs_\w+.{0,3} not found",
    re.I,
)
_QUIRKS = {  # the first that matches counts
    Quirk.RESPONSES_API: re.compile(
        r"tools with reasoning_effort|(use|only).{0,30}v1/responses", re.I
    ),
    Quirk.MAX_COMPLETION_TOKENS: re.compile(r"use .?max_completion_tokens", re.I),
    Quirk.BUFFERED: re.compile(r"eager_input_streaming|thinking\S*\.display"),
    Quirk.NO_STREAM_OPTIONS: re.compile(r"stream_options|include_usage"),
    Quirk.NO_STREAM: re.compile(r"\bstream(ing|ed)?\b", re.I),
}
_MAY_NOT_STREAM = "InvokeModelWithResponseStream"  # on AWS, a permission of its own
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_?p",
    "seed": "seed",
    "reasoning_effort": r"effort|\bthink",
    "max_tokens": "max_?(completion_|output_?)?tokens",
}
_RETIRED = re.compile(
    r"model.{0,80}(deprecated|retired|decommissioned|no longer (available|supported)"
    r"|end of its life)",
    re.I,
)
_NO_MODEL = re.compile(r"model identifier is invalid|not a valid model|model_not_found", re.I)
_FILTERED = re.compile(r"content_filter|content_policy_violation|flagged as potentially violating")
_NO_MEMORY = re.compile(r"requires more system memory", re.I)
_UNPARSED = re.compile(r"(failed to|error) pars", re.I)  # a local server, of its model's output
_WAIT = re.compile(
    r"(?:retrydelay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?[hms][a-z]* ?)+)"
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_NO_SCHEMA = re.compile(r"response_format|json.schema|grammar", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.I)
_BAD_KEY = re.compile(r"api key not valid|(invalid|incorrect).api.key", re.I)
_KEY_SHAPED = re.compile(r"\b(?:sk-|AIza|gsk_|hf_|xai-|Bearer )[\w*.-]{8,}")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")


@dataclass(frozen=True)
class Failed:
    """The call that failed."""

    settings: ModelSettings
    route: Route
    tools: bool  # were sent
    calls_tools: bool  # the model is known to

    @property
    def who(self) -> str:
        url = self.settings.base_url
        return self.settings.name + (f" at {url}" if url else "")


def classify(error: Exception, call: Failed) -> ModelError:
    """Classify a failed call by its underlying cause: litellm calls a refused connection a 500."""
    who = call.who
    for cause in causes(error):
        if isinstance(cause, ModelError):
            return cause
        if isinstance(cause, StreamError):
            return _from_status(call, _status_in(cause.body), cause.body, {})
        if isinstance(cause, httpx.HTTPStatusError):
            reply = cause.response
            with suppress(httpx.ResponseNotRead):
                return _from_status(call, reply.status_code, reply.text, reply.headers)
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return Unreachable(
                f"cannot reach {who} ({_sanitize(str(cause))}); check that the server is running "
                "and that JEV_BASE_URL and any proxy are right"
            )
        if isinstance(cause, httpx.TransportError):
            return Transient(f"the connection to {who} dropped ({_sanitize(str(cause))})")
    if type(error).__name__ == "UnsupportedParamsError":
        return _unsupported(call, str(error))
    status = getattr(error, "status_code", None)
    # From litellm's own checks, a provider's SDK, or an error in the middle of a stream.
    if status in (400, 401, 403, 404, 429, 503, 529) or "overloaded" in str(error).lower():
        headers = getattr(error, "litellm_response_headers", None) or {}
        return _from_status(call, status or 529, str(error), headers)
    return Transient(f"{who} sent no usable reply ({_sanitize(str(error))})")


def _unsupported(call: Failed, said: str) -> ModelError:
    """Explain one of litellm's own checks, whose advice is about settings that a user lacks."""
    if call.tools and "'tools'" in said and not call.calls_tools:
        return ToolsUnsupported(f"{call.who} takes no tool definitions; use protocol: text")
    reason = re.split(r"To drop|\. [^.]*drop_params", said.partition(": ")[2] or said)[0]
    return _rejected(call, _sanitize(reason), reason)


def _from_status(call: Failed, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    who, body = call.who, body[:20_000]
    message = _message(body)
    said = f"HTTP {status}: {_sanitize(message)}"
    invalid = status in (400, 404, 415, 422)
    if status == 402 or _NO_CREDIT.search(body):
        return ModelError(f"the account for {who} has no credit ({said}); add some, then resume")
    if _BAD_SIGNATURE.search(body):
        return ThinkingRejected(f"{who} refused its own earlier thinking ({said})")
    if status == 429:
        return Transient(f"{who} is rate-limited ({said})", status, _wait(headers, body))
    if status == 403 and _MAY_NOT_STREAM in body:
        return QuirkFound(f"{who} may not be streamed from ({said})", Quirk.NO_STREAM)
    if status in (401, 403) or _BAD_KEY.search(body):
        return ModelError(
            f"{who} refused the key ({said}); set JEV_API_KEY to a valid one (a provider's own "
            "variable works too, but is never sent to a base URL)"
        )
    if status == 413 or _OVERFLOW.search(body):
        found = _WINDOW.search(body)
        window = int(found[1].replace(",", "")) if found else None
        return ContextOverflow(f"the prompt is too long for {who} ({said})", window or None)
    if status == 400 and _FILTERED.search(body):
        return ModelError(f"the content filter of {who} refused the prompt ({said})")
    if _NO_MEMORY.search(body):
        return ModelError(f"{who} does not fit in memory ({said}); set a smaller context_window")
    if invalid or status == 501 or (status == 500 and "cannot use" in body.lower()):
        for quirk, words in _QUIRKS.items():
            if words.search(message):
                return QuirkFound(str(_rejected(call, said, message)), quirk)
    if call.tools and _NO_TOOLS.search(body):
        if call.calls_tools:
            return Rejected(
                f"{who} can call tools, but its server rejected them ({said}); fix the server, "
                "or set protocol: text"
            )
        return ToolsUnsupported(f"{who} takes no tool definitions ({said}); use protocol: text")
    missing = status in (404, 405, 410) or status < 400 or _NO_MODEL.search(body)
    if missing or (invalid and _RETIRED.search(message) and not _named_settings(call, message)):
        return _not_found(call, said, message)
    if status in (408, 409) or (status >= 500 and not _NO_SCHEMA.search(body)):
        outage = None if _UNPARSED.search(message) else status
        return Transient(f"{who} failed ({said})", outage, _wait(headers, body))
    return _rejected(call, said, message)


def _not_found(call: Failed, said: str, message: str) -> ModelError:
    day = call.route.retirement
    past = day is not None and day <= date.today().isoformat()
    if past or _RETIRED.search(message):
        return ModelError(
            f"{call.who} was retired{f' on {day}' if past else ''} ({said}); choose a current "
            "model with --model or JEV_MODEL"
        )
    return ModelError(
        f"{call.who} was not found ({said}); check the model's name, and that any base URL is the "
        "API's own address, which usually ends in /v1"
    )


def _rejected(call: Failed, said: str, message: str) -> Rejected:
    advice = "check the model's name and settings"
    if names := _named_settings(call, message):
        advice = f"change or remove {' and '.join(names)} under `model:` in the task"
    return Rejected(f"{call.who} rejected the request ({said}); {advice}")


def _named_settings(call: Failed, message: str) -> list[str]:
    return [
        f"`{name}`"
        for name, words in _SETTINGS.items()
        if getattr(call.settings, name) is not None and re.search(words, message, re.I)
    ]


def _error_in(body: str) -> Any:
    with suppress(ValueError, LookupError, AttributeError, RecursionError):
        data = json.loads(body)
        data = data[0] if isinstance(data, list) else data  # as Gemini's streams send it
        return data.get("error") or data
    return body


def _message(body: str) -> str:
    error = _error_in(body)
    if not isinstance(error, dict):
        return str(error)
    message, metadata = str(error.get("message") or body), error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # what OpenRouter was told
        return f"{message}: {_message(raw if isinstance(raw, str) else json.dumps(raw))}"
    return message


def _status_in(body: str) -> int:
    error = _error_in(body)
    code = error.get("code") if isinstance(error, dict) else None
    return int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else 502


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the server asks for, in a header or else in its message."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    with suppress(ValueError):
        waits = [
            sum(
                float(n) * _SECONDS[unit]
                for n, unit in re.findall(r"([\d.]+) ?(ms|mil|[hms])", span)
            )
            for span in _WAIT.findall(body.lower())
        ]
        return max(waits)
    return None


def _sanitize(text: str) -> str:
    """Make a server's message one short printable line, without any key that it echoes."""
    text = text.partition("Traceback (most recent")[0]
    for name, value in os.environ.copy().items():
        secret = value.strip()
        if _SECRET_NAME.search(name) and len(secret) >= (4 if name == "JEV_API_KEY" else 8):
            text = text.replace(secret, "[key]")
    line = " ".join(_KEY_SHAPED.sub("[key]", text[:2000]).split())
    return "".join(filter(str.isprintable, line))[:300] or "no reason given"
