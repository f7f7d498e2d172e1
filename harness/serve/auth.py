"""The server's authentication: a caller on this machine, with the token, and no foreign page."""

import hmac
import os
import re
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sandbox.errors import InputError

# A page can point a name of its own at 127.0.0.1, but it cannot make the browser send these.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)


def choose_token() -> tuple[str, bool]:
    """JEV_TOKEN or a new token, and whether it is new."""
    given = os.environ.get("JEV_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", given):
        raise InputError("JEV_TOKEN is sent in a header, so it must be ASCII, without spaces.")
    return given or secrets.token_urlsafe(32), not given


class Auth:
    def __init__(self, app: ASGIApp, token: str, public: Collection[str]) -> None:
        self._app, self._token, self._public = app, token.encode(), public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return JSONResponse({"detail": "The Host must be 127.0.0.1 or localhost."}, 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return JSONResponse({"detail": "Pages from another origin may not call here."}, 403)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        known = hmac.compare_digest(token.strip().encode(), self._token)
        if (known and scheme.lower() == "bearer") or scope["path"] in self._public:
            return None
        detail = "Send `Authorization: Bearer TOKEN`, with JEV_TOKEN or the token that was printed."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
