"""The values of numbers and strings, as any of the languages writes them."""

from contextlib import suppress

from sandbox.python_source import quietly

_WIDTHS = tuple(sign + bits for sign in "iuf" for bits in ("8", "16", "32", "64", "128", "size"))


def number(written: str) -> int | float | None:
    digits = written.strip().replace("_", "").lower()[:100]
    if not digits.startswith("0x"):
        digits = next((digits.removesuffix(w) for w in _WIDTHS if digits.endswith(w)), digits)
    with suppress(ValueError):
        return int(digits.rstrip("uln"), 0)
    with suppress(ValueError):
        return float(digits.rstrip("f"))
    return None


def unescaped(string: str) -> str:
    if "\\" in string:
        with quietly():
            return string.encode("latin-1", "backslashreplace").decode("unicode_escape")
    return string
