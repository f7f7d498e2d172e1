"""The examples in documentation that a runner executes: doctests, and rustdoc's code blocks."""

import ast
import doctest
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandbox.python_source import parse

_RUSTDOC_TAGS = re.compile(r"rust|should_panic|no_run|compile_fail|test_harness|edition\d+|E\d+")
_LIST_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) +")
_FENCE = re.compile(rf"(?:{_LIST_ITEM.pattern})?(`{{3,}}|~{{3,}})(.*)")
_NO_PARAGRAPH = re.compile(r"$|#{1,6} ")  # an indented block may come right after such a line
_REFLECTION = {"exec", "eval", "globals", "locals", "vars", "setattr", "delattr", "__import__"}


@dataclass(frozen=True)
class Example:
    code: str
    expects: str  # a doctest's output, or the tags of a code block
    line: int = field(compare=False)  # counted from 0 in the documentation
    shares_names: bool = False  # with the examples after it


def doctests(text: str) -> list[Example]:
    if ">>>" not in text:
        return []
    try:
        found = doctest.DocTestParser().get_examples(text)
    except ValueError:
        return []
    return [Example(each.source, each.want, each.lineno, shares_names=True) for each in found]


def code_blocks(lines: Sequence[str]) -> list[Example]:
    """The blocks of Markdown that rustdoc compiles, whether fenced or indented."""
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    lines = [line[margin:].rstrip() for line in lines]
    blocks, at, in_list = [], 0, False
    while at < len(lines):
        start, line, above = at, lines[at], lines[at - 1] if at else ""
        at += 1
        if opening := _FENCE.match(line.lstrip("> ")):
            fence, tags = opening[1], re.findall(r"[\w-]+", opening[2])
            while at < len(lines) and not lines[at].lstrip("> ").startswith(fence):
                at += 1
            if "ignore" not in tags and (not tags or any(map(_RUSTDOC_TAGS.fullmatch, tags))):
                blocks.append(_block(lines[start + 1 : at], set(tags) - {"rust"}, start))
            at += 1
        elif line.startswith("    ") and not in_list and _NO_PARAGRAPH.match(above):
            while at < len(lines) and not lines[at][:4].strip():
                at += 1
            blocks.append(_block(lines[start:at], set(), start))
        elif line[:1].strip():
            in_list = bool(_LIST_ITEM.match(line))
    return blocks


def _block(lines: Sequence[str], tags: set[str], start: int) -> Example:
    margin = min((len(line) - len(line.lstrip()) for line in lines if line), default=0)
    code = "\n".join(line[margin:] for line in lines).strip()
    return Example(code, ",".join(sorted(tags)), start)


def first_change(old: Sequence[Example], new: Sequence[Example]) -> int | None:
    """The line in the new documentation where an old example is gone or has changed meaning."""
    if not old or list(new[: len(old)]) == list(old):
        return None
    if not old[0].shares_names:
        lost, known = set(old) - set(new), set(old)
        return next((each.line for each in new if each not in known), 0) if lost else None
    # An added example may repeat an old one, so there are two ways to line them up.
    early = _places(old, new)
    if len(early) < len(old):
        following = early[-1] + 1 if early else 0
        return new[following].line if following < len(new) else 0
    late = [len(new) - 1 - place for place in reversed(_places(old[::-1], new[::-1]))]
    line = _first_interference(new, early)
    return None if line is None or _first_interference(new, late) is None else line


def _places(old: Sequence[Example], new: Sequence[Example]) -> list[int]:
    """Where the old examples are among the new, as far as they can be found in order."""
    places: list[int] = []
    for place, example in enumerate(new):
        if len(places) < len(old) and example == old[len(places)]:
            places.append(place)
    return places


def _first_interference(examples: Sequence[Example], old: list[int]) -> int | None:
    """The line of the first added doctest example that changes what a later, old one sees."""
    effects = [_Effects.of(example.code) for example in examples[: old[-1] + 1]]
    variables = {name for place in old for name in effects[place].assigned}
    captured = {name for place in old if effects[place].defers for name in effects[place].read}
    live, line, kept = set(captured), None, set(old)
    for place, does in reversed(list(enumerate(effects))):
        if place in kept:
            live -= (does.assigned | does.imported) - captured
            live |= does.read
            continue
        touched = does.assigned | does.imported | (does.called_on & variables)
        silent = does.is_expression and not examples[place].expects  # there for its side effect
        if does.unbounded or silent or not touched.isdisjoint(live):
            line = examples[place].line
    return line


@dataclass
class _Effects:
    """What one doctest example does to the names that it shares with the others."""

    read: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    imported: set[str] = field(default_factory=set)
    called_on: set[str] = field(default_factory=set)
    is_expression: bool = False
    defers: bool = False  # it holds code that may read its names later
    unbounded: bool = False

    @classmethod
    def of(cls, code: str) -> "_Effects":
        if (tree := parse(code)) is None:
            return cls(read=set(re.findall(r"\w+", code)), unbounded=True)
        does = cls(is_expression=any(isinstance(node, ast.Expr) for node in tree.body))
        for node in ast.walk(tree):
            does.defers |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
            match node:
                case ast.Name(id=name, ctx=ast.Load()):
                    does.read.add(name)
                    does.unbounded |= name in _REFLECTION
                case ast.AugAssign(target=ast.Name(id=name)):
                    does.read.add(name)
                case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    does.assigned.add(name)
                case ast.alias(name=name, asname=alias):
                    does.imported.add(alias or name.partition(".")[0])
                    does.unbounded |= name == "*"
                case ast.Call(func=ast.Attribute(value=ast.Name(id=name))):
                    does.called_on.add(name)
                case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
                    does.unbounded |= not isinstance(context, ast.Load)
        return does
