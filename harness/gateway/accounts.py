"""A provider's address and credential, from the variables that its own agent reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from sandbox.errors import InputError
from sandbox.gateway.messages import PLACEHOLDER
from sandbox.gateway.upstream import Upstream, read_secret

# Strongest first.
_ANTHROPIC_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_OPENAI_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")

_UNMISTAKABLE = 12  # characters. A local server's key may be a word that a model also writes
_HEADER = re.compile(r"([A-Za-z0-9_-]+) *: *([ -~]*)")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|passw|cookie|credential", re.IGNORECASE)


@dataclass(frozen=True)
class Account:
    upstream: Upstream
    sandbox_env: Mapping[str, str]
    strip: str = ""  # the start of a request's path, if the base URL already stands for it


def anthropic(environ: Mapping[str, str]) -> Account:
    name, key = _first(environ, _ANTHROPIC_KEYS) or _missing(
        "Anthropic",
        "ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or, for a subscription, "
        "CLAUDE_CODE_OAUTH_TOKEN (`claude setup-token` prints one)",
    )
    headers = {"x-api-key": key} if name == "ANTHROPIC_API_KEY" else _bearer(key)
    headers |= _custom_headers(environ.get("ANTHROPIC_CUSTOM_HEADERS", ""))
    url = _url(environ, "ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    upstream = _upstream("ANTHROPIC_BASE_URL", url.removesuffix("/v1"), key, headers, environ)
    return Account(upstream, {name: PLACEHOLDER})


def openai(environ: Mapping[str, str]) -> Account:
    _, key = _first(environ, _OPENAI_KEYS) or _missing("OpenAI", "OPENAI_API_KEY or CODEX_API_KEY")
    headers = _bearer(key)
    url = _url(environ, "OPENAI_BASE_URL") or "https://api.openai.com"
    upstream = _upstream("OPENAI_BASE_URL", url, key, headers, environ)
    env = dict.fromkeys(_OPENAI_KEYS, PLACEHOLDER)
    return Account(upstream, env, "/v1" if urlsplit(url).path else "")


def _first(environ: Mapping[str, str], names: tuple[str, ...]) -> tuple[str, str] | None:
    return next(((name, key) for name in names if (key := read_secret(environ, name))), None)


def _missing(provider: str, names: str) -> tuple[str, str]:
    raise InputError(f"There is no credential for {provider}. Set {names}. It stays on the host.")


def _url(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name, "").strip().rstrip("/")


def _bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def _custom_headers(text: str) -> dict[str, str]:
    found = [_HEADER.fullmatch(line.strip()) for line in text.split("\n") if line.strip()]
    if not all(found):
        raise InputError("ANTHROPIC_CUSTOM_HEADERS must hold one `Name: value` a line, in ASCII.")
    return {header[1].lower(): header[2] for header in found if header}


def _upstream(
    variable: str, url: str, key: str, headers: Mapping[str, str], environ: Mapping[str, str]
) -> Upstream:
    others = (v.rpartition(" ")[2] for name, v in headers.items() if _SECRET_HEADER.search(name))
    try:
        return Upstream(url, headers, {key, *others}, environ, _UNMISTAKABLE)
    except ValueError as error:
        raise InputError(f"{variable} {error}.") from None
