"""Times a scripted reply's first byte, direct and through the model gateway, over loopback.

The client, the gateway and the scripted server each have a process of their own.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks import tables
from benchmarks.timing import interleaved
from harness.gateway import ModelGateway
from sandbox.runtime.relay import Connections, Exchange

SIZES = (2_000, 100_000, 400_000)
WARM_UP = 10  # rounds; the first also loads the prices
EVENTS = (
    {"type": "message_start", "message": {"usage": {"input_tokens": 10}}},
    *[{"type": "content_block_delta", "delta": {"text": "word "}}] * 20,
    {"type": "message_delta", "usage": {"output_tokens": 20}},
    {"type": "message_stop"},
)
REPLY = b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in EVENTS)

Handler = Callable[[socket.socket], object]


class Scripted(Exchange):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(REPLY), REPLY))


def request(size: int, api: str) -> bytes:
    """A conversation of about that size: tool calls, each with a kilobyte of code as its result."""
    code, command = (
        'def add(a, b):\n    return "{}".format(a + b)  # é\n' * 20,
        {"command": "cat a"},
    )
    turn: list[object]
    if api == "messages":
        use = {"type": "tool_use", "id": "1", "name": "Bash", "input": command}
        result = {"type": "tool_result", "tool_use_id": "1", "content": code}
        turn = [
            {"role": "assistant", "content": [{"type": "text", "text": "Next."}, use]},
            {"role": "user", "content": [result]},
        ]
    elif api == "responses":
        turn = [
            {"type": "function_call", "call_id": "1", "arguments": json.dumps(command)},
            {"type": "function_call_output", "call_id": "1", "output": code},
        ]
    else:
        function = {"name": "bash", "arguments": json.dumps(command)}
        turn = [
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": code},
        ]
    turns = {"input" if api == "responses" else "messages": turn * (size // len(json.dumps(turn)))}
    return json.dumps({"model": "gpt-4o", "stream": True, **turns}, ensure_ascii=False).encode()


def scripted() -> Handler:
    return Scripted


def gateway(api: str, port: int, home: Path) -> Handler:
    provider = "anthropic" if api == "messages" else "openai"
    name = provider.upper()
    environ = {f"{name}_API_KEY": "k" * 100, f"{name}_BASE_URL": f"http://127.0.0.1:{port}"}
    return ModelGateway(
        provider, environ, admit=lambda: None, on_usage=lambda _: None, on_refused=print, home=home
    ).serve


@contextmanager
def in_a_process(make: Callable[..., Handler], *args: object) -> Iterator[int]:
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_serve, args=(theirs, make, *args), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        process.terminate()
        process.join()


def _serve(parent: Connection, make: Callable[..., Handler], *args: object) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    Connections(8).serve(listener, make(*args))
    parent.send(listener.getsockname()[1])
    threading.Event().wait()


def first_byte(client: http.client.HTTPConnection, api: str, body: bytes) -> float:
    """Milliseconds from the start of a request to the first byte of its reply's body."""
    began = time.perf_counter()
    client.request("POST", f"/v1/{api}", body)
    reply = client.getresponse()
    first = reply.read(1)
    taken = time.perf_counter() - began
    if first + reply.read() != REPLY:
        raise RuntimeError(f"{api} was answered with {reply.status}, not with the script")
    return taken * 1000


def compare(ports: tuple[int, int], api: str, size: int, rounds: int) -> list[str]:
    body, times = request(size, api), ([], [])
    direct, through = (http.client.HTTPConnection("127.0.0.1", port) for port in ports)
    with closing(direct), closing(through):
        for side in interleaved([0, 1], WARM_UP + rounds):
            times[side].append(first_byte((direct, through)[side], api, body))
    direct_ms, through_ms = (side[WARM_UP:] for side in times)
    added = [b - a for a, b in zip(direct_ms, through_ms, strict=True)]
    figures = (
        *map(statistics.median, (direct_ms, through_ms, added)),
        statistics.quantiles(added, n=20)[-1],
    )
    return [f"`{api}`", f"{size // 1000} KB", *(f"{figure:.2f} ms" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    rounds, rows = parser.parse_args().rounds, []
    with tempfile.TemporaryDirectory() as home, in_a_process(scripted) as server:
        for api in ("messages", "responses", "chat/completions"):
            with in_a_process(gateway, api, server, Path(home)) as port:
                rows += [compare((server, port), api, size, rounds) for size in SIZES]
    note = f"Medians of {rounds} rounds. {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}."
    columns = ["API", "Request", "Direct", "Through the gateway", "Added", "Added, 95th percentile"]
    tables.show("The gateway: time to a reply's first byte", note, columns, rows)


if __name__ == "__main__":
    main()
