"""Estimating the paths that a Python build script's expressions evaluate to. It only parses.

A name stands for everything that is ever bound to it in the module. A file stands for its content
too, so `open(path).read()` comes to `path`. An absolute path starts at the project's root.
"""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, product

from sandbox.environment.tracing.names import ANY

_MOST_VALUES, _MOST_STEPS = 64, 2000
# Calls that come to their first argument or, as methods, to their object.
_SAME = {
    *("open", "compile", "str", "fspath", "abspath", "realpath", "normpath", "relpath", "sorted"),
    *("list", "tuple", "set", "reversed", "filter", "resolve", "absolute", "as_posix", "read"),
    *("read_text", "read_bytes", "readline", "readlines", "splitlines", "split", "decode"),
    *("encode", "strip", "rstrip", "lstrip", "next", "iter"),
}
_JOINS = {"join", "joinpath", "Path", "PurePath", "PurePosixPath"}
_MODULES = {"os", "osp", "op", "posixpath", "pathlib", "io", "codecs", "glob", "shlex", "tokenize"}
_FIELD = re.compile(r"%(?:\(\w+\))?[sdr]|\{[^{}]*\}")


def last_name(node: ast.expr) -> str:
    """`c` for `a.b.c`, and empty for what is not a name."""
    return str(getattr(node, "id", getattr(node, "attr", "")))


