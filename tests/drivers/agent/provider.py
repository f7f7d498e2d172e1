"""A scripted provider for the real Claude Code and Codex: it gives each request the next call."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key-5f0c9a7e41d2b86e"


def shell(agent, command):
    if agent == "claude":
        return "Bash", {"command": command}
    return "exec_command", {"cmd": command, "yield_time_ms": 30_000}


def replacing(agent, path, old, new):
    """The calls with which the agent replaces one line."""
    if agent == "claude":
        named = {"file_path": f"/workspace/{path}"}
        return [("Read", named), ("Edit", {**named, "old_string": old, "new_string": new})]
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return [("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")]


class Provider(ThreadingHTTPServer):
    """A step is a tool's name and its input, or the text of a final answer."""

    def __init__(self, steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.requests, self.times, self.keys = list(steps), [], [], set()
        url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}
        self.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def heard(self, number=-1):
        """The conversation in one request, as text."""
        request = self.requests[number]
        return json.dumps(request.get("messages") or request["input"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.times.append(time.monotonic())
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(request)
        server.keys.add(self.headers["x-api-key"] or self.headers["authorization"].split()[-1])
        step = server.steps.pop(0) if server.steps else "Done."
        dialect = _messages if "/messages" in self.path else _responses
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, data in dialect(request["model"], f"call_{len(server.requests)}", step):
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()
            )

    def log_message(self, *_):
        pass


def _messages(model, id, step):
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model}
    yield "message_start", {"message": message | {"content": [], "usage": {"input_tokens": 100}}}
    if final := isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": id, "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    ending = {"stop_reason": "end_turn" if final else "tool_use"}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": 10}}
    yield "message_stop", {}


def _responses(model, id, step):
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif isinstance(step[1], str):
        item = {"type": "custom_tool_call", "call_id": id, "name": step[0], "input": step[1]}
    else:
        item = {"type": "function_call", "call_id": id, "name": step[0]}
        item["arguments"] = json.dumps(step[1])
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield "response.created", {"response": {"id": id, "model": model}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": id, "model": model, "usage": usage}}
