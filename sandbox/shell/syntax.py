"""The node types of a shell syntax tree, and the limits on its size."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

MAX_LENGTH = 1_000_000
MAX_PATH = 4096
MAX_DEPTH = 24
MAX_PIECES = 20_000  # words, quoted parts and operators; a heredoc's plain text is one piece
MAX_STEPS = 100_000  # words traced, counting each way of reaching them


class ShellError(Exception):
    """The text is not shell that can be judged. The message says why."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ShellError(f"it is nested more than {MAX_DEPTH} levels deep")


@dataclass(slots=True)
class Budget:
    """Shared by all that reads and traces one command, so that nesting cannot multiply the work."""

    depth: int = 0
    pieces: int = 0
    steps: int = 0

    def spend(self, pieces: int = 1) -> None:
        self.pieces += pieces
        if self.pieces > MAX_PIECES:
            raise ShellError(f"it has more than {MAX_PIECES:,} words and operators")

    def step(self, steps: int, *texts: str) -> None:
        """Long texts count as further steps, since they are copied."""
        self.steps += steps + sum(map(len, texts)) // 500
        if self.steps > MAX_STEPS:
            raise ShellError("it has too many words, or too many ways through it, to follow")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        try:
            check_depth(self.depth)
            yield
        finally:
            self.depth -= 1


class Kind(Enum):
    BARE = auto()  # unquoted text
    QUOTED = auto()
    VARIABLE = auto()  # $name
    PARAMETER = auto()  # ${name:-word} and its relatives
    OUTPUT = auto()  # $(script)
    PROCESS = auto()  # <(script)
    ARITHMETIC = auto()
    ARRAY = auto()  # the (a b) of name=(a b)


class Part(NamedTuple):
    kind: Kind
    text: str  # without its quotes; an expansion, as it was written
    quoted: bool = False  # an expansion inside double quotes
    inner: "Word" = ()
    script: "Script" = ()


Word = tuple[Part, ...]


def text_of(word: Word) -> str:
    return word[0].text if len(word) == 1 else "".join([part.text for part in word])


def is_assignment(word: Word) -> bool:
    # Only unquoted text can make the name and the `=`.
    shape = "".join([part.text if part.kind is Kind.BARE else " " for part in word])
    return "=" in shape and bool(re.match(r"[A-Za-z_]\w*+(\[.*\])?\+?=", shape, re.S | re.A))


@dataclass(slots=True)
class Redirect:
    operator: str
    target: Word  # of a heredoc, its body
    variable: str = ""  # the `fd` of `{fd}>file`, which is set to the descriptor's number


@dataclass(slots=True)
class Command:
    """A simple command. Loop headers and tests are ones that have no `words`."""

    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    expands: list[Word] = field(default_factory=list)  # expanded, but passed to no program
    variable: str | None = None  # a `for` loop's, which takes each of `expands`
    negated: bool = False


@dataclass(slots=True)
class Compound:
    """`( )`, `{ }`, `if` or a loop. Each section is a keyword and the script after it."""

    sections: list[tuple[str, "Script"]] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    function: str | None = None  # the name that it is defined under
    negated: bool = False


class Pipeline(NamedTuple):
    after: str  # "&&", "||", or "" for the first of a chain
    stages: list[Command | Compound]


class Chain(NamedTuple):
    pipelines: list[Pipeline]
    background: bool


Script = tuple[Chain, ...]
