"""The questions of a running agent: over its interface, in the live view, and with no terminal."""

import json
import signal
import socket
import time

import pytest

from harness.cli.terminal.dialog import PAUSE
from harness.eventlog.events import Hooked
from tests.cli.emulator import on_a_terminal
from tests.rig import events, jevbox, launched, write

ASKING = {"shell": {"allowed_prefixes": ["*"], "ask": ["touch"]}}
PRELUDE = r"""
propose() { jq -n --arg c "$1" \
  '{hook_event_name: "PreToolUse", tool_name: "Bash", tool_input: {command: $c}}' |
  /opt/jevbox/hook 2>&1 && echo al''lowed; }
"""


@pytest.fixture
def agent(tmp_path, project):
    """Gives the words that start a stand-in agent which runs this script."""

    def words(script, *more, **keys):
        command = ["bash", "-c", PRELUDE + script]
        profile = {"commands": {"unattended": command, "interactive": command}, **keys}
        write(tmp_path, {"agent.yaml": json.dumps(profile), "policy.yaml": json.dumps(ASKING)})
        flags = ("--workspace", project, "--policy", tmp_path / "policy.yaml")
        return ("agent", tmp_path / "agent.yaml", *flags, *more)

    return words


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def verdicts():
    return [event.status for event in events("last", Hooked)]


def test_an_interface_can_neither_cover_a_question_nor_answer_it(agent):
    script = r"""
    stty raw -echo; printf '\033[?1049h\033[8m\033[?1003h\033[2;3r'
    (while :; do printf 'noise\033[?2026$p'; sleep 0.05; done) & noise=$!
    size=$(stty size)
    propose "touch $'\e[2J' $(printf '\033[8m hidden')$(printf '\necho %s' {1..30})"
    until [ "$(stty size)" != "$size" ]; do sleep 0.02; done
    until [ "$(stty size)" = "$size" ]; do sleep 0.02; done
    kill $noise; echo re''drawn; grep -aom1 '<.*>' | od -An -tx1; sleep 600
    """
    words = agent(script, providers=["anthropic"])
    with on_a_terminal(*words, env={"ANTHROPIC_API_KEY": "dummy-key"}) as terminal:
        before = terminal.expect(b"needs your approval")
        for undone in (b"\x1b[?1003l", b"\x1b[r", b"\x1b[0m"):
            assert undone in before[before.rindex(b"\x1b[?1049l") :]
        for _ in range(4):  # a person who is still typing to the agent
            terminal.type(b"\ry\r")
            time.sleep(PAUSE / 3)
        question = terminal.expect(b"more lines")
        assert b"\\x1b[8m hidden" in question
        terminal.type(b"\r\x1b[?2026;2$y\r")
        question += terminal.expect(b"echo 30") + terminal.expect(b"Allow it?")
        terminal.type(b"n\rNot today.\r")
        question += terminal.expect(b"\x1b[?1049l")
        assert b"noise" not in question
        assert b"\x1b[?1003h" in terminal.expect(b"A person rejected it. Not today.")
        terminal.expect(b"redrawn")
        terminal.type(b"<\x1a\x1b[122;5u>\n")  # an agent gets no Ctrl-Z
        terminal.expect(b"3c 3e 0a")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.finish() == 130
        terminal.expect(b"\x1b[?1003l")
    assert verdicts() == ["refused"]


def test_the_live_view_asks_and_withdraws_and_ctrl_c_cancels(agent, address):
    script = f"echo new > made; propose 'touch 1'; curl --noproxy x {address}; propose 'touch 3'"
    with on_a_terminal(*agent(script, "Work.")) as terminal:
        terminal.expect("│ touch 1".encode())
        terminal.expect(b"Allow it?")
        terminal.type(b"y\r")
        terminal.expect(f"│ {address}".encode())
        assert jevbox("reject", "last").exit_code == 0
        assert b"\x1b[3A\x1b[J" in terminal.expect("│ touch 3".encode())
        terminal.type(b"\x03")
        assert terminal.finish() == 130
        terminal.expect(f"refused connections: {address}".encode())
        terminal.expect(b"jevbox policy suggest")
    assert verdicts()[:2] == ["ok", "refused"]
    assert "+new" in jevbox("diff", "last").stdout


def test_with_no_terminal_the_question_and_the_final_answer_are_printed(agent):
    script = r"""propose $'touch 1\necho 2' > /dev/null; printf 'All \033[2Jdone.'"""
    with launched(*agent(script, "Work.")) as process:
        shown = ""
        while "Answer with" not in shown:
            shown += process.stderr.readline() or pytest.fail(shown)
        assert "  │ touch 1\n  │ echo 2\nAnswer with: jevbox approve " in shown
        assert "another action" in jevbox("approve", "last", "--action", "0.0").stderr
        assert jevbox(*shown.rpartition("Answer with: jevbox")[2].split()[:4]).exit_code == 0
        answer, summary = process.communicate()[0].split("\n\n")
    assert verdicts() == ["ok"]
    assert (answer.startswith("All "), answer.endswith("done.")) == (True, True)
    assert ("\x1b" in answer, "  run " in summary) == (False, True)


def test_a_person_can_decline_to_go_back_after_a_failed_verification(agent):
    with on_a_terminal(*agent("echo >> made", "--verify", "! ls made")) as terminal:
        terminal.expect(b"Go back to agent? [y/n]")
        terminal.type(b"n\r")
        assert terminal.finish() == 1
