"""A program in the sandbox that has the person's terminal."""

import time

import pytest

from tests.cli.emulator import on_a_terminal
from tests.rig import jevbox, until

# It edits, takes over the screen, and then heeds no key.
STUBBORN = r"""echo new > made; stty raw -echo
printf '\033[?1049h\033[?25l\033[?1003h\033[?2004h\033[>1u'; echo re''ady; sleep 600"""
UNDONE = (b"\x1b[<1u\x1b[?1049l", b"\x1b[?25h", b"\x1b[?1003l", b"\x1b[?2004l")


def exec_it(project, *command):
    return on_a_terminal("exec", "--workspace", project, "-it", *command)


def test_a_shell_has_keys_and_sizes_and_a_ctrl_c_too_many_cancels_nothing(project):
    with exec_it(project, "--verify", "true") as terminal:
        terminal.type(b"echo $TERM $COLORTERM $(stty size)\n")  # before the sandbox is up
        terminal.expect(b"xterm-256color truecolor 24 100")
        terminal.resize(30, 90)
        terminal.type(b"until stty size | grep '30 9.'; do sleep 0.02; done; echo new > made\r")
        terminal.expect(b"30 90")
        terminal.type(b"printf '\\e]52;c;YQ==\\a'\r")
        terminal.type(b"exec sh -c 'trap exit\\ 0 INT; echo re\\ady; read _'\r")
        terminal.expect(b"ready")
        terminal.type(b"\x03")
        terminal.expect(b"\r\x1b[J")
        time.sleep(0.1)
        terminal.type(b"\x03")
        assert terminal.finish() == 0
    assert b"\x1b]52" not in terminal.shown
    assert (project / "made").read_text() == "new\n"


def test_the_way_out_keeps_the_edits_and_undoes_the_programs_modes(project):
    with exec_it(project, STUBBORN) as terminal:
        terminal.expect(b"ready")
        terminal.type(b"\x1d\x1b[93;5u\x1b[93;5:3u\x1b[27;5;93~")
        assert terminal.finish() == 130
        ending = terminal.expect(b"cancelled: ")
    assert [each for each in UNDONE if each not in ending] == []
    assert "+new" in jevbox("diff", "last").stdout


def test_closing_the_terminal_keeps_the_edits_and_a_resume_needs_a_terminal(project):
    with exec_it(project, STUBBORN) as terminal:
        terminal.expect(b"ready")
        terminal.hang_up()
        assert terminal.process.wait() == 130
    assert "needs a terminal" in jevbox("resume", "last").output
    assert "+new" in jevbox("diff", "last").stdout


def test_a_kill_keeps_the_edits_so_far(project):
    with exec_it(project, STUBBORN) as terminal:
        terminal.expect(b"ready")
        until(lambda: "+new" in jevbox("diff", "last").stdout)
        terminal.process.kill()
        terminal.process.wait()
    assert jevbox("apply", "last", "--force").exit_code == 0
    assert (project / "made").read_text() == "new\n"


def test_a_terminal_that_reads_nothing_does_not_hold_up_a_cancel(project):
    with exec_it(project, "echo new > made; yes") as terminal:
        terminal.expect(b"y\r\ny\r\n")
        assert jevbox("cancel", "last").exit_code == 0
        assert "+new" in jevbox("diff", "last").stdout


def test_late_replies_to_a_programs_queries_never_reach_the_shell(project):
    with exec_it(project, r"printf '\033[5n\033[6n\033[?2026$p'") as terminal:
        terminal.lag = 0.05
        assert terminal.finish() == 0
    assert b"\x1b[?2026$p" in terminal.shown


@pytest.mark.parametrize(
    ("words", "why"),
    [(["-it", "bash"], "-t needs a terminal"), (["-i"], "Give a command, or -it")],
)
def test_exec_says_what_is_missing(words, why):
    refused = jevbox("exec", *words)
    assert (refused.exit_code, why in refused.stderr) == (2, True)
