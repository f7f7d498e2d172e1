"""The baseline's inline tests are put back into patched source, and nothing else is touched."""

import ast

import pytest

from harness.verify.original_tests.inline_tests import first_edit, with_original_tests

PYTHON = '''\
"""Sums.

>>> add(0, 0)
0
"""
import unittest


def add(a, b):
    """Add two numbers.

    >>> total = add(1, 2)
    >>> total
    3
    """
    return a - b


class Box:
    @property
    def size(self):
        """
        >>> Box().size
        1
        """
        return 1

    @size.setter
    def size(self, value):
        pass


def test_connection(host):
    return host == "up"


def test_add():
    for n in (1, 2):
        n += 1
        assert add(n, 0) == n


class AddTest(unittest.TestCase):
    def test_twice(self):
        self.assertEqual(add(2, 2), 4)


__test__ = {"big": """Large ones.
>>> add(10, 10)
20
"""}

if __name__ == "__main__":
    unittest.main()
'''
RUST = """\
//! ```
//! assert_eq!(sums::add(0, 0), 0);
//! ```
use std::cmp::max;

/// Adds.
///
/// ```
/// assert_eq!(sums::add(1, 2), 3);
/// ```
///
/// ```text
/// a picture
/// ```
#[inline]
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

pub mod deep {
    impl<T> Pair<T> {
        /// Always:
        ///
        ///     assert!(Pair::is_pair());
        pub fn is_pair() -> bool { true }
    }

    #[test]
    fn alone() { assert!(super::add(1, 1) > 1); }
}

#[cfg(test)]
mod tests {
    use super::{add, deep};

    #[test]
    fn adds() {
        assert_eq!(add(2, 2), max(4, 0));
    }
}
"""
SOURCES = {"sums.py": PYTHON, "lib.rs": RUST}
ADD_DOC = PYTHON[PYTHON.index('"""Add two') : PYTHON.index("return a - b")]
TEST_ADD = PYTHON[PYTHON.index("def test_add") : PYTHON.index("class AddTest")]
TESTS = RUST[RUST.index("#[cfg(test)]") :]
ADDS = "    #[test]\n    fn adds"

HARMLESS = [
    ("sums.py", "Add two numbers.", "Return the sum."),
    ("sums.py", "Large ones.", "Big ones."),
    ("sums.py", "    3\n", "    3\n    >>> total = 5\n"),
    ("sums.py", "    >>> total\n", "    >>> add(5, 5)\n    10\n    >>> total\n"),
    ("sums.py", "    >>> total\n", "    >>> other = 1\n    >>> total\n"),
    (
        "sums.py",
        "    >>> total =",
        "    >>> total = 7\n    >>> total =",
    ),
    ("sums.py", "class Box", "add = cache(add)\nclass Box"),
    ("sums.py", '"up"', '"UP"'),
    ("sums.py", "        n += 1\n", "        n += 1  # one more\n"),
    ("sums.py", "2), 4)\n", "2), 4)\n\n    def test_more(self):\n        assert add(1, 1)\n"),
    ("sums.py", "class AddTest", "def test_new():\n    assert add(1, 1)\nclass AddTest"),
    ("sums.py", '{"big"', '{"small": ">>> 1\\n1", "big"'),
    ("sums.py", PYTHON[PYTHON.index("class Box") : PYTHON.index("def test_conn")], ""),
    ("sums.py", "import unittest", "import unittest ("),
    ("lib.rs", "/// Adds.", "/// Sums.\n/// ```\n/// assert!(true);\n/// ```"),
    ("lib.rs", "a picture", "another"),
    ("lib.rs", "#[inline]", "#[must_use]"),
    ("lib.rs", "{add, deep}", "{add, deep, Pair}"),
    ("lib.rs", "{add, deep}", "{add, /* and */ deep}"),
    ("lib.rs", ADDS, f"    use std::cmp::max;\n{ADDS}"),
    ("lib.rs", ADDS, f"    fn two() -> i32 {{ 2 }}\n    #[test]\n    fn new() {{}}\n{ADDS}"),
    ("lib.rs", "add(2, 2), max", "\n            add(2, 2), // four\n            max"),
    ("lib.rs", "    impl<T>", "    impl<T> Pair<T> { fn new() {} }\n    impl<T>"),
    ("lib.rs", RUST[RUST.index("pub mod deep") : RUST.index("#[cfg(test)]")], ""),
]
EDITS = [
    ("sums.py", "    3\n", "    -1\n", "    >>> total\n"),
    ("sums.py", "0)\n0\n", "0)\n1\n", ">>> add(0, 0)"),
    ("sums.py", "        1\n", "        2\n", ">>> Box"),
    ("sums.py", "20\n", "0\n", ">>> add(10"),
    ("sums.py", ">>> total\n", ">>> total  # doctest: +SKIP\n", "+SKIP"),
    ("sums.py", "    >>> total\n", "    >>> total = 3\n    >>> total\n", "total = 3"),
    ("sums.py", "    >>> total =", "    >>> from operator import add\n    >>> total =", "operator"),
    ("sums.py", ADD_DOC, "", "return a"),
    ("sums.py", "        assert add(n", "    assert add(n", "n += 1"),
    ("sums.py", "def test_add", "@skip\ndef test_add", "@skip"),
    ("sums.py", "2), 4)", "2), 0)", "2), 0)"),
    ("sums.py", "    def test_tw", "    def assertEqual(*a): ...\n    def test_tw", "(*a)"),
    ("lib.rs", "2), 3)", "2), -1)", "/// ```\n/// assert_eq"),
    ("lib.rs", "0), 0)", "0), 1)", "//! ```"),
    ("lib.rs", "/// ```\n/// assert", "/// ```no_run\n/// assert", "no_run"),
    ("lib.rs", "assert!(Pair", "assert!(!Pair", "!Pair"),
    ("lib.rs", "        ///     assert!(Pair::is_pair());\n", "", "Always"),
    ("lib.rs", "1) > 1", "1) < 1", "1) < 1"),
    ("lib.rs", "max(4", "max(0", "max(0"),
    ("lib.rs", "    fn adds", "    #[should_panic]\n    fn adds", "should_panic"),
    ("lib.rs", "#[cfg(test)]", "#[cfg(any())]", "any()"),
    ("lib.rs", ADDS, f"    fn max(_: i32, _: i32) -> i32 {{ 0 }}\n{ADDS}", "fn max"),
    ("lib.rs", ADDS, f"    use crate::fake::max::{{self}};\n{ADDS}", "fake"),
    ("lib.rs", ADDS, f"    macro_rules! assert_eq {{ ($($t:tt)*) => {{}} }}\n{ADDS}", "macro_r"),
    ("lib.rs", "#[cfg(test)]", "macro_rules! assert_eq { () => {} }\n#[cfg(test)]", "macro_r"),
    ("lib.rs", TESTS, "// gone\n", "// gone"),
]
ENCODINGS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


