"""Patterns for the files that shell text or a Makefile may run without naming them."""

import re
from collections import defaultdict

from sandbox.environment.tracing.names import ANY, WORD

_VARIABLE = re.compile(r"\$+(?:[{(](\w+)[})]|(\w+)|\{[^{}\n]*\}|\([^()\n]*\))")
_ASSIGNMENT = re.compile(r"(?m)\b(\w+)(?: ?[:?]?= ?| in )([^;\n]{0,300})")
_ENDINGS = {
    "python": (".py",),
    "node": (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx"),
    "go": (".go",),
    **dict.fromkeys(("sh", "bash", "source"), (".sh", ".bash")),
}
_START = r"(?m)(?:^|[;&|(]|\b(?:RUN|do|then|run|npx|exec) )[ \t@]*(?:\w+=\S* +)*(?:\S{0,99}/)?"
_INTERPRETED = re.compile(
    rf"{_START}(python|node|sh|bash|source)[\d.]*(?: +-[^cm\s]+)* +(?:-m +)?[*./]*\*\*(?![^\s;])"
)
# Programs that run whatever source they find.
_FINDS_CODE = re.compile(
    rf"{_START}(?:\S+ -m )?(?:py\.?test|unittest|jest|mocha|vitest|node --test|sphinx-build"
    r"|django-admin|\S+ manage\.py|go (?:test|run|generate))(?!\S)(?! +(?:--version|[:?]?=))"
)


def expand(text: str) -> str:
    """Drop quotes, and put in each variable's value if it has just one, or else ANY."""
    text, values = re.sub(r"""["']""", "", text), defaultdict(set)
    for name, value in _ASSIGNMENT.findall(text):
        values[name].add(value.strip())

    def value_of(variable: re.Match[str]) -> str:
        first, *others = values.get(variable[1] or variable[2]) or [ANY]
        return first if not others and WORD.fullmatch(first) else ANY

    return _VARIABLE.sub(value_of, text)


def unknown_files(expanded: str) -> set[str]:
    """Patterns for the files that the text may run or obey."""
    words = (word.removeprefix("/workspace/") for word in WORD.findall(expanded))
    patterns = {
        word
        for word in words
        if ANY in word and word.strip("*./-") and ("/" in word or not word.endswith(ANY))
    }
    programs = _ENDINGS if _FINDS_CODE.search(expanded) else _INTERPRETED.findall(expanded)
    return patterns | {ANY + ending for program in programs for ending in _ENDINGS[program]}
