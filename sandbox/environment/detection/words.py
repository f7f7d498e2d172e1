"""Reading a shell script as a list of simple commands, and a command's words as options."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.shell.scanner import parse
from sandbox.shell.syntax import Command, Kind, Part, Script, ShellError, Word

_DEFAULTED = re.compile(r"\$\{?(\w+|[@*])(?::?[-=](.*))?\}?", re.S)


class Glob(str):
    """A word whose wildcards the shell is to expand."""


@lru_cache(256)
def simple_commands(text: str) -> tuple[Command, ...]:
    """In order, whatever the conditions. There are none in a script that cannot be read."""
    try:
        return tuple(_flatten(parse(text)))
    except ShellError:
        return ()


def _flatten(script: Script) -> Iterator[Command]:
    for pipeline in (each for chain in script for each in chain.pipelines):
        if isinstance(first := pipeline.stages[0], Command):
            yield first
        else:
            for _, body in first.sections:
                yield from _flatten(body)


def expand(word: Word, variables: Mapping[str, str]) -> list[str]:
    """The words that one stands for. What cannot be known is spelt `UNKNOWN`."""
    text = "".join(_value(part, variables) for part in word[:100])
    if any(part.kind is Kind.BARE and "*" in part.text for part in word):
        return [Glob(text)]
    if word and all(part.kind in (Kind.VARIABLE, Kind.PARAMETER) for part in word):
        return [text] if text and word[0].quoted else text.split()
    return [text]


def _value(part: Part, variables: Mapping[str, str]) -> str:
    if part.kind in (Kind.BARE, Kind.QUOTED):
        return part.text
    if part.text.startswith("${") and part.text.endswith("}"):
        found = _DEFAULTED.fullmatch(part.text[:-1])
    else:
        found = _DEFAULTED.fullmatch(part.text)
    if not found:
        return UNKNOWN
    name, default = found.groups()
    if name.isdigit() or name in "@*":
        return default or ""
    return variables.get(name, UNKNOWN if default is None else default)


def join(words: Sequence[str]) -> str:
    """Shell text for the words. Only a `Glob` made of harmless characters is left unquoted."""
    return " ".join(
        word if isinstance(word, Glob) and re.fullmatch(r"[\w./*=-]+", word) else shlex.quote(word)
        for word in words
    )


def options(
    words: Sequence[str], valued: Collection[str], *, anywhere: bool = True
) -> tuple[list[tuple[str, str]], list[str]]:
    """The options, each with its value, and the other words. `valued` names those that take one.

    Unless options may come `anywhere`, the first other word ends them, as it starts a command.
    """
    found, others, rest = [], list[str](), iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            others += rest
        elif not word.startswith("-"):
            others += [word] if anywhere else [word, *rest]
        elif name in valued and not equals:
            found.append((name, next(rest, "")))
        elif word[:2] in valued:
            found.append((word[:2], word[2:].lstrip("=")))
        else:
            found.append((name, value))
    return found, others


def values(found: Sequence[tuple[str, str]], *names: str) -> list[str]:
    """The values of some options. Each may be a list, with commas or spaces."""
    return [each for name, text in found if name in names for each in re.findall(r"[^,\s]+", text)]
