"""Which of a project's Python code runs when a build script does. It only parses.

A `setup.py` often imports the package for its version. That runs the top level of each module,
and the functions that those lines call, but not the rest. Calls are matched by name alone, so
too much counts as run rather than too little.
"""

import ast
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from sandbox.environment.tracing.computed import Values, last_name
from sandbox.environment.tracing.names import ANY, is_prose, join, select
from sandbox.environment.trees import ListedTree
from sandbox.python_source import parse

# Decorators that do not call the function which they are given.
_WRAPPERS = {
    *("property", "setter", "getter", "deleter", "cached_property", "staticmethod", "classmethod"),
    *("abstractmethod", "overload", "override", "final", "dataclass", "total_ordering", "wraps"),
    *("cache", "lru_cache", "contextmanager", "asynccontextmanager"),
}
_CALLED_BY_PYTHON = {"__getattr__", "__init_subclass__", "__class_getitem__", "__set_name__"}
_CALLED_BY_PYTHON |= {"__path__"}
# Functions that run or read what an argument names, with that argument's place.
_EXECUTES = {"exec": 0, "eval": 0, "execfile": 0, "run_path": 0, "run_setup": 0}
_EXECUTES |= {"spec_from_file_location": 1, "load_source": 1, "SourceFileLoader": 1}
_IMPORTS = {"import_module", "__import__", "run_module"}
_STARTS = {"check_call", "check_output", "Popen", "getoutput", "system", "popen", "spawn"}
_MAY_START = {"run", "call"}
_COMMAND = re.compile(r"\[(sys\.executable|'(python3?|sh|bash|node|make|npm)'),")
_READS = {"open", "read_text", "read_bytes", "glob", "iglob", "rglob", "iterdir"}
_MOST_MATCHES = 30  # a pattern with more says too little to tell the files that run
_parse = lru_cache(maxsize=1024)(parse)  # each file is read before and after a patch

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class ImportTime:
    def __init__(self, tree: ListedTree, roots: Sequence[str], suspects: Collection[str]) -> None:
        """If it cannot be told which module runs, each of the `suspects` that it may be does."""
        self.code: dict[str, list[str]] = {}  # what runs of each module, as text to compare
        self.suspected: dict[str, str] = {}  # with the module that may run each
        self.started: set[tuple[str, str]] = set()  # each module's command lines
        self.read: set[tuple[str, str]] = set()  # patterns of the files that each opens
        self.strings: dict[str, set[str]] = defaultdict(set)  # the literals in what runs of each
        self.roots = list(roots)  # the code may add to them, or move to another
        self._tree, self._suspects = tree, suspects
        self._used: set[str] = set(_CALLED_BY_PYTHON)
        self._waiting: dict[str, list[tuple[str, ast.AST]]] = defaultdict(list)
        self._pending: list[tuple[str, ast.AST]] = []
        self._values: dict[str, Values] = {}
        self._imported: set[str] = set()

    def run_script(self, path: str) -> None:
        """Follow a file of which any part may run."""
        self.code.setdefault(path, [])
        if module := _parse(self._tree.read(path)):
            self._pending.append((path, module))
        else:  # the image's Python may be able to run it
            self._suspect(path, ANY)
        self._settle()

    def run_reference(self, reference: str) -> None:
        """Follow a `package.module.attribute` or `module:attribute` that a manifest names."""
        self._import(reference.replace(":", "."), self.roots)
        self._use(reference.replace(":", ".").split("."))
        self._settle()

    def read_attribute(self, reference: str) -> None:
        """Follow setuptools' `attr:`, which imports the module only if the value is no literal."""
        *parts, name = reference.split(".")
        own = (list(module_files(root, parts or ["__init__"]))[-2:] for root in self.roots)
        paths = [path for pair in own for path in pair if self._tree.is_file(path)]
        if not paths or not all(_is_literal(_parse(self._tree.read(p)), name) for p in paths):
            self.run_reference(reference)

    def _settle(self) -> None:
        while self._pending:
            self._run(*self._pending.pop())

    def _values_in(self, path: str) -> Values:
        if path not in self._values:
            self._values[path] = Values(path, _parse(self._tree.read(path)) or ast.Module([], []))
        return self._values[path]

    def _call(self, path: str, call: ast.Call) -> None:
        """Follow a call that runs or reads something whose name may be computed."""
        values = self._values_in(path)
        name = values.aliases.get(last_name(call.func), last_name(call.func))
        owner = ast.unparse(call.func.value) if isinstance(call.func, ast.Attribute) else ""
        owner = values.aliases.get(owner, owner)
        arguments = [*call.args, *(each.value for each in call.keywords)]
        if name in _READS:
            self.read |= {(path, each) for each in values.of(call)}
        elif not arguments:
            return
        elif name in _EXECUTES and (name not in ("exec", "eval") or owner in ("", "builtins")):
            for pattern in values.of(arguments[: _EXECUTES[name] + 1][-1]):
                self._execute(path, pattern)
        elif name in _IMPORTS:
            for dotted in values.of(arguments[0]):
                self._import_computed(path, dotted)
        elif self._starts(path, name, owner, arguments[0]):
            folders = (values.of(each.value) for each in call.keywords if each.arg == "cwd")
            moves = "".join(f"; cd {folder}" for folder in sorted(next(folders, ())))
            self.started |= {(path, line + moves) for line in values.commands(arguments[0])}
        elif owner == "sys.path" or name in ("addsitedir", "chdir"):
            for pattern in values.of(arguments[-1]):
                if "*" not in pattern or name != "chdir":  # mostly a temporary folder
                    self._add_root(path, pattern)

    def _starts(self, path: str, name: str, owner: str, argument: ast.expr) -> bool:
        """Whether a call starts a program, or is given what can only be a command."""
        if isinstance(argument, ast.List) and _COMMAND.match(ast.unparse(argument)):
            return True
        imported = not owner and b"from subprocess import" in self._tree.read(path)
        return name in _STARTS or (name in _MAY_START and (owner == "subprocess" or imported))

    def _add_root(self, path: str, pattern: str) -> None:
        if "*" in pattern:
            self._suspect(path, ANY)
            return
        for place in places(path, pattern, self.roots[:1]):
            if place not in self.roots and self._tree.is_folder(place):
                self.roots.append(place)
                for dotted in sorted(self._imported):  # lines are not followed in their order
                    self._import(dotted, [place])

    def _execute(self, path: str, pattern: str) -> None:
        # It may be code and not a name, or another file that was opened under the same variable.
        if re.search(r"[\s=(]", pattern) or is_prose(pattern):
            return
        for place in places(path, pattern, self.roots):
            found = select(self._tree.near(place), place) if "*" in place else [place]
            if pattern.endswith(ANY) or len(found) > _MOST_MATCHES:
                self._suspect(path, place)
                continue
            for file in filter(self._tree.is_file, found):
                self._load(file)
                self._use(["__main__"])  # it may run under its caller's name

    def _import_computed(self, path: str, dotted: str) -> None:
        if dotted.startswith("."):
            dotted = f"{ANY}.{dotted.lstrip('.')}"
        if "*" not in dotted:
            self._import(dotted, self.roots)
            self._import(f"{dotted}.__main__", self.roots)
            return
        self._import(dotted.partition("*")[0].rpartition(".")[0], self.roots)
        stem = dotted.replace(".", "/")
        for root in self.roots:
            for ending in ("",) if stem.endswith(ANY) else (".py", "/__init__.py"):
                self._execute(path, f"/{root}/{stem}{ending}")

    def _suspect(self, path: str, pattern: str) -> None:
        for suspect in select(self._suspects, pattern):
            if suspect.endswith(".py") and suspect not in self.code:
                self.suspected[suspect] = path
                self._load(suspect)

    def _load(self, path: str) -> None:
        if path in self.code or not self._tree.is_file(path):
            return
        module = _parse(self._tree.read(path))
        # The image's Python may be newer than ours, and able to run it.
        self.code[path] = [] if module else [str(self._tree.digest(path))]
        for statement in module.body if module else ():
            self._define(path, statement)

    def _define(self, path: str, node: ast.stmt) -> None:
        """Put aside what has no effect until its name is used. The rest runs now."""
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
                self._wait(path, node, "__main__")
                self._pending += [(path, other) for other in node.orelse]
            case ast.Import() | ast.ImportFrom() if node.names[0].name != "*":
                self._follow(path, node)
                self._wait(path, node, *(a.asname or a.name.split(".")[0] for a in node.names))
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if _is_inert(node):
                self._wait(path, node, name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() if _has_inert_head(node):
                self._wait(path, node, node.name)
            case ast.ClassDef() if _has_inert_head(node):
                self._wait(path, node, node.name)
                for member in node.body:
                    if not isinstance(member, _Function) or not _is_plain_method(member):
                        self._define(path, member)
            case _:
                self._pending.append((path, node))

    def _wait(self, path: str, node: ast.AST, *names: str) -> None:
        for name in names:
            is_used = name in self._used or (name in _WRAPPERS and not _is_standard_import(node))
            (self._pending if is_used else self._waiting[name]).append((path, node))

    def _use(self, names: Iterable[str]) -> None:
        for name in names:
            self._used.add(name)
            self._pending += self._waiting.pop(name, ())

    def _run(self, path: str, code: ast.AST) -> None:
        self.code[path].append(ast.dump(code))
        for node in ast.walk(code):
            match node:
                case ast.Name(name) | ast.Attribute(attr=name):
                    self._use([name])
                case ast.Call():
                    self._call(path, node)
                case ast.Constant(str(text)) if len(text) < 300:
                    self.strings[path].add(text)
                    self._use([text])  # as in `about["__version__"]`
                case ast.Import() | ast.ImportFrom():
                    self._follow(path, node)
                    self._use(alias.name for alias in node.names)

    def _follow(self, path: str, node: ast.Import | ast.ImportFrom) -> None:
        roots, prefix = self.roots, ""
        if isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            if node.level:
                roots = [posixpath.normpath(path + "/.." * node.level)]
        for alias in node.names:
            self._import(prefix + alias.name, roots)
            if roots is self.roots:
                self._imported.add(prefix + alias.name)

    def _import(self, dotted: str, roots: Sequence[str]) -> None:
        parts = dotted.split(".")
        if parts[0].isidentifier():
            for root in roots:
                for path in module_files(root, parts):
                    self._load(path)


def places(module: str, pattern: str, folders: Iterable[str]) -> list[str]:
    """What a path that a module computes may be, from the project's root."""
    if pattern.startswith(("/", ANY)):
        return [posixpath.normpath(pattern.lstrip("/"))]
    return sorted({join(each, pattern) for each in (".", posixpath.dirname(module), *folders)})


def module_files(root: str, parts: Sequence[str]) -> Iterator[str]:
    """Each file that importing a dotted name from this folder may run."""
    for end in range(1, len(parts) + 1):
        stem = posixpath.normpath(posixpath.join(root, *parts[:end]))
        yield from (f"{stem}.py", f"{stem}/__init__.py")


def _is_standard_import(node: ast.AST) -> bool:
    """A wrapper is trusted by its name, so any other way to bind that name counts as run."""
    if not isinstance(node, ast.ImportFrom) or node.level:
        return False
    return node.module in sys.stdlib_module_names and not any(a.asname for a in node.names)


def _is_literal(module: ast.Module | None, name: str) -> bool:
    """Whether the module's first assignment to the name is of a plain value."""
    for node in module.body if module else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(getattr(target, "id", None) == name for target in targets):
                values = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
                return all(isinstance(value, ast.Constant) for value in values)
    return False


def _has_inert_head(node: _Function | ast.ClassDef) -> bool:
    """Whether the `def` or `class` line itself calls nothing."""
    if isinstance(node, ast.ClassDef):
        head: list[ast.AST] = [*node.bases]
        if node.keywords:
            return False
    else:
        head = [node.args, *filter(None, [node.returns])]
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Call):
            head += [*decorator.args, *decorator.keywords]
            decorator = decorator.func
        if last_name(decorator) not in _WRAPPERS:
            return False
        head.append(decorator)
    return all(map(_is_inert, head))


def _is_plain_method(node: _Function) -> bool:
    return node.name not in _CALLED_BY_PYTHON and _has_inert_head(node)


def _is_inert(code: ast.AST) -> bool:
    effects = (ast.Call, ast.NamedExpr, ast.comprehension)
    return not any(isinstance(node, effects) for node in ast.walk(code))
