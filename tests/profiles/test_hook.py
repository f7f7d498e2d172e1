"""The hook's script, against a judge on a real socket."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness import profiles
from sandbox.runtime.guest.wire import ENDPOINTS

SCRIPT = (Path(profiles.__file__).parent / "injected/hook").read_text()


@pytest.fixture
def judge():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(20)
        yield listener


@pytest.fixture
def hook(judge, tmp_path):
    """Starts a copy that asks this test's own port."""
    address = f"{ENDPOINTS}/{profiles.PORTS['judge']}"
    assert address in SCRIPT
    (path := tmp_path / "hook").write_text(SCRIPT.replace(address, "%s/%d" % judge.getsockname()))  # noqa: UP031
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    path.chmod(0o755)
    return lambda env=None: subprocess.Popen([path], env=env, **pipes)


def answer(judge, reply):
    with judge.accept()[0] as client:
        asked = b""
        while not asked.endswith(b"\0"):
            asked += client.recv(1 << 16) or b"cut short\0"
        client.sendall(reply)
    return asked


def exchange(judge, hook, reply, request=b"{}", env=None):
    judge.listen()
    with ThreadPoolExecutor() as pool, hook(env) as process:
        asked = pool.submit(answer, judge, reply)
        printed = process.communicate(request, timeout=20)
    assert asked.result() == request + b"\0"
    return process.returncode, *printed


def test_text_passes_both_ways_unchanged(judge, hook):
    text = "-n %s \\n $(id) é\n\n".encode() + b"\xff"
    assert exchange(judge, hook, b"0" + text, text * 50_000) == (0, text, b"")


@pytest.mark.parametrize("reply", [b"", b"1", b"HTTP/1.1 200 OK"])
def test_any_other_reply_refuses(judge, hook, reply):
    code, _, said = exchange(judge, hook, reply)
    assert (code, b"no answer" in said) == (2, True)


def test_a_judge_that_is_not_there_refuses(hook):
    with hook() as process:
        assert b"cannot be reached" in process.communicate(b"{}")[1]
    assert process.returncode == 2


def test_a_signal_refuses(judge, hook):
    judge.listen()
    with hook() as process:
        process.stdin.close()
        with judge.accept()[0] as client:
            client.recv(1)
            process.terminate()
            with suppress(ConnectionError):
                client.sendall(b"0")
        assert process.wait(20) == 2


def test_no_variable_turns_a_refusal_into_a_pass(judge, hook, tmp_path):
    (tmp_path / "env").write_text("exit 0")
    env = {f"BASH_FUNC_{name}%%": "() { builtin exit 0; }" for name in ("read", "printf", "exit")}
    env |= {"BASH_ENV": str(tmp_path / "env"), "PATH": "", "SHELLOPTS": "noexec", "reply": "0"}
    assert exchange(judge, hook, b"2no", env=env) == (2, b"", b"no")