class Values:
    def __init__(self, path: str, module: ast.Module) -> None:
        self._path, self._steps = path, 0
        self._bound: dict[str, list[ast.expr | None]] = defaultdict(list)  # None is unknown
        self._returned: dict[str, list[ast.expr | None]] = {}
        self._busy: set[ast.expr] = set()
        nodes = list(ast.walk(module))
        self.aliases = {n.asname: n.name for n in nodes if isinstance(n, ast.alias) and n.asname}
        calls = defaultdict(list)
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            calls[last_name(call.func)].append(call)
        for node in nodes:
            match node:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._bind(target, value)
                case ast.AnnAssign() | ast.NamedExpr() | ast.AugAssign() if node.value:
                    self._bind(node.target, node.value)
                case ast.For() | ast.comprehension():
                    self._bind(node.target, node.iter)
                case ast.withitem(value, ast.expr() as target):
                    self._bind(target, value)
                case ast.Call(ast.Attribute(ast.Name() as items, "append" | "extend"), [value]):
                    self._bind(items, value)
                case ast.FunctionDef():
                    self._bind_function(node, calls[node.name])

    def of(self, node: ast.expr) -> set[str]:
        """A list comes to each of its items."""
        self._steps = 0
        return self._of(node)

    def commands(self, node: ast.expr, depth: int = 3) -> set[str]:
        """Like `of`, but a list of arguments comes to one line."""
        match node:
            case ast.List(items) | ast.Tuple(items):
                words = [self.of(item) for item in items]
                rest = " ".join(sorted(set().union(*words[1:])))
                return {f"{program} {rest}" for program in (words[0] if words else ())}
            case ast.BinOp(ast.List() as start, ast.Add(), more):
                return {" ".join([line, *sorted(self.of(more))]) for line in self.commands(start)}
            case ast.Name(name) if depth and (bound := self._bound.get(name)):
                lines = (self.commands(each, depth - 1) if each else {ANY} for each in bound)
                return set().union(*lines)
        return self.of(node)

    def _bind(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Name):
            self._bound[target.id].append(value)
        for part in target.elts if isinstance(target, ast.Tuple | ast.List) else ():
            self._bind(part, value)

    def _bind_function(self, function: ast.FunctionDef, calls: list[ast.Call]) -> None:
        returns = (node for node in ast.walk(function) if isinstance(node, ast.Return))
        self._returned[function.name] = [node.value for node in returns if node.value]
        names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
        defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
        for call in calls:
            given = dict(zip(names, call.args, strict=False))
            given |= {each.arg: each.value for each in call.keywords if each.arg}
            for name in names:
                self._bound[name].append((defaults | given).get(name))
            if rest := function.args.vararg:  # as in `def read(*parts)`
                joined = ast.Call(ast.Name("join"), call.args[len(names) :], [])
                self._bound[rest.arg].append(joined)
        for name in () if calls else names:
            self._bound[name].append(None)

    def _of(self, node: ast.expr | None) -> set[str]:
        self._steps += 1
        if node is None or self._steps > _MOST_STEPS:
            return {ANY}
        if node in self._busy:  # as in `text = text.strip()`
            return set()
        self._busy.add(node)
        values = self._evaluate(node)
        self._busy.remove(node)
        return values if len(values) <= _MOST_VALUES else {ANY}

    def _any_of(self, nodes: Iterable[ast.expr | None]) -> set[str]:
        return set().union(*map(self._of, nodes))

    def _joined(self, nodes: Iterable[ast.expr], between: str) -> set[str]:
        ways = islice(product(*map(self._of, nodes)), _MOST_VALUES + 1)
        return {posixpath.join("", *way) if between == "/" else between.join(way) for way in ways}

    def _evaluate(self, node: ast.expr) -> set[str]:
        match node:
            case ast.Constant(value):
                return set() if value is None else {str(value)[:300]}
            case ast.Name("__file__"):
                return {f"/{self._path}"}
            case ast.Name(name) if name in self._bound:
                return self._any_of(self._bound[name])
            case ast.Attribute(_, "executable"):
                return {"python"}
            case ast.Attribute(value, "parent"):
                return set(map(_parent, self._of(value)))
            case ast.Subscript(ast.Attribute(value, "parents"), ast.Constant(int(up))) if up < 9:
                return {_parent(each, up + 1) for each in self._of(value)}
            case ast.Starred(ast.List(items) | ast.Tuple(items)):
                return self._joined(items, "/")
            case ast.Subscript(value) | ast.Starred(value) | ast.FormattedValue(value):
                return self._of(value)
            case ast.ListComp(value) | ast.GeneratorExp(value):
                return self._of(value)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.BoolOp(_, items):
                return self._any_of(items)
            case ast.IfExp(_, first, second):
                return self._any_of([first, second])
            case ast.JoinedStr(parts):
                return self._joined(parts, "")
            case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
                return self._joined([left, right], "/" if isinstance(operator, ast.Div) else "")
            case ast.BinOp(ast.Constant(str(text)), ast.Mod(), right):
                return self._filled(text, right.elts if isinstance(right, ast.Tuple) else [right])
            case ast.Call(ast.Attribute(ast.Constant(str(text)), "format"), arguments):
                return self._filled(text, arguments)
            case ast.Call(ast.Attribute(ast.Constant(str(text)), "join"), [ast.List(items)]):
                return self._joined(items, text)
            case ast.Call(ast.Attribute(ast.Constant(), "join"), [lines]):
                return self._of(lines)
            case ast.Call():
                return self._call(node)
        return {ANY}

    def _filled(self, template: str, arguments: list[ast.expr]) -> set[str]:
        fields, (start, *texts) = _FIELD.findall(template), _FIELD.split(template)
        if len(fields) != len(arguments) or not set(fields) <= {"%s", "%d", "{}", "{0}"}:
            return {_FIELD.sub(ANY, template)}
        pairs = zip(arguments, map(ast.Constant, texts), strict=True)
        return self._joined([ast.Constant(start), *(part for pair in pairs for part in pair)], "")

    def _call(self, call: ast.Call) -> set[str]:
        name, arguments = last_name(call.func), operands(call)
        if name in self._returned and isinstance(call.func, ast.Name):
            return self._any_of(self._returned[name])
        name = self.aliases.get(name, name)
        if name in ("getcwd", "cwd"):
            return {"."}
        if name in _JOINS:
            return self._joined(arguments, "/")
        if name in ("glob", "iglob"):
            return {each.replace("**/", ANY) for each in self._joined(arguments[:2], "/")}
        if name == "rglob" and len(arguments) == 2:
            return self._joined([arguments[0], ast.Constant(ANY), arguments[1]], "/")
        if name == "listdir":
            return {"*"}
        first = self._any_of(arguments[-1:] if name == "filter" else arguments[:1])
        if name == "dirname":
            return set(map(_parent, first))
        if name in ("iterdir", "scandir"):
            return {f"{each}/*" for each in first}
        if name == "with_name":
            return {f"{_parent(a)}/{b}" for a in first for b in self._any_of(arguments[1:])}
        if name == "replace" and [*map(self._of, arguments[1:])] == [{"-"}, {"_"}]:
            return {each.replace("-", "_") for each in first}
        return first if name in _SAME and arguments else {ANY}


def operands(call: ast.Call) -> list[ast.expr]:
    """A call's positional arguments, after its object if it is a method."""
    if isinstance(call.func, ast.Attribute):
        owner = call.func.value
        # `path` is a variable as often as it is `os.path`, whose functions no `Path` has.
        is_os_path = last_name(owner) == "path" and hasattr(posixpath, last_name(call.func))
        if not (is_os_path or last_name(owner) in _MODULES):
            return [owner, *call.args]
    return call.args


def _parent(path: str, levels: int = 1) -> str:
    for _ in range(levels):
        path = path if path.endswith(ANY) else posixpath.dirname(path) or "."
    return path
