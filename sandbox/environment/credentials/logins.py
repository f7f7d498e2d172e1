"""Credentials that were taken out of the host's settings, and the origins they belong to."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from sandbox.gateway.messages import PLACEHOLDER
from sandbox.gateway.origins import HostProxy, Origin, basic, split_proxy

SECRET_NAME = re.compile(r"(?i)token|passw|secret|_auth$|credential$|(\b|_|api)key$|\botp$|\bsig")
# The second form of login has a `/` in its password.
_URL = re.compile(
    r"(?P<scheme>\b[a-zA-Z][a-zA-Z0-9]{0,15})://"
    r"(?:(?P<login>[^/\s]+|[^/\s:@\[]+:(?!//|\d+[/,|])\S+?)@)?"
    r"(?P<place>[^\s,|\"'?]+)(?P<query>\?[^\s,|\"']*)?"
)
# A part of a path is an address only if it reads as words, as in `pypi-local` or `MyFeed_v2`.
_WORD = re.compile(
    r"\w{0,3}|\d{1,9}|(?=.{1,14}$)([A-Z]?[a-z]{2,}([A-Z][a-z]{2,}){0,2}|[A-Z]{1,7})\d{0,4}"
)
_FILE = re.compile(r".*\.(whl|zip|t?gz|html?|json|git)")
_SHORTEST_TOKEN = 10


@dataclass
class Index:
    """What the host knows about one origin that wants a credential."""

    authorizations: dict[str, str] = field(default_factory=dict, repr=False)  # by path
    client_certificate: tuple[str, str | None] | None = None  # its file, and that of its key
    tokens: dict[str, str] = field(default_factory=dict, repr=False)  # in paths, with stand-ins

    def stand_in(self, token: str) -> str:
        number = f"-{len(self.tokens)}" if self.tokens else ""
        return self.tokens.setdefault(token, PLACEHOLDER + number)

    def with_tokens(self, target: str) -> str:
        """The request's target, with each stand-in in its path replaced by the token."""
        path, mark, query = target.partition("?")
        real = {stand_in: token for token, stand_in in self.tokens.items()}
        return "/".join(real.get(part, part) for part in path.split("/")) + mark + query

    def without_tokens(self, data: bytes) -> bytes:
        """An index's links and redirects repeat the tokens."""
        for token in sorted(self.tokens, key=len, reverse=True):
            for form in {token, unquote(token), quote(unquote(token), safe="")}:
                data = data.replace(os.fsencode(form), self.tokens[token].encode())
        return data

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
    public: str = field(default="", repr=False)  # project text: what it holds is no secret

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
        header = basic(user, password)
        self.secrets |= {password or user, header.removeprefix("Basic ")}
        return header

    def withhold(self, what: str, why: str) -> None:
        if (sentence := f"Set-up does not get {what}: {why}") not in self.withheld:
            self.withheld.append(sentence)

    def take_from_urls(self, text: str, source: str) -> str:
        """Keep each URL's login and the tokens in its path, and return the text without them."""

        def take(found: re.Match[str]) -> str:
            url = f"{found['scheme']}://{found['place']}"
            login, query = found.group("login", "query")
            if query and any(SECRET_NAME.search(p.partition("=")[0]) for p in query.split("&")):
                self.withhold(f"the query of a URL in {source}", "it seems to hold a secret")
                query = None
            if login and Origin.of(url):
                self.add(url, self._from_userinfo(login))
            elif login and ":" in login:
                self.withhold(f"a password in {source}", "only HTTP logins can be kept outside")
            elif login:  # as in ssh://git@host
                return found[0]
            return self._take_from_path(url) + (query or "")

        return _URL.sub(take, text)

    def take_from_proxy(self, value: str) -> HostProxy:
        url, login = split_proxy(value)
        return HostProxy(url, self._from_userinfo(login) if login else None)

    def _take_from_path(self, url: str) -> str:
        if not (origin := Origin.of(url)):
            return url
        parts = url.split("/")
        for number, part in enumerate(parts[3:], 3):
            if _may_be_token(part) and part not in self.public:
                self.secrets.add(part)
                parts[number] = self.indexes.setdefault(origin, Index()).stand_in(part)
        return "/".join(parts)

    def _from_userinfo(self, login: str) -> str:
        user, _, password = login.partition(":")
        self.secrets.add(password or user)
        return self.basic(unquote(user), unquote(password))


def _may_be_token(part: str) -> bool:
    """A wrong yes does no harm: the index still gets the real path."""
    if len(part) < _SHORTEST_TOKEN or _FILE.fullmatch(part):
        return False
    words = re.split(r"[-_.+@]|%20|%40", part)
    return bool(re.search(r"(?i)token|secret", part)) or not all(map(_WORD.fullmatch, words))


def urls(text: str) -> list[str]:
    """The URLs in the text, without their logins."""
    return [f"{found['scheme']}://{found['place']}" for found in _URL.finditer(text)]
