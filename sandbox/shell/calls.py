"""Parsing one program's arguments into options and operands, as that program would."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from sandbox.shell.programs import PROGRAMS, SAME_AS, Program

# Stands for text that is known only at run time. Commands that hold a real NUL are refused.
UNKNOWN = "\0"
# Stands for the further words that an unquoted expansion may split into.
MORE = "\0\0"

_VERSIONED = re.compile(r"(python|pip|perl|ruby)[0-9.]+")
_PLAIN = Program()


def shown(text: str) -> str:
    return text.replace(MORE, "$...").replace(UNKNOWN, "$...")


class Operand(NamedTuple):
    text: str
    may_be_value: bool  # it follows an option that the table does not know


@dataclass(slots=True)
class Invocation:
    argv: tuple[str, ...]
    name: str  # with no folder and no version
    entry: Program  # the program's own
    program: Program  # the subcommand's entry, if it has one
    operands: list[Operand] = field(default_factory=list)  # a subcommand is the first
    options: list[tuple[str, str | None]] = field(default_factory=list)  # by first name
    leading: list[tuple[str, str | None]] = field(default_factory=list)  # before a subcommand
    start: int = 0  # where in argv the first operand is
    rest: int = 0  # where the first operand after any subcommand is
    subcommand: bool = False

    def values(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted and value is not None]

    def has(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.options)

    @property
    def arguments(self) -> list[str]:
        return [operand.text for operand in self.operands[self.subcommand :]]

    @property
    def modules(self) -> list["Invocation"]:
        """For `python -m pip`, the `pip` that it amounts to."""
        names = self.values("-m") if self.name == "python" else []
        return [read_call((name, *self.argv[self.rest :])) for name in names]


def read_call(argv: tuple[str, ...]) -> Invocation:
    name = posixpath.basename(argv[0]) or argv[0]
    name = found[1] if (found := _VERSIONED.fullmatch(name)) else SAME_AS.get(name, name)
    program = PROGRAMS.get(name, _PLAIN)
    call = Invocation(argv, name, entry=program, program=program)
    if not program.subcommands:
        call.start = call.rest = _read(call, 1, program)
        return call
    call.start = call.rest = _read(call, 1, program, to_operand=True)
    call.leading = list(call.options)
    # After an option that the table lacks, the next word may be its value or the subcommand.
    while call.operands and call.operands[-1].may_be_value and call.rest + 1 < len(argv):
        if f"{name} {call.operands[-1].text}" in PROGRAMS or argv[call.rest + 1].startswith("-"):
            break
        call.rest = _read(call, call.rest + 1, program, to_operand=True)
    if call.rest < len(argv):
        aliases = {alias: first for alias, (first, _) in _names(program.aliases).items()}
        call.operands = [o._replace(text=aliases.get(o.text, o.text)) for o in call.operands]
        options = "" if name == "git" else program.options  # git's own come only first
        inherited = Program(options, whole_options=program.whole_options)
        call.program = PROGRAMS.get(f"{name} {call.operands[-1].text}", inherited)
        call.subcommand = True
        call.rest = _read(call, call.rest + 1, call.program)
    return call


@cache
def _names(options: str) -> dict[str, tuple[str, bool]]:
    """Each spelling, with its first name and whether it takes a value."""
    groups = [(entry.rstrip("=").split("|"), entry.endswith("=")) for entry in options.split()]
    return {name: (names[0], valued) for names, valued in groups for name in names}


def _read(call: Invocation, at: int, program: Program, to_operand: bool = False) -> int:
    """Reads argv from `at` into `call`, perhaps only to the first operand. Returns its place."""
    argv, known = call.argv, _names(program.options)
    signs = "-+" if program.runs == "shell" or call.name == "cargo" else "-"
    first, ended, unsure = len(argv), False, False
    while at < len(argv):
        word = argv[at]
        at += 1
        if ended or len(word) < 2 or word[0] not in signs:
            call.operands.append(Operand(word, unsure))
            first, unsure = min(first, at - 1), False
            ended = ended or program.options_first
            if to_operand:
                break
            continue
        if word == "--":
            ended, unsure = True, False
            continue
        for name, value, valued in _options(word, known, program):
            if valued and value is None and at < len(argv):
                value, at = argv[at], at + 1
            call.options.append((name, value))
            unsure = value is None and name not in known and name not in program.harmless.split()
            ended = ended or (call.name == "python" and name in ("-c", "-m"))
        if ended:
            first = min(first, at)
    return first


def _options(
    word: str, known: dict[str, tuple[str, bool]], program: Program
) -> list[tuple[str, str | None, bool]]:
    """The options in one word: each one's name, any value joined on, and whether it takes one."""
    if word.startswith("--") or program.whole_options:
        name, equals, value = word.partition("=")
        if name not in known and name.startswith("--"):
            # getopt takes any beginning of a long option that fits only one.
            fitting = {known[full]: full for full in known if full.startswith(name)}
            name = next(iter(fitting.values())) if len(fitting) == 1 else name
        name, valued = known.get(name, (name, False))
        return [(name, value if equals else None, valued)]
    found: list[tuple[str, str | None, bool]] = []
    for at, letter in enumerate(word[1:], 2):
        name, valued = known.get(f"-{letter}", (f"-{letter}", False))
        if valued and program.runs == "shell":  # in `bash -oc pipefail`, the value comes later
            found.append((name, None, True))
        elif valued or (name == "-i" and (program.writes_with or "-I" in known)):
            # The `-i` of sed, perl and xargs takes a value only when it is joined on.
            return [*found, (name, word[at:] or None, valued)]
        elif letter.isascii() and (name, None, False) not in found:
            found.append((name, None, False))
    return found
