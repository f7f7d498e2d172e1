"""One background event loop and its HTTP clients, shared by every call in the process.

litellm's own timeout is per read, so a trickling server never trips it. Only cancelling a task
ends a call at a wall-clock deadline, and that is why a synchronous harness has a loop at all.
"""

import asyncio
import atexit
import concurrent.futures
import logging
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from harness.model.errors import ModelError, causes
from harness.model.loading import load
from harness.model.throttle import POLL_SECONDS, sleep

T = TypeVar("T")

MAX_REPLY_BYTES = 8 * 2**20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

_lock = threading.Lock()
_in_call = ContextVar("in_call", default=False)
_clients: dict[tuple[bool, bool], Any] = {}  # used on the loop only
_sdk_models: set[str] = set()  # other providers' models that litellm calls through OpenAI's SDK


def run(work: Callable[[], Awaitable[T]], timeout: float, cancel: threading.Event | None) -> T:
    """Await `work()` on the loop. Raises TimeoutError or ModelCancelled, and disconnects."""

    async def call() -> T:
        _in_call.set(True)
        return await work()

    deadline = time.monotonic() + timeout
    sleep(0, cancel)
    with _lock:
        loop = _loop()
    future = asyncio.run_coroutine_threadsafe(call(), loop)
    try:
        # This thread keeps the deadline, since litellm sometimes blocks the loop.
        while not future.done() and (left := deadline - time.monotonic()) > 0:
            concurrent.futures.wait([future], min(left, POLL_SECONDS))
            sleep(0, cancel)
        return future.result(0)
    finally:
        future.cancel()


async def completion(request: dict[str, Any]) -> Any:
    """Call litellm. A base URL is reached through our client, which limits what a server can do."""
    litellm, model, url = load(), request["model"], request.get("api_base")
    if url is None or model.startswith("azure"):  # Azure needs a client of its own kind
        return await litellm.acompletion(**request)
    client = _client(url)
    if not model.startswith("openai/") and model not in _sdk_models:
        try:
            return await litellm.acompletion(**request, client=client)
        except Exception as error:
            # litellm does not say which kind of client a model takes. Where it expects OpenAI's,
            # it fails on a missing attribute before it sends anything.
            if not any(isinstance(e, AttributeError) and e.obj is client for e in causes(error)):
                raise
            _sdk_models.add(model)
    return await litellm.acompletion(**request, client=_sdk_client(url, request["api_key"]))


async def get_json(url: str, key: str) -> Any:
    """The JSON at `url`, or None: servers differ in which pages they have."""
    try:
        response = await _client(url).client.get(url, headers={"Authorization": f"Bearer {key}"})
        return response.raise_for_status().json()
    except Exception:
        return None


def _client(url: str) -> Any:
    parts = urlsplit(url)
    secure = parts.scheme == "https"
    # A proxy cannot reach a server on this machine, and must not be shown its key and prompts.
    direct = parts.hostname in _LOOPBACK and not secure and _has_proxy()
    if (secure, direct) not in _clients:
        import httpx
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

        unlimited = httpx.Limits(max_connections=None)
        # Loading certificates is slow, and plain HTTP that follows no redirect needs none.
        _clients[secure, direct] = AsyncHTTPHandler(
            event_hooks={"response": [_read_bounded]},
            ssl_verify=None if secure else False,
            transport=httpx.AsyncHTTPTransport(verify=False, limits=unlimited) if direct else None,
            follow_redirects=False,
        )
    return _clients[secure, direct]


def _sdk_client(url: str, key: str) -> Any:
    """OpenAI's client on top of ours, without the account headers that it finds in OPENAI_*."""
    from openai import AsyncOpenAI, omit

    custom = re.findall(r"^\s*(.+?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.M)
    headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], omit)
    headers["Authorization"] = f"Bearer {key}"
    http = _client(url).client
    return AsyncOpenAI(api_key=key, base_url=url, default_headers=headers, http_client=http)


def _has_proxy() -> bool:
    return any(map(os.environ.get, ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")))


async def _read_bounded(response: Any) -> None:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise ModelError(
                f"the model's reply is over {MAX_REPLY_BYTES >> 20} MB; check that the base URL "
                "is a model server, or set max_tokens"
            )
    response._content = bytes(body)  # where httpx keeps a body that has been read


@cache
def _loop() -> asyncio.AbstractEventLoop:
    # litellm's log lines can quote keys and prompts. Those of the host program's own calls pass.
    logging.getLogger("LiteLLM").addFilter(lambda _: not _in_call.get())
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # a failure that matters reaches its caller
    threading.Thread(target=loop.run_forever, name="model-calls", daemon=True).start()
    atexit.register(_close, loop)
    return loop


def _close(loop: asyncio.AbstractEventLoop) -> None:
    """Close the clients on their own loop, or aiohttp complains on stderr at exit."""

    async def close() -> None:
        for client in _clients.values():
            await client.close()
        await load().close_litellm_async_clients()

    concurrent.futures.wait([asyncio.run_coroutine_threadsafe(close(), loop)], 1)
