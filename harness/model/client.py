"""The model client: calls under a deadline, with retries."""

import os
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from harness.model import ollama
from harness.model.draft import Completion
from harness.model.errors import (
    ContextOverflow,
    ModelError,
    ModelTimeout,
    Quirk,
    QuirkFound,
    Rejected,
    ThinkingRejected,
    Transient,
)
from harness.model.loading import load, load_tokenizer
from harness.model.progress import Progress
from harness.model.reading import listed_cost, read_reply
from harness.model.reply import Message, Reply, ToolSpec
from harness.model.request import build_request, with_quirks, with_schema, with_schema_in_prompt
from harness.model.retrying import Retries
from harness.model.route import PLACEHOLDER_KEY, Route, api_key, find_route, require_provider_key
from harness.model.settings import ModelSettings
from harness.model.thinking import ThinkingFilter
from harness.model.throttle import Throttle, sleep

if TYPE_CHECKING:
    from harness.model.discovery import ServerInfo

_PATIENT_SECONDS = 20
_OPENROUTER = "https://openrouter.ai/api/v1"  # litellm's table lacks most of its models


@dataclass(frozen=True)
class _Call:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    max_tokens: int | None
    stable: int
    progress: Progress
    cancel: threading.Event | None
    on_retry: Callable[[str], None] | None
    shape: Callable[[dict[str, Any]], dict[str, Any]] = dict  # adds a schema to the request


