"""Doctests that pass only because their examples are skipped."""

from __future__ import annotations

import re
import sys
from typing import Any

from .locations import relative
from .settings import EXAMPLES

_NOT_CODE = re.compile(r"#\s*doctest:.*|^\s*(?:>>>|\.\.\.)|[\s\\]", re.MULTILINE)


def hollow(test: Any) -> bool:
    """Whether this doctest skips every example, or one that the baseline runs."""
    examples = getattr(test, "examples", ())
    skipped = [e.source for e in examples if e.options.get(sys.modules["doctest"].SKIP)]
    if not skipped or len(skipped) == len(examples):
        return bool(skipped)
    originals = EXAMPLES.get(relative(test.filename or ""), [])
    ran = {_code(text) for text in originals} - {_code(t) for t in originals if "+SKIP" in t}
    return not ran.isdisjoint(map(_code, skipped))


def _code(example: str) -> str:
    return _NOT_CODE.sub("", example)
