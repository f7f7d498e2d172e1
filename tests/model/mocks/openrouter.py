"""OpenRouter's chat API, in front of a model that wants its reasoning back unchanged."""

import json

from tests.model.mocks import openai
from tests.model.mocks.server import THOUGHT, Mock, digest, pieces, require, unmarked

COST = 0.0123  # of every reply


class OpenRouter(Mock):
    name = "openrouter/anthropic/claude-sonnet-5.5"  # which litellm's table has no price for
    prefix = "/api/v1"

    def error(self, message):
        metadata = {"raw": json.dumps({"error": {"message": message}}), "provider_name": "Mock"}
        return {"error": {"code": 400, "message": "Provider returned error", "metadata": metadata}}

    def page(self, path, request):
        if path == "/api/v1/models":
            own = {"id": self.name.removeprefix("openrouter/"), "context_length": 1_000_000}
            return 200, {"data": [{"id": "other"}, own | {"supported_parameters": ["tools"]}]}
        return super().page(path, request)

    def prompt(self, request):
        return unmarked([request.get("tools"), *request["messages"]])

    def check(self, path, request):
        require(path == "/api/v1/chat/completions", f"There is no {path}")
        whole = {"id": "context-compression", "enabled": False} in request.get("plugins", ())
        require(whole, "Not an error at OpenRouter, which may then shorten the prompt unasked")
        openai.check_results(request["messages"])
        require(json.dumps(request).count('"cache_control"') <= 4, "Too many cache marks")
        for message in request["messages"]:
            require("cache_control" not in message, "A cache mark belongs on a content part")
            for call in message.get("tool_calls", ())[:1]:
                whole = message.get("reasoning_details") == _details(call["id"])
                require(whole, "The reasoning blocks must be passed back unmodified")

    def stream(self, request, answer):
        text, encrypted = _details(answer.calls[0][0] if answer.calls else "")
        unsigned = {name: value for name, value in text.items() if name != "signature"}
        deltas = [
            *(
                {"reasoning": t, "reasoning_details": [unsigned | {"text": t}]}
                for t in pieces(THOUGHT)
            ),
            {"reasoning_details": [text | {"text": ""}]},
            {"reasoning_details": [encrypted]},
            *openai.chat_deltas(answer),
        ]
        reason = "content_filter" if answer.end == "refusal" else openai.finish_reason(answer)
        usage = openai.chat_usage(self, request, deltas) | {"cost": COST, "is_byok": False}
        ending = [openai.chunk({}, reason), openai.chunk({"content": ""}, usage=usage), openai.DONE]
        return [b": OPENROUTER PROCESSING\n\n", *map(openai.chunk, deltas)], ending


def _details(call_id):
    form = {"format": "anthropic-claude-v1"}
    return [
        {"type": "reasoning.text", "text": THOUGHT, "signature": digest(call_id), "index": 0}
        | form,
        {"type": "reasoning.encrypted", "data": digest(call_id, 1), "index": 1} | form,
    ]
