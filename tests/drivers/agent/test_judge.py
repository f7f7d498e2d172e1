"""The judge's socket: odd calls, large ones, and questions that nobody waits for any more."""

import json
import socket
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from harness.drivers.agent import judge
from harness.eventlog.events import ApprovalAsked, Hooked
from sandbox import Policy
from sandbox.workspace import Snapshot, Store
from sandbox.workspace.stage import Audit
from tests.rig import FILES, until, write

POLICY = "{extends: agent, shell: {ask: [rm]}, tools: {denied: [delete_file]}}"
DELETE = "*** Begin Patch\n*** Delete File: src/calc.py\n*** End Patch"


@pytest.fixture
def court(tmp_path):
    """A judge with a real policy, before a sandbox in which nothing changes."""
    policy = Policy.load(write(tmp_path, {"policy.yaml": POLICY}) / "policy.yaml")
    baseline = Store().capture(write(tmp_path / "project", FILES), policy)
    logged, answers = [], []
    store = SimpleNamespace(take_answer=lambda _: answers.pop() if answers else None)
    context = SimpleNamespace(
        box=SimpleNamespace(
            policy=policy, baseline=baseline, snapshot=Snapshot(), checkpoint=Audit
        ),
        state=SimpleNamespace(snapshot=""),
        guards=(),
        driver=SimpleNamespace(terminal=object()),
        log=SimpleNamespace(store=store, run=SimpleNamespace(id="run")),
    )
    call = SimpleNamespace(id=1, record=logged.append)
    with closing(judge.Judge(context, call, (), lambda: None)) as made:
        yield SimpleNamespace(judge=made, logged=logged, answers=answers)


def connect(court):
    def serve():
        with theirs, suppress(OSError):
            court.judge.serve(theirs)

    ours, theirs = socket.socketpair()
    threading.Thread(target=serve, daemon=True).start()
    ours.settimeout(10)
    return ours


def message(tool, given, event="PreToolUse", **more):
    call = {"hook_event_name": event, "tool_name": tool, "tool_input": given, **more}
    return json.dumps(call).encode() + b"\0"


def reply(court, data):
    with connect(court) as hook:
        hook.sendall(data)
        return hook.recv(1000).decode()


def asked(court):
    return [event.action for event in court.logged if isinstance(event, ApprovalAsked)]


CALLS = {
    "a cut output": ("0", message("Bash", {}, "PostToolUse", tool_response="\ud83d")),
    "half a pair": ("0", message("Bash", {"command": "echo \ud83d"})),
    "a large file": ("0", message("Write", {"file_path": "a", "content": "x" * (3 << 20)})),
    "many spaces": ("0", message("Edit", {"command": "cd " + " " * 500_000})),
    "a list of words": ("2", message("shell", {"command": ["git", "reset", "--hard"]})),
    "a NUL": ("2", message("Edit", {"file_path": "a\0b"})),
    "a long way round": ("2", message("Edit", {"file_path": "./" * 5000 + "CLAUDE.md"})),
    "a patch that deletes": ("2", message("apply_patch", {"command": DELETE})),
    "a command that does": ("2", message("Bash", {"command": f"apply_patch <<'P'\n{DELETE}\nP"})),
    "deep JSON": ("2", b"[" * 200_000 + b"\0"),
    "no object": ("2", b"7\0"),
}


@pytest.mark.parametrize("case", CALLS)
def test_an_odd_call_gets_its_verdict(court, case):
    code, data = CALLS[case]
    assert reply(court, data)[0] == code


def test_a_call_that_trickles_in_is_dropped(court, monkeypatch):
    monkeypatch.setattr(judge, "_PATIENCE", 0.1)
    with connect(court) as hook, pytest.raises(ConnectionError):
        for _ in range(200):
            hook.sendall(b" ")
            time.sleep(0.01)


def test_once_the_log_is_full_calls_are_refused_and_not_logged(court):
    court.judge._room = 1000
    codes = [reply(court, message("Bash", {"command": "true"}))[0] for _ in range(4)]
    assert (codes, len(court.logged)) == (["0", "0", "2", "2"], 2)


def test_a_question_ends_with_the_hook_that_asked_it(court):
    with connect(court) as hook:
        hook.sendall(message("Bash", {"command": "rm src/calc.py"}))
        until(lambda: asked(court))
    until(lambda: isinstance(court.logged[-1], Hooked))
    assert "stopped waiting" in court.logged[-1].problem


def test_an_approved_host_does_not_wait_for_another_question(court):
    court.answers.append(SimpleNamespace(action_id="1.1", approved=True))
    assert court.judge.ask_host("listed.test", 443)
    with connect(court) as hook:
        hook.sendall(message("Bash", {"command": "rm src/calc.py"}))
        until(lambda: len(asked(court)) == 2)
        again = threading.Thread(target=court.judge.ask_host, args=["listed.test", 443])
        again.start()
        again.join(5)
        assert not again.is_alive()
