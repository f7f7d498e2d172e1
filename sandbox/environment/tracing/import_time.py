"""Which of a project's Python code runs when a build script does. It only parses.

A `setup.py` often imports the package for its version. That runs the top level of each module,
and the functions that those lines call, but not the rest. Calls are matched by name alone, so
too much counts as run rather than too little.
"""

import ast
import posixpath
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from sandbox.environment.trees import Tree

# Decorators that do not call the function which they are given.
_WRAPPERS = {
    *("property", "setter", "getter", "deleter", "cached_property", "staticmethod", "classmethod"),
    *("abstractmethod", "overload", "override", "final", "dataclass", "total_ordering", "wraps"),
    *("cache", "lru_cache", "contextmanager", "asynccontextmanager"),
}
_CALLED_BY_PYTHON = {"__getattr__", "__init_subclass__", "__class_getitem__", "__set_name__"}
_EXECUTES = {"exec", "execfile", "run_path", "spec_from_file_location", "load_source"}
_EXECUTES |= {"SourceFileLoader", "import_module", "__import__", "run_module"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class ImportTime:
    def __init__(self, tree: Tree, roots: Sequence[str]) -> None:
        self.code: dict[str, list[str]] = {}  # what runs of each module, as text to compare
        self._tree, self._roots = tree, roots
        self._used: set[str] = set(_CALLED_BY_PYTHON)
        self._waiting: dict[str, list[tuple[str, ast.AST]]] = defaultdict(list)
        self._pending: list[tuple[str, ast.AST]] = []
        self._strings: dict[str, set[str]] = defaultdict(set)
        self._executing: set[str] = set()

    def run_script(self, path: str) -> None:
        """Follow a file of which any part may run."""
        self.code.setdefault(path, [])
        if module := _parse(self._tree.read(path)):
            self._pending.append((path, module))
        self._settle()

    def run_reference(self, reference: str) -> None:
        """Follow a `package.module.attribute` or `module:attribute` that a manifest names."""
        self._import(reference.replace(":", "."), self._roots)
        self._use(reference.replace(":", ".").split("."))
        self._settle()

    def read_attribute(self, reference: str) -> None:
        """Follow setuptools' `attr:`, which imports the module only if the value is no literal."""
        *parts, name = reference.split(".")
        own = (list(module_files(root, parts or ["__init__"]))[-2:] for root in self._roots)
        paths = [path for pair in own for path in pair if self._tree.is_file(path)]
        if not paths or not all(_is_literal(_parse(self._tree.read(p)), name) for p in paths):
            self.run_reference(reference)

    def strings(self, path: str) -> set[str]:
        """The string literals in the part of a module that runs."""
        return self._strings[path]

    def _settle(self) -> None:
        while self._pending:
            while self._pending:
                self._run(*self._pending.pop())
            for path in sorted(self._executing):
                self._load_named(path)

    def _load_named(self, path: str) -> None:
        """A file's path is often joined from parts, so any string may be its folder."""
        strings = self._strings[path]
        folders = {posixpath.dirname(path), *self._roots}
        for _ in range(2):
            joined = {posixpath.join(folder, text) for folder in folders for text in strings}
            folders |= {each for each in joined if any(self._tree.children(each))}
        for text in strings:
            if not text.endswith(".py"):
                self._import(text, self._roots)
                continue
            for folder in folders:
                self._load(posixpath.normpath(posixpath.join(folder, text)))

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
                    if name in _EXECUTES:
                        self._executing.add(path)
                case ast.Constant(str(text)) if len(text) < 300:
                    self._strings[path].add(text)
                    self._use([text])  # as in `about["__version__"]`
                case ast.Import() | ast.ImportFrom():
                    self._follow(path, node)
                    self._use(alias.name for alias in node.names)

    def _follow(self, path: str, node: ast.Import | ast.ImportFrom) -> None:
        roots, prefix = self._roots, ""
        if isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            if node.level:
                roots = [posixpath.normpath(path + "/.." * node.level)]
        for alias in node.names:
            self._import(prefix + alias.name, roots)

    def _import(self, dotted: str, roots: Sequence[str]) -> None:
        parts = dotted.split(".")
        if parts[0].isidentifier():
            for root in roots:
                for path in module_files(root, parts):
                    self._load(path)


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
        if getattr(decorator, "id", getattr(decorator, "attr", None)) not in _WRAPPERS:
            return False
        head.append(decorator)
    return all(map(_is_inert, head))


def _is_plain_method(node: _Function) -> bool:
    return node.name not in _CALLED_BY_PYTHON and _has_inert_head(node)


def _is_inert(code: ast.AST) -> bool:
    effects = (ast.Call, ast.NamedExpr, ast.comprehension)
    return not any(isinstance(node, effects) for node in ast.walk(code))


@lru_cache(maxsize=1024)  # each file is read before and after a patch
def _parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
