"""One request, and its reply as it arrives.

litellm writes and signs the request, and reads the providers' own stream formats. Through our HTTP
client we see each response first, and take over those that it reads badly: errors, OpenAI's chat
format, and a whole reply where a stream was asked for.
"""

from collections.abc import AsyncIterator
from typing import Any

import httpx

from harness.model import chat, ollama, transport
from harness.model.draft import Completion
from harness.model.errors import Quirk, QuirkFound, Transient, causes
from harness.model.loading import load
from harness.model.progress import Progress

# Without a base URL, other providers keep litellm's clients, since some need one of their own kind.
_TAKE_OUR_CLIENT = ("anthropic/", "bedrock/", "gemini/", "openai/", "openrouter/")

_sdk_requests: set[tuple[str, ...]] = set()  # the kinds that litellm sends through OpenAI's SDK


class _TakenOver(BaseException):
    """Carries an unread response out of litellm, past its handlers for Exception."""

    def __init__(self, response: httpx.Response) -> None:
        self.response = response


class _Watched(httpx.AsyncByteStream):
    """A stream that litellm reads, within our limits on size."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return transport.read_chunks(self._response)

    async def aclose(self) -> None:
        await self._response.aclose()


async def through_litellm(request: dict[str, Any], progress: Progress) -> Completion:
    streams: list[_Watched] = []

    def inspect(response: httpx.Response) -> None:
        ours = httpx.Response(
            response.status_code,
            headers=response.headers,
            stream=response.stream,
            request=response.request,
        )
        whole = response.headers.get("content-type", "").startswith("application/json")
        if _is_chat(ours) or not ours.is_success or (whole and request.get("stream")):
            response.stream = httpx.ByteStream(b"")  # httpx closes it as the exception passes
            raise _TakenOver(ours)
        response.headers.pop("content-encoding", None)
        response.stream = watched = _Watched(ours)
        streams.append(watched)

    transport.on_response.set(inspect)
    try:
        answer = await _send(request)
        if not request.get("stream"):
            return _from_litellm(answer)
        return await _read_stream(answer, progress, unseen=not streams and "api_base" in request)
    except _TakenOver as taken:
        response = taken.response
    finally:
        for stream in streams:
            await stream.aclose()
    try:
        await _raise_for_status(response)
        if _is_chat(response):
            return await chat.read(transport.read_lines(response), progress)
        return await _read_whole(request, await transport.read_whole(response))
    finally:
        await response.aclose()


async def to_ollama(url: str, key: str, body: dict[str, Any], progress: Progress) -> Completion:
    response = await transport.send(f"{url}/api/chat", key, body)
    try:
        await _raise_for_status(response)
        return await ollama.read(transport.read_lines(response), progress)
    finally:
        await response.aclose()


def _is_chat(response: httpx.Response) -> bool:
    return response.request.url.path.endswith("/chat/completions")


async def _raise_for_status(response: httpx.Response) -> None:
    if not response.is_success:
        wait = {name: value for name, value in response.headers.items() if name == "retry-after"}
        body = await transport.read_whole(response)
        read = httpx.Response(response.status_code, headers=wait, content=body)
        raise httpx.HTTPStatusError("", request=response.request, response=read)


async def _send(request: dict[str, Any]) -> Any:
    litellm, model, url = load(), request["model"], request.get("api_base")
    if model.startswith("azure") or not (url or model.startswith(_TAKE_OUR_CLIENT)):
        return await litellm.acompletion(**request)
    kind = (model, url or "", request.get("reasoning_effort", ""), *request.keys() & {"tools"})
    if kind not in _sdk_requests:
        client = transport.client(url or transport.HOSTED)
        try:
            return await litellm.acompletion(**request, client=client)
        except Exception as error:
            # litellm does not say which kind of client a request takes. Where it expects OpenAI's,
            # it fails on a missing attribute before it sends anything.
            if not any(isinstance(e, AttributeError) and e.obj is client for e in causes(error)):
                raise
            _sdk_requests.add(kind)
    if url:
        sdk = transport.sdk_client(url, request["api_key"])
    else:
        sdk = (
            transport.openai_client(request.get("api_key")) if model.startswith("openai/") else None
        )
    return await litellm.acompletion(**request, client=sdk)


async def _read_stream(stream: Any, progress: Progress, unseen: bool) -> Completion:
    """`unseen` says that a user's server answered through litellm's client, perhaps unstreamed."""
    chunks, source = [], getattr(stream.completion_stream, "streaming_response", None)
    try:
        async for chunk in stream:
            chunks.append(chunk)
            for choice in chunk.choices:
                _count(choice.delta, progress)
    finally:
        await stream.aclose()
    # At the end of a stream that stopped short, litellm makes up a last chunk that says "stop".
    if not (stream.received_finish_reason or stream.intermittent_finish_reason):
        if unseen and not progress.size:
            raise QuirkFound("the server's stream was empty", Quirk.NO_STREAM)
        raise Transient("the model's reply ended early")
    completion = _from_litellm(load().stream_chunk_builder(chunks))
    if refusal := _responses_refusal(source):
        completion.message.update(refusal=refusal, content=None)
    return completion


def _responses_refusal(source: Any) -> str:
    """The refusal in a stream of OpenAI's Responses API, which litellm passes on as plain text."""
    response = getattr(getattr(source, "completed_response", None), "response", None)
    items = response.model_dump(warnings=False)["output"] if response else ()
    return "".join(
        part.get("refusal") or "" for item in items for part in item.get("content") or ()
    )


def _count(delta: Any, progress: Progress) -> None:
    progress.add(getattr(delta, "reasoning_content", None) or "")
    progress.add(delta.content or "")
    for block in getattr(delta, "thinking_blocks", None) or ():
        progress.add(block.get("signature") or block.get("data") or "", shown=False)
    for item in getattr(delta, "reasoning_items", None) or ():
        progress.add(item.get("id") or "", shown=False)
    for call in delta.tool_calls or ():
        name = f"\n{call.function.name} " if call.function.name else ""
        progress.add(name + (call.function.arguments or ""))


async def _read_whole(request: dict[str, Any], body: bytes) -> Completion:
    """Have litellm read a reply that was not streamed, without asking the server for it again."""
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

    headers = {"content-type": "application/json"}
    replay = httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=body))
    plain = {name: value for name, value in request.items() if not name.startswith("stream")}
    async with httpx.AsyncClient(transport=replay) as http:
        return _from_litellm(
            await load().acompletion(**plain, client=AsyncHTTPHandler(client=http))
        )


def _from_litellm(response: Any) -> Completion:
    if not (response and response.choices):
        raise Transient("the server sent a reply with no message in it")
    choice, usage = response.choices[0], getattr(response, "usage", None)
    message = choice.message.model_dump(warnings=False)
    fields = message.get("provider_specific_fields") or {}
    message["refusal"] = message.get("refusal") or fields.pop("refusal", None)
    counts = usage.model_dump(warnings=False, exclude_none=True) if usage else {}
    if not counts.get("cost"):  # litellm's way to say that it does not know
        counts.pop("cost", None)
    return Completion(message, choice.finish_reason, counts)
