"""Output is shown as a terminal would have left it."""

import pytest

from harness.agent.tools.terminal import render


@pytest.mark.parametrize(
    ("output", "text", "overdrawn"),
    [
        ("a\r\n\r\nb\r\n", "a\n\nb\n", 0),
        ("\x1b[1;31mred\x1b[0m\n", "red\n", 0),
        ("\r1%\r2%\nwarning\n\r3%\r100%\r\ndone", "2%\nwarning\n100%\ndone", 2),
        ("1%\r2%\r   \r", "2%", 1),
        ("\x1b[?25l1%\x1b[2K\x1b[1G2%\x1b[K\n", "2%\n", 1),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\nend", "a 2\nb 2\nend", 2),
        ("wait |\b/\b-\bok", "wait ok", 0),
        ("got 1%\x1b[2D2%", "got 2%", 0),
        ("1%\x1b[1000D2%", "2%", 1),
        ("\x1b71%\x1b8\x1b[s2%\x1b[u", "2%", 1),
        ("wider text\n".encode("utf-32-le").decode(), "wider text\n", 0),
        ("a.py\0b.py\0", "a.py\0b.py\0", 0),
        ("wide text\r\n".encode("utf-16-le").decode(), "wide text\n", 0),
    ],
)
def test_only_the_last_frame_stays(output, text, overdrawn):
    screen = render(output)
    assert (screen.text, screen.overdrawn) == (text, overdrawn)
