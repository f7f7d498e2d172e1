"""The host's defences against a guest that is mute or lies, and what the guest may be made of."""

import ast
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.errors import SandboxLost
from sandbox.runtime import Channel, Spec
from sandbox.runtime.guest import wire
from sandbox.runtime.result import Clip


class Impostor:
    """Says what it is told to, whatever it is asked."""

    def __init__(self, says):
        self.socket, self._theirs = socket.socketpair()
        self._theirs.sendall(says)
        self.killed = False

    def unwrap(self, received):
        return received

    def stderr_tail(self):
        return ""

    def kill(self):
        self.killed = True
        self.socket.close()
        self._theirs.close()


def frame(kind, body):
    return wire.header(kind, len(body)) + body


def channel_to(guest):
    return Channel(guest, Spec("run", None, [], folder=Path()), cgroups=True)


@pytest.mark.parametrize(
    "says",
    [
        wire.header(wire.STDOUT, 1 << 31),
        frame(b"?", b""),
        frame(wire.EXITED, b""),
        frame(wire.EXITED, b"9" * 5000),
        frame(wire.SKIPPED_STDOUT, b"-1"),
    ],
    ids=["huge", "unknown", "no-code", "long-code", "negative"],
)
def test_a_guest_that_talks_nonsense_is_killed(says):
    channel = channel_to(guest := Impostor(says))
    with pytest.raises(SandboxLost, match="no sense"):
        channel.run("true", timeout=60)
    assert guest.killed
    assert not channel.alive


def test_a_guest_that_sends_more_of_a_file_than_was_asked_is_killed():
    with pytest.raises(SandboxLost, match="no sense"):
        channel_to(Impostor(frame(wire.STDOUT, b"too long"))).read("/tmp/report", 3)


def test_a_guest_that_is_mute_past_the_deadline_is_killed(monkeypatch):
    monkeypatch.setattr("sandbox.runtime.channel.GRACE", 0)
    with pytest.raises(SandboxLost, match="did not answer"):
        channel_to(guest := Impostor(b"")).run("true", timeout=0.01)
    assert guest.killed


@given(st.lists(st.binary(max_size=30), max_size=6), st.integers(0, 40))
def test_a_clip_does_not_depend_on_how_the_stream_was_cut(pieces, cap):
    in_pieces, whole = Clip(cap), Clip(cap)
    for piece in pieces:
        in_pieces.add(piece)
    whole.add(data := b"".join(pieces))
    assert bytes(in_pieces) == bytes(whole)
    assert whole.omitted == max(0, len(data) - cap)


def test_the_guest_is_python_3_7_and_imports_only_the_standard_library():
    for source in Path(wire.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text(), feature_version=(3, 7))):
            if isinstance(node, ast.Import):
                assert {alias.name for alias in node.names} <= sys.stdlib_module_names
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 1 or node.module in ("__future__", "collections.abc")


def test_the_guest_refuses_to_run_as_any_process_but_the_first():
    done = subprocess.run(
        [sys.executable, "-S", "-c", "from guest.main import main; main()"],
        cwd=Path(wire.__file__).parents[1],
        input=b"",
        capture_output=True,
    )
    assert (done.returncode, b"must be PID 1" in done.stderr) == (1, True)
