"""Merge the definitions in a reply into a Python file, and keep the rest of the file.

Asked for a whole file, a small model often sends just the function that it changed, with a few
lines that try it out. Text is only parsed here, never run.
"""

import ast
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.model.errors import Malformed
from sandbox.python_source import parse

_DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_IMPORT = ast.Import | ast.ImportFrom
_ASSIGNMENT = ast.Assign | ast.AnnAssign
_LARGEST = 200_000

Splice = tuple[int, int, list[str]]  # a range of the old lines, and its replacement


@dataclass(frozen=True)
class Source:
    lines: list[str]
    body: list[ast.stmt]

    def span(self, node: ast.stmt) -> tuple[int, int]:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        return first - 1, node.end_lineno or node.lineno

    def indent(self, node: ast.stmt) -> str:
        return self.lines[node.lineno - 1][: node.col_offset]

    def moved(self, node: ast.stmt, indent: str) -> list[str]:
        own = self.indent(node)
        lines = self.lines[slice(*self.span(node))]
        return [
            indent + line.removeprefix(own) if line and own != indent else line for line in lines
        ]


def read(text: str) -> Source | None:
    """Parse `text`, or return None if it is not Python that this interpreter accepts."""
    if len(text) > _LARGEST or "\r" in text:
        return None
    text = textwrap.dedent(text) if text.lstrip("\n")[:1].isspace() else text
    return Source(text.split("\n"), tree.body) if (tree := parse(text)) else None


def has_definitions(source: Source) -> bool:
    return any(isinstance(node, _DEFINITION) for node in source.body)


def related(old: Source, new: Source) -> bool:
    """Whether `new` redefines a function, class or method of `old`, or only its constants."""
    keys = _by_key(old.body)
    defined = [node for node in new.body if isinstance(node, _DEFINITION)]
    if defined:
        return any(_key(node) in keys or _methods(old, node) for node in defined)
    return bool(new.body) and all(isinstance(n, _ASSIGNMENT) and _key(n) in keys for n in new.body)


def covers(old: Source, new: Source) -> bool:
    """Whether `new` could replace `old` and lose nothing but imports that it does not use."""
    lost = _imported(old.body) - _imported(new.body)
    return _covers(old.body, new.body) and not lost & (_used(new.body) | {"*", "annotations"})


def adds_demo(old: Source, new: Source) -> bool:
    keys = _by_key(old.body)
    return any(_is_script_code(node) and _key(node) not in keys for node in new.body)


def same_code(left: Source, right: Source) -> bool:
    return _dump(left.body) == _dump(right.body)


def merge(old: Source, new: Source, module: str) -> str:
    """`old` with the definitions of `new`, and whatever imports and constants those need."""
    keys, imported = _by_key(old.body), _imported(old.body)
    needed = _used(
        [*old.body, *(n for n in new.body if isinstance(n, _DEFINITION) or _key(n) in keys)]
    )
    splices: list[Splice] = []
    imports, kept = [], []
    for node in new.body:
        if isinstance(node, _IMPORT):
            own = isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[-1] == module
            if not own and (_imported([node]) - imported) & needed:
                imports += new.moved(node, "")
        elif _key(node) in keys:
            kept.append(node)
        elif methods := _methods(old, node):
            splices += _replace(old, new, methods, [node])
        elif isinstance(node, _DEFINITION) or (
            isinstance(node, _ASSIGNMENT) and _key(node) in needed
        ):
            kept.append(node)
    header = _end_of_imports(old)
    splices = [(header, header, imports), *splices, *_merge_body(old, new, old.body, kept)]
    return _spliced(old, splices)


def _end_of_imports(source: Source) -> int:
    """The line after the leading docstring and imports; without those, the first line of code."""
    end = 0
    for node in source.body:
        if not isinstance(node, _IMPORT) and _key(node) != "docstring":
            return end or source.span(node)[0]
        end = source.span(node)[1]
    return end


def _spliced(old: Source, splices: list[Splice]) -> str:
    lines, position = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        if start < position:
            raise Malformed("Your code defines the same thing twice. Send only the new version.")
        lines += old.lines[position:start] + replacement
        position = end
    return "\n".join(lines + old.lines[position:])


