"""A model's provider, its API key, and its entry in litellm's model table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.model.errors import ModelError
from harness.model.loading import load
from harness.model.settings import ModelSettings

_PLACEHOLDER = "no-key"
_CLAUDE_HOSTS = ("bedrock", "vertex_ai", "openrouter", "azure_ai")


@dataclass(frozen=True)
class Route:
    provider: str
    model: str
    model_info: Mapping[str, Any]  # empty for a model that the table lacks

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def is_claude(self) -> bool:
        hosted = self.provider in _CLAUDE_HOSTS and "claude" in self.model
        return self.provider == "anthropic" or hosted


def find_route(settings: ModelSettings) -> Route:
    litellm = load()
    provider, _, model = settings.name.partition("/")
    if not model or provider not in litellm.provider_list:
        if settings.base_url:
            provider, model = "openai", settings.name
        else:
            try:
                model, provider, _, _ = litellm.get_llm_provider(settings.name)
            except litellm.BadRequestError:
                raise ModelError(
                    f"unknown model {settings.name!r}: write it as PROVIDER/NAME, such as "
                    "anthropic/claude-sonnet-5-5, or set JEV_BASE_URL for your own server"
                ) from None
    # litellm.get_model_info would guess at unknown names, and asks the network about some.
    table = litellm.model_cost
    return Route(provider, model, table.get(f"{provider}/{model}") or table.get(model) or {})


def api_key(settings: ModelSettings) -> str | None:
    """The key to send. None lets litellm read the provider's own, so it is never for a base URL."""
    key = os.environ.get("JEV_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError("JEV_API_KEY holds a line break or a non-ASCII character; set it again")
    return key or (_PLACEHOLDER if settings.base_url else None)


def require_provider_key(route: Route) -> None:
    """Raise if the provider's key is missing, which litellm would report as a server error."""
    # Cloud providers have other ways to log in, so only a plain API key can be known to be missing.
    missing = load().validate_environment(route.name)["missing_keys"]
    names = [name for name in missing if name.endswith("_API_KEY")]
    if names and route.provider != "azure":
        raise ModelError(f"{route.name} needs a key: set {' or '.join(names)} or JEV_API_KEY")
