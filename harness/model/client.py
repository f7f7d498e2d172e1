"""The model client: calls under a deadline, with retries."""

import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from harness.model import payloads
from harness.model.errors import (
    ContextOverflow,
    ModelError,
    ModelTimeout,
    Rejected,
    ThinkingRejected,
    Transient,
    Unreachable,
)
from harness.model.loading import load, load_tokenizer
from harness.model.reply import Message, Reply, ToolSpec
from harness.model.route import Route, api_key, find_route, require_provider_key
from harness.model.settings import ModelSettings
from harness.model.throttle import Throttle, sleep

if TYPE_CHECKING:
    from harness.model.discovery import ServerInfo

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0
_UNREACHABLE_RETRIES = 2


class Model:
    """A thread-safe client for one model. Its first use waits for litellm's import."""

    def __init__(self, settings: ModelSettings, throttle: Throttle | None = None) -> None:
        self.settings = settings
        self.throttle = throttle
        self._lock = threading.Lock()
        self._server_info: ServerInfo | None = None
        self._overflowed_at: int | None = None
        self._rejected_schemas: set[str] = set()
        self._replays_thinking = True

    def check(self) -> None:
        """Raise ModelError for a missing key or an unknown provider. Sends nothing."""
        key = api_key(self.settings)
        if not self.settings.base_url:
            route = self._route
            if key is None:
                require_provider_key(route)

    def has_price(self) -> bool:
        """Whether replies will come with a cost."""
        return payloads.cost(self._route, load().Usage(1, 1, 2)) is not None

    def window(self) -> int | None:
        """The model's context window in tokens, if known. An overflow error can lower it."""
        stated = (
            self.settings.context_window
            or self._ask_server().window
            or self._route.model_info.get("max_input_tokens")
        )
        return min(filter(None, (stated, self._overflowed_at)), default=None)

    def takes_tools(self) -> bool | None:
        """Whether the server or litellm's table says that the model supports tool calls."""
        said = self._ask_server().takes_tools
        return self._route.model_info.get("supports_function_calling") if said is None else said

    def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[ToolSpec] = (),
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        stable: int = 0,
        timeout: float,
        limit: float | None = None,
        cancel: threading.Event | None = None,
        on_retry: Callable[[str], None] | None = None,
        on_progress: Callable[[str], None] | None = None,
    ) -> Reply:
        """Get a reply within `timeout` seconds, retries included.

        `on_retry` is told why an attempt failed, in this thread.
        `on_progress` is given the end of the reply so far, about once a second, in this thread.
        `limit` is the most seconds that the call may take, whatever the server sends.
        `schema` asks for structured output. A server may ignore it, so validate the reply.
        `stable` is how many of the messages the next call will begin with, for the prompt cache.
        """
        load(cancel)
        timeout = timeout if limit is None else min(timeout, limit)
        self.check()
        if self._route.provider != "openai" or self._route.model_info:  # a local model needs none
            load_tokenizer()
        request = payloads.build_request(
            self.settings, self._route, messages, tools, max_tokens, stable
        )
        send = partial(
            self._send, started=time.monotonic(), timeout=timeout, cancel=cancel, on_retry=on_retry
        )
        if schema is None:
            return send(request)
        if repr(schema) not in self._rejected_schemas:
            try:
                return send(payloads.with_schema(request, schema))
            except Rejected:
                pass  # if the schema was not the cause, the next call fails in the same way
        reply = send(payloads.with_schema_in_prompt(request, schema))
        self._rejected_schemas.add(repr(schema))
        return reply

    def _send(
        self,
        request: dict[str, Any],
        started: float,
        timeout: float,
        cancel: threading.Event | None,
        on_retry: Callable[[str], None] | None,
    ) -> Reply:
        attempt = 0
        while True:
            attempt += 1
            sent = request if self._replays_thinking else payloads.without_thinking(request)
            try:
                return self._attempt(sent, started, timeout, cancel)
            except ThinkingRejected:
                if sent is not request:
                    raise
                self._replays_thinking = False
                continue
            except ContextOverflow as overflow:
                self._overflowed_at = overflow.window or self._overflowed_at
                raise
            except Transient as fault:
                wait = self._wait_after(fault, attempt, started + timeout - time.monotonic())
                reason = str(fault)
            if on_retry:
                on_retry(reason)
            sleep(wait, cancel)

    def _attempt(
        self,
        request: dict[str, Any],
        started: float,
        timeout: float,
        cancel: threading.Event | None,
    ) -> Reply:
        from harness.model import faults, transport  # asyncio and httpx are slow to import

        left = started + timeout - time.monotonic()
        # litellm's own timeout is set past ours, so that a deadline is always reported as one.
        work = partial(transport.completion, {**request, "timeout": timeout + 5})
        try:
            response = transport.run(work, left, cancel)
            return payloads.read_reply(self._route, request, response, time.monotonic() - started)
        except TimeoutError:
            failure: ModelError = ModelTimeout(
                f"{self.settings.name} gave no whole reply in {timeout:g} s; if it is just slow, "
                "allow it more time (timeouts.thinking in a task)"
            )
        except Exception as error:
            failure = faults.classify(error, self.settings, tools="tools" in request)
        raise failure from None  # litellm's exception may quote the key, so no traceback shows it

    def _wait_after(self, fault: Transient, attempt: int, left: float) -> float:
        back_off = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(attempt - 1, 10))
        wait = back_off * random.uniform(0.75, 1) if fault.wait is None else fault.wait
        if self.throttle:
            if fault.status == 429:
                self.throttle.pause(min(wait, max(left, 0)))
            wait = max(wait, self.throttle.paused_for())
        retries = self.settings.retries
        if isinstance(fault, Unreachable):
            retries = min(retries, _UNREACHABLE_RETRIES)
        if attempt > retries:
            raise ModelError(
                f"{fault}; gave up after attempt {attempt}, so try again later"
            ) from None
        if fault.wait and fault.wait >= left:
            raise ModelError(
                f"{fault}; it asks for a wait of {wait:.0f} s, so try again then"
            ) from None
        if wait >= left:
            raise ModelTimeout(f"{fault}; no time is left for another attempt") from None
        return wait

    @cached_property
    def _route(self) -> Route:
        return find_route(self.settings)

    def _ask_server(self) -> "ServerInfo":
        model = self._route.model
        from harness.model.discovery import ServerInfo, ask_server

        url, key = self.settings.base_url, api_key(self.settings)
        with self._lock:
            if self._server_info is None:
                self._server_info = ask_server(url, model, key) if url and key else ServerInfo()
            return self._server_info
