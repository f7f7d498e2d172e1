"""A provider's address and credential, from the variables that its own agent reads."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NoReturn
from urllib.parse import urlsplit

from sandbox.errors import InputError
from sandbox.gateway.messages import PLACEHOLDER, GatewayError, Reply, Request, printable
from sandbox.gateway.upstream import Upstream, read_secret

# Strongest first.
_ANTHROPIC_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_OPENAI_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_CODEX_TOKEN = "CODEX_ACCESS_TOKEN"
_BILLED_TO = {"openai-organization": "OPENAI_ORGANIZATION", "openai-project": "OPENAI_PROJECT"}

_UNMISTAKABLE = 12  # characters. A local server's key may be a word that a model also writes
_HEADER = re.compile(r"([A-Za-z0-9_-]+) *: *([ -~]*)")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|passw|cookie|credential", re.IGNORECASE)


@dataclass(frozen=True)
class Account:
    upstream: Upstream
    variable: str  # which holds the credential
    sandbox_env: Mapping[str, str]
    strip: str = ""  # the start of a request's path, if the base URL already stands for it
    headers: Callable[[], Mapping[str, str]] = dict  # more to send; may raise GatewayError

    def rejection(self, reply: Reply) -> GatewayError:
        return _rejection(self.upstream, self.variable, _page(reply))


def check_kept(account: Account, environ: Mapping[str, str], passed_in: Iterable[str]) -> None:
    """Raises if one of the host's variables that a sandbox is given holds the credential."""
    key = read_secret(environ, account.variable)
    for name in filter(environ.get, passed_in):
        copied = len(key) >= _UNMISTAKABLE and key in environ[name]
        if copied or name in (account.variable, "ANTHROPIC_CUSTOM_HEADERS"):
            raise InputError(
                f"`env` passes {name} into the sandbox, and it holds the agent's credential. "
                "Take it out of the policy's `env`, the task's and --env: the agent needs no key."
            )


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
    return Account(upstream, name, {name: PLACEHOLDER})


def openai(environ: Mapping[str, str]) -> Account:
    url = _url(environ, "OPENAI_BASE_URL")
    # Codex itself ignores OPENAI_BASE_URL, which is most likely there for OPENAI_API_KEY's server.
    order = (*_OPENAI_KEYS, _CODEX_TOKEN) if url else (_OPENAI_KEYS[0], _CODEX_TOKEN, *_OPENAI_KEYS)
    name, key = _first(environ, order) or _missing(
        "OpenAI", f"OPENAI_API_KEY, CODEX_API_KEY or, for a ChatGPT workspace, {_CODEX_TOKEN}"
    )
    more: Callable[[], Mapping[str, str]] = dict
    headers = _bearer(key)
    if name == _CODEX_TOKEN:
        url, more = url or "https://chatgpt.com/backend-api/codex", _workspace(key, environ)
    else:
        headers |= {h: v for h, n in _BILLED_TO.items() if (v := read_secret(environ, n))}
    upstream = _upstream("OPENAI_BASE_URL", url or "https://api.openai.com", key, headers, environ)
    env = dict.fromkeys(_OPENAI_KEYS, PLACEHOLDER)
    return Account(upstream, name, env, "/v1" if urlsplit(url).path else "", more)


def _workspace(token: str, environ: Mapping[str, str]) -> Callable[[], Mapping[str, str]]:
    """What gives the headers that name a token's ChatGPT workspace. It asks OpenAI once."""
    if not token.startswith("at-"):
        raise InputError(
            f"{_CODEX_TOKEN} is an agent identity, with which Codex must sign requests itself. "
            "Set it to an access token that starts with at-, or set CODEX_API_KEY."
        )
    url = _url(environ, "CODEX_AUTHAPI_BASE_URL") or "https://auth.openai.com/api/accounts"
    server = _upstream("CODEX_AUTHAPI_BASE_URL", url, token, _bearer(token), environ)
    whoami = Request("GET", "/v1/user-auth-credential/whoami", {})

    @cache
    def headers() -> Mapping[str, str]:
        with server.send(whoami) as reply:
            page = _page(reply)
        with suppress(ValueError, LookupError, TypeError):
            found = json.loads(page)
            if reply.status == 200 and re.fullmatch(r"[!-~]+", found["chatgpt_account_id"]):
                server.close()
                fedramp = {"x-openai-fedramp": "true"}
                named = {"chatgpt-account-id": found["chatgpt_account_id"]}
                return named | (fedramp if found.get("chatgpt_account_is_fedramp") else {})
        raise _rejection(server, _CODEX_TOKEN, page)

    return headers


def _page(reply: Reply) -> bytes:
    return b"".join(islice(reply.body, 64))


def _rejection(server: Upstream, variable: str, page: bytes) -> GatewayError:
    message = f"{server.origin.authority} did not accept {variable}"
    with suppress(ValueError, LookupError, TypeError):
        message += f": {printable(json.loads(page)['error']['message'], 300)}"
    return GatewayError(message)


def _first(environ: Mapping[str, str], names: tuple[str, ...]) -> tuple[str, str] | None:
    return next(((name, key) for name in names if (key := read_secret(environ, name))), None)


def _missing(provider: str, names: str) -> NoReturn:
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
