"""Servers by scheme, host and port, and which of the host's proxies leads to each."""

import base64
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sandbox.errors import InputError

_PORTS = {"http": 80, "https": 443}
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin | None":
        """None unless it is a well-formed HTTP or HTTPS URL."""
        try:
            parts = urlsplit(url)
            default_port = _PORTS[parts.scheme]
            port = parts.port or default_port
        except (KeyError, ValueError):
            return None
        return cls(parts.scheme, parts.hostname, port) if parts.hostname else None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def is_exempt(self, no_proxy: str) -> bool:
        """Whether this value of no_proxy says to reach it without a proxy."""
        if no_proxy in ("", "*"):
            return bool(no_proxy)
        from requests.utils import should_bypass_proxies

        return should_bypass_proxies(f"{self.scheme}://{self.authority}", no_proxy)


class HostProxy(NamedTuple):
    """One of the host's own proxies."""

    url: str  # without its login
    authorization: str | None

    @property
    def headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": self.authorization} if self.authorization else {}


def split_proxy(value: str) -> tuple[str, str]:
    """A proxy variable's URL without its login, and that login as it is written."""
    scheme, _, rest = value.partition("://") if "://" in value else ("http", "", value)
    login, _, place = rest.rpartition("@")
    return f"{scheme}://{place}", login


def basic(user: str, password: str) -> str:
    """The value of an Authorization header for a login."""
    login = f"{user}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(login).decode()}"


def proxy_variables(scheme: str) -> tuple[str, ...]:
    """The variables that may name the proxy for a scheme, strongest first."""
    return f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"


def proxy_for(origin: Origin, environ: Mapping[str, str]) -> HostProxy | None:
    """The proxy that the host's variables choose. A proxy cannot reach the host's loopback."""
    name = next(filter(environ.get, proxy_variables(origin.scheme)), None)
    no_proxy = environ.get("no_proxy") or environ.get("NO_PROXY", "")
    if not name or _LOOPBACK.fullmatch(origin.host) or origin.is_exempt(no_proxy.strip()):
        return None
    url, login = split_proxy(environ[name].strip())
    if not (url.startswith("http://") and Origin.of(url)):
        raise InputError(
            f"{name} must name an http:// proxy for jevbox to reach {origin.host} through it. "
            "To connect directly, add that host to no_proxy."
        )
    user, _, password = login.partition(":")
    return HostProxy(url, basic(unquote(user), unquote(password)) if login else None)