class Model:
    """A thread-safe client for one model. Its first use waits for litellm's import."""

    def __init__(self, settings: ModelSettings, throttle: Throttle | None = None) -> None:
        self.settings = settings
        self.throttle = throttle
        self._lock = threading.Lock()
        self._server_info: ServerInfo | None = None
        self._overflowed_at: int | None = None
        self._rejected_schemas: set[str] = set()
        self._quirks: frozenset[Quirk] = frozenset()
        self._thinking = ThinkingFilter()
        self._reports_cost = False
        self._hides_ollama = False

    def check(self) -> None:
        """Raise ModelError for a missing key or an unknown provider. Sends nothing."""
        key = api_key(self.settings)
        if not self.settings.base_url:
            route = self._named_route
            if key is None:
                require_provider_key(route)

    def has_price(self) -> bool:
        """Whether replies will come with a cost."""
        route, usage = self._route(), {"prompt_tokens": 1, "completion_tokens": 1}
        reported = self._reports_cost or route.provider == "openrouter"
        return reported or listed_cost(route, usage) is not None

    def window(self) -> int | None:
        """The model's context window in tokens, if known. An overflow error can lower it."""
        server = self._server()
        stated = (
            (server.ollama and server.window)
            or self.settings.context_window
            or server.window
            or self._route().model_info.get("max_input_tokens")
        )
        return min(filter(None, (stated, self._overflowed_at)), default=None)

    def takes_tools(self) -> bool | None:
        """Whether the server or litellm's table says that the model supports tool calls."""
        said = self._server().takes_tools
        return self._route().model_info.get("supports_function_calling") if said is None else said

    def known_to_call_tools(self) -> bool:
        """Whether the model itself is known to call tools, and not only its server to take them."""
        route, said = self._route(), self._server().takes_tools
        listed = route.calls_tools or (route.provider == "openrouter" and bool(said))
        return listed and said is not False

    def retirement(self) -> str | None:
        """The date on which the provider stops serving the model, if litellm's table has one."""
        return self._route().retirement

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
        """Get a reply, or raise ModelTimeout after `timeout` seconds in which no more of it came.

        `limit` is the most seconds that the call may take, whatever the server sends.
        `on_retry` is told why an attempt failed, in this thread.
        `on_progress` is given the end of the reply so far, about once a second, in this thread.
        `schema` asks for structured output. A server may ignore it, so validate the reply.
        `stable` is how many of the messages the next call will begin with, for the prompt cache.
        """
        load(cancel)
        self.check()
        self._server(cancel)
        route = self._route()
        if route.provider not in ("openai", *ollama.PROVIDERS) or route.model_info:
            load_tokenizer()  # a local model needs none
        progress = Progress(timeout, limit, on_progress)
        call = _Call(messages, tools, max_tokens, stable, progress, cancel, on_retry)
        if schema is None:
            return self._send(call)
        if repr(schema) not in self._rejected_schemas:
            try:
                return self._send(replace(call, shape=partial(with_schema, schema=schema)))
            except Rejected:
                pass  # if the schema was not the cause, the next call fails in the same way
        reply = self._send(replace(call, shape=partial(with_schema_in_prompt, schema=schema)))
        self._rejected_schemas.add(repr(schema))
        return reply

    def _send(self, call: _Call) -> Reply:
        retries = Retries(self.settings.retries, self.throttle)
        while True:
            quirks, messages = self._quirks, self._thinking.apply(call.tools, call.messages)
            try:
                reply = self._attempt(call, messages, quirks)
            except ThinkingRejected:
                if not self._thinking.rejected(messages):
                    raise
            except QuirkFound as found:
                if found.quirk in quirks:
                    raise
                self._quirks |= {found.quirk}
            except ContextOverflow as overflow:
                self._overflowed_at = overflow.window or self._overflowed_at
                raise
            except Transient as fault:
                wait = retries.wait_after(fault, call.progress)
                if call.on_retry:
                    call.on_retry(str(fault))
                sleep(wait, call.cancel)
            else:
                self._thinking.replied(call.tools, messages, reply.message)
                self._reports_cost = reply.cost is not None
                return reply

    def _attempt(self, call: _Call, messages: Sequence[Message], quirks: frozenset[Quirk]) -> Reply:
        from harness.model import exchange  # asyncio and httpx are slow to import

        if self._route().provider in ollama.PROVIDERS and not self._server().ollama:
            self._server(call.cancel, again=True)
        server, route, progress = self._server().ollama, self._route(), call.progress
        request = build_request(
            self.settings, route, messages, call.tools, call.max_tokens, call.stable
        )
        request = with_quirks(call.shape(request), route, quirks)
        if server or route.provider in ollama.PROVIDERS:
            # If the look-up failed, this request most likely does too, and shows why.
            url, key = self._address
            server = server or ollama.describe(url, "", {}, None, self.settings.context_window)
            body = ollama.chat_body(server, route.model, request)
            work = partial(exchange.to_ollama, server.root, key, body, progress)
            unguarded = None if server.refuses_overflow else server.window
        else:
            # litellm's own timeout is set past ours, so that a deadline is always reported as one.
            timed = {**request, "timeout": progress.timeout + 5}
            work = partial(exchange.through_litellm, timed, progress)
            unguarded = self.settings.context_window if self._hides_ollama else None
        if unguarded:
            ollama.require_room(request, unguarded)
        completion = self._run(work, call, route)
        if completion.fingerprint == ollama.FINGERPRINT and not self._hides_ollama:
            self._meet_ollama(call.cancel)
            return self._attempt(call, messages, quirks)
        if unguarded:
            ollama.require_unshifted(completion, unguarded)
        return read_reply(route, request, completion, progress.elapsed())

    def _run(
        self, work: Callable[[], Awaitable[Completion]], call: _Call, route: Route
    ) -> Completion:
        from harness.model import faults, transport

        progress = call.progress
        progress.begin_attempt()
        try:
            return transport.run(work, progress, call.cancel)
        except TimeoutError:
            failure: ModelError = ModelTimeout(
                f"{self.settings.name} gave no whole reply in {progress.limit:g} s"
                if progress.elapsed() >= progress.limit
                else f"{self.settings.name} gave no whole reply, and sent no more of it for "
                f"{progress.timeout:g} s; if it is just slow, allow it more time "
                "(timeouts.thinking in a task)"
            )
        except Exception as error:
            failed = faults.Failed(
                self.settings, route, bool(call.tools), self.known_to_call_tools()
            )
            failure = faults.classify(error, failed)
        raise failure from None  # litellm's exception may quote the key, so no traceback shows it

    def _meet_ollama(self, cancel: threading.Event | None) -> None:
        """Ollama answered, though the look-up had not found it. It may have cut the prompt."""
        if self._server(cancel, again=True).ollama:
            return
        if not self.settings.context_window:
            raise ModelError(
                f"{self.settings.base_url} leads to Ollama, which cuts long prompts without an "
                "error, but not to its own API under /api; use Ollama's own address, or set "
                "context_window to the window that it serves"
            )
        self._hides_ollama = True

    @cached_property
    def _named_route(self) -> Route:
        return find_route(self.settings)

    def _route(self) -> Route:
        server = self._server()
        route = find_route(self.settings, True) if server.lists_whole_name else self._named_route
        if server.ollama:  # whatever the table says is about another server
            whole = server.lists_whole_name
            return Route("ollama", self.settings.name if whole else route.model, {})
        return route

    @cached_property
    def _address(self) -> tuple[str, str]:
        """The URL at which the model can be looked up, if there is one, and the key for it."""
        provider, url = self._named_route.provider, self.settings.base_url
        key = api_key(self.settings)
        if provider in ollama.PROVIDERS:
            return ollama.root_of(url), key or os.environ.get("OLLAMA_API_KEY") or PLACEHOLDER_KEY
        if provider == "openrouter" and not (url or self._named_route.model_info):
            url = os.environ.get("OPENROUTER_API_BASE", _OPENROUTER).rstrip("/")
        return url or "", key or PLACEHOLDER_KEY

    def _server(self, cancel: threading.Event | None = None, again: bool = False) -> "ServerInfo":
        names = (self.settings.name, self._named_route.bare_model)
        from harness.model.discovery import ServerInfo, ask_server

        with self._lock:
            if self._server_info is None or again:
                wanted, seconds = self.settings.context_window, _PATIENT_SECONDS if again else None
                url, key = self._address
                self._server_info = (
                    ask_server(url, key, names, wanted, cancel, seconds) if url else ServerInfo()
                )
            return self._server_info
