"""The proxy that adds the host's credentials to a set-up's requests.

It answers for each private index itself, under the index's own URL. So links and lock files work
as they are, and nothing that is installed records the proxy's address. It follows no redirect: the
client does, and a request for another origin gets no credential.
"""

import base64
import gzip
import hmac
import http.client
import re
import secrets
import socket
import ssl
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from sandbox.environment.credentials.certificates import Authority
from sandbox.environment.credentials.host_settings import HostSettings
from sandbox.errors import InputError
from sandbox.gateway.origins import HostProxy, Origin
from sandbox.gateway.pool import FAILURES, Pool, Response, trusting
from sandbox.gateway.upstream import NOT_RETURNED, NOT_SENT
from sandbox.runtime.relay import TIMEOUT, Connections, Exchange

Dial = Callable[[str, int], socket.socket]

_MOST_CLIENTS = 512  # uv and npm each keep dozens open
_MOST_BODY = 32 << 20
_IDLE = 600  # seconds: a client keeps its connections while it builds, and a mirror may be slow
_PAGE = re.compile(r"text/|json|xml|html")
_UNMISTAKABLE = 12  # characters. A shorter secret may also be a word of an honest page


class CredentialProxy:
    def __init__(self, settings: HostSettings, dial: Dial) -> None:
        """`dial` makes the connections that carry no credential."""
        self.settings, self.dial = settings, dial
        self.connections = Connections(_MOST_CLIENTS)
        self.authority = Authority()
        self.problems: list[str] = []  # clients show little of an error's text
        self._password = secrets.token_hex(16)
        self._routes: list[HostProxy | None] = [None, *dict.fromkeys(settings.proxies.values())]
        self.pools = {
            (origin, route): Pool(origin, route, trust)
            for origin in settings.logins.indexes
            for trust in [self._trust(origin)]
            for route in self._routes
        }

    def serve(self, listener: socket.socket) -> None:
        self._address = "{}:{}".format(*listener.getsockname())
        self.connections.serve(listener, lambda client: _Client(client, self))

    def close(self) -> None:
        self.connections.close()
        for pool in self.pools.values():
            pool.close()

    def url(self, upstream: HostProxy | None) -> str:
        """What to give a tool in place of that proxy of the host's. The user name selects it."""
        return f"http://{self._routes.index(upstream)}:{self._password}@{self._address}"

    def route(self, proxy_authorization: str) -> HostProxy | None:
        """The host's proxy that a client stands for. Raises PermissionError for a stranger."""
        with suppress(ValueError, IndexError):
            user, _, password = base64.b64decode(proxy_authorization.split()[1]).partition(b":")
            if hmac.compare_digest(password, self._password.encode()):
                return self._routes[int(user)]
        raise PermissionError

    def without_secrets(self, data: bytes, origin: Origin, shortest: int) -> bytes:
        """An index may repeat a login in its links, or in an error."""
        host = re.escape(origin.host.encode())
        data = re.sub(rb"://[^/\s\"'<>]{1,4096}@(?=\[?%s)" % host, b"://", data)
        data = self.settings.logins.indexes[origin].without_tokens(data)
        for secret in sorted(self.settings.logins.secrets, key=len, reverse=True):
            if len(secret) >= shortest:
                data = data.replace(secret.encode(errors="surrogateescape"), b"****")
        return data

    def _trust(self, origin: Origin) -> Callable[[], ssl.SSLContext]:
        context = trusting(self.settings.authorities)
        if self.settings.trusts_blindly(origin):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if files := self.settings.logins.indexes[origin].client_certificate:
            try:
                context.load_cert_chain(*files, password="")
            except OSError as error:
                raise InputError(f"Cannot use the client certificate {files[0]}: {error}") from None
        return lambda: context


