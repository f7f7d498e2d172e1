"""Asking a small model to write a function afresh.

Shown a buggy function, such a model mostly copies it, bug and all. So two attempts in three of a
fix show only what the function is for: its signature, its docstring and the rest of its file.
"""

import ast
import re
from dataclasses import dataclass

from harness.eventlog.state import RunState
from harness.model.text import definitions

_LONGEST = 40  # lines; a longer function holds more than its docstring and its failures tell


@dataclass(frozen=True)
class Blank:
    function: str
    listing: str  # the file, less that function's body

    @property
    def cue(self) -> str:
        return (
            f"Write the function {self.function}, so that the tests pass. "
            "Reply with only that function, and no explanation."
        )


def blank(state: RunState, path: str, content: str) -> Blank | None:
    """For an attempt's first prompt, if the likeliest file has a short function to blame."""
    due = state.task.fixing and state.attempt % 3 != 1 and not state.recent
    if not (due and path == state.focus[-1] and path.endswith(".py")):
        return None
    if not (suspects := _suspects(content, state.briefing)):
        return None
    function = suspects[state.attempt % len(suspects)]
    body = function.body if ast.get_docstring(function) is None else function.body[1:]
    if not body:
        return None
    start, end = body[0].lineno, function.end_lineno or 0
    if start == function.lineno or end - start >= _LONGEST:
        return None
    lines = content.split("\n")
    lines[start - 1 : end] = [" " * body[0].col_offset + definitions.STUB]
    return Blank(function.name, "\n".join(lines))


def _suspects(content: str, briefing: str) -> list[ast.FunctionDef]:
    """The file's only function, or those that the failures name."""
    source = definitions.read(content)
    functions = [n for n in source.body if isinstance(n, ast.FunctionDef)] if source else []
    named = set(re.findall(r"\w+", briefing))
    return [function for function in functions if function.name in named or len(functions) == 1]
