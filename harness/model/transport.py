"""One background event loop and its HTTP clients, shared by every call in the process.

litellm's own timeout is per read, so a trickling server never trips it. Only cancelling a task
ends a call at a wall-clock deadline, and that is why a synchronous harness has a loop at all.
"""

import asyncio
import atexit
import concurrent.futures
import json
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from harness.model.loading import load
from harness.model.progress import Progress, check_size
from harness.model.throttle import POLL_SECONDS, sleep

T = TypeVar("T")

HOSTED = "https://"  # stands for an address that litellm will choose
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_FRAMING = 32  # a stream wraps each token in some 250 bytes, so it may be this much over the limit

# What a task wants done with each response, before litellm sees it.
on_response = ContextVar[Callable[[Any], None] | None]("on_response", default=None)

_lock = threading.Lock()
_in_call = ContextVar("in_call", default=False)
_clients: dict[tuple[bool, bool], Any] = {}  # used on the loop only


def run(work: Callable[[], Awaitable[T]], progress: Progress, cancel: threading.Event | None) -> T:
    """Await `work()` on the loop. Raises TimeoutError or ModelCancelled, and disconnects."""

    async def call() -> T:
        _in_call.set(True)
        return await work()

    sleep(0, cancel)
    with _lock:
        loop = _loop()
    future = asyncio.run_coroutine_threadsafe(call(), loop)
    try:
        # This thread keeps the deadline, since litellm sometimes blocks the loop.
        while not future.done() and (left := progress.left()) > 0:
            concurrent.futures.wait([future], min(left, POLL_SECONDS))
            sleep(0, cancel)
            progress.report()
        return future.result(0)
    finally:
        future.cancel()


async def send(url: str, key: str, body: Any = None) -> Any:
    """POST `body`, or else GET. The caller reads the response, for as long as it likes."""
    http = client(url).client
    request = http.build_request(
        "GET" if body is None else "POST",
        url,
        content=None if body is None else json.dumps(body),
        headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
        timeout=None,
    )
    return await http.send(request, stream=True)


async def get_json(url: str, key: str, body: Any = None) -> Any:
    """The JSON at `url`, or None: servers differ in which pages they have."""
    try:
        response = await send(url, key, body)
        page = await read_whole(response)
        return json.loads(page) if response.is_success else None
    except Exception:
        return None


async def read_whole(response: Any) -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            check_size(len(body))
    finally:
        await response.aclose()
    return bytes(body)


async def read_chunks(response: Any) -> AsyncIterator[bytes]:
    """A streamed body. Neither one line of it nor the whole can grow without end."""
    total = line = 0
    async for chunk in response.aiter_bytes():
        total += len(chunk)
        line = len(chunk) - chunk.rfind(b"\n") if b"\n" in chunk else line + len(chunk)
        check_size(max(line, total // _FRAMING))
        yield chunk


async def read_lines(response: Any) -> AsyncIterator[bytes]:
    """httpx's own lines also end at U+2028, which JSON may hold unescaped."""
    begun: list[bytes] = []
    async for chunk in read_chunks(response):
        *ended, rest = chunk.split(b"\n")
        for end in ended:
            yield b"".join([*begun, end])
            begun.clear()
        begun.append(rest)
    yield b"".join(begun)


def client(url: str) -> Any:
    """The client for `url`, in the form that litellm takes. It follows no redirect."""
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
            event_hooks={"response": [_notify]},
            ssl_verify=None if secure else False,
            transport=httpx.AsyncHTTPTransport(verify=False, limits=unlimited) if direct else None,
            follow_redirects=False,
        )
    return _clients[secure, direct]


def sdk_client(url: str, key: str) -> Any:
    """OpenAI's client on top of ours, without the account headers that it finds in OPENAI_*."""
    from openai import AsyncOpenAI, omit

    custom = re.findall(r"^\s*(.+?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.M)
    headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], omit)
    headers["Authorization"] = f"Bearer {key}"
    http = client(url).client
    return AsyncOpenAI(api_key=key, base_url=url, default_headers=headers, http_client=http)


def openai_client(key: str | None) -> Any:
    """OpenAI's client on top of ours, for OpenAI itself, with all that OPENAI_* says."""
    from openai import AsyncOpenAI

    url = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or None
    account = os.environ.get("OPENAI_ORGANIZATION")
    http = client(url or HOSTED).client
    return AsyncOpenAI(api_key=key, base_url=url, organization=account, http_client=http)


def _has_proxy() -> bool:
    return any(map(os.environ.get, ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")))


async def _notify(response: Any) -> None:
    if listener := on_response.get():
        listener(response)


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
        for made in _clients.values():
            await made.close()
        await load().close_litellm_async_clients()

    concurrent.futures.wait([asyncio.run_coroutine_threadsafe(close(), loop)], 1)
