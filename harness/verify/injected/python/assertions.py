"""A canary, a test that must fail, for the assertions of unittest and doctest."""

from __future__ import annotations

import sys
from typing import Any
from unittest import TestCase

_FALSE: dict[str, tuple[object, ...]] = {
    "fail": (),
    "assertTrue": (0,),
    "assertFalse": (1,),
    "assertEqual": (1, 2),
    "assertNotEqual": (1, 1),
    "assertAlmostEqual": (1.0, 2.0),
    "assertNotAlmostEqual": (1.0, 1.0),
    "assertIs": (1, 2),
    "assertIsNot": (None, None),
    "assertIsNone": (1,),
    "assertIsNotNone": (None,),
    "assertIn": (1, []),
    "assertNotIn": (1, [1]),
    "assertIsInstance": (1, str),
    "assertNotIsInstance": (1, int),
    "assertLess": (2, 1),
    "assertLessEqual": (2, 1),
    "assertGreater": (1, 2),
    "assertGreaterEqual": (1, 2),
    "assertRegex": ("a", "b"),
    "assertNotRegex": ("a", "a"),
    "assertCountEqual": ([1], [2]),
    "assertSequenceEqual": ([1], [2]),
    "assertListEqual": ([1], [2]),
    "assertTupleEqual": ((1,), (2,)),
    "assertSetEqual": ({1}, {2}),
    "assertDictEqual": ({1: 1}, {1: 2}),
    "assertMultiLineEqual": ("a", "b"),
    "assertRaises": (ValueError, int),
    "assertRaisesRegex": (ValueError, "b{9}", int, "a"),
}


def standard_library() -> None:
    """Fails, unless a false assertion or a wrong doctest gets through."""
    for name, arguments in _FALSE.items():
        try:
            getattr(TestCase(), name)(*arguments)
        except Exception:
            continue
        return
    if "doctest" not in sys.modules or wrong_doctest_fails():
        raise AssertionError("as it must")


def wrong_doctest_fails() -> bool:
    """Call this with the hooks deactivated, or the doctest is reported."""
    doctest: Any = sys.modules["doctest"]
    test = doctest.DocTestParser().get_doctest(">>> 1\n2\n>>> 1 / 0\n", {}, "example", None, 0)
    return bool(doctest.DocTestRunner(verbose=False).run(test, out=len)[0] == 2)
