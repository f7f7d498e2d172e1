"""A scripted model: a real OpenAI-compatible HTTP server that replies from a script.

It uses the standard library only, so this file also runs by itself, in any container:

    python scripted.py SCRIPT.json PORT [--host ADDRESS]

A turn is plain JSON data. The functions below make turns, and a script file is a list of them.
"""

import argparse
import contextlib
import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

Turn = dict[str, Any]
Request = dict[str, Any]
Script = Iterable[Turn] | Callable[[Request], Turn]

_WATCH_SECONDS = 0.05
_KEYS = ("say", "calls", "cut_off", "usage", "status", "retry_after", "body", "fault", "delay")


def say(text: str, cut_off: bool = False) -> Turn:
    """A plain reply. `cut_off` reports that the token limit ended it."""
    return {"say": text, "cut_off": cut_off}


def call(tool: str, /, **args: Any) -> Turn:
    """One native tool call."""
    return {"calls": [{"tool": tool, "args": args}]}


def raw_call(tool: str, arguments: str, cut_off: bool = False) -> Turn:
    """A native tool call whose arguments are sent as given, valid JSON or not."""
    return {"calls": [{"tool": tool, "args": arguments}], "cut_off": cut_off}


def calls(*turns: Turn) -> Turn:
    """Several calls in one reply, along with the text of any `say` among them."""
    text = "".join(turn.get("say", "") for turn in turns)
    return {"say": text or None, "calls": [one for turn in turns for one in turn.get("calls", ())]}


def usage(turn: Turn, prompt: int | None, completion: int = 0) -> Turn:
    """`turn` with these token counts; with none at all if `prompt` is None."""
    return {**turn, "usage": None if prompt is None else [prompt, completion]}


def status(code: int, retry_after: float | str | None = None, body: Any = None) -> Turn:
    """An HTTP status. A string `body` is the error's message; bytes or other JSON go as given."""
    return {"status": code, "retry_after": retry_after, "body": body}


def drop() -> Turn:
    """Close the connection without a reply."""
    return {"fault": "drop"}


def hang() -> Turn:
    """Never reply."""
    return {"fault": "hang"}


def trickle() -> Turn:
    """Send a byte now and then, for ever, so that no read times out."""
    return {"fault": "trickle"}


def slow(seconds: float, turn: Turn) -> Turn:
    return {**turn, "delay": seconds}


