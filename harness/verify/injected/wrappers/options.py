"""Reading and editing a command line."""

from __future__ import annotations

from collections.abc import Collection, Iterator


def grouped(arguments: list[str], valued: Collection[str]) -> Iterator[list[str]]:
    """Each word alone, but a `valued` option with its value, and `--` with all that follows."""
    words = iter(arguments)
    for word in words:
        if word == "--":
            yield [word, *words]
        else:
            yield [word, next(words, "")] if word in valued else [word]


def has(arguments: list[str], *options: str) -> bool:
    return any(group[0].partition("=")[0] in options for group in grouped(arguments, ()))


def value(arguments: list[str], *options: str) -> str | None:
    """The last value that any of the options is given."""
    groups = (g for g in grouped(arguments, options) if g[0].partition("=")[0] in options)
    values = [group[1] if len(group) > 1 else group[0].partition("=")[2] for group in groups]
    return values[-1] if values else None


def without(arguments: list[str], *valued: str, flags: Collection[str] = ()) -> list[str]:
    groups = grouped(arguments, valued)
    return [word for g in groups if g[0].partition("=")[0] not in (*valued, *flags) for word in g]


def adding(arguments: list[str], *options: str) -> list[str]:
    """The options come last, so that they win, but before any `--`."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], *options, *arguments[end:]]