def _merge_body(
    old: Source, new: Source, body: list[ast.stmt], given: list[ast.stmt]
) -> Iterator[Splice]:
    """Merge statements into a body. A new one goes before the next shared one, its likely user."""
    present, indent = _by_key(body), old.indent(body[0])
    gap = [""] if indent else ["", ""]
    waiting: list[list[str]] = []
    for key, nodes in _by_key(given).items():
        if key not in present:
            waiting += [new.moved(node, indent) for node in nodes]
            continue
        start = old.span(present[key][0])[0]
        yield start, start, [line for lines in waiting for line in lines + gap]
        waiting = []
        yield from _replace(old, new, present[key], nodes)
    end = old.span(next((n for n in reversed(body) if isinstance(n, _DEFINITION)), body[-1]))[1]
    yield end, end, [line for lines in waiting for line in gap + lines]


def _replace(
    old: Source, new: Source, present: list[ast.stmt], given: list[ast.stmt]
) -> Iterator[Splice]:
    known = {ast.dump(node) for node in present}
    changed = [node for node in given if ast.dump(node) not in known]
    if not changed:
        return
    target, node = present[0], changed[0]
    start, end = old.span(target)
    if (
        len(present) > 1
        or len(changed) > 1
        or _shares_a_line(old, target)
        or _shares_a_line(new, node)
    ):
        raise Malformed(f"It is not clear which {_key(node)[:60]} to replace. Send the whole file.")
    if (
        isinstance(target, ast.ClassDef)
        and isinstance(node, ast.ClassDef)
        and not _covers(target.body, node.body)
    ):
        if _dump(node.bases) not in ("", _dump(target.bases)):
            raise Malformed(f"Send the whole of class {node.name}, since its bases change.")
        yield from _merge_body(old, new, target.body, node.body)
        return
    if not getattr(node, "decorator_list", None):
        start = target.lineno - 1  # decorators that were left out are part of the rest
    yield start, end, new.moved(node, old.indent(target))


def _shares_a_line(source: Source, node: ast.stmt) -> bool:
    rest = source.lines[source.span(node)[1] - 1].encode()[node.end_col_offset :].strip()
    return bool(source.indent(node).strip()) or rest.startswith(b";")


def _covers(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    given = _by_key(new)
    for key, nodes in _by_key(old).items():
        if len(given.get(key, ())) != len(nodes):
            return False
        for was, now in zip(nodes, given[key], strict=True):
            if (
                isinstance(was, ast.ClassDef)
                and isinstance(now, ast.ClassDef)
                and not _covers(was.body, now.body)
            ):
                return False
    return True


def _methods(source: Source, node: ast.stmt) -> list[ast.stmt]:
    """The methods that `node` may be, if it was sent without its class."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return []
    first = [arg.arg for arg in node.args.args[:1]]
    if first not in (["self"], ["cls"]) and "staticmethod" not in _used(node.decorator_list):
        return []
    classes = (one for one in source.body if isinstance(one, ast.ClassDef))
    return [m for one in classes for m in one.body if getattr(m, "name", None) == node.name]


def _key(node: ast.stmt) -> str:
    """A statement's identity: two with the same key are versions of each other."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return ast.unparse(target)
        case ast.Expr(value=ast.Constant(value=str())):
            return "docstring"
        case ast.Expr(value=ast.Call(func=function)):
            return f"call of {ast.unparse(function)}"
        case ast.If(test=test):
            return f"if {ast.unparse(test)}"
    return f"{type(node).__name__.lower()} statement"


def _by_key(body: list[ast.stmt]) -> dict[str, list[ast.stmt]]:
    groups = defaultdict(list)
    for node in body:
        if not isinstance(node, _IMPORT | ast.Pass):
            groups[_key(node)].append(node)
    return dict(groups)


def _is_script_code(node: ast.stmt) -> bool:
    return not isinstance(node, _DEFINITION | _IMPORT | _ASSIGNMENT) and _key(node) != "docstring"


def _imported(body: list[ast.stmt]) -> set[str]:
    aliases = (alias for node in body if isinstance(node, _IMPORT) for alias in node.names)
    return {alias.asname or alias.name.partition(".")[0] for alias in aliases}


def _used(nodes: Iterable[ast.AST]) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _dump(nodes: Iterable[ast.AST]) -> str:
    return "".join(map(ast.dump, nodes))
