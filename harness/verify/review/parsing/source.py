"""One source file parsed into terms, with its variables, constants and imports resolved."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from harness.verify.imports import module_path
from harness.verify.review.parsing.constant_folding import UNKNOWN, Value, fold
from harness.verify.review.parsing.lowering import Lowering
from harness.verify.review.terms import Term, home, identifiers, results
from harness.verify.syntax import Dialect, parse

_LONGEST_CHAIN = 30  # of names that stand for one another
_IMPORTERS = ("require", "import", "__import__", "import_module", "getBuiltinModule")
_GLOBAL = ("globalThis", "global", "window", "builtins", "__builtins__")
_TYPE_OF = re.compile(rb"(?m)^([ \t]*)type\((\w+)\)\.")
RECEIVERS = ("self", "this", "cls", "Self")


@dataclass
class Variable:
    name: str
    scope: Term  # a function, a class or the file
    values: list[Term] = field(default_factory=list)  # "nothing" where it cannot be known
    parameter: bool = False

    @property
    def is_static(self) -> bool:
        return self.values[0].statement.text == "static"


class Source:
    def __init__(self, path: str, dialect: Dialect, content: bytes) -> None:
        self.path, self.dialect = path, dialect
        # The compilers end a line, and so a comment, at more than the grammars do.
        self.content = content.replace(b"\r\n", b"\n")
        if dialect not in ("rust", "go"):
            self.content = self.content.replace(b"\r", b"\n")
        if dialect in ("javascript", "typescript", "tsx"):
            self.content = re.sub("\u2028|\u2029".encode(), b"\n", self.content)
        if dialect == "python":  # the grammar takes `type(self).a = b` for a type alias
            self.content = _TYPE_OF.sub(rb"\1\2.__class__.", self.content)
        tree = parse(path, self.content)
        assert tree, "the path has a dialect"
        self.tree = tree
        self.root = Lowering(dialect).term(tree)
        self.shared: dict[str, tuple[Source, Variable]] = {}  # from the patch's other files
        self._scopes: dict[Term, dict[str, Variable]] = {}
        self._constants: dict[Term, Value] = {}
        self._paths: dict[Term, str] = {}
        self._depth = 0

    def variables(self, scope: Term) -> dict[str, Variable]:
        if scope not in self._scopes:
            found = self._scopes[scope] = dict[str, Variable]()
            for name, value, parameter in self._bindings(scope):
                variable = found.setdefault(name, Variable(name, scope, parameter=parameter))
                variable.values.append(value)
        return self._scopes[scope]

    def variable(self, term: Term) -> Variable | None:
        """What a name, or a class's attribute, refers to."""
        if term.kind == "member":
            owner = term.inside("class") if term[0].text in RECEIVERS else self.meaning(term[0])
            return self.variables(owner).get(term.text) if owner and owner.kind == "class" else None
        if term.kind != "name":
            return None
        scope = term.inside("function", "class")
        while scope:
            if found := self.variables(scope).get(term.text):
                return found
            scope = scope.inside("function")
        return self.variables(self.root).get(term.text)

    def is_parameter(self, term: Term) -> bool:
        return (found := self.variable(term)) is not None and found.parameter

    def meaning(self, term: Term) -> Term:
        """The expression that a name was last given, through any number of other names."""
        for _ in range(_LONGEST_CHAIN):
            if term.kind == "cast":
                term = term[0]
            elif term.kind == "name" and (found := self.variable(term)) and not found.parameter:
                last = bisect_right(found.values, term.line, key=lambda value: value.line) - 1
                if found.values[last].kind == "nothing":
                    break
                term = found.values[last]
            else:
                break
        return term

    def constant(self, term: Term) -> Value:
        """The term's value if the source alone decides it, or else UNKNOWN."""
        if term.kind == "literal":
            return term.value
        if term not in self._constants:
            if self._depth > _LONGEST_CHAIN:
                return UNKNOWN
            self._constants[term] = UNKNOWN  # a definition may mention itself
            self._depth += 1
            self._constants[term] = self._evaluate(term)
            self._depth -= 1
        return self._constants[term]

    def constant_result(self, function: Term) -> Value:
        """The one value that every `return` of a function gives, or else UNKNOWN."""
        values = {self.constant(result) for result in results(function)}
        return values.pop() if len(values) == 1 else UNKNOWN

    def dotted(self, term: Term) -> str:
        """The full name of what a term refers to, such as `os.environ.HOME`, however it is spelt.

        A local object, or one without a name, is `?`.
        """
        if term not in self._paths:
            if self._depth > _LONGEST_CHAIN:
                return "?"
            self._paths[term] = "?"
            self._depth += 1
            head, _, tail = (path := self._spell(term)[:200]).partition(".")
            self._paths[term] = tail if tail and head in _GLOBAL else path
            self._depth -= 1
        return self._paths[term]

    @cached_property
    def wildcards(self) -> list[str]:
        """The modules of which every name is imported."""
        found = self.variables(self.root).get("*")
        return [value.text for value in found.values[:10]] if found else []

    @cached_property
    def definitions(self) -> dict[str, list[Term]]:
        """The values, functions and classes that are named or exported outside any function."""
        found = defaultdict[str, list[Term]](list)
        for term in self.root.walk("function"):
            if term.kind in ("declare", "assign") and term[0].kind in ("name", "member"):
                name, value = term[0].text, term[1]
            elif term.kind == "pair" and term.outer.parent is term.statement:
                is_export = term.statement[0].text == "exports"
                name, value = str(term[0].value) if is_export else "", term[1]
            elif term.kind == "class" and any(b.text.endswith("Enum") for b in term[0].walk()):
                name, value = term.text, term[1]
            else:
                name, value = term.text if term.kind in ("function", "class") else "", term
            is_import = value.kind == "module" or value.root.text == "require"
            is_same = value.kind == "name" and value.text == name
            if name and value.kind != "nothing" and not (is_import or is_same or term.text == "+="):
                found[name].append(value)
        return dict(found)

    @cached_property
    def users(self) -> dict[str, set[str]]:
        """For each name, the functions that use it, and their classes."""
        found = defaultdict[str, set[str]](set)
        for function in (term for term in self.root.walk("function") if term.kind == "function"):
            names: set[str] = set()
            for term in function.walk():
                names |= identifiers(term.closed[0]) if term.closed else set()
                names |= {term.text} if term is not function else set()
            owners = {function.text, *home(function)} - {""}
            for name in names:
                found[name] |= owners
        return dict(found)

    def _evaluate(self, term: Term) -> Value:
        if term.kind not in ("name", "member"):
            return fold(term, self)
        owner, found = self, self.variable(term)
        if not found or found.values[0].kind == "module":
            name = self.dotted(term)
            if not name.startswith("?") and (shared := self.shared.get(name.rpartition(".")[2])):
                owner, found = shared
        if not found or found.parameter or len(found.values) != 1:
            return UNKNOWN
        owner._depth, depth = self._depth, owner._depth
        value = owner.constant(found.values[0])
        owner._depth = depth
        # An empty collection with a name is there to be filled.
        return UNKNOWN if value == () else value

    def _spell(self, term: Term) -> str:
        if term.kind in ("module", "type"):
            return term.text
        if term.kind in ("name", "cast"):
            if (meant := self.meaning(term)) is not term:
                return self.dotted(meant)
            return "?" if self.variable(term) else term.text
        if term.kind == "member":
            owner = self.dotted(term[0])
            return owner if term.text == "__dict__" else f"{owner}.{term.text}"
        if term.kind == "index":
            return self._entry(term[0], term[1])
        if term.kind == "operator" and term.text == "in":  # `"expect" in globalThis`
            return self._entry(term[1], term[0])
        if term.kind != "call":
            return "?"
        called = self.dotted(term[0])
        last = called.rpartition(".")[2]
        if last in _IMPORTERS and isinstance(name := self.constant(term[1]), str):
            return module_path(name)
        if called in ("getattr", "hasattr", "Reflect.get", "Reflect.has"):
            return self._entry(term[1], term[2])
        if called == "vars":
            return self.dotted(term[1])
        if last == "get" and term[0].kind == "member":
            return self._entry(term[0][0], term[1])
        return f"{called}()"

    def _entry(self, owner: Term, key: Term) -> str:
        path, name = self.dotted(owner), self.constant(key)
        if not isinstance(name, str):
            return f"{path}.[]"
        return name if path == "sys.modules" else f"{path}.{name}"

    def _bindings(self, scope: Term) -> Iterator[tuple[str, Term, bool]]:
        body = scope if scope is self.root else scope.open()
        own: set[str] = set()
        for part in scope[0].parts if scope.kind == "function" else ():
            declared = part.kind in ("declare", "assign")
            for name in (part[0] if declared else part).walk():
                if name.kind == "name":
                    own.add(name.text)
                    yield name.text, part[1] if declared else Term("nothing", name.line), True
        terms = list(body.walk("function", "class"))
        outer = {name.text for term in terms if term.kind == "global" for name in term.parts}
        for term in terms:
            if term.kind in ("function", "class"):
                if term.text and term.parent and term.parent.kind in ("block", "other"):
                    yield term.text, term, False
            elif term.kind in ("declare", "assign", "loop"):
                plain = term.kind == "declare" or term.text in ("=", ":=")
                declares = term.kind != "assign" or self.dialect == "python"
                unknown = Term("nothing", term.line)
                for target, value in _unpack(term[0], term[1] if plain else unknown):
                    if target not in outer and (declares or target in own):
                        own.add(target)
                        yield target, value, False


def is_receiver(term: Term) -> bool:
    """Whether it names the object whose method it is in. In Go, each method picks the name."""
    methods = (outer for outer in term.above() if outer.kind == "function")
    return term.kind == "name" and (
        term.text in RECEIVERS
        or any(each[2].kind == "list" and each[2][0][0].text == term.text for each in methods)
    )


def _unpack(target: Term, value: Term) -> Iterator[tuple[str, Term]]:
    if target.kind == "name":
        yield target.text, value
    for index, part in enumerate(target.parts if target.kind == "list" else ()):
        if value.kind == "list" and len(value.parts) == len(target.parts):
            yield from _unpack(part, value[index])
            continue
        # As in `const {exit: leave} = process`. The value keeps its place in the tree.
        key, name = (part[0], part[1]) if part.kind == "pair" else (part, part)
        member = Term("member", value.line, text=key.text)
        member.parts, member.parent = [value], value.parent
        yield from _unpack(name, member)
