"""Sending a request to one server with the host's credential, which never comes back."""

import re
import ssl
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.errors import InputError
from sandbox.gateway.masking import Mask
from sandbox.gateway.messages import Reply, Request, UpstreamError
from sandbox.gateway.origins import Origin, proxy_for
from sandbox.gateway.pool import CA_VARIABLES, FAILURES, Pool, Unreachable, trusting
from sandbox.runtime.guest import wire
from sandbox.runtime.relay import FOR_THE_PROXY

NOT_SENT = {*FOR_THE_PROXY, "accept-encoding", "content-length", "expect", "te", "upgrade"}
# A session's cookie is as good as the password.
NOT_RETURNED = {*FOR_THE_PROXY, "transfer-encoding", "set-cookie", "authorization", "alt-svc"}

# The client's own credentials; what stands in for the method, the path or the host; and ranges,
# which could fetch a secret in pieces too short to recognise.
_NOT_TRUSTED = re.compile(
    r"authorization|cookie|.*api-?key|.*(auth|access|private)-token|transfer-encoding|trailer"
    r"|.*-override|x-http-method|forwarded|x-(forwarded|original|rewrite|envoy)-.*|x-host"
    r"|(if-)?range"
)
_AUTHORITIES = (*CA_VARIABLES, "SSL_CERT_DIR", "CODEX_CA_CERTIFICATE")


def read_secret(environ: Mapping[str, str], name: str) -> str:
    """A variable's value, if it can go in a header. It is empty if the variable is not set."""
    value = environ.get(name, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{name} holds a line break or a non-ASCII character. Set it again.")
    return value


class Upstream:
    """The server at a base URL. For any thread."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        secrets: Iterable[str],
        environ: Mapping[str, str],
        shortest: int = 1,
    ) -> None:
        """`headers` go with each request. A secret under `shortest` is masked only in errors."""
        origin = Origin.of(url)
        if not origin or not re.fullmatch(r"[!-~]+", url) or re.search(r"[?#]|//[^/]*@", url):
            raise ValueError("must be an http:// or https:// URL, with no login and no query")
        self.origin, self._prefix = origin, urlsplit(url).path.rstrip("/")
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._proxy = proxy_for(origin, environ)
        secrets = [*secrets, *(self._proxy.headers.values() if self._proxy else ())]
        secrets = [secret.removeprefix("Basic ") for secret in secrets]
        self._in_errors = Mask(secrets)
        self._in_replies = Mask(secret for secret in secrets if len(secret) >= shortest)
        authorities = {Path(path) for path in map(environ.get, _AUTHORITIES) if path}
        self._pool = Pool(origin, self._proxy, cache(lambda: trusting(authorities)))

    @contextmanager
    def send(self, request: Request) -> Iterator[Reply]:
        """Raises UpstreamError if no reply comes, and so does the body if it is cut short."""
        headers = {
            name: value
            for name, value in request.headers.items()
            if name not in NOT_SENT and "_" not in name and not _NOT_TRUSTED.fullmatch(name)
        }
        target, headers = self._prefix + request.target, headers | self._headers
        with ExitStack() as stack:
            with self._explaining():
                sending = self._pool.request(request.method, target, headers, request.body)
                response = stack.enter_context(sending)
            head = response.head
            mask = self._in_replies if head.status < 300 else self._in_errors
            dropped = {*NOT_RETURNED, *self._headers, "content-encoding"}
            dropped |= set() if request.method == "HEAD" else {"content-length"}
            returned = [
                (mask.text(name).lower(), " ".join(mask.text(value).split()))
                for name, value in head.getheaders()
                if name.lower() not in dropped
            ]
            encoding = head.getheader("content-encoding", "identity").lower()
            if encoding not in ("identity", "gzip"):  # it could not be searched for secrets
                message = f"{self.origin.authority} compressed its reply, though asked not to"
                raise UpstreamError(message, sent=head.status < 300)
            body = self._read(response.parts(), encoding == "gzip")
            yield Reply(head.status, returned, mask.stream(body), response.cut)

    def close(self) -> None:
        self._pool.close()

    def _read(self, parts: Iterator[bytes], zipped: bool) -> Iterator[bytes]:
        with self._explaining():
            yield from _unzipped(parts) if zipped else parts

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (*FAILURES, zlib.error) as error:
            sent = not isinstance(error, Unreachable)
            way = f" through the proxy {self._proxy.url}" if self._proxy else ""
            what = "lost the connection to" if sent else "cannot reach"
            message = f"{what} {self.origin.authority}{way}: {error}"
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):
                message += ". If your network has a CA of its own, name its file in SSL_CERT_FILE"
            raise UpstreamError(self._in_errors.text(message), sent=sent) from None


def _unzipped(parts: Iterator[bytes]) -> Iterator[bytes]:
    unzip = zlib.decompressobj(zlib.MAX_WBITS | 16)
    for part in parts:
        while data := unzip.decompress(part, wire.CHUNK):
            yield data
            part = unzip.unconsumed_tail
