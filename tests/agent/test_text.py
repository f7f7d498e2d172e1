"""Files keep their encoding and line ends, and a refused edit says why."""

import pytest

from harness.agent.tools import text
from sandbox.errors import FileError

SOURCE = "def total(items):\n    price = sum(items)\n    return price * RATE\n\n\nRATE = 2\n"


def edit(current, old, new, everywhere=False):
    return text.edited(current, old, new, everywhere).data


def refusal(current, old, new="x"):
    with pytest.raises(FileError) as raised:
        edit(current, old, new)
    return str(raised.value)


@pytest.mark.parametrize(
    ("current", "old", "new", "expected"),
    [
        (b"a\r\nb\r\nc", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\r\nb\r\nc", "c", "c\nd", b"a\r\nb\r\nc\r\nd"),
        (b"a\r\nb\nc\n", "b", "x\ny", b"a\r\nx\ny\nc\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"\xef\xbb\xbfa\n", "a", r"\1", b"\xef\xbb\xbf\\1\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nC\nd", b"a\r\nb\nC\r\nd\n"),
        (b"a\rb\rc\r", "a\nb", "x\ny\nz", b"x\ry\rz\rc\r"),
        (b"a\rb\nc\r\n", "c", "d", b"a\rb\nd\r\n"),
        (b"caf\xe9 = 1\n", "café = 1", "café = 2", b"caf\xe9 = 2\n"),
    ],
)
def test_an_edit_changes_only_what_it_names(current, old, new, expected):
    assert edit(current, old, new) == expected


def test_each_match_takes_the_line_end_of_its_own_line():
    assert edit(b"a\r\na\na\r\na", "a", "b\nc", True) == b"b\r\nc\r\nb\nc\nb\r\nc\r\nb\r\nc"


def test_an_edit_of_a_large_repetitive_file_does_not_take_minutes():
    lines = b"x\r\n" * 1_000_000
    assert edit(lines + b"y", "x\n" * 50_000 + "y", "\n") == lines[150_000:] + b"\r\n"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("a\nb\nc\nD\n", b"a\r\nb\nc\r\nD\r\n"),
        ("new\na\nb\nb2\nd\n", b"new\r\na\r\nb\nb2\r\nd\r\n"),
        ("b\nc\nd\ne", b"b\nc\r\nd\r\ne"),
        ("a\r\nb\r\n", b"a\r\nb\r\n"),
        ("", b""),
    ],
)
def test_a_rewritten_line_keeps_its_own_end(typed, expected):
    assert text.rewritten(b"a\r\nb\nc\r\nd\r\n", typed) == expected


@pytest.mark.parametrize(
    ("head", "codec", "word"),
    [
        ("\ufeff", "utf-8", "crème"),
        ("\ufeff", "utf-16-le", "日本語 😀"),
        ("\ufeff", "utf-16-be", "crème"),
        ("\ufeff", "utf-32-le", "crème"),
        ("", "utf-16-le", "crème"),
        ("", "utf-16-be", "crème"),
        ("#!/bin/python\r\n# -*- coding: latin-1 -*-\r\n", "latin-1", "crème"),
        ("# vim: fileencoding=cp1251\r\n", "cp1251", "да"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>\r\n', "shift_jis", "表示"),
        ('<html><meta charset="windows-1252">\r\n', "cp1252", "5 €"),
    ],
)
def test_a_file_is_read_and_written_in_its_own_encoding(head, codec, word):
    before, after = (f"{head}name = {each}\r\nend\r\n".encode(codec) for each in ("todo", word))
    assert edit(before, "todo", word) == after
    assert text.readable(after).endswith(f"name = {word}\nend\n")
    assert text.rewritten(before, text.readable(after)) == after


def test_lines_that_end_in_cr_are_read_as_lines_and_keep_their_ends():
    assert text.readable(b"a\rb\r") == "a\nb\n"
    assert text.rewritten(b"a\rb\r", "a\nc\n") == b"a\rc\r"


def test_a_changed_declaration_changes_the_encoding():
    current = "# coding: latin-1\nA = 'café'\n".encode("latin-1")
    assert edit(current, "latin-1", "utf-8") == "# coding: utf-8\nA = 'café'\n".encode()


@pytest.mark.parametrize(
    ("current", "new", "cause"),
    [
        (b"# coding: latin-1\ntodo\n", "5 €", "Latin-1, has no '€'"),
        (b"caf\xe9 todo\n", "crème", "not certain"),
        (b"caf\xc3\xa9 \xff todo\n", "crème", "not certain"),
        (b"# coding: latin-1\ncaf\xc3\xa9 todo\n", "crème", "not certain"),
        ("\ufefftodo\n".encode("utf-16-le") + b"x", "done", "would not survive"),
    ],
)
def test_an_edit_that_could_damage_the_encoding_is_refused(current, new, cause):
    assert cause in refusal(current, "todo", new)


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\1\0\2\0" * 9, b"\xff\xfe\0\0" * 2 + bytes(8)]
)
def test_binary_data_is_not_taken_for_text(data):
    assert text.is_binary(data)


def test_an_ambiguous_edit_gives_the_count_and_the_lines():
    assert "3 times, at lines 1, 3, 4." in refusal(b"x = 1\r\ny\r\nx = 1\r\nx = 1\r\n", "x = 1")
    assert "2 times, at line 1." in refusal(b"aaa", "aa")
    assert "500 times, at lines 1, 2, " in refusal(b"x\n" * 500, "x")


def test_an_edit_says_where_it_landed():
    assert text.edited(b"a\nb\nc\n", "b\n", "x\ny\n", False).where == "lines 2 to 3"
    assert text.edited(b"a\nb\na\n", "a", "x\ny", True).where == "2 places, at lines 1, 4"


@pytest.mark.parametrize(
    ("old", "told"),
    [
        (
            "\tprice = sum(items)",
            "only in whitespace. It reads, at line 2:\n    price = sum(items)",
        ),
        ("    price = sum(items)\n    return price * rate", "first differs in line 3"),
        ("sum(item)", "at line 2:\n    price = sum(items)"),
    ],
)
def test_a_missed_edit_shows_what_is_nearest(old, told):
    assert told in refusal(SOURCE.encode(), old)


def test_a_missed_edit_with_nothing_near_shows_nothing():
    assert refusal(SOURCE.encode(), "import os, sys").endswith("spaces included.")


def test_an_edit_that_was_made_already_is_told_so():
    assert "already, at line 3" in refusal(SOURCE.encode(), "price + RATE", "price * RATE")
