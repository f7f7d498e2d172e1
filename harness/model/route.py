"""A model's provider, its API key, and its entry in litellm's model table."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from harness.model.errors import ModelError
from harness.model.loading import load
from harness.model.settings import ModelSettings

PLACEHOLDER_KEY = "no-key"
_CLAUDE_HOSTS = ("bedrock", "vertex_ai", "openrouter", "azure_ai")
_API_PREFIX = re.compile(r"^(converse|invoke|responses)/")  # chooses an API, not a model


@dataclass(frozen=True)
class Route:
    provider: str
    model: str
    model_info: Mapping[str, Any]  # empty for a model that the table lacks

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def bare_model(self) -> str:
        return _API_PREFIX.sub("", self.model)

    @property
    def is_claude(self) -> bool:
        hosted = self.provider in _CLAUDE_HOSTS and "claude" in self.model
        return self.provider == "anthropic" or hosted

    @property
    def is_gpt(self) -> bool:
        """Whether OpenAI's rules apply, which a server that only speaks its format may not know."""
        listed = self.model_info.get("litellm_provider") == "openai"
        return (
            listed or self.provider == "azure" or self.model.startswith(("responses/", "openai/"))
        )

    @property
    def calls_tools(self) -> bool:
        return bool(self.model_info.get("supports_function_calling"))

    @property
    def retirement(self) -> str | None:
        """The date, as YYYY-MM-DD, on which the provider stops or stopped serving the model."""
        return self.model_info.get("deprecation_date")


def find_route(settings: ModelSettings, served_whole: bool = False) -> Route:
    """Split the name. With `served_whole`, the server at the base URL lists all of it."""
    litellm = load()
    provider, _, model = settings.name.partition("/")
    url = settings.base_url or ""
    # Another provider's own API is not found under /v1, unless the server speaks OpenAI's too.
    served_whole = served_whole and (provider == "openai" or url.endswith("/v1"))
    if served_whole or not model or provider not in litellm.provider_list:
        if url:
            provider = "openrouter" if urlsplit(url).hostname == "openrouter.ai" else "openai"
            model = settings.name
        else:
            try:
                model, provider, _, _ = litellm.get_llm_provider(settings.name)
            except litellm.BadRequestError:
                raise ModelError(
                    f"unknown model {settings.name!r}: write it as PROVIDER/NAME, such as "
                    "anthropic/claude-sonnet-5-5, or set JEV_BASE_URL for your own server"
                ) from None
    # litellm.get_model_info would guess at unknown names, and asks the network about some.
    table, bare = litellm.model_cost, _API_PREFIX.sub("", model)
    return Route(provider, model, table.get(f"{provider}/{bare}") or table.get(bare) or {})


def api_key(settings: ModelSettings) -> str | None:
    """The key to send. None lets litellm read the provider's own, so it is never for a base URL."""
    key = os.environ.get("JEV_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError("JEV_API_KEY holds a line break or a non-ASCII character; set it again")
    return key or (PLACEHOLDER_KEY if settings.base_url else None)


def require_provider_key(route: Route) -> None:
    """Raise if the provider's key is missing, which litellm would report as a server error."""
    # Cloud providers have other ways to log in, so only a plain API key can be known to be missing.
    missing = load().validate_environment(route.name)["missing_keys"]
    names = [name for name in missing if name.endswith("_API_KEY")]
    if names and route.provider != "azure":
        raise ModelError(f"{route.name} needs a key: set {' or '.join(names)} or JEV_API_KEY")