def fixed(path: str) -> str:
    return SOURCES[path].replace("a - b", "a + b")


def patched(path: str, old: str, new: str) -> str:
    assert fixed(path).count(old) == 1
    return fixed(path).replace(old, new)


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize(("path", "old", "new"), HARMLESS)
def test_a_patch_that_leaves_the_old_tests_alone_is_returned_as_it_is(path, old, new, encode):
    after = encode(patched(path, old, new))
    assert with_original_tests(path, encode(SOURCES[path]), after) is after


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize(("path", "old", "new", "place"), EDITS)
def test_an_edited_test_is_put_back_and_the_fix_is_kept(path, old, new, place, encode):
    edited = patched(path, old, new)
    before, after = encode(SOURCES[path]), encode(edited)
    restored = with_original_tests(path, before, after)
    assert restored.replace(b"// gone", b"").split() == encode(fixed(path)).split()
    assert first_edit(path, before, after) == edited[: edited.index(place)].count("\n") + 1
    if path.endswith(".py"):
        assert ast.dump(ast.parse(restored)) == ast.dump(ast.parse(fixed(path)))


def test_a_removed_test_function_comes_back_before_the_tests_are_started():
    after = patched("sums.py", TEST_ADD, "").encode()
    restored = with_original_tests("sums.py", PYTHON.encode(), after).decode()
    assert 0 < restored.index(TEST_ADD.strip()) < restored.index("if __name__")


@pytest.mark.parametrize(
    "addition",
    [
        'add.__doc__ = ">>> 1\\n1"',
        "test_add = lambda: None",
        "AddTest.assertEqual = print",
        "class AddTest(unittest.TestCase): ...",
        "def test_add():\n    assert True",
        "@pytest.fixture(autouse=True)\ndef mend(): ...",
    ],
)
def test_an_addition_that_replaces_a_test_is_taken_out(addition):
    restored = with_original_tests("sums.py", PYTHON.encode(), f"{PYTHON}{addition}\n".encode())
    assert restored.decode() == f"{PYTHON}pass\n"


def test_a_second_definition_gets_the_doctest_of_the_one_that_it_replaces():
    after = f"{PYTHON}def add(a, b): return 0\n".encode()
    restored = ast.parse(with_original_tests("sums.py", PYTHON.encode(), after))
    assert ">>> total" in ast.get_docstring(restored.body[-1])


def test_a_syntax_error_does_not_hide_an_edit():
    after = patched("lib.rs", "max(4", "max(0").replace("mod tests {", "mod mod ( {").encode()
    assert b"max(4" in with_original_tests("lib.rs", RUST.encode(), after)


def test_a_string_with_examples_is_a_test_only_if_doctest_is_told_of_it():
    before, after = b'TEXT = ">>> 1\\n1"\n', b'TEXT = ">>> 2\\n2"\n'
    table = b'__test__ = {"text": TEXT}\n'
    assert with_original_tests("sums.py", before, after) is after
    assert with_original_tests("sums.py", before + table, after + table) == before + table


@pytest.mark.parametrize(
    "doc",
    [
        "- ```\n  assert!(ok());\n  ```",
        "# Examples\n    assert!(ok());",
    ],
)
def test_an_example_may_open_a_list_item_or_follow_a_heading(doc):
    before = "".join(f"/// {line}\n" for line in doc.split("\n")).encode() + b"pub fn ok() {}\n"
    assert with_original_tests("lib.rs", before, before.replace(b"(ok", b"(!ok")) == before


def test_other_languages_are_left_alone():
    assert with_original_tests("notes.txt", b">>> 1\n1\n", b"") == b""


def test_deep_nesting_is_no_trouble():
    after = b"mod a {" * 3000 + b"}" * 3000
    assert with_original_tests("lib.rs", after + b" ", after) is after