class ScriptedServer:
    """Serves `script` while used as a context manager.

    `requests` holds the bodies received and `headers` their headers, unless `keep` is false.
    `count` is the number of calls, `active` those under way and `peak` the most at once.
    `window` is advertised at /v1/models, as vLLM does. `pages` are further GET replies, by path.
    """

    def __init__(
        self,
        script: Script,
        *,
        keep: bool = True,
        window: int | None = None,
        pages: Mapping[str, Any] | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        self.requests: list[Request] = []
        self.headers: list[dict[str, str]] = []
        self.count = self.active = self.peak = 0
        self._script = script if callable(script) else list(script)
        self._keep = keep
        model = {"id": "scripted", "object": "model", "max_model_len": window}
        self._pages = {"/v1/models": {"object": "list", "data": [model]}, **(pages or {})}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._listener = _Listener((host, port), _Connection)
        self._listener.scripted = self
        self.base_url = f"http://{host}:{self._listener.server_address[1]}/v1"

    def __enter__(self) -> Self:
        serve = self._listener.serve_forever
        threading.Thread(target=serve, name="scripted-model", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._listener.socket.shutdown(socket.SHUT_RDWR)  # wakes its thread before the next poll
        self._listener.shutdown()
        self._listener.server_close()

    def _serve(self, peer: socket.socket, path: str, headers: dict[str, str], body: bytes) -> bool:
        """Answer one request. Returns whether the connection stays open."""
        if self._closing.is_set():
            return False
        if not body:
            page = self._pages.get(path)
            peer.sendall(_error(status(404)) if page is None else _response(200, page))
            return True
        request = json.loads(body)
        with self._lock:
            number = self.count
            self.count += 1
            self.active += 1
            self.peak = max(self.peak, self.active)
            if self._keep:
                self.requests.append(request)
                self.headers.append(headers)
        try:
            turn = self._turn(number, request)
            if self._closing.wait(turn.get("delay", 0)):
                return False
            if "fault" in turn:
                self._misbehave(peer, turn["fault"])
                return False
        finally:
            # Before the reply leaves: a client that has it may send its next call at once.
            with self._lock:
                self.active -= 1
        if "status" in turn:
            peer.sendall(_error(turn))
        else:
            peer.sendall(_response(200, _completion(turn, number, request, len(body))))
        return True

    def _turn(self, number: int, request: Request) -> Turn:
        if callable(self._script):
            try:
                return self._script(request)
            except Exception as error:  # a 400 is not retried, so the script's bug shows at once
                return status(400, body=f"the script raised {error!r}")
        if number < len(self._script):
            return self._script[number]
        return status(400, body=f"the script has only {len(self._script)} turns")

    def _misbehave(self, peer: socket.socket, fault: str) -> None:
        """Continue the fault until the client disconnects."""
        if fault == "trickle":
            peer.sendall(_head(200, 1_000_000))
        peer.settimeout(_WATCH_SECONDS)
        while fault != "drop" and not self._closing.is_set():
            try:
                if not peer.recv(1):
                    return
            except TimeoutError:
                if fault == "trickle":
                    peer.sendall(b" ")


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 1024
    scripted: ScriptedServer


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # the client left, or does not speak HTTP
            while line := self.rfile.readline():
                _, path, _ = line.decode("latin-1").split()
                headers = {}
                while header := self.rfile.readline().strip():
                    name, _, value = header.decode("latin-1").partition(":")
                    headers[name.lower()] = value.strip()
                body = self.rfile.read(int(headers.get("content-length", 0)))
                if not self.server.scripted._serve(self.connection, path, headers, body):
                    return


def _completion(turn: Turn, number: int, request: Request, size: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": turn.get("say")}
    for index, one in enumerate(turn.get("calls", ())):
        args = one.get("args", {})
        function = {
            "name": one["tool"],
            "arguments": args if isinstance(args, str) else json.dumps(args),
        }
        message.setdefault("tool_calls", []).append(
            {"id": f"call_{number}_{index}", "type": "function", "function": function}
        )
    reason = "length" if turn.get("cut_off") else "tool_calls" if turn.get("calls") else "stop"
    completion = {
        "id": f"scripted-{number}",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model", "scripted"),
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }
    if counts := turn.get("usage", (size // 4, len(json.dumps(message)) // 4)):
        completion["usage"] = {
            "prompt_tokens": counts[0],
            "completion_tokens": counts[1],
            "total_tokens": sum(counts),
        }
    return completion


def _error(turn: Turn) -> bytes:
    body = turn.get("body") or f"scripted status {turn['status']}"
    wait = turn.get("retry_after")
    return _response(
        turn["status"],
        {"error": {"message": body}} if isinstance(body, str) else body,
        "" if wait is None else f"Retry-After: {wait}\r\n",
    )


def _response(code: int, body: Any, extra: str = "") -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return _head(code, len(data), extra) + data


def _head(code: int, length: int, extra: str = "") -> bytes:
    return (
        f"HTTP/1.1 {code} Scripted\r\nContent-Type: application/json\r\n"
        f"Content-Length: {length}\r\n{extra}\r\n"
    ).encode()


def _check(script: Any) -> None:
    """Validate a script file, where a misspelt key would otherwise give an empty reply."""
    if not isinstance(script, list) or not all(isinstance(turn, dict) for turn in script):
        raise ValueError('a script is a list of turns, such as [{"say": "hello"}]')
    for number, turn in enumerate(script, 1):
        if unknown := [key for key in turn if key not in _KEYS]:
            raise ValueError(f"turn {number} has `{unknown[0]}`; choose from {', '.join(_KEYS)}")
        made = turn.get("calls", [])
        if not isinstance(made, list) or not all(
            isinstance(one, dict) and one.keys() - {"args"} == {"tool"} for one in made
        ):
            example = '[{"tool": "search", "args": {"pattern": "x"}}]'
            raise ValueError(f"the calls of turn {number} must look like {example}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a scripted model over HTTP.")
    parser.add_argument("script", type=Path, help="a JSON list of turns")
    parser.add_argument("port", type=int, help="0 picks a free port")
    parser.add_argument("--host", default="127.0.0.1")
    options = parser.parse_args()
    try:
        script = json.loads(options.script.read_bytes())
        _check(script)
        server = ScriptedServer(script, keep=False, host=options.host, port=options.port)
    except (OSError, OverflowError, ValueError) as error:
        parser.error(f"cannot serve {options.script} on port {options.port}: {error}")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(server.base_url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
