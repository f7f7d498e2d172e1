"""Text that error messages share: shortened lists, "did you mean", and trimmed output."""

from collections.abc import Collection, Sequence


def some(names: Sequence[str], most: int = 10) -> str:
    """The first few, and how many are left out. One with a control character is escaped."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(name if name.isprintable() else repr(name) for name in names[:most]) + more


def advice(name: str, known: Collection[str]) -> str:
    """How to end a sentence that says `name` is unknown: with the nearest name, else with all."""
    import difflib

    spellings = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(name[:200].lower(), spellings, n=1):
        return f"; did you mean `{spellings[close[0]]}`?"
    return f"; choose from {', '.join(known)}." if known else "."


def trim(text: str, limit: int) -> str:
    """At most `limit` characters, most of them from the end, where errors are."""
    gap = "\n[...]\n"
    if len(text) <= limit:
        return text
    if limit <= 2 * len(gap):
        return text[: max(limit, 0)]
    head = (limit - len(gap)) // 3
    return text[:head] + gap + text[head + len(gap) - limit :]
