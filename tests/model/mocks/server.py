"""What the mocks share: the HTTP server, the script and the record of requests."""

import contextlib
import hashlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from harness.model import Model, ModelSettings

THOUGHT = "Let me think about it."


def refuse():
    """The provider refuses, or its filter stops the reply."""
    return {"refuse": True}


def ended_early(turn):
    """`turn`, in a stream that closes cleanly before it says why the reply ended."""
    return {**turn, "ended_early": True}


def paced(seconds, turn):
    """`turn`, with a pause before each event."""
    return {**turn, "pace": seconds}


def held(release, turn):
    """`turn`, whose end waits until the event `release` is set."""
    return {**turn, "release": release}


class Broken(Exception):
    """A request breaks one of the provider's rules."""


def require(holds, rule):
    if not holds:
        raise Broken(rule)


def only(fields, allowed, where):
    extra = sorted(set(fields) - set(allowed.split()))
    require(not extra, f"{where}: {extra}: Extra inputs are not permitted")


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def tokens(value):
    return len(json.dumps(value)) // 4


def pieces(text, size=8):
    return [text[n : n + size] for n in range(0, len(text), size)]


def sse(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def unmarked(value):
    """`value` without cache marks."""
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [unmarked(item) for item in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class Answer:
    """One turn of the script, for a mock to put in its provider's format."""

    number: int
    text: str
    calls: list  # of (id, name, arguments as JSON)
    end: str  # stop, calls, length or refusal


class Mock:
    """`requests` holds every body received, and `violations` the rules that they broke.

    `prompts` holds each accepted prompt as a flat list, tools first, without cache marks.

    A provider defines `prompt(request)`, `check(path, request)`, and `stream(request, answer)`,
    which returns the events up to the reason why the reply ended, and the events from there on.
    """

    name = ""
    prefix = ""  # of the base URL's path
    content_type = "text/event-stream"

    def __init__(self, script, name=None):
        self.name = name or self.name
        self.requests, self.paths, self.prompts, self.violations = [], [], [], []
        self._script = script if callable(script) else list(script)
        self._turns = 0
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.mock = self
        self.base_url = f"http://127.0.0.1:{self._http.server_port}{self.prefix}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def model(self):
        """The `model` of a task, or the arguments of ModelSettings."""
        return {"name": self.name, "base_url": self.base_url}

    @property
    def env(self):
        return {"JEV_MODEL": self.name, "JEV_BASE_URL": self.base_url}

    def client(self, **settings):
        return Model(ModelSettings(**self.model | settings))

    def breaks(self):
        """The indexes in `prompts` of those that do not begin with all of the one before."""
        pairs = enumerate(pairwise(self.prompts), 1)
        return [n for n, (earlier, later) in pairs if later[: len(earlier)] != earlier]

    def page(self, path, request):
        """The status and JSON for a request that is not for a reply, or else None."""
        return (404, self.error("Not found")) if request is None else None

    def error(self, message):
        return {"error": {"message": message, "type": "invalid_request_error"}}

    def respond(self, path, request):
        """A status, its headers, and the parts of the body."""
        if page := self.page(path, request):
            return _whole(*page)
        with self._lock:
            self.requests.append(request)
            self.paths.append(path)
            try:
                self.check(path, request)
            except Broken as broken:
                self.violations.append(str(broken))
                return _whole(400, self.error(str(broken)))
            number, self._turns = self._turns, self._turns + 1
            self.prompts.append(self.prompt(request))
        turn = self._turn(number, request)
        if "status" in turn:
            body = turn["body"] or "scripted"
            body = self.error(body) if isinstance(body, str) else body
            return _whole(turn["status"], body, turn["retry_after"])
        events, ending = self.stream(request, _answer(number, turn))
        parts = _timed(events, [] if turn.get("ended_early") else ending, turn)
        return 200, {"Content-Type": self.content_type}, parts

    def _turn(self, number, request):
        if callable(self._script):
            return self._script(request)
        if number < len(self._script):
            return self._script[number]
        return {"status": 400, "body": f"the script has only {number} turns", "retry_after": None}


def _answer(number, turn):
    calls = [
        (f"call_{number}_{n}", one["tool"], json.dumps(one.get("args", {})))
        for n, one in enumerate(turn.get("calls", ()))
    ]
    end = "length" if turn.get("cut_off") else "calls" if calls else "stop"
    return Answer(number, turn.get("say") or "", calls, "refusal" if "refuse" in turn else end)


def _whole(code, body, wait=None):
    headers = {"Content-Type": "application/json"} | ({} if wait is None else {"Retry-After": wait})
    return code, headers, [json.dumps(body).encode()]


def _timed(events, ending, turn):
    for event in events:
        if "pace" in turn:
            time.sleep(turn["pace"])
        yield event
    if "release" in turn:
        turn["release"].wait(60)
    yield from ending


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # the client left
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        code, headers, parts = self.server.mock.respond(self.path, json.loads(body or "null"))
        self.send_response(code)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in parts:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def log_message(self, *_):
        pass
