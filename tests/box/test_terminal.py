"""Commands on a pty."""

import hashlib
import time
from pathlib import Path

import pytest

from sandbox import InputError
from tests.box.running import running

SHELL = ["bash", "--norc", "-i"]


def test_a_command_has_a_controlling_terminal_of_the_given_size_and_kind(box):
    command = "stty size </dev/tty; echo $TERM >&2"
    assert (
        box.run(command, terminal=(30, 100), env={"TERM": "vt100"}).stdout == "30 100\r\nvt100\r\n"
    )


def test_a_resize_is_signalled_and_ctrl_c_is_a_key(box):
    command = "trap 'stty size' WINCH; echo ready; while :; do sleep 0.02; done"
    with running(box, command, terminal=(24, 80), timeout=30 * 86400) as run:
        run.expect("ready")
        box.resize(50, 132)
        run.expect("50 132")
        box.send_keys(b"\x03")
        assert (run.result().exit_code, run.result().interrupted) == (130, False)


def test_a_large_paste_passes_though_the_listener_itself_sends_it(box):
    paste, output = bytes(range(256)) * 8192, bytearray()

    def listen(data):
        if not output:
            box.send_keys(paste)
        output.extend(data)

    command = f"stty raw -echo; head -c 2M /dev/zero; head -c {len(paste)} | sha256sum"
    box.run(command, terminal=(24, 80), on_output=listen, timeout=30)
    assert output.lstrip(b"\0")[:64].decode() == hashlib.sha256(paste).hexdigest()


def test_a_command_ends_though_its_server_holds_the_terminal(box):
    result = box.run("trap '' HUP; sleep 600 & echo bye", terminal=(24, 80))
    assert (result.stdout, result.left_running, result.timed_out) == ("bye\r\n", True, False)


def test_a_listener_that_leaves_hangs_the_terminal_up(box):
    def leave(_):
        raise BrokenPipeError

    assert box.run("echo a; sleep 600", terminal=(24, 80), on_output=leave).exit_code == 129


def test_keys_with_no_terminal_are_dropped_and_a_bad_size_is_refused(box):
    box.send_keys(b"lost\n")
    with running(box, "echo ready; cat; sleep 0.05") as run:
        run.expect("ready")
        box.send_keys(b"lost\n")
        box.resize(1, 1)
        assert run.result().stdout == "ready\n"
    with pytest.raises(InputError, match="-1 rows"):
        box.run("true", terminal=(-1, 80))


def test_a_checkpoint_leaves_a_shells_jobs_as_they_were(box):
    with running(box, SHELL, terminal=(24, 200)) as run:
        run.expect("bash-")
        box.send_keys(b"sleep 601 &\nsh -c 'echo f$((1))rst; exec sleep 602'\n")
        run.expect("f1rst")
        box.send_keys(b"\x1a")
        run.expect("Stopped")
        box.send_keys(b"sh -c 'echo sec$((0))nd; while :; do :; done'\n")
        run.expect("sec0nd")
        for number in range(40):
            Path(box._launched.stage.tree.root, "src/a.log").touch()
            box.checkpoint()
            time.sleep(number % 2 / 500)
        box.send_keys(b"\x03")
        run.expect("^C")
        box.send_keys(b"cut -d' ' -f3 /proc/$(jobs -p %1)/stat /proc/$(jobs -p %2)/stat | xargs\n")
        run.expect("S T\r\n")
        assert run.output.count(b"Stopped") == 1
