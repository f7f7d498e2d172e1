"""`ModelGateway`: screen a request, ask the budget, send it on, and count the reply."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from harness.gateway import accounts
from harness.gateway.ledger import Ledger, Metered
from harness.gateway.meter import Meter
from harness.gateway.screening import Screened, screen
from sandbox.gateway.messages import GatewayError, Reply, Request, UpstreamError
from sandbox.gateway.routes import Routes
from sandbox.gateway.server import Server
from sandbox.home import home_path

_ROUTES = {
    "anthropic": ("POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models"),
    "openai": (
        *("POST /v1/responses", "POST /v1/responses/compact", "POST /v1/chat/completions"),
        "GET /v1/models",
    ),
}
# The status at which each provider's agent gives up soonest. Claude Code answers a 400 by trying
# again without one feature after another, and Codex retries anything else five times.
_STOP = {"anthropic": HTTPStatus.FORBIDDEN, "openai": HTTPStatus.BAD_REQUEST}
_ERROR_TYPES = {400: "invalid_request_error", 403: "permission_error", 502: "api_error"}
_FREE = "/v1/messages/count_tokens"
_PROBE = "HEAD /api/hello"  # Claude Code's check that it is online, for which any answer will do
_QUERY = re.compile(r"((beta|client_version|limit|after_id|before_id)=[\w.-]*(&|$))*")
# Only these pass: a company's own gateway may take a header as the address to send the key to.
_HEADER = re.compile(
    r"accept|user-agent|anthropic-(version|beta|dangerous-direct-browser-access)|openai-beta"
    r"|x-app|originator|version|(session|thread)-id|x-client-request-id"
    r"|x-(stainless|claude-code|codex|openai)-.*"
)
_GRACE = 1.0  # seconds for which a reply is still read after its client has left, for its usage


class ModelGateway:
    """One provider's model routes, for an agent that has no key."""

    def __init__(
        self,
        provider: Literal["anthropic", "openai"],
        environ: Mapping[str, str],
        *,
        admit: Callable[[], str | None],
        on_usage: Callable[[Metered], None],
        on_refused: Callable[[str, str], None],
        home: Path | None = None,
    ) -> None:
        """Raises InputError if `environ` has no credential. `home` defaults to JEV_HOME.

        `admit` is asked before each billed request, once the replies that have ended are counted,
        and refuses it by giving a message. `on_usage` hears of each billed reply, and `on_refused`
        of each failure, with its "METHOD path" and why. They are called on the gateway's threads.
        """
        account = (accounts.anthropic if provider == "anthropic" else accounts.openai)(environ)
        self.sandbox_env = account.sandbox_env
        self._provider, self._account = provider, account
        self._admit, self._on_refused = admit, on_refused
        self._routes = Routes(_ROUTES[provider])
        self._ledger = Ledger(home_path(home or environ.get("JEV_HOME")), on_usage)
        self._server = Server(self._answer, self._explain)
        self._changed = threading.Condition()
        self._billing, self._closed, self._has_worked = 0, False, False

    def serve(self, client: socket.socket) -> None:
        """Answer a connection's requests until it ends, and close it."""
        self._server.serve(client)

    def close(self) -> None:
        """Cut off the replies that are under way, and return once all usage is reported."""
        with self._changed:
            self._closed = True
            self._account.upstream.close()
            self._changed.wait_for(lambda: not self._billing)
        self._ledger.close()

    @contextmanager
    def _answer(self, request: Request) -> Iterator[Reply]:
        self._routes.check(request)
        if "%" in request.path or not _QUERY.fullmatch(request.query):
            raise GatewayError("the URL holds more than the model's API needs")
        if request.headers.get("content-encoding", "identity") != "identity":
            raise GatewayError("a compressed request cannot be judged; turn compression off")
        headers = {k: v for k, v in request.headers.items() if _HEADER.fullmatch(k)}
        screened = screen(request.path, request.body) if request.method == "POST" else None
        onward = Request(
            request.method,
            request.target.removeprefix(self._account.strip),
            {**headers, "content-type": "application/json", **self._account.headers()},
            screened.body if screened else b"",
        )
        if screened and request.path != _FREE:
            sending = self._billed(onward, screened)
        else:
            sending = self._account.upstream.send(onward)
        with sending as reply:
            if reply.status == HTTPStatus.UNAUTHORIZED:  # Claude Code would retry it for minutes
                raise self._account.rejection(reply)
            if reply.status >= HTTPStatus.BAD_REQUEST and request.method == "POST":
                self._on_refused(f"POST {request.path}", f"the provider answered {reply.status}")
            self._has_worked = True
            yield reply

    @contextmanager
    def _billed(self, request: Request, screened: Screened) -> Iterator[Reply]:
        if refusal := self._ledger.settle() or (None if self._closed else self._admit()):
            raise GatewayError(refusal)
        meter, started, owed = Meter(), time.monotonic(), False

        def count() -> None:
            nonlocal owed
            if owed:
                owed, seconds = False, time.monotonic() - started
                if tokens := meter.tokens(screened.fields, seconds):
                    models = (meter.model or screened.model, screened.model)
                    self._ledger.add(models, tokens, seconds)

        def watch(parts: Iterator[bytes]) -> Iterator[bytes]:
            # A reply is counted before its end is passed on, and so before the next request.
            for part in parts:
                meter.feed(part)
                if meter.ended:
                    count()
                yield part
            count()

        with self._in_flight():
            reply = None
            self._ledger.prepare()
            try:
                with self._account.upstream.send(request) as reply:
                    owed = reply.status < 300
                    body = watch(reply.body)
                    try:
                        yield replace(reply, body=body)
                    except OSError:
                        _drain(body, reply.cut)
                        raise
            except UpstreamError as error:
                owed |= error.sent and reply is None  # the provider may have done the work
                raise
            finally:
                count()

    @contextmanager
    def _in_flight(self) -> Iterator[None]:
        with self._changed:
            if self._closed:
                raise GatewayError("the run has ended")
            self._billing += 1
        try:
            yield
        finally:
            with self._changed:
                self._billing -= 1
                self._changed.notify_all()

    def _explain(self, line: str, error: GatewayError) -> tuple[int, Mapping[str, object]]:
        """The agents retry a 502, which is of use only if the upstream has ever been reached."""
        if line != _PROBE and not self._closed:
            self._on_refused(line, str(error))
        passing = isinstance(error, UpstreamError) and self._has_worked and not self._closed
        status = HTTPStatus.BAD_GATEWAY if passing else _STOP[self._provider]
        message = f"jevbox gateway: {str(error).rstrip('.')}."
        detail = {"type": _ERROR_TYPES[status], "message": message}
        if self._provider == "anthropic":
            return status, {"type": "error", "error": detail}
        return status, {"error": {**detail, "param": None, "code": None}}


def _drain(body: Iterator[bytes], cut: Callable[[], None]) -> None:
    timer = threading.Timer(_GRACE, cut)
    timer.start()
    with suppress(UpstreamError):
        for _ in body:
            pass
    timer.cancel()
