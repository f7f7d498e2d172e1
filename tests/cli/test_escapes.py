"""What a sandboxed program's output may do to the terminal."""

import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cli.terminal.escapes import Filter

DRAWING = [
    "plain, 長い and 🙂\r\n\t\b\x07",
    "\x1b[1;38;2;10;20;30m\x1b[4:3m\x1b[58:2::1:2:3m\x1b[m",
    "\x1b[12;40H\x1b[2J\x1b[K\x1b[3A\x1b[2L\x1b[5X\x1b[2S\x1b[2T\x1bM\x1b7\x1b8\x1b[2;20r",
    "\x1b(0lqk\x1b(B\x1b[5 q\x1b=",
    "\x1b[?1049h\x1b[?25l\x1b[?2004h\x1b[?1006h\x1b[?2026h\x1b[>1u\x1b[>4;2m",
    "\x1b[6n\x1b[c\x1b[>c\x1b[>0q\x1b[?u\x1b[?2026$p\x1b]11;?\x07\x1b]10;?\x1b\\\x1b]4;1;?\x07",
]
BEYOND_THE_SCREEN = {
    "set the clipboard": "\x1b]52;c;cm0gLXJm\x07",
    "read the clipboard": "\x1b]52;c;?\x1b\\",
    "a query that carries more": "\x1b]11;?;52;c;?\x07",
    "set a colour": "\x1b]10;#000000\x07",
    "title": "\x1b]2;rm -rf\x07",
    "screen's title": "\x1bkrm -rf\x1b\\",
    "title report": "\x1b[21t",
    "window size": "\x1b[8;1;1t",
    "132 columns": "\x1b[?3h",
    "file transfer": "\x1b]1337;File=name=YQ==:YQ==\x07",
    "kitty's file transfer": "\x1b]5113;ac=send\x1b\\",
    "graphics by path": "\x1b_Ga=T,t=t;L3RtcC94\x1b\\",
    "link": "\x1b]8;;file:///etc/passwd\x1b\\",
    "working folder": "\x1b]7;file:///etc\x07",
    "tmux passthrough": "\x1bPtmux;\x1b\x1b]52;c;YQ==\x07\x1b\\",
    "echoed setting": "\x1bP$qrm -rf\x1b\\",
    "echoed capability": "\x1bP+q726d\x1b\\",
    "printing": "\x1b[5i\x1b[?5i",
    "answerback": "\x05",
    "8-bit replies": "\x1b G",
    "leave UTF-8": "\x1b%@",
    "screen checksum": "\x1b[1;1;1;1;1;1*y",
    "keyboard lock": "\x1b[2h",
    "paste on click": "\x1b[?5522h",
    "C1": "\x9b\x9d\x90\x9c",
    "too many numbers": "\x1b[" + "1;" * 300 + "m",
}


def filtered(*chunks):
    stream = Filter()
    return "".join(map(stream.feed, chunks))


def in_every_split(text):
    data = text.encode()
    splits = [(data[:at], data[at:]) for at in range(len(data))]
    return {filtered(*chunks) for chunks in (*splits, [bytes([byte]) for byte in data])}


@pytest.mark.parametrize("text", DRAWING)
def test_drawing_and_harmless_queries_pass_unchanged(text):
    assert in_every_split(text) == {text}


@pytest.mark.parametrize("sequence", BEYOND_THE_SCREEN.values(), ids=BEYOND_THE_SCREEN)
def test_what_acts_beyond_the_screen_is_dropped(sequence):
    assert in_every_split(f"a{sequence}b") == {"ab"}


def test_a_bare_c1_byte_is_no_control():
    assert filtered(b"\x9d52;c;YQ==\x9c") == "\ufffd52;c;YQ==\ufffd"


PIECES = "\x1b \x1b \x1b[ \x1b] \x1bP \x1b\\ \x07 \x00 \x18 \x9d 52;c; 11;? 21 ? 3 ; t m h i é"


@given(st.lists(st.lists(st.sampled_from(PIECES.split(" "))).map("".join)))
def test_no_pieces_join_into_a_forbidden_sequence_however_they_are_split(chunks):
    shown = filtered(*(chunk.encode() for chunk in chunks))
    assert shown == filtered("".join(chunks).encode())
    rest = re.sub(r"\x1b\[[\d;]*m|\x1b\]11;\?(\x07|\x1b\\)", "", shown)
    assert not re.search("[\x00\x18\x1b\x9d]", rest)


@pytest.mark.parametrize("start", [b"\x1b]52;c;", b"\x1bP", b"\x1b["])
def test_an_endless_sequence_takes_no_memory(start):
    stream, chunk = Filter(), b"1" * (1 << 14)
    tracemalloc.start()
    shown = stream.feed(start) + "".join(stream.feed(chunk) for _ in range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (shown, stream.feed(b"\x1b\\after")) == ("", "after")
    assert peak < 10 * len(chunk)


def test_only_the_allowed_modes_of_a_list_are_set():
    assert filtered(b"\x1b[?1000;3;1006h") == "\x1b[?1000h\x1b[?1006h"


def test_undo_takes_back_what_is_still_set_and_redo_brings_it_back():
    stream = Filter()
    stream.feed(b"\x1b[>1u\x1b[?1004h\x1b[?1049h\x1b[>5u\x1b[?025l\x1b[2;9r\x1b[?1004l")
    assert stream.modes.undo() == "\x1b[<1u\x1b[?1049l\x1b[<1u\x1b[?25h\x1b7\x1b[r\x1b8"
    assert stream.modes.redo() == "\x1b[>1u\x1b[?1049h\x1b[>5u\x1b[?25l\x1b7\x1b[2;9r\x1b8"


def test_a_program_pops_only_the_keyboard_modes_that_it_pushed():
    assert filtered(b"\x1b[<u\x1b[>1u\x1b[<9u\x1b[<u") == "\x1b[>1u\x1b[<1u"


def test_a_full_reset_undoes_only_the_programs_own_changes():
    stream = Filter()
    shown = stream.feed(b"\x1b[?1000h\x1bc")
    assert ("\x1b[?1000l" in shown, "\x1bc" in shown, stream.modes.undo()) == (True, False, "")
