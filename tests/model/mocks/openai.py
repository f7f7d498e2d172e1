"""OpenAI's Chat Completions and Responses APIs."""

from tests.model.mocks.server import THOUGHT, Mock, digest, only, pieces, require, sse, tokens

REFUSAL = "I can't help with that."
DONE = b"data: [DONE]\n\n"
_CHAT = "model messages tools stream stream_options max_completion_tokens reasoning_effort"
_RESPONSES = "model input instructions tools stream max_output_tokens reasoning text include store"
_ENDS = {"calls": "tool_calls", "length": "length"}


class OpenAIChat(Mock):
    name = "openai/gpt-5.2"
    prefix = "/v1"

    def prompt(self, request):
        return [request.get("tools"), *request["messages"]]

    def check(self, path, request):
        require(path == "/v1/chat/completions", f"There is no {path}")
        require(
            "max_tokens" not in request,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
        require(
            "temperature" not in request,
            "Unsupported value: 'temperature' does not support that value with this model.",
        )
        only(request, f"{_CHAT} response_format", "request")
        check_results(request["messages"])

    def stream(self, request, answer):
        refusal = pieces(REFUSAL) if answer.end == "refusal" else []
        deltas = [*({"refusal": part} for part in refusal), *chat_deltas(answer)]
        ending = [chunk({}, finish_reason(answer))]
        if request.get("stream_options", {}).get("include_usage"):
            ending.append(chunk(None, usage=chat_usage(self, request, deltas)))
        return [chunk(delta) for delta in deltas], [*ending, DONE]


def check_results(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "A tool message must answer 'tool_calls'")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "'tool_calls' must be followed by tool messages")
            require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
            require(waiting or message.get("content") is not None, "Invalid value for 'content'")
    require(not waiting, "'tool_calls' must be followed by tool messages")


def chat_deltas(answer):
    deltas = [{"role": "assistant", "content": ""}, *({"content": t} for t in pieces(answer.text))]
    for index, (call_id, name, arguments) in enumerate(answer.calls):
        first = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        rest = [{"function": {"arguments": part}} for part in pieces(arguments)]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in (first, *rest)]
    return deltas


def finish_reason(answer):
    return _ENDS.get(answer.end, "stop")


def chat_usage(mock, request, written):
    usage = {"prompt_tokens": tokens(mock.prompt(request)), "completion_tokens": tokens(written)}
    details = {"cached_tokens": _cached(mock)}
    return usage | {"total_tokens": sum(usage.values()), "prompt_tokens_details": details}


def _cached(mock):
    """The tokens of the prompt before the last, if the last begins with it."""
    *_, earlier, last = [], [], *mock.prompts[-2:]
    return tokens(earlier) if last[: len(earlier)] == earlier else 0


def chunk(delta, reason=None, **fields):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": reason}]
    head = {"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return sse({**head, "choices": choices, **fields})


class OpenAIResponses(Mock):
    """A model that takes tools only through Responses, in an account that stores nothing."""

    name = "openai/responses/gpt-6.2-sol"
    prefix = "/v1"

    def prompt(self, request):
        return [request.get("tools"), request.get("instructions"), *request["input"]]

    def check(self, path, request):
        require(
            path == "/v1/responses",
            f"Function tools with reasoning_effort are not supported for {request['model']} in "
            "/v1/chat/completions. Please use /v1/responses instead.",
        )
        only(request, f"{_RESPONSES} stream_options", "request")
        only(request.get("stream_options", {}), "include_obfuscation", "stream_options")
        require(request.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
        # OpenAI does not reject this, but makes every optional argument required.
        lenient = all(tool.get("strict") is False for tool in request.get("tools", ()))
        require(lenient, "A function is strict unless it says otherwise")
        items = request["input"]
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            if item.get("type") == "reasoning":
                whole = item.get("encrypted_content") == digest(item.get("id"))
                require(whole, f"Item with id '{item.get('id')}' not found.")
                followed = following.get("type") == "function_call"
                followed = followed or following.get("role") == "assistant"
                require(followed, "A 'reasoning' item came without its required following item")
        asked, answered = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        require(asked == answered, "No tool output found for function call")

    def stream(self, request, answer):
        response = {"id": f"resp_{answer.number}", "object": "response", "created_at": 1}
        response |= {"model": request["model"], "status": "in_progress", "output": []}
        events, items = [_event("created", response=response)], []
        for index, (item, empty, kind, text) in enumerate(_items(answer)):
            at = {"item_id": item["id"], "output_index": index}
            at["summary_index" if item["type"] == "reasoning" else "content_index"] = 0
            events.append(_event("output_item.added", output_index=index, item=item | empty))
            events += [_event(f"{kind}.delta", delta=part, **at) for part in pieces(text)]
            events.append(_event("output_item.done", output_index=index, item=item))
            items.append(item)
        usage = {"input_tokens": tokens(self.prompt(request)), "output_tokens": tokens(items)}
        usage["total_tokens"] = sum(usage.values())
        usage["input_tokens_details"] = {"cached_tokens": _cached(self)}
        usage["output_tokens_details"] = {"reasoning_tokens": 5}
        response |= {"status": "completed", "output": items, "usage": usage}
        if answer.end == "length":
            response |= {"status": "incomplete"}
            response |= {"incomplete_details": {"reason": "max_output_tokens"}}
        return events, [_event(response["status"], response=response)]


def _items(answer):
    """Each output item, how it starts, the kind of its deltas, and their text."""
    name = f"rs_{answer.number}"
    summary = [{"type": "summary_text", "text": THOUGHT}]
    item = {"type": "reasoning", "id": name, "summary": summary, "encrypted_content": digest(name)}
    yield item, {"summary": [], "encrypted_content": None}, "reasoning_summary_text", THOUGHT
    message = {"type": "message", "id": f"msg_{answer.number}", "role": "assistant"}
    message["status"] = "completed"
    if answer.end == "refusal":
        part = {"type": "refusal", "refusal": REFUSAL}
        yield message | {"content": [part]}, {"content": []}, "refusal", REFUSAL
    if answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        yield message | {"content": [part]}, {"content": []}, "output_text", answer.text
    for call_id, tool, arguments in answer.calls:
        item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": tool}
        item |= {"arguments": arguments, "status": "completed"}
        yield item, {"arguments": ""}, "function_call_arguments", arguments


def _event(kind, **fields):
    return sse({"type": f"response.{kind}", "sequence_number": 0, **fields}, f"response.{kind}")
