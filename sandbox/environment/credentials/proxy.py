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
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from requests.utils import should_bypass_proxies

from sandbox.environment.credentials.certificates import Authority
from sandbox.environment.credentials.host_settings import HostSettings
from sandbox.environment.credentials.logins import Origin, Upstream
from sandbox.errors import InputError
from sandbox.runtime.guest import wire
from sandbox.runtime.relay import FOR_THE_PROXY, TIMEOUT, Connections, Exchange

Dial = Callable[[str, int], socket.socket]

_MOST_CLIENTS = 512  # uv and npm each keep dozens open
_MOST_BODY = 32 << 20
_IDLE = 600  # seconds: a client keeps its connections while it builds, and a mirror may be slow
_NOT_SENT = {*FOR_THE_PROXY, "accept-encoding", "content-length", "expect", "te", "upgrade"}
# A session's cookie is as good as the password.
_NOT_RETURNED = {*FOR_THE_PROXY, "transfer-encoding", "set-cookie", "authorization", "alt-svc"}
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
        self._routes: list[Upstream | None] = [None, *dict.fromkeys(settings.proxies.values())]
        self._trust = {origin: self._client_context(origin) for origin in settings.logins.indexes}

    def serve(self, listener: socket.socket) -> None:
        self._address = "{}:{}".format(*listener.getsockname())
        self.connections.serve(listener, lambda client: _Client(client, self))

    def close(self) -> None:
        self.connections.close()

    def url(self, upstream: Upstream | None) -> str:
        """What to give a tool in place of that proxy of the host's. The user name selects it."""
        return f"http://{self._routes.index(upstream)}:{self._password}@{self._address}"

    def route(self, proxy_authorization: str) -> Upstream | None:
        """The host's proxy that a client stands for. Raises PermissionError for a stranger."""
        with suppress(ValueError, IndexError):
            user, _, password = base64.b64decode(proxy_authorization.split()[1]).partition(b":")
            if hmac.compare_digest(password, self._password.encode()):
                return self._routes[int(user)]
        raise PermissionError

    def is_exempt(self, origin: Origin) -> bool:
        """Whether the host reaches it without a proxy."""
        exempt, url = self.settings.no_proxy, f"{origin.scheme}://{origin.authority}"
        return exempt == "*" or bool(exempt and should_bypass_proxies(url, exempt))

    def connect(self, origin: Origin, upstream: Upstream | None) -> http.client.HTTPConnection:
        """Open a connection for requests to an index. It sends each path exactly as it is given."""
        _, host, port = (Origin.of(upstream.url) if upstream else None) or origin
        if origin.scheme == "http":
            connection = http.client.HTTPConnection(host, port, TIMEOUT)
        else:
            trust = self._trust[origin]
            connection = http.client.HTTPSConnection(host, port, timeout=TIMEOUT, context=trust)
            if upstream:
                connection.set_tunnel(origin.host, origin.port, upstream.headers)
        connection.connect()
        connection.sock.settimeout(_IDLE)
        return connection

    def without_secrets(self, data: bytes, origin: Origin, shortest: int) -> bytes:
        """An index may repeat a login in its links, or in an error."""
        host = re.escape(origin.host.encode())
        data = re.sub(rb"://[^/\s\"'<>]{1,4096}@(?=\[?%s)" % host, b"://", data)
        data = self.settings.logins.indexes[origin].without_tokens(data)
        for secret in sorted(self.settings.logins.secrets, key=len, reverse=True):
            if len(secret) >= shortest:
                data = data.replace(secret.encode(errors="surrogateescape"), b"****")
        return data

    def _client_context(self, origin: Origin) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # a company's CA often fails it
        for path in self.settings.authorities:
            with suppress(OSError):
                context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
        if self.settings.trusts_blindly(origin):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if files := self.settings.logins.indexes[origin].client_certificate:
            try:
                context.load_cert_chain(*files, password="")
            except OSError as error:
                raise InputError(f"Cannot use the client certificate {files[0]}: {error}") from None
        return context


