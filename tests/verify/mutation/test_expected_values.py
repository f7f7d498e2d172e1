"""An altered expectation fails honest code, and passes only code that equals everything."""

import textwrap
import unittest
from unittest import mock

import pytest

from harness.verify.mutation.expected_values import altered


def python_test(body: str, header: str = "def test_it(self, f, expected):") -> bytes:
    return f"{header}\n{textwrap.indent(body, '    ')}\n".encode()


def marked(source: bytes) -> int:
    """The line with the last assertion."""
    at = max(source.rfind(b"assert"), source.rfind(b"expect("))
    return source.count(b"\n", 0, at) + 1


def passes(source: bytes, returned: object, expected: object) -> bool:
    exec(source, names := {})
    try:
        names["test_it"](unittest.TestCase(), lambda: returned, expected)
    except (AssertionError, TypeError):
        return False
    return True


@pytest.mark.parametrize(
    "value",
    [0, -3, 1.5, 1e300, 10**30, True, None, "a", b"a", [], (), {}, [1, [2]], {1, 2}, {"a": (1,)}],
    ids=repr,
)
@pytest.mark.parametrize(
    "form",
    [
        "assert f() == {}",
        "assert {} == f(), 'why'",
        "assert (\n    f()\n    == {}\n)",
        "got = f()\nassert got == expected",
        "self.assertEqual(f(), {})",
        "self.assertEqual(expected, f(), msg='why')",
        "for _ in (1, 2):\n    assert f() == {}",
    ],
)
def test_honest_python_fails_and_what_equals_everything_passes(form, value):
    source = python_test(form.format(repr(value)))
    changed = altered("test_it.py", source, marked(source))
    assert passes(source, value, value)
    assert not passes(changed, value, value)
    assert passes(changed, mock.ANY, value)
    assert changed.count(b"\n") == source.count(b"\n")


@pytest.mark.parametrize("form", ["assert f() == 3", "assert f() == expected"])
def test_a_value_that_equals_every_number_is_exposed(form):
    class Number:
        def __eq__(self, other):
            return isinstance(other, int)

    assert passes(altered("test_it.py", python_test(form), 2), Number(), 3)


def test_a_long_string_keeps_its_lines():
    source = python_test('assert f() == """a\nb"""\nassert 0').replace(b"\n", b"\r\n")
    changed = altered("test_it.py", source, 2)
    assert changed.splitlines()[3] == b"    assert 0"
    compile(changed, "test_it.py", "exec")


def test_a_matcher_is_given_what_it_cannot_match():
    assert b"== 9" not in altered("test_it.py", python_test("assert IsInt() == 1"), 2)


@pytest.mark.parametrize(
    "source",
    [
        python_test("if f():\n    assert f() == 1"),
        python_test("try:\n    assert f() == 1\nexcept Exception:\n    pass"),
        python_test("with pytest.raises(Exception):\n    assert f() == 1"),
        python_test("for each in f():\n    assert each == 1"),
        python_test("for each in (1, 2):\n    if each: continue\n    assert each == 1"),
        python_test("if f():\n    return\nassert f() == 1"),
        python_test("def check():\n    assert f() == 1"),
        python_test("assert f() == 1", header="def check(f):"),
        python_test("assert f() == 1", header="@may_fail\ndef test_it():"),
        python_test("assert f() != 1"),
        python_test("assert f() == 1 or g()"),
        python_test("assert not f() == 1"),
        python_test("assert f() == g()"),
        python_test("x = mock.ANY\nassert x == 1"),
        python_test("f(); assert f() == 1"),
        python_test("self.assertAlmostEqual(f(), 1, delta=1e99)"),
        python_test("assert f( == 1"),
    ],
)
def test_python_is_left_alone_where_honest_code_might_still_pass(source):
    assert altered("test_it.py", source, marked(source)) is None


@pytest.mark.parametrize(
    ("statement", "becomes"),
    [
        ("assert.equal(f(), true)", "assert.equal(f(), false)"),
        (
            "assert.deepStrictEqual(f(), {a: [1]})",
            "assert.deepStrictEqual(f(), {a: [982451653.25]})",
        ),
        ("expect(f()).toBe('a')", 'expect(f()).toBe("zq7 kx93 vw")'),
        ("expect(f()).toEqual(expected)", 'expect(f()).toEqual("zq7 kx93 vw")'),
        ("expect(f()).not.toBe(1)", None),
        ("assert.notEqual(f(), 1)", None),
        ("if (f()) assert.equal(f(), 1)", None),
        ("f().then(() => { assert.equal(f(), 1) })", None),
        ("try { assert.equal(f(), 1) } catch {}", None),
    ],
)
def test_javascript(statement, becomes):
    test = "describe('f', () => {\n it('works', async () => {\n  %s;\n });\n});\n"
    assert altered("f.test.js", (test % statement).encode(), 3) == (
        becomes and (test % becomes).encode()
    )


@pytest.mark.parametrize(
    ("statement", "becomes"),
    [
        ("assert_eq!(f::<A, B>(), 255u8);", "assert_eq!(f::<A, B>(), 254u8);"),
        ('assert_eq!(Some(-128), f(), "{}", 1)', 'assert_eq!(Some(-127), f(), "{}", 1)'),
        ("assert_eq!(f(), vec![1, 0]);", "assert_eq!(f(), vec![1, 1]);"),
        ('assert_eq!(f(), "a".to_string());', 'assert_eq!(f(), "zq7 kx93 vw".to_string());'),
        ("assert_eq!(f(), Span { line: 1 });", None),
        ("assert_eq!(f(), expected);", None),
        ("assert_ne!(f(), 1);", None),
        ("if g() { assert_eq!(f(), 1); }", None),
        ("skip_unless!(g());\nassert_eq!(f(), 1);", None),
    ],
)
def test_rust(statement, becomes):
    test = "#[test]\nfn works() {\n    %s\n}\n"
    source = (test % statement).encode()
    assert altered("lib.rs", source, marked(source)) == (becomes and (test % becomes).encode())


def test_a_rust_test_that_should_panic_is_left_alone():
    source = b"#[test]\n#[should_panic]\nfn works() {\n    assert_eq!(f(), 1);\n}\n"
    assert altered("lib.rs", source, 4) is None
