"""Which model to call, where, and how. Settings are stored with a run, so they hold no key."""

import os
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from sandbox.errors import InputError


@dataclass(frozen=True)
class ModelSettings:
    name: str
    base_url: str | None = None
    context_window: int | None = None
    protocol: Literal["auto", "native", "text"] = "auto"
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    max_tokens: int | None = None
    retries: int | None = None  # by default, an outage is retried until the deadline

    def __post_init__(self) -> None:
        if not self.name:
            raise InputError(
                "no model is set: pass --model or set JEV_MODEL to a litellm name, such as "
                "anthropic/claude-sonnet-5-5; for a local server, set JEV_BASE_URL too"
            )
        if not self.name.isprintable():
            raise InputError(f"the model's name {self.name!r} holds a control character")
        if self.protocol not in ("auto", "native", "text"):
            raise InputError(f"protocol must be auto, native or text, not {self.protocol!r}")
        for option, least in (("context_window", 1), ("max_tokens", 1), ("retries", 0)):
            value = getattr(self, option)
            if value is not None and value < least:
                raise InputError(f"{option} must be at least {least}, not {value}")
        if self.base_url is not None:
            _check_url(self.base_url)

    @classmethod
    def resolve(cls, name: str | None = None, base_url: str | None = None, **options: Any) -> Self:
        """Settings from the arguments, then the environment. An option of None is left unset."""
        url = (base_url or os.environ.get("JEV_BASE_URL", "")).strip().rstrip("/")
        return cls(
            (name or os.environ.get("JEV_MODEL", "")).strip(),
            url.removesuffix("/chat/completions") or None,
            **{option: value for option, value in options.items() if value is not None},
        )


def _check_url(url: str) -> None:
    # The URL is never quoted, in case a password is what is wrong with it.
    if any(mark in url for mark in "@?#"):
        raise InputError(
            "the base URL (JEV_BASE_URL) is stored and shown, so it may not hold a login or a "
            "query; put the key in JEV_API_KEY"
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise InputError("the base URL (JEV_BASE_URL) must look like http://127.0.0.1:8080/v1")
