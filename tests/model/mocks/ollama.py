"""Ollama's own API. A request that the real one would cut without a word is a violation here."""

import json

from tests.model.mocks import openai
from tests.model.mocks.server import THOUGHT, Mock, pieces, require, tokens

_SIZES = {
    "context_length": 131_072,
    "block_count": 32,
    "embedding_length": 4096,
    "attention.head_count": 32,
    "attention.head_count_kv": 8,
}


class Ollama(Mock):
    """`hidden` is how many look-ups fail, as behind a proxy that passes only /v1."""

    name = "coder"
    prefix = "/v1"
    content_type = "application/x-ndjson"

    def __init__(self, script, name=None, version="0.24.0", sizes=(), shown=(), loaded=0, hidden=0):
        super().__init__(script, name)
        info = {f"llama.{key}": size for key, size in (_SIZES | dict(sizes)).items()}
        info["general.architecture"] = "llama"
        self._shown = {"details": {}, "model_info": info, "capabilities": ["completion", "tools"]}
        self._shown |= dict(shown)
        self._version, self._hidden = version, hidden
        self._loaded = [{"name": "coder:latest", "context_length": loaded}] if loaded else []

    def error(self, message):
        return {"error": message}

    def page(self, path, request):
        if path == "/api/version" and self._hidden:
            self._hidden -= 1
        elif path == "/api/version":
            return 200, {"version": self._version}
        elif path == "/api/ps":
            return 200, {"models": self._loaded}
        elif request and request["model"] != "coder":
            return 404, self.error(f"model '{request['model']}' not found")
        elif path == "/api/show":
            return 200, self._shown
        elif path == "/api/chat" and self._overflows(request) and self._version == "0.24.0":
            return 400, self.error("the input length exceeds the context length")
        return super().page(path, request)

    def _overflows(self, request):
        return tokens(self.prompt(request)) > request["options"].get("num_ctx", 4096)

    def prompt(self, request):
        return [request.get("tools"), *request["messages"]]

    def check(self, path, request):
        if path == "/v1/chat/completions":
            return
        require(path == "/api/chat", f"There is no {path}")
        whole = request.get("truncate") is False and request.get("shift") is False
        require(whole and not self._overflows(request), "The prompt would be cut")
        for message in request["messages"]:
            require(isinstance(message["content"], str), "cannot unmarshal into a string")
            require(message["role"] != "tool" or message["tool_name"], "The tool has no name")
            for call in message.get("tool_calls", ()):
                require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal string")

    def stream(self, request, answer):
        if "options" not in request:
            said = openai.chunk({"content": answer.text}, "stop", system_fingerprint="fp_ollama")
            return [said], [openai.DONE]
        parts = [{"thinking": part} for part in pieces(THOUGHT)]
        parts += [{"content": part} for part in pieces(answer.text)]
        for _, name, arguments in answer.calls:
            function = {"name": name, "arguments": json.loads(arguments)}
            parts.append({"tool_calls": [{"function": function}]})
        counts = {"prompt_eval_count": tokens(self.prompt(request)), "eval_count": len(parts)}
        reason = "length" if answer.end == "length" else "stop"
        return list(map(_line, parts)), [_line({}, done=True, done_reason=reason, **counts)]


def _line(part, **fields):
    message = {"role": "assistant", "content": "", **part}
    return (
        json.dumps({"model": "coder", "message": message, "done": False} | fields).encode() + b"\n"
    )
