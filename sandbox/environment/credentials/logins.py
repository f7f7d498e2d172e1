"""Credentials that were taken out of the host's settings, and the origins they belong to."""

import base64
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

PLACEHOLDER = "kept-on-the-host"  # for tools that send no request unless they have a token
SECRET_NAME = re.compile(r"(?i)token|passw|secret|_auth$|credential$|(\b|_|api)key$|\botp$|\bsig")
# The second form of login has a `/` in its password.
_URL = re.compile(
    r"(?P<scheme>\b[a-zA-Z][a-zA-Z0-9]{0,15})://"
    r"(?:(?P<login>[^/\s]+|[^/\s:@\[]+:(?!//|\d+[/,|])\S+?)@)?"
    r"(?P<place>[^\s,|\"'?]+)(?P<query>\?[^\s,|\"']*)?"
)
_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin | None":
        """None unless it is a well-formed HTTP or HTTPS URL."""
        try:
            parts = urlsplit(url)
            port = parts.port or _PORTS.get(parts.scheme)
        except ValueError:
            return None
        is_web = parts.scheme in _PORTS and parts.hostname and port
        return cls(parts.scheme, parts.hostname or "", port or 0) if is_web else None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"


class Upstream(NamedTuple):
    """One of the host's own proxies."""

    url: str  # without its login
    authorization: str | None

    @property
    def headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": self.authorization} if self.authorization else {}


@dataclass
class Index:
    """What the host knows about one origin that wants a credential."""

    authorizations: dict[str, str] = field(default_factory=dict, repr=False)  # by path
    client_certificate: tuple[str, str | None] | None = None  # its file, and that of its key

    def authorization(self, path: str) -> str | None:
        """The header of the nearest index on this origin. Files often lie outside its path."""

        def nearness(prefix: str) -> tuple[bool, int]:
            pairs = zip(prefix.split("/"), path.split("/"), strict=False)
            shared = next((n for n, (a, b) in enumerate(pairs) if a != b), prefix.count("/") + 1)
            return f"{path}/".startswith(f"{prefix}/"), shared

        nearest = max(self.authorizations, key=nearness, default=None)
        return None if nearest is None else self.authorizations[nearest]


@dataclass
class Logins:
    indexes: dict[Origin, Index] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set, repr=False)
    withheld: list[str] = field(default_factory=list)  # a sentence for each that cannot be used

    def add(self, url: str, authorization: str) -> None:
        self.secrets.add(authorization.rpartition(" ")[2])
        if origin := Origin.of(url):
            index = self.indexes.setdefault(origin, Index())
            index.authorizations[urlsplit(url).path.rstrip("/")] = authorization

    def add_certificate(self, url: str, certificate: str, key: str | None = None) -> None:
        if (origin := Origin.of(url)) and origin.scheme == "https":
            self.indexes.setdefault(origin, Index()).client_certificate = certificate, key

    def basic(self, user: str, password: str) -> str:
        """The header for a login. With no password, the user name is a token."""
        encoded = base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
        self.secrets |= {password or user, encoded}
        return f"Basic {encoded}"

    def withhold(self, what: str, why: str) -> None:
        if (sentence := f"Set-up does not get {what}: {why}") not in self.withheld:
            self.withheld.append(sentence)

    def take_from_urls(self, text: str, source: str) -> str:
        """Keep the login of each URL in the text, and return the text without them."""

        def take(found: re.Match[str]) -> str:
            url, login, query = (
                f"{found['scheme']}://{found['place']}",
                found["login"],
                found["query"],
            )
            if query and any(SECRET_NAME.search(p.partition("=")[0]) for p in query.split("&")):
                self.withhold(f"the query of a URL in {source}", "it seems to hold a secret")
                query = None
            if login and Origin.of(url):
                self.add(url, self._from_userinfo(login))
            elif login and ":" in login:
                self.withhold(f"a password in {source}", "only HTTP logins can be kept outside")
            elif login:  # as in ssh://git@host
                return found[0]
            return url + (query or "")

        return _URL.sub(take, text)

    def take_from_proxy(self, value: str) -> Upstream:
        scheme, _, rest = value.partition("://") if "://" in value else ("http", "", value)
        login, _, place = rest.rpartition("@")
        return Upstream(f"{scheme}://{place}", self._from_userinfo(login) if login else None)

    def _from_userinfo(self, login: str) -> str:
        user, _, password = login.partition(":")
        self.secrets.add(password or user)
        return self.basic(unquote(user), unquote(password))


def urls(text: str) -> list[str]:
    """The URLs in the text, without their logins."""
    return [f"{found['scheme']}://{found['place']}" for found in _URL.finditer(text)]
