"""Turn litellm's exceptions into errors that name the cause and the fix, and hold no key."""

import json
import os
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from harness.model.errors import (
    ContextOverflow,
    ModelError,
    Rejected,
    ThinkingRejected,
    ToolsUnsupported,
    Transient,
    Unreachable,
    causes,
)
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
_BAD_SIGNATURE = re.compile(r"invalid .?signature.? in .?thinking.? block", re.I)
_NO_SCHEMA = re.compile(r"response_format|json.schema|grammar", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.I)
_BAD_KEY = re.compile(r"api key not valid|(invalid|incorrect).api.key", re.I)
_KEY_SHAPED = re.compile(r"\b(?:sk-|AIza|gsk_|hf_|xai-|Bearer )[\w*.-]{8,}")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")


def classify(error: Exception, settings: ModelSettings, *, tools: bool) -> ModelError:
    """Classify a failed call by its underlying cause: litellm calls a refused connection a 500."""
    who = settings.name + (f" at {settings.base_url}" if settings.base_url else "")
    for cause in causes(error):
        if isinstance(cause, ModelError):
            return cause
        if isinstance(cause, httpx.HTTPStatusError):
            reply = cause.response
            return _from_status(who, reply.status_code, reply.text, reply.headers, tools)
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return Unreachable(
                f"cannot reach {who} ({_sanitize(str(cause))}); check that the server is running "
                "and that JEV_BASE_URL and any proxy are right"
            )
        if isinstance(cause, httpx.TransportError):
            return Transient(f"the connection to {who} dropped ({_sanitize(str(cause))})")
    status = getattr(error, "status_code", None)
    if status in (400, 401, 403, 404, 429):  # from litellm's own checks, or a provider's SDK
        headers = getattr(error, "litellm_response_headers", None) or {}
        return _from_status(who, status, str(error), headers, tools)
    return Transient(f"{who} sent no usable reply ({_sanitize(str(error))})")


def _from_status(who: str, status: int, body: str, headers: Any, tools: bool) -> ModelError:
    body = body[:20_000]
    said = f"HTTP {status}: {_sanitize(_message(body))}"
    if status == 402 or _NO_CREDIT.search(body):
        return ModelError(f"the account for {who} has no credit ({said}); add some, then resume")
    if _BAD_SIGNATURE.search(body):
        return ThinkingRejected(f"{who} refused its own earlier thinking ({said})")
    if status == 429:
        return Transient(f"{who} is rate-limited ({said})", status, _retry_after(headers))
    if status in (401, 403) or _BAD_KEY.search(body):
        return ModelError(
            f"{who} refused the key ({said}); set JEV_API_KEY to a valid one (a provider's own "
            "variable works too, but is never sent to a base URL)"
        )
    if status == 413 or _OVERFLOW.search(body):
        found = _WINDOW.search(body)
        window = int(found[1].replace(",", "")) if found else None
        return ContextOverflow(f"the prompt is too long for {who} ({said})", window or None)
    if tools and _NO_TOOLS.search(body):
        return ToolsUnsupported(f"{who} takes no tool definitions ({said}); use protocol: text")
    if status in (404, 405) or status < 400:
        return ModelError(
            f"{who} was not found ({said}); check the model's name, and that any base URL is the "
            "API's own address, which usually ends in /v1"
        )
    if status in (408, 409) or (status >= 500 and not _NO_SCHEMA.search(body)):
        return Transient(f"{who} failed ({said})", status, _retry_after(headers))
    return Rejected(f"{who} rejected the request ({said}); check the model's name and settings")


def _message(body: str) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(body)["error"]["message"])
    return body


def _retry_after(headers: Any) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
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