class _Client(Exchange):
    """A connection to the proxy or, if `inside` is given, the decrypted tunnel to an index."""

    protocol_version = "HTTP/1.1"
    timeout = _IDLE

    def __init__(
        self,
        client: socket.socket,
        proxy: CredentialProxy,
        inside: tuple[Origin, HostProxy | None] | None = None,
    ) -> None:
        self._proxy, self._inside = proxy, inside
        super().__init__(client)

    def do_CONNECT(self) -> None:
        try:
            if self._inside:
                self._ask_index(*self._inside)
            else:
                self._route()
        except PermissionError:
            self.send_response(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
            self.send_header("Proxy-Authenticate", 'Basic realm="jevbox"')
            self.send_header("Content-Length", "0")
            self.send_header("Connection", "close")
            self.end_headers()
        except ValueError:
            self.send_error(HTTPStatus.BAD_REQUEST, explain="the request is malformed")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT

    def _route(self) -> None:
        upstream = self._proxy.route(self.headers.get("Proxy-Authorization", ""))
        tunnel = self.command == "CONNECT"
        origin = Origin("https" if tunnel else "http", *self.destination())
        if upstream and origin.is_exempt(self._proxy.settings.no_proxy):
            upstream = None
        indexes, plain = self._proxy.settings.logins.indexes, origin._replace(scheme="http")
        if not tunnel and origin in indexes:
            self._ask_index(origin, upstream)
        elif tunnel and (origin in indexes or plain in indexes):
            self._answer_tunnel(origin, upstream)
        else:
            self._pass_on(origin, upstream)

    def _pass_on(self, origin: Origin, upstream: HostProxy | None) -> None:
        hop = (Origin.of(upstream.url) if upstream else None) or origin
        try:
            if upstream and upstream.authorization:  # never on a socket that the container made
                server = socket.create_connection((hop.host, hop.port), TIMEOUT)
            else:
                server = self._proxy.dial(hop.host, hop.port)
        except OSError as error:
            return self._fail(hop, error)
        with self._proxy.connections.holding(server):
            if upstream:
                self.pass_to_proxy(server, upstream.authorization)
            else:
                self.pass_to_server(server)
        return None

    def _answer_tunnel(self, origin: Origin, upstream: HostProxy | None) -> None:
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        encrypted = self.connection.recv(1, socket.MSG_PEEK) == b"\x16"  # some tunnel plain HTTP
        origin = origin._replace(scheme="https" if encrypted else "http")
        if origin not in self._proxy.settings.logins.indexes:
            return
        inner = self.connection.dup()
        if encrypted:
            inner = self._proxy.authority.server_context(origin.host).wrap_socket(inner, True)
        with inner:
            _Client(inner, self._proxy, (origin, upstream))

    def _ask_index(self, origin: Origin, upstream: HostProxy | None) -> None:
        size, target = int(self.headers.get("Content-Length", 0)), self.target()
        if "Transfer-Encoding" in self.headers or not 0 <= size <= _MOST_BODY or target[0] != "/":
            raise ValueError(target)
        headers = {k.lower(): v for k, v in self.headers.items() if k.lower() not in NOT_SENT}
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            headers["accept-encoding"] = "gzip"
        index, path = self._proxy.settings.logins.indexes[origin], urlsplit(target).path
        fetches = self.command == "POST" and path.endswith("/git-upload-pack")
        if self.command in ("GET", "HEAD") or fetches:
            target = index.with_tokens(target)
            if authorization := index.authorization(index.with_tokens(path)):
                headers["authorization"] = authorization
        elif index.client_certificate:
            return self.send_error(HTTPStatus.FORBIDDEN, explain="set-up may only download")
        pool, body = self._proxy.pools[origin, upstream], self.rfile.read(size)
        with ExitStack() as stack:
            try:
                response = stack.enter_context(pool.request(self.command, target, headers, body))
            except FAILURES as error:
                return self._fail(origin, error)
            try:
                self._return(response, origin)
            except (http.client.HTTPException, EOFError, zlib.error):
                self.close_connection = True  # the client sees that the answer was cut short
        return None

    def _return(self, response: Response, origin: Origin) -> None:
        headers = {k.lower(): v for k, v in response.head.headers.items()}
        headers = {name: value for name, value in headers.items() if name not in NOT_RETURNED}
        has_body = self.command != "HEAD" and response.head.status not in (204, 304)
        failed, page = response.head.status >= 400, None
        is_page = _PAGE.search(headers.get("content-type", "")) or self.path.endswith(".json")
        if has_body and (failed or is_page):
            page = b"".join(response.parts())
            if headers.pop("content-encoding", None) == "gzip":
                page = gzip.decompress(page)
            page = self._proxy.without_secrets(page, origin, 1 if failed else _UNMISTAKABLE)
            headers["content-length"] = str(len(page))
        if chunked := has_body and "content-length" not in headers:
            headers["transfer-encoding"] = "chunked"
        self.send_response_only(response.head.status)
        for name, value in headers.items():
            clean = self._proxy.without_secrets(value.encode("latin-1"), origin, _UNMISTAKABLE)
            self.send_header(name, clean.decode("latin-1"))
        self.end_headers()
        if page is not None:
            self.wfile.write(page)
            return
        for part in response.parts():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part) if chunked else part)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _fail(self, origin: Origin, error: Exception) -> None:
        problem = self._proxy.settings.redact(f"cannot reach {origin.authority}: {error}")
        self._proxy.problems[:] = [problem]
        self.send_error(HTTPStatus.BAD_GATEWAY, explain=problem)