class _Client(Exchange):
    """A connection to the proxy or, if `inside` is given, the decrypted tunnel to an index."""

    protocol_version = "HTTP/1.1"
    timeout = _IDLE

    def __init__(
        self,
        client: socket.socket,
        proxy: CredentialProxy,
        inside: tuple[Origin, Upstream | None] | None = None,
    ) -> None:
        self._proxy, self._inside = proxy, inside
        self._open: dict[tuple[Origin, Upstream | None], http.client.HTTPConnection] = {}
        try:
            super().__init__(client)
        finally:
            for connection in self._open.values():
                connection.close()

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
        if upstream and self._proxy.is_exempt(origin):
            upstream = None
        indexes, plain = self._proxy.settings.logins.indexes, origin._replace(scheme="http")
        if not tunnel and origin in indexes:
            self._ask_index(origin, upstream)
        elif tunnel and (origin in indexes or plain in indexes):
            self._answer_tunnel(origin, upstream)
        else:
            self._pass_on(origin, upstream)

    def _pass_on(self, origin: Origin, upstream: Upstream | None) -> None:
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

    def _answer_tunnel(self, origin: Origin, upstream: Upstream | None) -> None:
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

    def _ask_index(self, origin: Origin, upstream: Upstream | None) -> None:
        size, target = int(self.headers.get("Content-Length", 0)), self.target()
        if "Transfer-Encoding" in self.headers or not 0 <= size <= _MOST_BODY or target[0] != "/":
            raise ValueError(target)
        headers = {k.lower(): v for k, v in self.headers.items() if k.lower() not in _NOT_SENT}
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
        if upstream and origin.scheme == "http":
            target, headers = f"http://{origin.authority}{target}", headers | upstream.headers
        try:
            response = self._send_to_index(origin, upstream, target, self.rfile.read(size), headers)
        except (OSError, http.client.HTTPException) as error:
            return self._fail(origin, error)
        try:
            with response:
                self._return(response, origin)
        except (http.client.HTTPException, EOFError, zlib.error):
            self.close_connection = True  # the client sees that the answer was cut short
        return None

    def _send_to_index(
        self,
        origin: Origin,
        upstream: Upstream | None,
        target: str,
        body: bytes,
        headers: dict[str, str],
    ) -> http.client.HTTPResponse:
        def send() -> http.client.HTTPResponse:
            self._open[origin, upstream].request(self.command, target, body or None, headers)
            return self._open[origin, upstream].getresponse()

        if (earlier := self._open.get((origin, upstream))) and earlier.sock:
            with suppress(OSError, http.client.HTTPException):  # the index may have hung up since
                return send()
            earlier.close()
        self._open[origin, upstream] = self._proxy.connect(origin, upstream)
        return send()

    def _return(self, response: http.client.HTTPResponse, origin: Origin) -> None:
        headers = {k.lower(): v for k, v in response.headers.items()}
        headers = {name: value for name, value in headers.items() if name not in _NOT_RETURNED}
        has_body = self.command != "HEAD" and response.status not in (204, 304)
        failed, page = response.status >= 400, None
        is_page = _PAGE.search(headers.get("content-type", "")) or self.path.endswith(".json")
        if has_body and (failed or is_page):
            page = response.read()
            if headers.pop("content-encoding", None) == "gzip":
                page = gzip.decompress(page)
            page = self._proxy.without_secrets(page, origin, 1 if failed else _UNMISTAKABLE)
            headers["content-length"] = str(len(page))
        if chunked := has_body and "content-length" not in headers:
            headers["transfer-encoding"] = "chunked"
        self.send_response_only(response.status)
        for name, value in headers.items():
            clean = self._proxy.without_secrets(value.encode("latin-1"), origin, _UNMISTAKABLE)
            self.send_header(name, clean.decode("latin-1"))
        self.end_headers()
        if page is not None:
            self.wfile.write(page)
            return
        while part := response.read(wire.CHUNK):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part) if chunked else part)
        if response.length:
            raise http.client.IncompleteRead(b"")
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _fail(self, origin: Origin, error: Exception) -> None:
        problem = self._proxy.settings.redact(f"cannot reach {origin.authority}: {error}")
        self._proxy.problems[:] = [problem]
        self.send_error(HTTPStatus.BAD_GATEWAY, explain=problem)
