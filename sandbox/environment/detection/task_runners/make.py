"""Targets in a Makefile or a justfile, with plain variables and no functions."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.detection.task_runners.task import Task, export
from sandbox.environment.detection.words import options
from sandbox.environment.manifests import Manifests

_MOST_TARGETS = 50
_MOST_LINES = 200


class _Syntax(NamedTuple):
    names: tuple[str, ...]
    assignment: re.Pattern[str]  # the name, whether it yields to the caller's, and the value
    reference: re.Pattern[str]
    rule: re.Pattern[str]  # the targets, the prerequisites, and the body


_MAKE = _Syntax(
    ("GNUmakefile", "makefile", "Makefile"),
    re.compile(r"(?m)^(?:export +)?([\w-]+) *([?:]*)= *([^#\n]*)"),
    re.compile(r"\$[({]([^$(){}]*)[)}]"),
    re.compile(
        r"(?m)^([\w./ -]+?) *::?(?!=)([^#\n=]*)(?:#.*)?\n((?:(?:\t.*|#.*|if.*|else|endif|)\n)*)"
    ),
)
_JUST = _Syntax(
    ("justfile", "Justfile", ".justfile"),
    re.compile(r"""(?m)^(?:export +)?([\w-]+) *(:)= *["']([^"'\n]*)"""),
    re.compile(r"\{\{ *([^{}]*?) *\}\}"),
    re.compile(r"(?m)^@?([\w-]+)[^:\n]*:(?!=)([^#\n]*)(?:#.*)?\n((?:(?:[ \t].*|)\n)*)"),
)


def read_make(words: Sequence[str], files: Manifests, variables: Mapping[str, str]) -> Task | None:
    found, others = options(words, ["-C", "-f"])
    if any(name in ("-C", "-f") for name, _ in found):
        return None
    return _read(_MAKE, others, files, {"MAKE": "make", "CURDIR": "/workspace", **variables})


def read_just(words: Sequence[str], files: Manifests, _: Mapping[str, str]) -> Task | None:
    return _read(_JUST, options(words, [], anywhere=False)[1], files, {})


def _read(
    syntax: _Syntax, words: Sequence[str], files: Manifests, inherited: Mapping[str, str]
) -> Task | None:
    name = next(filter(files.is_file, syntax.names), "")
    text = re.sub(r"\\\n\s*", " ", files.peek(name)) + "\n"
    variables = dict(inherited)
    for variable, operator, value in syntax.assignment.findall(text):
        if operator != "?" or variable not in variables:
            variables[variable] = value.strip()[:1000]
    variables |= dict(word.split("=", 1) for word in words if "=" in word)

    def value_of(found: re.Match[str]) -> str:
        return variables.get(found[1], "" if re.fullmatch(r"[\w-]+", found[1]) else UNKNOWN[2:-1])

    def filled(line: str) -> str:
        for _ in range(4):
            line = syntax.reference.sub(value_of, line[:10_000])
        return line.replace(UNKNOWN[2:-1], UNKNOWN).replace("$$", "$")

    rules = {
        target: (needs, body)
        for targets, needs, body in syntax.rule.findall(text)[::-1]
        for target in targets.split()
        if body.strip() or needs.strip()
    }
    exported = re.findall(r"(?m)^export +(\w+)", text)[:_MOST_TARGETS]
    values = {each: filled(variables[each]) for each in exported if each in variables}
    scripts = [files.found(export(values), name, "export ")]
    done: set[str] = set()

    def follow(target: str) -> None:
        if target in rules and target not in done and len(done) < _MOST_TARGETS:
            done.add(target)
            needs, body = rules[target]
            for other in filled(needs).split():
                follow(other)
            lines = re.findall(r"(?m)^[ \t]+([@+-]*)(\S.*)", body)
            for marks, line in lines[: _MOST_LINES - len(scripts)]:
                command = filled(line) + " || true" * ("-" in marks)
                scripts.append(files.found(command, name, f"\n{target}", line[:20]))

    targets = [word for word in words if "=" not in word]
    for target in targets or [target for target in rules if target[0] != "."][-1:]:
        follow(target)
    return Task(scripts) if name else None
