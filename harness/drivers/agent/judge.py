"""The host's side of an agent's hook: judge each call, and take a snapshot after it.

Any process in the sandbox can speak to the judge, and an agent can run code that no hook sees. So
this is a rule book and a log. The container and the audit are the boundary.
"""

import itertools
import json
import select
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from harness.agent.context import Context
from harness.drivers.agent.calls import HookCall
from harness.drivers.agent.questions import FOR_A_HOST, FOR_A_RULE, Questions
from harness.eventlog.events import Action, Changed, Hooked, Status
from harness.eventlog.executor import Call, Cancelled
from harness.eventlog.patches import name
from harness.plugins import objection
from sandbox.errors import JevboxError
from sandbox.policy.verdict import Decision
from sandbox.wording import trim

LARGEST_CALL = 32 << 20  # bytes
_SMALL_CALL = 1 << 20  # larger ones take turns, which bounds the host's memory
_PATIENCE = 30  # seconds for a call to arrive
_LOGGED = 100_000  # characters of an argument
_LOG_ROOM, _EVENT = 100_000_000, 500  # characters: for a round's calls, and the least for one
_LOG_FULL = "The log of this agent's calls is full, and what cannot be logged does not run."
_NAMED = 20  # reverted files
_ALLOW, _REFUSE = b"0", b"2"  # the hook's exit codes


class Judge:
    """For one round. Each method may be called from any thread."""

    def __init__(
        self, context: Context, call: Call, own_hosts: Sequence[str], on_change: Callable[[], None]
    ) -> None:
        self._context, self._call, self._own_hosts = context, call, own_hosts
        self._box = context.box
        self._ids = (f"{call.id}.{n}" for n in itertools.count(1))
        self._lock = threading.Lock()
        self._untold: dict[str, str] = {}  # reverts that the agent has not heard of
        self._hosts: dict[str, bool] = {}
        self._commanding = False
        self._large, self._room = threading.Lock(), _LOG_ROOM
        self._questions = Questions(context, call)
        self._on_change = on_change

    def serve(self, client: socket.socket) -> None:
        """Answer one call of the hook. If this fails, the hook gets no answer, and refuses."""
        data = bytearray()
        with suppress(Cancelled, JevboxError), ExitStack() as held:
            if _receive(client, data, _SMALL_CALL):
                held.enter_context(self._large)
                _receive(client, data, LARGEST_CALL)
            client.sendall(self._answer(data[:-1].decode(errors="replace"), client))

    def _answer(self, text: str, client: socket.socket) -> bytes:
        try:  # pydantic's own parser refuses half a surrogate pair, which a cut output may end in
            hook = HookCall.model_validate(json.loads(text))
        except (ValueError, RecursionError):
            return _REFUSE + b"jevbox cannot read this call: it is not valid JSON, or over 32 MiB."
        self.snapshot()
        if hook.hook_event_name != "PreToolUse":
            self._commanding = False
            return _ALLOW + self._news(hook.hook_event_name).encode()
        if refusal := self._judge(hook, client):
            return _REFUSE + f"Refused by jevbox: {refusal}".encode(errors="replace")
        self._commanding |= hook.tool == "run_command"
        return _ALLOW

    def _judge(self, hook: HookCall, client: socket.socket) -> str | None:
        if self._room < 0:
            return _LOG_FULL
        action, state = hook.action(self._id()), self._context.state
        objections = (objection(guard, action, state) for guard in self._context.guards)
        if reason := next(filter(None, objections), None):
            return self._log(action, reason, "a plugin's guard")
        verdict = hook.verdict(self._box.policy, self._box.baseline)
        if verdict.decision is Decision.ASK:
            with self._questions.turn:
                refusal = self._questions.ask(
                    action, verdict.reason, verdict.rule, FOR_A_RULE, lambda: _has_left(client)
                )
                return self._log(action, refusal, verdict.rule)
        return self._log(action, verdict.reason if verdict.decision else None, verdict.rule)

    def snapshot(self) -> None:
        """Audit the stage, and log what it now holds. That is cheap if nothing has changed."""
        with self._lock:
            reverted = self._box.checkpoint().reverted
            if (snapshot := name(self._box.snapshot)) != self._context.state.snapshot:
                self._call.record(Changed(snapshot))
                self._on_change()
            if undone := dict(reverted[:_NAMED]):
                self._untold = dict(list((self._untold | undone).items())[-_NAMED:])
                action = Action(f"{self._call.id}.audit", "audit", {"path": ", ".join(undone)})
                problem = "; ".join(_reverts(undone))
                event = Hooked(action, Status.FAILED, problem, "", problem=problem)
                self._call.record(replace(event, reverted=undone))

    def _news(self, event: str) -> str:
        with self._lock:
            text, self._untold = "\n".join(f"jevbox {r}" for r in _reverts(self._untold)), {}
        if not text or event == "Prompt":
            return text
        return json.dumps(
            {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
        )

    def is_own(self, host: str) -> bool:
        """Whether the agent itself is calling home. One of its commands may want the same host."""
        return not self._commanding and any(fnmatchcase(host, own) for own in self._own_hosts)

    def ask_host(self, host: str, port: int) -> bool:
        address = f"{host}:{port}"
        if address in self._hosts or self.is_own(host) or self._room < 0:
            return self._hosts.get(address, False)
        with self._questions.turn, suppress(Cancelled):
            if address not in self._hosts:
                action = Action(self._id(), "connect", {"address": address})
                reason = f"{address} is not listed in network.allow."
                refusal = self._questions.ask(action, reason, None, FOR_A_HOST)
                self._hosts[address] = self._log(action, refusal, None) is None
        return self._hosts.get(address, False)

    def close(self) -> None:
        self._questions.close()

    def _id(self) -> str:
        with self._lock:
            return next(self._ids)

    def _log(self, action: Action, refusal: str | None, rule: str | None) -> str | None:
        action = replace(action, args={k: trim(v, _LOGGED) for k, v in action.args.items()})
        event = Hooked(action, Status.OK, "", "", rule=rule)
        if refusal:
            why = trim(refusal, _LOGGED)
            output, problem = f"Refused: {why}", why.partition("\n")[0]
            event = replace(event, status=Status.REFUSED, output=output, problem=problem)
        self._room -= _EVENT + sum(map(len, [*action.args.values(), event.output, event.problem]))
        self._call.record(event)
        return refusal


def _receive(client: socket.socket, data: bytearray, most: int) -> bool:
    """Read on to the call's end, or past `most` bytes. Returns whether there is more."""
    deadline = time.monotonic() + _PATIENCE
    while not data.endswith(b"\0") and len(data) <= most:
        client.settimeout(max(deadline - time.monotonic(), 0))
        if not (part := client.recv(1 << 16)):
            raise ConnectionResetError
        data += part
    client.settimeout(_PATIENCE)
    return not data.endswith(b"\0")


def _has_left(client: socket.socket) -> bool:
    """A hook says nothing after its call. Its agent kills it when a person interrupts the turn."""
    (watch := select.poll()).register(client, select.POLLIN)
    return bool(watch.poll(0))


def _reverts(undone: dict[str, str]) -> list[str]:
    return [f"reverted {path}: {reason}" for path, reason in undone.items()]
